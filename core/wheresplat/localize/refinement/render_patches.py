"""A render of the splat at the estimate: what it hides, and templates lifted to 3D by its depth."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Mask
from wheresplat.geometry import Camera
from wheresplat.localize.pose.fit import Estimate
from wheresplat.localize.refinement.patch_set import PatchSet
from wheresplat.patches import Placement, cut_templates
from wheresplat.patches.sampling import sample
from wheresplat.splats import Gaussians, render
from wheresplat.splats.lighting import fit_appearance, over_background

LUMA = (0.299, 0.587, 0.114)
CELLS = 1000  # the picture is cut into about this many, and each offers its strongest edge
MIN_ALPHA = 0.8  # from which a pixel's depth may steer a pose
MAX_DEPTH_SPREAD = 0.1  # over a patch, as a share of its depth
DEPTH_PROBE_PX = 4.0
HIDDEN_RATIO = 1.15  # a point this far behind the rendered surface is hidden


class SplatView:
    def __init__(self, gaussians: Gaussians, estimate: Estimate, reduction: int) -> None:
        camera, self._pose = estimate.camera, estimate.cam_from_map
        size, self._reduction = (camera.width // reduction, camera.height // reduction), reduction
        self._camera = Camera.pinhole(*size, *np.divide(camera.params[:4], reduction))
        self._drawn = render(gaussians, self._camera, self._pose, gaussians.lights)

    def hides(self, points: Floats) -> Mask:
        local = self._pose.apply(points)
        surface = self._depths_around(self._camera.project(local)).max(1)
        hidden: Mask = (surface > 0) & (local[:, 2] > HIDDEN_RATIO * surface)
        return hidden

    def cut(self, background: Tensor | None, photo: Tensor, interior: Mask, count: int) -> PatchSet:
        """At most `count` patches on strong edges, away from jumps in depth, lit like the photo."""
        drawn, (height, width) = self._drawn, photo.shape
        interior = interior[:: self._reduction, :: self._reduction][:height, :width]
        colour = over_background(drawn, background, self._camera, self._pose)
        grey = torch.tensordot(colour.new_tensor([LUMA]), colour, 1)
        if len(drawn.extra):
            weights = drawn.alpha * drawn.alpha.new_tensor(interior)
            grey = fit_appearance(grey, drawn.alpha, drawn.extra, photo[None] / 255, weights)
        grey = 255 * grey
        pixels = _strong_edges(grey[0], interior, count)
        depths = self._depths_around(pixels)
        smooth = np.ptp(depths, axis=1) < MAX_DEPTH_SPREAD * depths.min(1)
        pixels, depths = pixels[smooth], depths[smooth, 4:5]
        points = self._pose.inverse().apply(self._camera.unproject(pixels) * depths)
        templates = cut_templates(grey, Placement.of(pixels, grey.device))
        return PatchSet(templates, points, np.zeros((len(points), 2, 2)), self._reduction)

    def _depths_around(self, pixels: Floats) -> Floats:
        """(N, 9) depths on a 3x3 grid round each pixel; 0 where the splat is thin."""
        depth, alpha = self._drawn.depth[None], self._drawn.alpha[None]
        axes = np.tile(DEPTH_PROBE_PX * np.eye(2), (len(pixels), 1, 1))
        at = Placement.of(pixels, depth.device, axes=axes)
        return (sample(depth, at, 3) * (sample(alpha, at, 3) > MIN_ALPHA)).flatten(1).cpu().numpy()


def _strong_edges(image: Tensor, interior: Mask, count: int) -> Floats:
    """(N, 2) pixel centres, at most one in each cell. Every other pixel is searched."""
    grey = image[::2, ::2].contiguous()
    across, down = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    strength = across.abs() + down.abs()
    strength *= torch.from_numpy(interior[::2, ::2][1:-1, 1:-1].copy()).to(grey.device)
    cell = max(1, min(round(math.sqrt(grey.numel() / CELLS)), *strength.shape))
    best, places = (
        t.flatten().cpu().numpy() for t in F.max_pool2d_with_indices(strength[None], (cell, cell))
    )
    cells = np.argsort(-best, kind="stable")[: min(count, np.count_nonzero(best))]
    y, x = np.divmod(places[cells], strength.shape[1])
    pixels: Floats = np.stack([x, y], 1) * 2 + 2.5
    return pixels
