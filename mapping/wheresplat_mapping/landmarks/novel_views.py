"""Places where a camera could stand but none did: lower, higher, nearer, farther, aside."""

import math
from collections.abc import Iterator

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import lookup
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.maps.covisibility import Covisibility
from wheresplat.maps.map import Map
from wheresplat.maps.splat_view import Splat, SplatView

SCALE, MAX_AREA = 0.6, 130_000  # of a keyframe's picture, at which the splat is sharp; px^2
CANDIDATES = 32  # for each view
TRIED = 4  # of them, the best first, until one has a clear view
PROBES = 400  # landmarks that rate the candidates
PROBE_REDUCTION = 8  # of the render that shows whether a view is clear
AZIMUTH_CHANGE, ELEVATION_CHANGE = math.radians(60), math.radians(18)  # deviations
MAX_ELEVATION = math.radians(70)
MARGIN = 0.3  # map units, by which a camera may stand aside of the cameras and landmarks round it
NEAREST, FARTHEST = 0.35, 1.6  # times the distance from which a keyframe saw the target
MAX_AIM = 0.3  # radians by which a view misses its target, so that walls are seen along too
MIN_FACING = 0.15  # cosine
MIN_CLEAR = 0.5  # of the landmarks in a view
AZIMUTHS, ELEVATIONS = 12, 5  # sectors of the directions that a landmark is seen from
REGIONS = 6  # a side


def novel_views(
    site: Map, splat: Splat, up: Floats, count: int, rng: np.random.Generator
) -> Iterator[tuple[SplatView | None, Ints]]:
    """Renders, each with its landmarks in rising order; None for a turn that found no place."""
    seen, covisibility = site.observations, Covisibility(site)
    compass = Compass(up)
    sectors = np.zeros(len(site.points), np.int64)  # a bit for each that it has been seen from
    rays = site.viewpoints.centres[seen.keyframes] - site.points[seen.landmarks]
    np.bitwise_or.at(sectors, seen.landmarks, compass.bits(rays))
    keyframes = np.flatnonzero(covisibility.landmarks.lengths)
    for keyframe in keyframes[np.arange(count) * len(keyframes) // count].tolist():
        own, full = covisibility.landmarks[keyframe], site.keyframes[keyframe].camera
        scale = min(SCALE, math.sqrt(MAX_AREA / (full.width * full.height)))
        camera = full.resized(math.ceil(scale * full.width), math.ceil(scale * full.height))
        neighbours = covisibility.keyframes.union(rng.choice(own, PROBES))
        around = covisibility.landmarks.union(neighbours)
        probes, centre = rng.choice(around, PROBES), site.viewpoints.centres[keyframe]
        poses = [
            _looking_at(target, centre, compass, rng)
            for target in site.points[rng.choice(own, CANDIDATES)]
        ]
        places = site.points[probes], site.viewpoints.centres[neighbours]
        poses = _within(poses, *places, compass)
        merits = [_novelty(site, camera, pose, probes, sectors, compass) for pose in poses]
        best = (poses[row] for row in np.argsort(merits)[::-1][:TRIED])
        pose = next((pose for pose in best if _is_clear(site, splat, camera, pose, probes)), None)
        if pose is None:
            yield None, own[:0]
            continue
        shown = _in_view(site, camera, pose, around)[0]
        view = SplatView(splat, camera, pose, site.points[shown])
        shown = shown[~view.hides(site.points[shown])]
        sectors[shown] |= compass.bits(pose.centre - site.points[shown])
        yield view, shown


class Compass:
    """Azimuths and elevations about the vertical."""

    def __init__(self, up: Floats) -> None:
        east = unit(np.cross(np.eye(3)[np.abs(up).argmin()], up))
        self.up, self.axes = up, np.array([east, np.cross(up, east), up])

    def angles(self, directions: Floats) -> tuple[Floats, Floats]:
        x, y, z = np.moveaxis(directions @ self.axes.T, -1, 0)
        return np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))

    def direction(self, azimuth: float, elevation: float) -> Floats:
        level = math.cos(elevation)
        local = level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)
        return np.asarray(np.array(local) @ self.axes)

    def bits(self, directions: Floats) -> Ints:
        azimuths, elevations = self.angles(directions)
        around = (azimuths / (2 * np.pi) % 1 * AZIMUTHS).astype(int) % AZIMUTHS
        above = ((elevations / MAX_ELEVATION + 1) / 2 * ELEVATIONS).clip(0, ELEVATIONS - 1)
        return np.asarray(1 << around + AZIMUTHS * above.astype(np.int64))


def _looking_at(target: Floats, centre: Floats, compass: Compass, rng: np.random.Generator) -> Pose:
    """An upright camera, from any side of a target that was seen from this centre."""
    angles = np.add(
        compass.angles(centre - target), rng.normal(0, (AZIMUTH_CHANGE, ELEVATION_CHANGE))
    )
    angles[1] = angles[1].clip(-MAX_ELEVATION, MAX_ELEVATION)
    distance = np.linalg.norm(centre - target) * NEAREST * (FARTHEST / NEAREST) ** rng.random()
    forward = -compass.direction(*angles + MAX_AIM * rng.uniform(-1, 1, 2))
    right = unit(np.cross(forward, compass.up))
    world_from_cam = np.column_stack([right, np.cross(forward, right), forward])
    return Pose(world_from_cam, target + distance * compass.direction(*angles)).inverse()


def _within(poses: list[Pose], points: Floats, centres: Floats, compass: Compass) -> list[Pose]:
    """Those in the box round the landmarks and the cameras: not behind a wall, or underground."""
    corners = np.vstack(
        [np.quantile(points @ compass.axes.T, [0.02, 0.98], 0), centres @ compass.axes.T]
    )
    low, high = corners.min(0) - (MARGIN, MARGIN, 0), corners.max(0) + MARGIN
    places = np.array([pose.centre for pose in poses]) @ compass.axes.T
    return [poses[row] for row in np.flatnonzero(((low < places) & (places < high)).all(1))]


def _in_view(site: Map, camera: Camera, pose: Pose, landmarks: Ints) -> tuple[Ints, Floats]:
    """Those that face the camera, and their pixels."""
    points = site.points[landmarks]
    local = pose.apply(points)
    pixels = camera.project(np.where(local[:, 2:] > 0, local, np.nan))
    facing = dot(site.landmarks.normals[landmarks], unit(pose.centre - points)) > MIN_FACING
    shown = facing & lookup(np.broadcast_to(True, (camera.height, camera.width)), pixels)
    return landmarks[shown], pixels[shown]


def _novelty(
    site: Map, camera: Camera, pose: Pose, probes: Ints, sectors: Ints, compass: Compass
) -> float:
    """How much of the picture shows landmarks from a sector that is new to them."""
    shown, pixels = _in_view(site, camera, pose, probes)
    new = (sectors[shown] & compass.bits(pose.centre - site.points[shown])) == 0
    x, y = (pixels[new] * REGIONS / (camera.width, camera.height)).astype(int).T
    return float(np.sqrt(np.bincount(y * REGIONS + x)).sum())


def _is_clear(site: Map, splat: Splat, camera: Camera, pose: Pose, probes: Ints) -> bool:
    """From inside a wall or under the floor, the landmarks are hidden."""
    points = site.points[_in_view(site, camera, pose, probes)[0]]
    small = camera.resized(*(-(-side // PROBE_REDUCTION) for side in (camera.width, camera.height)))
    view = SplatView(splat, small, pose, points, reach=1)
    return len(points) > 0 and view.hides(points).mean() < 1 - MIN_CLEAR
