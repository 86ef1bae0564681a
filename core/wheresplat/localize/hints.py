"""What a client may know about a photo besides its camera."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError

Numbers = str | Sequence[float] | Floats  # as text, separated by spaces or commas


@dataclass(frozen=True, eq=False)
class Prior:
    """A ball that holds the camera, in the user's frame. It rules poses out, and moves none."""

    centre: Floats
    radius: float

    def holds(self, position: Floats) -> bool:
        return bool(np.linalg.norm(position - self.centre) <= self.radius)


def read_prior(value: Numbers) -> Prior:
    numbers = _numbers(value, "a prior", "x y z radius")
    if numbers[3] <= 0:
        raise InputError("a prior's radius must be positive")
    return Prior(numbers[:3], float(numbers[3]))


def read_gravity(value: Numbers) -> Floats:
    down = _numbers(value, "gravity", "x y z")
    if not down.any():
        raise InputError("gravity is a direction, so it cannot be 0 0 0")
    return down


def _numbers(value: Numbers, what: str, form: str) -> Floats:
    try:
        numbers = np.array(
            re.findall(r"[^\s,\[\]()]+", value) if isinstance(value, str) else value, float
        )
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (len(form.split()),) or not (np.abs(numbers) < 1e100).all():
        raise InputError(f"{what} is the finite numbers '{form}', not {str(value)[:80]!r}")
    return numbers
