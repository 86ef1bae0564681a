"""What training should make each view show: its colours, depths and markers."""

import cv2
import numpy as np
import torch
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat_mapping.geometry import Geometry
from wheresplat_mapping.survey import Survey

GUIDE_CELL = 4  # px: depth and marker guides are this much coarser than the photo
TRUST_PX = 6.0  # how fast trust in interpolated depth falls away from a track
MIN_TRUST, SENSOR_TRUST = 0.05, 0.5
MAX_INVERSE_DEPTH = 100.0  # per map unit
OUTLIER_RATIO = 1.25  # of a track's depth to the median of its neighbours in the picture


def make_guide(geometry: Geometry, view: int, observations: Ints, survey: Survey) -> Tensor:
    """(3, H / GUIDE_CELL, W / GUIDE_CELL) float16: inverse depth, the trust in it, and markers."""
    views, tracks, markers = geometry.views, geometry.tracks, marker_map(geometry, view)
    grid = GUIDE_CELL * (np.moveaxis(np.indices(markers.shape)[::-1], 0, -1) + 0.5)
    tracked = views.viewpoints[view].project(tracks.points[tracks.tracks[observations]])
    pixels, depths = map(np.concatenate, zip(tracked, survey.scanned(views, view), strict=True))
    inverse_depth, trust = _spread_depth(pixels, 1 / depths, grid)
    sensed = survey.sensed(views, view, grid)
    # Tracks are measured in the photos themselves, so they prevail where they are.
    share = (sensed > 0) * (1 + MIN_TRUST - trust).clip(0, 1)
    inverse_depth += share * (1 / sensed.clip(1 / MAX_INVERSE_DEPTH) - inverse_depth)
    trust = np.maximum(trust, SENSOR_TRUST * (sensed > 0))
    return torch.from_numpy(np.stack([inverse_depth, trust, markers])).half()


def marker_map(geometry: Geometry, view: int) -> Floats:
    """(H / GUIDE_CELL, W / GUIDE_CELL): how strong a keypoint the view has in each cell."""
    camera, keypoints = geometry.views.cameras[view], geometry.keypoints
    markers = np.zeros((camera.height // GUIDE_CELL, camera.width // GUIDE_CELL), np.float32)
    own = slice(*keypoints.starts[view : view + 2])
    x, y = (keypoints.pixels[own] / GUIDE_CELL).astype(int).clip(0, np.flip(markers.shape) - 1).T
    np.maximum.at(markers, (y, x), np.sqrt(keypoints.scores[own]))
    return np.maximum(markers, 2 * cv2.blur(markers, (3, 3))).clip(0, 1)


def _spread_depth(pixels: Floats, inverse_depths: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """Inverse depth is linear across a plane, so it is what is interpolated."""
    shape = grid.shape[:2]
    if len(pixels) < 10:
        return np.ones(shape), np.zeros(shape)
    around = np.median(inverse_depths[KDTree(pixels).query(pixels, 7)[1]], axis=1)
    usual = np.abs(np.log(inverse_depths / around)) < np.log(OUTLIER_RATIO)
    if usual.any():
        pixels, inverse_depths = pixels[usual], inverse_depths[usual]
    distances, nearest = KDTree(pixels).query(grid)
    try:
        between = LinearNDInterpolator(pixels, inverse_depths)(grid)
    except QhullError:  # all on one line
        between = np.full(shape, np.nan)
    trust = MIN_TRUST + np.exp(-distances / TRUST_PX)
    spread = np.where(np.isnan(between), inverse_depths[nearest], between)
    return spread.clip(0, MAX_INVERSE_DEPTH), trust
