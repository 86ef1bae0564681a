"""What a client may know about a photo besides its camera."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TypedDict

import numpy as np

from wheresplat.arrays import Floats, Mask, Pixels
from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.geometry.conventions import Convention
from wheresplat.geometry.pose import MAX_COORDINATE, Pose

Numbers = str | Sequence[float] | Floats  # as text, separated by spaces or commas

UNLIMITED = 1e100  # but for overflow
MAX_POINTS = 10_000  # anchors or pixels in one query
UNIT_TOLERANCE = 0.01  # a quaternion further from unit length was not meant as one


@dataclass(frozen=True, eq=False)
class Prior:
    """A ball that holds the camera, in the user's frame. It rules poses out, and moves none."""

    centre: Floats
    radius: float

    def holds(self, position: Floats) -> bool:
        return bool(np.linalg.norm(position - self.centre) <= self.radius)


@dataclass(frozen=True, eq=False)
class Previous:
    """Where the camera was a moment ago. Tracking starts from it, and never returns it."""

    cam_from_world: Pose
    camera: Camera | None = None  # as it was estimated then; used if none is given now


class Hints(TypedDict, total=False):
    """The keywords of `Localizer.localize` that may hold for many frames."""

    prior: Numbers | None
    gravity: Numbers | None
    mask: bytes | str | PathLike[str] | Pixels | Mask | None


def read_convention(value: str) -> Convention:
    try:
        return Convention(value)
    except ValueError:
        raise InputError(f"the convention is one of {', '.join(Convention)}") from None


def read_prior(value: Prior | Numbers) -> Prior:
    if isinstance(value, Prior):
        return value
    numbers = read_numbers(value, "a prior is the finite numbers 'x y z radius'", [4], UNLIMITED)
    if numbers[3] <= 0:
        raise InputError("a prior's radius must be positive")
    return Prior(numbers[:3], float(numbers[3]))


def read_gravity(value: Numbers) -> Floats:
    down = read_numbers(value, "gravity is the finite numbers 'x y z'", [3], UNLIMITED)
    if not down.any():
        raise InputError("gravity is a direction, so it cannot be 0 0 0")
    return down


def read_placement(value: Pose | Numbers) -> Pose:
    """A frame's position and orientation in another, as ROS and AR toolkits order them."""
    if isinstance(value, Pose):
        return value
    numbers = read_numbers(value, "a pose is the finite numbers 'x y z qx qy qz qw'", [7])
    if abs(np.linalg.norm(numbers[3:]) - 1) > UNIT_TOLERANCE:
        raise InputError("the last four of 'x y z qx qy qz qw' are not a unit quaternion")
    return Pose.from_quaternion(np.roll(numbers[3:], 1), numbers[:3])


def read_anchors(value: Numbers) -> Floats:
    expected = f"anchors are the finite numbers 'x y z x y z ...' of up to {MAX_POINTS} points"
    return read_numbers(value, expected, range(3, 3 * MAX_POINTS + 1, 3)).reshape(-1, 3)


def read_pixels(value: Numbers) -> Floats:
    expected = f"expected the finite numbers 'x y x y ...' of up to {MAX_POINTS} pixels"
    return read_numbers(value, expected, range(2, 2 * MAX_POINTS + 1, 2)).reshape(-1, 2)


def read_numbers(
    value: Numbers, expected: str, counts: Container[int], limit: float = MAX_COORDINATE
) -> Floats:
    try:
        fields = re.findall(r"[^\s,;\[\]()]+", value) if isinstance(value, str) else value
        numbers = np.array(fields, float).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) not in counts or not (np.abs(numbers) < limit).all():
        raise InputError(f"{expected}, not {str(value)[:80]!r}")
    return numbers
