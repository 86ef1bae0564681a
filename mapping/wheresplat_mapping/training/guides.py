"""Each view's guide: the depth that tracks, stereo and sensors give it, its markers and its sky."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry.picture import pixel_centres, reduce
from wheresplat.geometry.viewpoints import unit
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.stereo import DepthMap, Stereo, StereoOptions
from wheresplat_mapping.training.horizon import Horizon, find_horizon
from wheresplat_mapping.training.interpolation import fill_holes, spread_depth
from wheresplat_mapping.training.sky import find_sky
from wheresplat_mapping.triangulation.depth_priors import DepthPriors
from wheresplat_mapping.triangulation.geometry import Geometry

GUIDE_CELL = 4  # px: guides are this much coarser than the photo
CERTAIN_PX = 6.0  # how fast the certainty of interpolated depth falls away from a track
MIN_CERTAINTY, SENSOR_CERTAINTY, STEREO_CERTAINTY = 0.05, 0.5, 0.7
MEASURED = 0.45  # the certainty over which a depth is a measurement, and no guess
MAX_INVERSE_DEPTH = 100.0  # per map unit
# With no splat to start from, a weak match is more often chance than it is for the mesh.
STEREO = StereoOptions(neighbours=4, sweeps=2, max_cost=0.45)
MAX_SLOPE = 0.02  # of the inverse depth, per cell: any steeper is the jump at an edge
MIN_COMPANY = 0.5  # of the cells round a confirmed one, that are confirmed too
EDGE_RATIO = 1.1  # of the depths round a cell: a patch there straddles two surfaces


class Guide(NamedTuple):
    """(H / GUIDE_CELL, W / GUIDE_CELL) float16 planes."""

    inverse_depth: Tensor
    certainty: Tensor  # of that depth; 0 where there is not even a guess
    markers: Tensor
    sky: Tensor


class PriorDepth(NamedTuple):
    """What is known of a view before stereo."""

    inverse_depth: Floats
    certainty: Floats
    given: Mask  # by a sensor or a cloud


def make_guides(
    geometry: Geometry, priors: DepthPriors, with_stereo: bool, progress: Progress
) -> Iterator[Guide]:
    """One view after another, so that a caller need not hold them all."""
    views, tracks, horizon = geometry.views, geometry.tracks, find_horizon(geometry)
    observations = tracks.rows_by_view(len(views))
    with TemporaryDirectory() as folder:
        scratch, seen = Path(folder), (tracks.tracks, tracks.views)
        stereo = Stereo(
            views.cameras, views.poses, lambda v: views.photos.grey(v).pixels, seen, scratch, STEREO
        )
        for view in reported(range(len(views)), "Measuring depth", progress):
            prior = prior_depth(geometry, view, observations[view], priors)
            np.savez(scratch / f"prior-{view}.npz", *prior)
            if with_stereo:
                stereo.match(view, _first_planes(prior, _rays(geometry, view), horizon), GUIDE_CELL)
        for view in reported(range(len(views)), "Checking depth", progress):
            with np.load(scratch / f"prior-{view}.npz") as saved:
                prior = PriorDepth(*saved.values())
            depth = _with_stereo(prior, stereo.checked(view)) if with_stereo else prior
            sky = _sky(geometry, view, depth, horizon)
            planes = depth.inverse_depth, depth.certainty * ~sky, marker_map(geometry, view), sky
            yield Guide(*torch.from_numpy(np.stack(planes)).half())


def prior_depth(
    geometry: Geometry, view: int, observations: Ints, priors: DepthPriors
) -> PriorDepth:
    views, tracks, grid = geometry.views, geometry.tracks, _grid(geometry, view)
    tracked = views.viewpoints[view].project(tracks.points[tracks.tracks[observations]])
    scanned = priors.scanned(views, view)
    pixels, depths = map(np.concatenate, zip(tracked, scanned, strict=True))
    inverse_depth, cells_away = spread_depth(pixels / GUIDE_CELL, 1 / depths, grid.shape[:2])
    inverse_depth = inverse_depth.clip(0, MAX_INVERSE_DEPTH)
    certainty = MIN_CERTAINTY + np.exp(-GUIDE_CELL * cells_away / CERTAIN_PX)
    certainty *= np.isfinite(cells_away)
    sensed = priors.sensed(views, view, grid)
    # Tracks are measured in the photos themselves, so they prevail where they are.
    share = (sensed > 0) * (1 + MIN_CERTAINTY - certainty).clip(0, 1)
    inverse_depth += share * (1 / sensed.clip(1 / MAX_INVERSE_DEPTH) - inverse_depth)
    certainty = np.maximum(certainty, SENSOR_CERTAINTY * (sensed > 0))
    given, (x, y) = np.zeros(sensed.shape, bool), (scanned[0] // GUIDE_CELL).astype(int).T
    given[y, x] = True
    given = ndimage.maximum_filter(given, 3) | (sensed > 0)  # a cloud's samples skip cells
    return PriorDepth(inverse_depth, certainty, given)


def marker_map(geometry: Geometry, view: int) -> Floats:
    """(H / GUIDE_CELL, W / GUIDE_CELL): how strong a keypoint the view has in each cell."""
    camera, keypoints = geometry.views.cameras[view], geometry.keypoints
    markers = np.zeros((camera.height // GUIDE_CELL, camera.width // GUIDE_CELL), np.float32)
    own = slice(*keypoints.starts[view : view + 2])
    x, y = (keypoints.pixels[own] / GUIDE_CELL).astype(int).clip(0, np.flip(markers.shape) - 1).T
    np.maximum.at(markers, (y, x), np.sqrt(keypoints.scores[own]))
    return np.maximum(markers, 2 * cv2.blur(markers, (3, 3))).clip(0, 1)


def _first_planes(prior: PriorDepth, rays: Floats, horizon: Horizon) -> Floats:
    """The ground has few tracks, and is too far from a guess between them for stereo to find."""
    inverse = prior.inverse_depth * (prior.certainty > 0)
    down, along = (s.clip(-MAX_SLOPE * inverse, MAX_SLOPE * inverse) for s in np.gradient(inverse))
    planes = np.dstack([inverse, along, down])
    if horizon.drop > 0:
        ground = rays @ horizon.up / -horizon.drop
        sunken = (ground > inverse) & (prior.certainty < MEASURED)
        planes[sunken] = np.dstack([ground, *np.gradient(ground)[::-1]])[sunken]
    return planes


def _with_stereo(prior: PriorDepth, stereo: DepthMap) -> PriorDepth:
    """Stereo replaces interpolation, but not what was given."""
    confirmed = (stereo.trust > 0) & (cv2.blur(stereo.trust, (3, 3)) > MIN_COMPANY) & ~prior.given
    if not confirmed.any():
        return prior
    # The lattice is half a pixel from the cells' centres.
    matched = stereo.planes @ [1, -0.5 / GUIDE_CELL, -0.5 / GUIDE_CELL]
    known = confirmed | (prior.certainty > MEASURED)
    inverse = fill_holes(np.where(confirmed, matched, prior.inverse_depth), known)
    inverse = inverse.clip(0, MAX_INVERSE_DEPTH)
    edge = ndimage.maximum_filter(inverse, 3) > EDGE_RATIO * ndimage.minimum_filter(inverse, 3)
    certainty = np.maximum(prior.certainty, STEREO_CERTAINTY * (confirmed & ~edge))
    return PriorDepth(inverse, certainty, prior.given)


def _sky(geometry: Geometry, view: int, depth: PriorDepth, horizon: Horizon) -> Mask:
    colours = reduce(geometry.views.photos.picture(view).pixels, GUIDE_CELL) / 255
    rise = unit(_rays(geometry, view)) @ horizon.up
    return find_sky(colours, depth.certainty > MEASURED, rise, horizon.tall) & ~depth.given


def _rays(geometry: Geometry, view: int) -> Floats:
    return geometry.views.viewpoints[view].rays(_grid(geometry, view))


def _grid(geometry: Geometry, view: int) -> Floats:
    camera = geometry.views.cameras[view]
    return GUIDE_CELL * pixel_centres(camera.width // GUIDE_CELL, camera.height // GUIDE_CELL)
