"""The descriptor field: one of XFeat's descriptors for every Gaussian, at four bits a value."""

import torch
import torch.nn.functional as F
from torch import Tensor

SIZE = 64
REDUCTION = 6  # of a feature map: any coarser, and dilation lets the nearest Gaussians take all
STEP = 0.045  # between levels: a third of a value's deviation, in a descriptor of unit length


def encode(descriptors: Tensor) -> Tensor:
    """(N, 64) directions as (N, 32) bytes: the first half in the low bits, the rest in the high."""
    low, high = (F.normalize(descriptors) / STEP + 7.5).round().clamp(0, 15).byte().chunk(2, 1)
    return low | high << 4


def decode(codes: Tensor) -> Tensor:
    return (torch.cat([codes & 15, codes >> 4], 1).float() - 7.5) * STEP
