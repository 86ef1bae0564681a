"""What training should make each view show: its colours, depths and markers."""

import cv2
import numpy as np
import torch
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat_mapping.geometry import Geometry

GUIDE_CELL = 4  # px: depth and marker guides are this much coarser than the photo
TRUST_PX = 6.0  # how fast trust in interpolated depth falls away from a track
MIN_TRUST = 0.05
OUTLIER_RATIO = 1.25  # of a track's depth to the median of its neighbours in the picture


def make_guide(geometry: Geometry, view: int, observations: Ints) -> Tensor:
    """(3, H / GUIDE_CELL, W / GUIDE_CELL) float16: inverse depth, the trust in it, and markers."""
    camera = geometry.views.cameras[view]
    shape = camera.height // GUIDE_CELL, camera.width // GUIDE_CELL
    tracks, keypoints = geometry.tracks, geometry.keypoints
    points = tracks.points[tracks.tracks[observations]]
    pixels, depths = geometry.views.viewpoints[view].project(points)
    inverse_depth, trust = _spread_depth(pixels / GUIDE_CELL, 1 / depths, shape)
    own = slice(*keypoints.starts[view : view + 2])
    markers = _marker_map(keypoints.pixels[own] / GUIDE_CELL, keypoints.scores[own], shape)
    return torch.from_numpy(np.stack([inverse_depth, trust, markers])).half()


def _spread_depth(
    pixels: Floats, inverse_depths: Floats, shape: tuple[int, int]
) -> tuple[Floats, Floats]:
    """Inverse depth is linear across a plane, so it is what is interpolated."""
    if len(pixels) < 10:
        return np.ones(shape), np.zeros(shape)
    around = np.median(inverse_depths[KDTree(pixels).query(pixels, 7)[1]], axis=1)
    usual = np.abs(np.log(inverse_depths / around)) < np.log(OUTLIER_RATIO)
    if usual.any():
        pixels, inverse_depths = pixels[usual], inverse_depths[usual]
    grid = np.stack(np.indices(shape)[::-1], -1) + 0.5
    distances, nearest = KDTree(pixels).query(grid)
    try:
        between = LinearNDInterpolator(pixels, inverse_depths)(grid)
    except QhullError:  # all on one line
        between = np.full(shape, np.nan)
    trust = MIN_TRUST + np.exp(-distances * GUIDE_CELL / TRUST_PX)
    return np.where(np.isnan(between), inverse_depths[nearest], between).clip(0, 100), trust


def _marker_map(pixels: Floats, scores: Floats, shape: tuple[int, int]) -> Floats:
    markers = np.zeros(shape, np.float32)
    x, y = pixels.astype(int).clip(0, [shape[1] - 1, shape[0] - 1]).T
    np.maximum.at(markers, (y, x), np.sqrt(scores))
    return np.maximum(markers, 2 * cv2.blur(markers, (3, 3))).clip(0, 1)
