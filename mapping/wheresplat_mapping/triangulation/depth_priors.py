"""Sensor depth and point clouds: checked against the tracks, then offered to training."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import minimum_filter, uniform_filter
from scipy.spatial import KDTree

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat_mapping.capture.formats.cloud import Cloud
from wheresplat_mapping.capture.planes import read_depth
from wheresplat_mapping.capture.views import Views
from wheresplat_mapping.progress import Note
from wheresplat_mapping.triangulation.geometry import Geometry

MIN_SAMPLES = 30
MIN_AGREEING = 0.6  # of the tracks that there is a measurement for
SAME_DEPTH = 0.1  # as a share of it
METRIC_TOLERANCE = 0.05  # between the sensor's scale and the poses'

# Along each track's ray, as ratios to its depth: the cloud should pass nearest to the first.
PROBES = (1.0, 0.95, 1.05, 0.9, 1.1, 0.8, 1.25, 0.7, 1.4)
REACH = 0.05  # of the depth: a cloud that comes no nearer to any probe does not cover the track
MIN_COVERED = 0.1  # of the tracks
MARGIN = 0.25  # of the size of a part of the site: the cloud this far round it may be in view
CLOUD_CELL = 8  # px
MIN_FILLED = 0.5  # of the cells round one: in a sparser cloud, hidden points show through


@dataclass(frozen=True, eq=False)
class DepthPriors:
    cloud: Floats | None = None  # (N, 3) in the map's frame
    metres: float | None = None  # in one unit of the map, by the sensor; None if that is not used
    metric: bool = False  # whether the sensor bears out that the poses are in metres

    def around(self, part: Geometry) -> "DepthPriors":
        """Without the cloud that is far from this part of the site: each view projects it all."""
        if self.cloud is None:
            return self
        places = np.concatenate([part.tracks.points, part.views.viewpoints.centres])
        low, high = places.min(0), places.max(0)
        reach = (high - low) / 2 + MARGIN * (high - low).max()
        return replace(self, cloud=self.cloud[(abs(self.cloud - (low + high) / 2) < reach).all(1)])

    def sensed(self, views: Views, view: int, pixels: Floats) -> Floats:
        """The sensor's depths at (..., 2) pixels, in map units; 0 where it has none."""
        if self.metres is None:
            return np.zeros(pixels.shape[:-1])
        return _sensor_metres(views, view, pixels) / self.metres

    def scanned(self, views: Views, view: int) -> tuple[Floats, Floats]:
        """The (N, 2) pixels and (N,) depths of the cloud's surface, as the view would see it."""
        if self.cloud is None:
            return np.empty((0, 2)), np.empty(0)
        camera = views.cameras[view]
        shape = camera.height // CLOUD_CELL, camera.width // CLOUD_CELL
        pixels, depths = views.viewpoints[view].project(self.cloud)
        seen = (depths > 0) & ((pixels >= 0) & (pixels < CLOUD_CELL * np.flip(shape))).all(1)
        pixels, depths = pixels[seen], depths[seen]
        x, y = (pixels // CLOUD_CELL).astype(int).T
        nearest = np.full(shape, np.inf)
        np.minimum.at(nearest, (y, x), depths)
        front = nearest < (1 + SAME_DEPTH) * minimum_filter(nearest, 3)
        front &= uniform_filter(np.isfinite(nearest).astype(float), 5) > MIN_FILLED
        kept = front[y, x] & (depths == nearest[y, x])
        return pixels[kept], depths[kept]


def check_depth_priors(geometry: Geometry, cloud: Cloud | None, note: Note) -> DepthPriors:
    points = None
    if cloud:
        points = geometry.views.world_from_map.inverse().apply(cloud.points)
        _check_cloud(geometry, cloud, points)
        note(f"seeding from the point cloud {cloud.path}")
    if not any(photo.depth for photo in geometry.views.photos.posed):
        return DepthPriors(points)
    try:
        metres = _sensor_scale(geometry)
    except InputError as error:  # they were found, not asked for
        note(f"left out the depth images: {error}")
        return DepthPriors(points)
    if metres is None:
        note("left out the depth images: they do not agree with the photos and poses")
        return DepthPriors(points)
    unit = metres / geometry.views.world_from_map.scale
    metric = abs(unit - 1) < METRIC_TOLERANCE
    verdict = "so they are in metres" if metric else "so one or the other is not in metres"
    note(f"by the depth images, one unit of the poses is {unit:.3g} m, {verdict}")
    return DepthPriors(points, metres, metric)


def _sensor_scale(geometry: Geometry) -> float | None:
    views, tracks, ratios = geometry.views, geometry.tracks, []
    for view, rows in enumerate(tracks.rows_by_view(len(views))):
        depths = views.viewpoints[view].project(tracks.points[tracks.tracks[rows]])[1]
        ratios.append(_sensor_metres(views, view, tracks.pixels[rows]) / depths)
    measured = np.concatenate([ratio[ratio > 0] for ratio in ratios])
    if len(measured) < MIN_SAMPLES:
        return None
    scale = float(np.median(measured))
    return scale if np.mean(np.abs(measured / scale - 1) < SAME_DEPTH) > MIN_AGREEING else None


def _sensor_metres(views: Views, view: int, pixels: Floats) -> Floats:
    photo = views.photos.posed[view]
    if photo.depth is None:
        return np.zeros(pixels.shape[:-1])
    depth = read_depth(photo, photo.depth)
    sensor = photo.camera.resized(depth.shape[1], depth.shape[0])
    places = np.nan_to_num(sensor.project(views.cameras[view].unproject(pixels)), nan=-1)
    x, y = np.moveaxis((places + 1).clip(0, np.flip(depth.shape) + 1).astype(int), -1, 0)
    sampled: Floats = np.pad(depth, 1)[y, x]
    return sampled


def _check_cloud(geometry: Geometry, cloud: Cloud, points: Floats) -> None:
    """A cloud may cover part of the place, and be of any density."""
    tracks = geometry.tracks
    centres = geometry.views.viewpoints.centres[tracks.anchors]
    rays = tracks.points - centres
    lengths = np.linalg.norm(rays, axis=1)
    probes = centres + np.multiply.outer(PROBES, rays)
    # The bound keeps the search quick when the cloud is far from the tracks.
    bound = REACH * np.quantile(lengths, 0.9)
    gaps = KDTree(points, balanced_tree=False).query(probes, distance_upper_bound=bound)[0]
    covered = gaps.min(0) < REACH * lengths
    if covered.mean() < MIN_COVERED:
        cause = f"it comes near only {covered.mean():.0%} of the points that they triangulate"
    elif (agreeing := np.mean(gaps.argmin(0)[covered] == 0)) < MIN_AGREEING:
        cause = f"only {agreeing:.0%} of the points that they triangulate near it lie on it"
    else:
        return
    raise InputError(
        f"the point cloud {cloud.path} does not line up with the photos: {cause}. "
        "Put it in the frame and units of their poses, or build without it"
    )
