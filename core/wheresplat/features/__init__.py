"""Keypoints and descriptors: XFeat, or SIFT where XFeat's weights cannot be had."""

import torch
from torch import Tensor

from wheresplat.features.base import Extractor, Features

__all__ = ["Extractor", "Features", "make_extractor"]


def make_extractor(name: str, weights: dict[str, Tensor], device: torch.device) -> Extractor:
    if name == "sift":
        from wheresplat.features.sift import Sift

        return Sift(device)
    from wheresplat.features.xfeat import XFeat  # kornia is slow to import

    return XFeat(weights, device)
