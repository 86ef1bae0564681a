"""Multi-view losses: through the rendered planes, a view's patches must match a neighbour's, and
its depth must agree with the neighbour's."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from wheresplat.arrays import Ints
from wheresplat.geometry import Camera
from wheresplat.geometry.viewpoints import unit
from wheresplat.splats import Rendering
from wheresplat.splats.planes import pixel_rays
from wheresplat_mapping.options import TrainingOptions
from wheresplat_mapping.training.guides import GUIDE_CELL
from wheresplat_mapping.triangulation.geometry import Geometry

NEIGHBOURS = 4
GOOD_PARALLAX = np.radians(12)
PIXELS_PER_PATCH = 80
PATCH_SIDE, PATCH_STEP = 5, 1.5  # samples, and px between them
MIN_CONTRAST = 0.01  # of the full range: the deviation of a patch that is worth matching
MIN_NCC = 0.1
VISIBLE_PX = 3.0  # a round trip with a larger residual has met another surface


class MultiViewLoss:
    def __init__(self, geometry: Geometry, options: TrainingOptions, device: torch.device) -> None:
        self._views, self._options, self._device = geometry.views, options, device
        self._neighbours = _neighbours(geometry)
        # The inverse depth last rendered in each part of each view: it saves a second render.
        self._memory = [
            torch.zeros(camera.height // GUIDE_CELL, camera.width // GUIDE_CELL, device=device)
            for camera in geometry.views.cameras
        ]
        steps = PATCH_STEP * (torch.arange(PATCH_SIDE, device=device) - PATCH_SIDE // 2)
        self._offsets = torch.cartesian_prod(steps, steps).T[:, None]  # (2, 1, samples)

    def __call__(
        self, view: int, drawn: Rendering, window: Camera, rng: np.random.Generator
    ) -> Tensor:
        """`window` is the camera of a full-size crop of whole guide cells."""
        self._remember(view, drawn, window)
        views, other = self._views, int(rng.choice(self._neighbours[view]))
        own, theirs = views.cameras[view], views.cameras[other]
        area = window.width * window.height
        places = torch.from_numpy(rng.integers(area, size=area // PIXELS_PER_PATCH))
        places = places.to(self._device)
        x, y = (r.flatten() for r in pixel_rays(window, drawn.depth))
        centres = torch.stack([x[places % window.width], y[places // window.width]])[..., None]
        steps = self._offsets / centres.new_tensor(own.focal)[:, None, None]
        rays = F.pad(centres + steps, (0, 0, 0, 0, 0, 1), value=1)  # (3, patches, samples)

        middle = PATCH_SIDE**2 // 2
        normals = drawn.normals.flatten(1).index_select(1, places)[..., None]
        facing = (normals * rays).sum(0).clamp_max(-1e-2)
        depths = drawn.depth.flatten().index_select(0, places).clamp_min(1e-2)[:, None]
        inverse_depths = facing / (facing[:, middle, None] * depths)
        motion = rays.new_tensor((views.poses[other] @ views.poses[view].inverse()).matrix[:3])
        moved = torch.tensordot(motion, torch.cat([rays, inverse_depths[None]]), 1)
        there = moved[:2] / moved[2].clamp_min(1e-2)

        a = _sample(self._grey(view), own, rays[:2])
        b = _sample(self._grey(other), theirs, there)
        a, b = a - a.mean(1, keepdim=True), b - b.mean(1, keepdim=True)
        energy_a, energy_b = a.square().mean(1), b.square().mean(1)
        ncc = (a * b).mean(1) * (energy_a * energy_b + 1e-10).rsqrt()

        arrived = there[..., middle]
        remembered = _sample(self._memory[other], theirs, arrived.detach()[..., None])[:, 0]
        back = motion[:, :3].T @ (
            F.pad(arrived, (0, 0, 0, 1), value=1) - motion[:, 3:] * remembered
        )
        residuals = back[:2] / back[2].clamp_min(1e-2) - centres[..., 0]
        residual_px = (residuals.square().sum(0) + 1e-12).sqrt() * own.focal.mean()

        visible = (residual_px < VISIBLE_PX) & (remembered > 0)
        weights: Tensor = visible * (-residual_px.detach() / VISIBLE_PX).exp()
        textured = (energy_a > MIN_CONTRAST**2) & (ncc > MIN_NCC)
        photometric = self._options.ncc_weight * textured * (1 - ncc)
        costs: Tensor = photometric + self._options.round_trip_weight * residual_px
        return (costs * weights).mean()

    @torch.no_grad()
    def _remember(self, view: int, drawn: Rendering, window: Camera) -> None:
        corner = self._views.cameras[view].principal_point - window.principal_point
        left, top = np.rint(corner / GUIDE_CELL).astype(int)
        inverse_depth = (drawn.alpha > 0.5) / drawn.depth.clamp_min(1e-2)
        cells = F.avg_pool2d(inverse_depth[None], GUIDE_CELL)[0]
        self._memory[view][top : top + cells.shape[0], left : left + cells.shape[1]] = cells

    def _grey(self, view: int) -> Tensor:
        return torch.from_numpy(self._views.photos.grey(view).pixels).to(self._device) / 255


def _sample(image: Tensor, camera: Camera, rays: Tensor) -> Tensor:
    """(N, M) values at (2, N, M) rays; 0 outside. The image spans the camera's, at any size."""
    half = np.array([camera.width, camera.height]) / 2
    scale, shift = rays.new_tensor(np.array([camera.focal, camera.principal_point - half]) / half)
    grid = torch.stack([rays[0] * scale[0] + shift[0], rays[1] * scale[1] + shift[1]], 2)
    return F.grid_sample(image[None, None], grid[None], align_corners=False)[0, 0]


def _neighbours(geometry: Geometry) -> Ints:
    """For each view, those that share most of its tracks from a usefully different angle."""
    tracks, centres = geometry.tracks, geometry.views.viewpoints.centres
    shape = len(centres), len(tracks)
    sees = csr_array((np.ones(len(tracks.views)), (tracks.views, tracks.tracks)), shape)
    shared = (sees @ sees.T).toarray()
    middles = sees @ tracks.points / shared.diagonal().clip(1)[:, None]
    rays = unit(centres - middles[:, None])  # (view, other, 3)
    angles = np.arccos(np.einsum("iik,ijk->ij", rays, rays).clip(-1, 1)) / GOOD_PARALLAX
    merit = shared * np.minimum(angles, 1 / angles.clip(1))
    return np.argsort(-merit, 1)[:, : min(NEIGHBOURS, len(centres) // 2)]
