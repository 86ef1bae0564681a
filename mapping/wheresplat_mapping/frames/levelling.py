"""Finding which way is up, from how people hold cameras and how things are built."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose, Similarity
from wheresplat.geometry.viewpoints import unit
from wheresplat.io.photos import photo_turn
from wheresplat_mapping.capture.model import PosedPhoto

MIN_COMMON_UP = 0.3  # the length of the mean of the photos' own ups; less, and they look down
MAX_CORRECTION_DEGREES = 60  # from the first guess
TOLERANCE = np.sin(np.radians(4))  # of a level photo's roll, and of a wall's or floor's normal
SURFACE_WEIGHT, GUESS_WEIGHT = 1.0, 0.3  # beside 1 for level photos
CANDIDATES = 4000  # directions, over the whole sphere
SURFACE_SAMPLES, NEIGHBOURS = 2000, 24
MAX_THICKNESS = 0.15  # of a flat neighbourhood, as a share of its lesser width


def level(photos: Sequence[PosedPhoto], points: Floats) -> Similarity:
    """`level_from_world`: z is up, x is the first photo's right, the origin is the cameras'
    centroid, and the unit is the median distance from a point to its nearest camera."""
    rotations = np.array([photo.cam_from_world.rotation for photo in photos])
    centres = np.array([photo.cam_from_world.centre for photo in photos])
    rolls = np.radians([photo_turn(photo.path) for photo in photos])[:, None]
    downs = np.cos(rolls) * rotations[:, 1] - np.sin(rolls) * rotations[:, 0]
    rights = np.cross(downs, rotations[:, 2])
    up = _find_up(rights, downs, rotations[:, 2], _normals(points))
    ahead = unit(np.cross(up, rights[0]))
    rotation = np.array([np.cross(ahead, up), ahead, up])
    scale = 1 / float(np.median(KDTree(centres).query(points)[0]))
    return Similarity(scale, Pose(rotation, -scale * rotation @ centres.mean(0)))


def _find_up(rights: Floats, downs: Floats, forwards: Floats, normals: Floats) -> Floats:
    common = -downs.mean(0)
    guess = unit(common if np.linalg.norm(common) > MIN_COMMON_UP else -forwards.mean(0))

    def cost(directions: Floats) -> Floats:
        ups = unit(directions)
        slopes = (ups @ normals.T) ** 2
        square = _near_zero(np.minimum(slopes, 1 - slopes)).sum(-1) / max(1, len(normals))
        unrolled = _near_zero((ups @ rights.T) ** 2).mean(-1)
        total: Floats = -(unrolled + SURFACE_WEIGHT * square + GUESS_WEIGHT * ups @ guess)
        return total

    candidates = unit(np.random.default_rng(0).normal(size=(CANDIDATES, 3)))
    candidates = candidates[candidates @ guess > np.cos(np.radians(MAX_CORRECTION_DEGREES))]
    candidates = np.vstack([guess, candidates])
    return unit(minimize(cost, candidates[cost(candidates).argmin()], method="Nelder-Mead").x)


def _near_zero(squared_sines: Floats) -> Floats:
    closeness: Floats = 1 / (1 + squared_sines / TOLERANCE**2)
    return closeness


def _normals(points: Floats) -> Floats:
    """Of the places where the points lie flat."""
    samples = points[:: 1 + len(points) // SURFACE_SAMPLES]
    near = points[KDTree(points).query(samples, min(NEIGHBOURS, len(points)))[1]]
    _, extents, axes = np.linalg.svd(near - near.mean(1, keepdims=True), full_matrices=False)
    normals: Floats = axes[extents[:, 2] < MAX_THICKNESS * extents[:, 1], 2]
    return normals
