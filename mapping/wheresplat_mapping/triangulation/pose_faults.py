"""Naming the mistake in poses that do not fit their photos, by trying the usual ones."""

from collections.abc import Callable
from itertools import product

import numpy as np

from wheresplat.features import Features
from wheresplat.geometry import Pose
from wheresplat.geometry.viewpoints import Viewpoints
from wheresplat_mapping.capture.views import Views
from wheresplat_mapping.options import TriangulationOptions
from wheresplat_mapping.progress import silent
from wheresplat_mapping.triangulation.matching import match_views

SAMPLED_VIEWS = 5  # consecutive ones, which are likely to overlap
CLEAR_RATIO = 2.0  # by which a correction must beat the poses as given

_Fix = Callable[[Pose], Pose]
_ORDERS: dict[str, _Fix] = {
    "": lambda pose: pose,
    "quaternions in the order x y z w, not w x y z": lambda pose: Pose.from_quaternion(
        np.roll(pose.quaternion, 1), pose.translation
    ),
}
_DIRECTIONS: dict[str, _Fix] = {
    "": lambda pose: pose,
    "inverted (camera-to-world in place of world-to-camera, or the reverse)": Pose.inverse,
}
_AXES = {
    "": np.eye(3),
    "in the wrong camera axes (y and z are negated, as between OpenGL and OpenCV)": np.diag(
        [1.0, -1, -1]
    ),
    "in a ROS body's axes (x forward, z up), with no mount.txt to the optical frame": np.array(
        [[0.0, -1, 0], [0, 0, -1], [1, 0, 0]]
    ),
}


def likely_fault(
    views: Views, features: list[Features], options: TriangulationOptions, min_agreement: float
) -> str | None:
    """Words that follow "the poses are", or None if no usual correction makes them fit."""
    first = max(0, (len(views) - SAMPLED_VIEWS) // 2)
    sample = slice(first, first + SAMPLED_VIEWS)
    given = [photo.cam_from_world for photo in views.photos.posed[sample]]
    agreements = {}
    for order, direction, axes in product(_ORDERS, _DIRECTIONS, _AXES):
        change_of_axes = Pose(_AXES[axes], np.zeros(3))
        poses = [change_of_axes @ _DIRECTIONS[direction](_ORDERS[order](pose)) for pose in given]
        viewpoints = Viewpoints.of(views.cameras[sample], poses)
        matches = match_views(viewpoints, features[sample], options, silent)
        faults = direction, axes, order and f"written with {order}"
        agreements[" and ".join(filter(None, faults))] = matches.agreement
    best = max(agreements, key=agreements.__getitem__)
    return best if agreements[best] > max(min_agreement, CLEAR_RATIO * agreements[""]) else None
