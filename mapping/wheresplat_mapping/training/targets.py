"""What training should make each view show: its colours, depths, markers and sky."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Camera
from wheresplat.geometry.picture import Picture, pixel_centres, reduce
from wheresplat.geometry.viewpoints import unit
from wheresplat_mapping.training.sky import find_sky
from wheresplat_mapping.triangulation.depth_priors import DepthPriors
from wheresplat_mapping.triangulation.geometry import Geometry

GUIDE_CELL = 4  # px: depth and marker guides are this much coarser than the photo
TRUST_PX = 6.0  # how fast trust in interpolated depth falls away from a track
MIN_TRUST, SENSOR_TRUST = 0.05, 0.5
MAX_INVERSE_DEPTH = 100.0  # per map unit
OUTLIER_RATIO = 1.25  # of a track's depth to the median of its neighbours in the picture


@dataclass(frozen=True, eq=False)
class Target:
    """A window of a view. The planes after `valid` are a guide's."""

    camera: Camera
    photo: Tensor  # (3, H, W)
    valid: Tensor  # (H, W), like the rest
    inverse_depth: Tensor
    trust: Tensor
    markers: Tensor
    sky: Tensor


def make_guide(
    geometry: Geometry, view: int, observations: Ints, priors: DepthPriors, with_sky: bool = False
) -> Tensor:
    """(4, H / GUIDE_CELL, W / GUIDE_CELL) float16: inverse depth, trust in it, markers and sky."""
    views, tracks, markers = geometry.views, geometry.tracks, marker_map(geometry, view)
    grid = GUIDE_CELL * pixel_centres(*markers.shape[::-1])
    tracked = views.viewpoints[view].project(tracks.points[tracks.tracks[observations]])
    pixels, depths = map(np.concatenate, zip(tracked, priors.scanned(views, view), strict=True))
    inverse_depth, trust = _spread_depth(pixels, 1 / depths, grid)
    sensed = priors.sensed(views, view, grid)
    # Tracks are measured in the photos themselves, so they prevail where they are.
    share = (sensed > 0) * (1 + MIN_TRUST - trust).clip(0, 1)
    inverse_depth += share * (1 / sensed.clip(1 / MAX_INVERSE_DEPTH) - inverse_depth)
    trust = np.maximum(trust, SENSOR_TRUST * (sensed > 0))
    sky = np.zeros(markers.shape, bool)
    if with_sky:
        colours = reduce(views.photos.picture(view).pixels, GUIDE_CELL) / 255
        rise = unit(views.viewpoints[view].rays(grid)) @ -views.photos.down
        sky = find_sky(colours, pixels / GUIDE_CELL, rise) & (sensed == 0)
    return torch.from_numpy(np.stack([inverse_depth, trust * ~sky, markers, sky])).half()


def random_window(
    picture: Picture,
    guide: Tensor,
    reduction: int,
    area: int,
    rng: np.random.Generator,
    device: torch.device,
) -> Target:
    """Of whole guide cells, with about `area` pixels once it is reduced."""
    cells = np.array(guide.shape[:0:-1])
    share = min(1.0, reduction * math.sqrt(area / picture.valid.size))
    span = np.rint(cells * share).astype(int)
    # Windows may hang over the edge and be pushed back, or edges would hardly be trained.
    first = rng.integers(-span // 2, cells - span // 2 + 1).clip(0, cells - span)
    (left, top), (right, bottom) = first * GUIDE_CELL, (first + span) * GUIDE_CELL
    window = np.s_[top:bottom, left:right]
    colour = torch.from_numpy(picture.pixels[window]).to(device).permute(2, 0, 1).contiguous() / 255
    planes = torch.cat([colour, torch.from_numpy(picture.valid[window]).to(device)[None]])
    planes = F.avg_pool2d(planes, reduction) if reduction > 1 else planes
    cut = guide[:, first[1] : first[1] + span[1], first[0] : first[0] + span[0]]
    spread = F.interpolate(cut.to(device).float()[None], planes.shape[1:], mode="bilinear")[0]
    focal, centre = picture.camera.focal, picture.camera.principal_point - (left, top)
    camera = Camera.pinhole(
        planes.shape[2], planes.shape[1], *focal / reduction, *centre / reduction
    )
    return Target(camera, planes[:3], planes[3], *spread)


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
