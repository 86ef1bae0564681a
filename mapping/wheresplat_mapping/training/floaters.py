"""Finding the Gaussians that hang where the photos show empty space."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat_mapping.capture.views import Views
from wheresplat_mapping.training.guides import GUIDE_CELL, MEASURED, Guide

ON_SURFACE, IN_FRONT = 0.02, 0.05  # shares of a measured depth: up to, and from
IN_FRONT_OF_GUESS, GUESS_VOTE = 0.3, 0.25  # likewise of an interpolated depth; and beside 1


@torch.no_grad()
def find_floaters(means: Tensor, views: Views, guides: Sequence[Guide]) -> Tensor:
    """(N,): whether more views see through a point, to a surface or the sky, than see it on one."""
    votes = means.new_zeros(len(means))
    for camera, pose, guide in zip(views.cameras, views.poses, guides, strict=True):
        inverse_depth, certainty, _, sky = (plane.to(means) for plane in guide)
        surface, measured = inverse_depth * (certainty > 0), (certainty > MEASURED) | (sky > 0)
        weights = (GUESS_VOTE * (certainty > 0)).where(~measured, 1)
        limits = torch.where(measured, 1 - IN_FRONT, 1 - IN_FRONT_OF_GUESS)
        # Only the nearest round a cell: a point beside an edge may belong to either side.
        nearest = F.max_pool2d(surface[None], 3, 1, 1)[0]
        projection = means.new_tensor(camera.matrix @ pose.matrix[:3])
        x, y, depths = torch.addmm(projection[:, 3:], projection[:, :3], means.T)
        x, y, (height, width) = x / depths / GUIDE_CELL, y / depths / GUIDE_CELL, surface.shape
        rows = ((depths > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)).nonzero()[:, 0]
        cells, depths = (y[rows].long(), x[rows].long()), depths[rows]
        through = depths * nearest[cells] < limits[cells]
        on_surface = (depths * surface[cells] - 1).abs() < ON_SURFACE
        votes[rows] += weights[cells] * (through.float() - on_surface.float())
    return votes > 0
