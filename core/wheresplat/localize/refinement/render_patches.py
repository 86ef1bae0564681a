"""Patches of a render of the splat, lifted to 3D by its depth."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from wheresplat.arrays import Floats, Mask, Pixels
from wheresplat.features.patches import align_patches
from wheresplat.geometry import Camera
from wheresplat.kernels.measure import STEPS, level_size
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.fit import measurements
from wheresplat.localize.pyramid import pyramid_level
from wheresplat.localize.query import Query
from wheresplat.maps.splat_view import Splat, SplatView

REDUCTION = 2
PATCHES = 400
WEIGHT = 0.25  # a render's errors are more alike than those of separate photos
CELLS = 1000  # the picture is cut into about this many, and each offers its strongest edge


def view_at(splat: Splat, estimate: Estimate, seen: Floats, reduction: int) -> SplatView:
    """In the pixels of that level of the photo's pyramid."""
    camera = estimate.camera
    size = level_size(camera.width, reduction), level_size(camera.height, reduction)
    small = Camera.pinhole(*size, *np.divide(camera.params[:4], reduction))
    return SplatView(splat, small, estimate.cam_from_map, seen, max(1, 8 // reduction))


def measure_render(
    view: SplatView, query: Query, estimate: Estimate, min_correlation: float
) -> Floats:
    """The table of patches on strong edges, away from jumps in depth, lit like the photo."""
    camera = query.picture.camera
    photo = pyramid_level(query.pyramid, camera.width, camera.height, REDUCTION)
    interior = query.interior[::REDUCTION, ::REDUCTION][: len(photo), : photo.shape[1]]
    grey = view.lit_like(photo, interior)
    pixels = strong_edges(grey, interior & view.trusted, PATCHES)
    points, smooth = view.lift(pixels)
    pixels, points = pixels[smooth], points[smooth]
    found = align_patches(grey, pixels, [photo], estimate.project(points) / REDUCTION, STEPS)
    centres = np.where(found.correlations[:, None] > min_correlation, found.centres, np.nan)
    return measurements(points, REDUCTION * centres, REDUCTION**2 * found.covariances, WEIGHT, 1)


def strong_edges(image: Pixels, interior: Mask, count: int) -> Floats:
    """(N, 2) pixel centres, at most one in each cell. Every other pixel is searched."""
    grey = torch.from_numpy(image[::2, ::2].astype(np.float32))
    across, down = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    strength = across.abs() + down.abs()
    strength *= torch.from_numpy(interior[::2, ::2][1:-1, 1:-1].copy())
    cell = max(1, min(round(math.sqrt(grey.numel() / CELLS)), *strength.shape))
    best, places = (
        t.flatten().numpy() for t in F.max_pool2d_with_indices(strength[None], (cell, cell))
    )
    cells = np.argsort(-best, kind="stable")[: min(count, np.count_nonzero(best))]
    y, x = np.divmod(places[cells], strength.shape[1])
    pixels: Floats = np.stack([x, y], 1) * 2 + 2.5
    return pixels
