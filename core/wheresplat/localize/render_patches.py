"""A render of the splat at the estimate: what it hides, and templates lifted to 3D by its depth."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Mask
from wheresplat.geometry import Camera
from wheresplat.localize.fit import Estimate
from wheresplat.localize.patch_set import PatchSet
from wheresplat.patches import Placement, cut_templates
from wheresplat.patches.sampling import sample
from wheresplat.splats import Gaussians, render

LUMA = (0.299, 0.587, 0.114)
CELLS = 1000  # the picture is cut into about this many, and each offers its strongest edge
SURFACE_ALPHA = 0.5  # from which a pixel has a depth at all
MIN_ALPHA = 0.8  # from which that depth may steer a pose
MAX_DEPTH_SPREAD = 0.1  # over a patch, as a share of its depth
DEPTH_PROBE_PX = 4.0
HIDDEN_RATIO = 1.15  # a point this far behind the rendered surface is hidden


class SplatView:
    def __init__(self, gaussians: Gaussians, estimate: Estimate, reduction: int = 1) -> None:
        camera, self._pose = estimate.camera, estimate.cam_from_map
        size, self._reduction = (camera.width // reduction, camera.height // reduction), reduction
        self._camera = Camera.pinhole(*size, *np.divide(camera.params[:4], reduction))
        drawn = render(gaussians, self._camera, self._pose)
        self._grey = torch.tensordot(255 * drawn.colour.new_tensor(LUMA), drawn.colour, 1)
        self._depth, self._alpha = drawn.depth, drawn.alpha

    def hides(self, points: Floats) -> Mask:
        local = self._pose.apply(points)
        surface = self._depths_around(self._camera.project(local)).max(1)
        hidden: Mask = (surface > 0) & (local[:, 2] > HIDDEN_RATIO * surface)
        return hidden

    def depths(self, pixels: Floats) -> Floats:
        """(N,) depths; 0 where the splat is thin."""
        return self._depths_around(pixels, SURFACE_ALPHA)[:, 4]

    def cut(self, interior: Mask, count: int) -> PatchSet:
        """At most `count` patches on strong edges, away from jumps in depth."""
        height, width = self._grey.shape
        interior = interior[:: self._reduction, :: self._reduction][:height, :width]
        pixels = self._strong_edges(interior, count)
        depths = self._depths_around(pixels)
        smooth = np.ptp(depths, axis=1) < MAX_DEPTH_SPREAD * depths.min(1)
        pixels, depths = pixels[smooth], depths[smooth, 4:5]
        points = self._pose.inverse().apply(self._camera.unproject(pixels) * depths)
        templates = cut_templates(self._grey[None], Placement.of(pixels, self._grey.device))
        return PatchSet(templates, points, np.zeros((len(points), 2, 2)), self._reduction)

    def _strong_edges(self, interior: Mask, count: int) -> Floats:
        """(N, 2) pixel centres, at most one in each cell. Every other pixel is searched."""
        grey = self._grey[::2, ::2].contiguous()
        strength = (grey[1:-1, 2:] - grey[1:-1, :-2]).abs() + (
            grey[2:, 1:-1] - grey[:-2, 1:-1]
        ).abs()
        strength *= torch.from_numpy(interior[::2, ::2][1:-1, 1:-1].copy()).to(grey.device)
        cell = max(1, min(round(math.sqrt(grey.numel() / CELLS)), *strength.shape))
        best, places = (
            t.flatten().cpu().numpy()
            for t in F.max_pool2d_with_indices(strength[None], (cell, cell))
        )
        cells = np.argsort(-best, kind="stable")[: min(count, np.count_nonzero(best))]
        y, x = np.divmod(places[cells], strength.shape[1])
        pixels: Floats = np.stack([x, y], 1) * 2 + 2.5
        return pixels

    def _depths_around(self, pixels: Floats, min_alpha: float = MIN_ALPHA) -> Floats:
        """(N, 9) depths on a 3x3 grid round each pixel; 0 where the splat is thin."""
        axes = np.tile(DEPTH_PROBE_PX * np.eye(2), (len(pixels), 1, 1))
        at = Placement.of(pixels, self._depth.device, axes=axes)
        depths: Tensor = sample(self._depth[None], at, 3) * (
            sample(self._alpha[None], at, 3) > min_alpha
        )
        return depths.flatten(1).cpu().numpy()
