"""What training should make each view show: its colours, depths, markers and sky."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.geometry import Camera
from wheresplat.geometry.picture import Picture
from wheresplat_mapping.training.guides import GUIDE_CELL, Guide


@dataclass(frozen=True, eq=False)
class Target:
    """A window of a view. The planes after `valid` are a guide's."""

    camera: Camera
    photo: Tensor  # (3, H, W)
    valid: Tensor  # (H, W), like the rest
    inverse_depth: Tensor
    certainty: Tensor
    markers: Tensor
    sky: Tensor


def random_window(
    picture: Picture,
    guide: Guide,
    reduction: int,
    area: int,
    rng: np.random.Generator,
    device: torch.device,
) -> Target:
    """Of whole guide cells, with about `area` pixels once it is reduced."""
    cells = np.array(guide.sky.shape[::-1])
    share = min(1.0, reduction * math.sqrt(area / picture.valid.size))
    span = np.rint(cells * share).astype(int)
    # Windows may hang over the edge and be pushed back, or edges would hardly be trained.
    first = rng.integers(-span // 2, cells - span // 2 + 1).clip(0, cells - span)
    (left, top), (right, bottom) = first * GUIDE_CELL, (first + span) * GUIDE_CELL
    window = np.s_[top:bottom, left:right]
    colour = torch.from_numpy(picture.pixels[window]).to(device).permute(2, 0, 1).contiguous() / 255
    planes = torch.cat([colour, torch.from_numpy(picture.valid[window]).to(device)[None]])
    planes = F.avg_pool2d(planes, reduction) if reduction > 1 else planes
    cut = torch.stack(guide)[:, first[1] : first[1] + span[1], first[0] : first[0] + span[0]]
    spread = F.interpolate(cut.to(device).float()[None], planes.shape[1:], mode="bilinear")[0]
    focal, centre = picture.camera.focal, picture.camera.principal_point - (left, top)
    camera = Camera.pinhole(
        planes.shape[2], planes.shape[1], *focal / reduction, *centre / reduction
    )
    return Target(camera, planes[:3], planes[3], *spread)
