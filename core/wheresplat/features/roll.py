"""Features of a turned picture, for extractors that expect it upright."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from wheresplat.arrays import Floats, Pixels
from wheresplat.features.base import Extractor, Features

TOLERATED_DEGREES = 15  # a roll this near to a right angle is rounded to it, and blurs nothing


def upright_roll(down: Floats) -> float:
    """The anticlockwise degrees that bring a direction in the camera's frame to point down."""
    degrees = math.degrees(math.atan2(-down[0], down[1]))
    square = 90.0 * round(degrees / 90)
    return (square if abs(degrees - square) < TOLERATED_DEGREES else degrees) % 360


@dataclass(frozen=True, eq=False)
class Roll:
    """From a picture's pixels to those of its turned copy."""

    rotation: Floats  # (2, 2)
    shift: Floats  # (2,)

    def apply(self, pixels: Floats) -> Floats:
        return pixels @ self.rotation.T + self.shift

    def undo(self, pixels: Floats) -> Floats:
        return (pixels - self.shift) @ self.rotation


def rolled(grey: Pixels, degrees: float, side: int | None = None) -> tuple[Pixels, Roll]:
    """The picture turned anticlockwise: about all of it, or a square from its middle."""
    if degrees == 0 and side is None:
        return grey, Roll(np.eye(2), np.zeros(2))
    size = np.array(grey.shape[::-1])
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    rotation = np.array([[cos, sin], [-sin, cos]])
    # As large as the picture, so that a diagonal roll costs no more than a straight one.
    bounds = np.abs(rotation) @ size
    canvas = np.rint(bounds * np.sqrt(size.prod() / bounds.prod())).astype(int)
    canvas = canvas if side is None else np.full(2, side)
    roll = Roll(rotation, canvas / 2 - rotation @ size / 2)
    warp = np.column_stack(
        [rotation, roll.apply(np.full(2, 0.5)) - 0.5]
    )  # OpenCV's centres are whole
    pixels = cv2.warpAffine(grey, warp, canvas.tolist(), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(pixels), roll


def extract_rolled(extractor: Extractor, grey: Pixels, count: int, degrees: float) -> Features:
    """Features of the picture turned anticlockwise, at their places in the unturned picture."""
    pixels, roll = rolled(grey, 0 if extractor.rotation_invariant else degrees)
    found = extractor(pixels, count)
    return replace(found, pixels=roll.undo(found.pixels))
