"""Three ways to map a generated room, and the queries that each leaves unprepared for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from calibration import CAMERA, MAPPING_PHOTOS
from covisibility import MIN_OVERLAP, Covisibility, DepthView

from wheresplat_mapping.synthetic.room import look

DEPTH_CAMERA = CAMERA.resized(320, 240)
DEPTH_TOLERANCE = 0.02  # of the depth: what a pixel spans on a slanted surface
MIN_DEPTH = 0.35  # metres, or the camera is in the furniture
HEAD_HEIGHT, WALL_GAP = 1.5, 1.2  # metres
OBLIQUE = 1.05  # radians between a walker's gaze and the wall's normal
CLOSE_ARC, ONE_WAY_ARC = (0.5, 2.65), (0.5, 4.4)  # bearings from the room's middle, in radians
APART_METRES, APART_DEGREES = 0.25, 30  # between two queries, one or the other
MAX_DRAWS = 2000


def beside_wall(room, bearing, height):
    """A place on a loop that keeps WALL_GAP from the walls, and the heading that faces them."""
    half, way = room.size[:2] / 2 - WALL_GAP, np.array([np.cos(bearing), np.sin(bearing)])
    place = way / np.linalg.norm(way / half, 4)  # a superellipse, for rounded corners
    x, y = place**3 / half**4
    return np.append(place, height), np.arctan2(y, x)


def walk_by_walls(room, bearings, yaw, pitch):
    for k, bearing in enumerate(bearings):
        centre, facing = beside_wall(room, bearing, HEAD_HEIGHT + 0.1 * np.sin(1.3 * k))
        yield look(centre, facing + yaw, pitch + 0.1 * np.sin(2.4 * k), 0.02 * np.sin(k))


def across_walk(room):
    return room.mapping_poses(MAPPING_PHOTOS)


def close_walk(room):
    """There and back, since one pass from so close covers little of the wall's height."""
    there, back = np.linspace(*CLOSE_ARC, 44).reshape(-1, 2).T
    return [*walk_by_walls(room, there, 0, 0.05), *walk_by_walls(room, back[::-1], 0, -0.45)]


def one_way_walk(room):
    return list(walk_by_walls(room, np.linspace(*ONE_WAY_ARC, 40), OBLIQUE, -0.2))


def low(room, rng):
    """A robot's view."""
    centre = np.append(rng.uniform(-1.3, 1.3, 2), 0.3)
    return look(centre, rng.uniform(0, 2 * np.pi), rng.uniform(0, 0.25), 0)


def near(room, rng, yaw=0):
    """A third of the distance from which the walk across the room sees a wall."""
    centre, facing = beside_wall(room, rng.uniform(0, 2 * np.pi), rng.uniform(1.1, 1.6))
    return look(centre, facing + yaw, rng.uniform(-0.3, 0), 0)


def along(room, rng):
    """Close to a wall, and looking along it."""
    return near(room, rng, rng.choice([-1, 1]) * rng.uniform(0.9, 1.2))


def anywhere(room, rng):
    centre = np.append(rng.uniform(-1, 1, 2) * (room.size[:2] / 2 - 1), rng.uniform(0.7, 1.9))
    pitch = (0.8 - centre[2]) / 2.5 + rng.uniform(-0.1, 0.1)
    return look(centre, rng.uniform(0, 2 * np.pi), pitch, rng.uniform(-0.1, 0.1))


def far(room, rng):
    """Three times as far from the wall as the close walk."""
    centre, facing = beside_wall(room, rng.uniform(*CLOSE_ARC), rng.uniform(1.2, 1.8))
    centre[:2] -= 2 * WALL_GAP * np.array([np.cos(facing), np.sin(facing)])
    return look(centre, facing + rng.uniform(-0.2, 0.2), rng.uniform(-0.2, 0), 0)


def opposite(room, rng):
    centre, facing = beside_wall(room, rng.uniform(*ONE_WAY_ARC), rng.uniform(1.3, 1.7))
    return look(centre, facing - OBLIQUE + rng.uniform(-0.1, 0.1), rng.uniform(-0.3, -0.1), 0)


@dataclass(frozen=True)
class QuerySet:
    draw: Callable  # a pose, from the room and a random generator
    min_degrees: float = 0  # from the nearest mapping ray
    max_overlap: float = 1
    relit: bool = False
    moved: bool = False

    def accepts(self, novelty):
        overlaps = MIN_OVERLAP <= novelty.overlap <= self.max_overlap
        return overlaps and novelty.degrees >= self.min_degrees


# By the scene's suffix: its mapping walk, and its sets.
LAYOUTS = {
    "": (
        across_walk,
        {
            "low": QuerySet(low),
            "near": QuerySet(near),
            "along": QuerySet(along),
            "relit": QuerySet(anywhere, min_degrees=15, relit=True),
            "moved": QuerySet(anywhere, max_overlap=0.8, moved=True),
        },
    ),
    "-close": (close_walk, {"far": QuerySet(far)}),
    # In a corner, walkers in both directions face the same wall: those views are not opposite.
    "-one-way": (one_way_walk, {"opposite": QuerySet(opposite, min_degrees=45)}),
}


def depth_view(room, pose):
    return DepthView(DEPTH_CAMERA, pose, room.depth(DEPTH_CAMERA, pose))


def alike(pose, other):
    return pose.distance_to(other) < APART_METRES and pose.degrees_to(other) < APART_DEGREES


def draw_queries(room, query_set, mapping_views, rng, count):
    """(pose, novelty) pairs. Furniture that has moved counts as unmapped."""
    drawn = []
    for _ in range(MAX_DRAWS):
        pose = query_set.draw(room, rng)
        if any(alike(pose, other) for other, _ in drawn):
            continue
        view = depth_view(room, pose)
        novelty = Covisibility(view, mapping_views, DEPTH_TOLERANCE).novelty()
        if view.depth.min() > MIN_DEPTH and query_set.accepts(novelty):
            drawn.append((pose, novelty))
        if len(drawn) == count:
            break
    return drawn
