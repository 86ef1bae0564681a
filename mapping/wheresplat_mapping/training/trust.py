"""How well the photos fix each Gaussian."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import reduce
from wheresplat.splats import Gaussians, render
from wheresplat.splats.culling import Culler
from wheresplat_mapping.training.guides import GUIDE_CELL, MEASURED, Guide
from wheresplat_mapping.triangulation.geometry import Geometry

# Shares of a measured depth, at which agreement with it has fallen to 1 / e.
SURFACE_TOLERANCE = 0.01  # for the rendered surface
CENTRE_TOLERANCE = 0.08  # for a Gaussian's centre: a faint floater hardly moves that surface
UNMEASURED_DOUBT = 0.35  # what a cell with no measurement counts against, beside 1 for a wrong one
DRAWN_CELLS = 0.1  # of blending weight, at which a Gaussian counts as mostly seen
FULL_PARALLAX = np.radians(2)  # the deviation of the directions that it is seen from
ONE_VIEW_TRUST = 0.45  # at most, with a measurement but no parallax
UNMEASURED_TRUST = 0.15  # with parallax but no measurement, as on a plain wall


def gaussian_trust(
    gaussians: Gaussians, geometry: Geometry, device: torch.device, guides: Iterable[Guide]
) -> Tensor:
    """(N,) in [0, 1], on the host like the Gaussians. `guides` has one for each view.

    Blended like a colour, it is over 0.5 where views from several directions measured the surface
    that is drawn. What no photo draws has none.
    """
    views, culler = geometry.views, Culler(gaussians, device)
    sums = torch.zeros(len(gaussians), 3, device=device)
    directions, counts = torch.zeros_like(sums), torch.zeros_like(sums[:, 0])
    for view, guide in enumerate(guides):
        full, pose = views.cameras[view], views.poses[view]
        size = guide.sky.shape[1], guide.sky.shape[0]
        camera = Camera.pinhole(*size, *full.focal / GUIDE_CELL, *full.principal_point / GUIDE_CELL)
        valid = sums.new_tensor(reduce(views.photos.picture(view).valid.view(np.uint8), GUIDE_CELL))
        rows = culler.rows(camera, pose, None)
        in_view = culler.gaussians[rows]
        evidence = _evidence(in_view, camera, pose, guide, valid)
        seen = _seen(evidence[:, 0])
        sums[rows] += evidence
        counts[rows] += seen
        rays = F.normalize(in_view.means - sums.new_tensor(pose.centre))
        directions[rows] += seen[:, None] * rays
    drawn, measured, agreeing = sums.T
    agreement = agreeing / torch.lerp(measured, drawn, UNMEASURED_DOUBT).clamp_min(1e-9)
    variance = 1 - (directions / counts.clamp_min(1e-9)[:, None]).square().sum(1)
    parallax = (variance / FULL_PARALLAX**2).clamp(0, 1)
    confirmed = ONE_VIEW_TRUST + (1 - ONE_VIEW_TRUST) * parallax
    trust = _seen(drawn) * torch.lerp(UNMEASURED_TRUST * parallax, confirmed, agreement)
    return trust.clamp(0, 1).cpu()


def _evidence(
    gaussians: Gaussians, camera: Camera, pose: Pose, guide: Guide, valid: Tensor
) -> Tensor:
    """(N, 3): each Gaussian's blending weight in all cells, in measured ones, and in those where
    the measurement bears it out."""
    inverse_depth, certainty, _, sky = (plane.to(valid) for plane in guide)
    surface = valid * (certainty > MEASURED)
    probe = valid.new_zeros(len(gaussians), 4, requires_grad=True)
    with torch.enable_grad():
        drawn = render(gaussians, camera, pose, probe, planes=True)
    agrees = surface * _closeness(drawn.depth.detach() * inverse_depth, SURFACE_TOLERANCE)
    planes = torch.stack([valid, surface + valid * sky, agrees, agrees * inverse_depth])
    (sums,) = torch.autograd.grad(drawn.extra, probe, planes)
    ids = drawn.projected.ids
    ratios = drawn.projected.depths * sums[ids, 3] / sums[ids, 2].clamp_min(1e-9)
    sums[ids, 2] *= _closeness(ratios, CENTRE_TOLERANCE)
    return sums[:, :3]


def _closeness(ratios: Tensor, tolerance: float) -> Tensor:
    return (-((ratios - 1) / tolerance).square()).exp()


def _seen(weights: Tensor) -> Tensor:
    return -torch.expm1(-weights / DRAWN_CELLS)
