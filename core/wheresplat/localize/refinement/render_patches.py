"""A render of the splat at the estimate: what it hides, and patches lifted to 3D by its depth."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Mask
from wheresplat.features.patches import align_patches
from wheresplat.geometry import Camera
from wheresplat.kernels.measure import STEPS, level_size
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.fit import measurements
from wheresplat.localize.pyramid import pyramid_level
from wheresplat.localize.query import Query
from wheresplat.splats import Gaussians, render
from wheresplat.splats.lighting import fit_appearance, over_background

REDUCTION = 2
PATCHES = 400
WEIGHT = 0.25  # a render's errors are more alike than those of separate photos
LUMA = (0.299, 0.587, 0.114)
CELLS = 1000  # the picture is cut into about this many, and each offers its strongest edge
MIN_ALPHA = 0.8  # from which a pixel's depth may steer a pose
MAX_DEPTH_SPREAD = 0.1  # over a patch, as a share of its depth
DEPTH_PROBES = np.array([-4, 0, 4])  # px
HIDDEN_RATIO = 1.15  # a point this far behind the rendered surface is hidden


class SplatView:
    def __init__(self, gaussians: Gaussians, estimate: Estimate) -> None:
        camera, self._estimate, self._pose = estimate.camera, estimate, estimate.cam_from_map
        size = level_size(camera.width, REDUCTION), level_size(camera.height, REDUCTION)
        self._camera = Camera.pinhole(*size, *np.divide(camera.params[:4], REDUCTION))
        self._drawn = drawn = render(gaussians, self._camera, self._pose, gaussians.lights)
        self._depths = (drawn.depth * (drawn.alpha > MIN_ALPHA)).cpu().numpy()

    def hides(self, points: Floats) -> Mask:
        local = self._pose.apply(points)
        surface = self._depths_around(self._camera.project(local)).max(1)
        hidden: Mask = (surface > 0) & (local[:, 2] > HIDDEN_RATIO * surface)
        return hidden

    def measure(self, query: Query, background: Tensor | None, min_correlation: float) -> Floats:
        """The table of patches on strong edges, away from jumps in depth, lit like the photo."""
        camera = query.picture.camera
        photo = pyramid_level(query.pyramid, camera.width, camera.height, REDUCTION)
        interior = query.interior[::REDUCTION, ::REDUCTION][: len(photo), : photo.shape[1]]
        drawn = self._drawn
        colour = over_background(drawn, background, self._camera, self._pose)
        grey = torch.tensordot(colour.new_tensor([LUMA]), colour, 1)
        if len(drawn.extra):
            weights, seen = drawn.alpha * grey.new_tensor(interior), grey.new_tensor(photo) / 255
            grey = fit_appearance(grey, drawn.alpha, drawn.extra, seen[None], weights)
        grey = (255 * grey[0].cpu()).clamp(0, 255)
        pixels = _strong_edges(grey, interior)
        depths = self._depths_around(pixels)
        smooth = np.ptp(depths, axis=1) < MAX_DEPTH_SPREAD * depths.min(1)
        pixels, depths = pixels[smooth], depths[smooth, 4:5]
        points = self._pose.inverse().apply(self._camera.unproject(pixels) * depths)
        starts = self._estimate.project(points) / REDUCTION
        found = align_patches(grey.round().byte().numpy(), pixels, [photo], starts, STEPS)
        centres = np.where(found.correlations[:, None] > min_correlation, found.centres, np.nan)
        return measurements(
            points, REDUCTION * centres, REDUCTION**2 * found.covariances, WEIGHT, 1
        )

    def _depths_around(self, pixels: Floats) -> Floats:
        """(N, 9) depths on a 3x3 grid round each pixel; 0 where the splat is thin."""
        height, width = self._depths.shape
        x = (pixels[:, 0, None, None].astype(int) + DEPTH_PROBES).clip(0, width - 1)
        y = (pixels[:, 1, None, None].astype(int) + DEPTH_PROBES[:, None]).clip(0, height - 1)
        depths: Floats = self._depths[y, x].reshape(-1, 9)
        return depths


def _strong_edges(image: Tensor, interior: Mask) -> Floats:
    """(N, 2) pixel centres, at most one in each cell. Every other pixel is searched."""
    grey = image[::2, ::2].contiguous()
    across, down = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    strength = across.abs() + down.abs()
    strength *= torch.from_numpy(interior[::2, ::2][1:-1, 1:-1].copy())
    cell = max(1, min(round(math.sqrt(grey.numel() / CELLS)), *strength.shape))
    best, places = (
        t.flatten().numpy() for t in F.max_pool2d_with_indices(strength[None], (cell, cell))
    )
    cells = np.argsort(-best, kind="stable")[: min(PATCHES, np.count_nonzero(best))]
    y, x = np.divmod(places[cells], strength.shape[1])
    pixels: Floats = np.stack([x, y], 1) * 2 + 2.5
    return pixels
