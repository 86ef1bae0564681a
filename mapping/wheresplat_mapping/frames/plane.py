"""The plane that a plan is drawn in. Given poses may have any up axis, or none."""

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.geometry.viewpoints import unit
from wheresplat.maps.map import Map

# Photographers hold a camera level, mostly move on a level, and often look along one.
WALK_WEIGHT, GAZE_WEIGHT = 0.1, 0.02  # beside the first of those
SIDEWAYS_RATIO = 1.5  # photos are taken as stored sideways only if that fits so much better
WOBBLE = np.radians(2.5)  # of a level camera: closer fits than this are all equally good
SNAP_DEGREES = 12.0  # an axis of the world this near to up is taken to be up


def plan_from_world(site: Map) -> Floats:
    """(3, 3) whose rows are the plan's right, its top, and up out of the page."""
    if site.earth:
        return site.earth.enu_from_world.rigid.rotation
    up = _up(site)
    axis = np.abs(up).argmax()
    if abs(up[axis]) > np.cos(np.radians(SNAP_DEGREES)):
        up = np.sign(up[axis]) * np.eye(3)[axis]
    across = np.eye(3)[1 if axis == 0 else 0]
    right = unit(across - (across @ up) * up)
    return np.array([right, np.cross(up, right), up])


def _up(site: Map) -> Floats:
    poses = [site.to_world(k.cam_from_map) for k in site.keyframes]
    right, down, forward = np.array([pose.rotation for pose in poses]).swapaxes(0, 1)
    centres = np.array([pose.centre for pose in poses])
    habits = WALK_WEIGHT * _scatter(centres - centres.mean(0)) + GAZE_WEIGHT * _scatter(forward)
    upright, sideways = (np.linalg.eigh(_scatter(level) + habits) for level in (right, down))
    rolled = SIDEWAYS_RATIO * (sideways.eigenvalues[0] + WOBBLE**2) < upright.eigenvalues[0]
    up: Floats = (sideways if rolled else upright).eigenvectors[:, 0]
    # Cameras look down more than up, which also tells a drone's up, and a sideways photo's.
    return -up if (down + forward).mean(0) @ up > 0 else up


def _scatter(vectors: Floats) -> Floats:
    scatter: Floats = vectors.T @ vectors / max(float(np.sum(vectors**2)), 1e-30)
    return scatter
