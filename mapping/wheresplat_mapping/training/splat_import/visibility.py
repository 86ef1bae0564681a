"""How much of a view each Gaussian makes."""

import math

import torch
from torch import Tensor

from wheresplat.geometry import Camera, Pose
from wheresplat.splats import Gaussians, render


def contributions(gaussians: Gaussians, camera: Camera, pose: Pose, planes: Tensor) -> Tensor:
    """For each Gaussian, the sums of (C, H, W) planes under its blending weights."""
    probe = planes.new_zeros(len(gaussians), len(planes), requires_grad=True)
    with torch.enable_grad():
        drawn = render(gaussians, camera, pose, probe)
        (sums,) = torch.autograd.grad(drawn.extra, probe, planes)
    return sums


def pinhole_within(camera: Camera, area: int) -> Camera:
    """The camera without its distortion, at about this many pixels or fewer."""
    scale = min(1.0, math.sqrt(area / (camera.width * camera.height)))
    pinhole = camera.without_distortion()
    return pinhole.resized(round(scale * camera.width), round(scale * camera.height))
