"""Features of a turned picture, for extractors that expect it upright."""

import math
from dataclasses import replace

import cv2
import numpy as np

from wheresplat.arrays import Floats, Pixels
from wheresplat.features.base import Extractor, Features

TOLERATED_DEGREES = 15  # a turn this near to a right angle is rounded to it, and blurs nothing


def upright_turn(down: Floats) -> float:
    """The anticlockwise degrees that bring a direction in the camera's frame to point down."""
    degrees = math.degrees(math.atan2(-down[0], down[1]))
    square = 90.0 * round(degrees / 90)
    return (square if abs(degrees - square) < TOLERATED_DEGREES else degrees) % 360


def extract_turned(extractor: Extractor, grey: Pixels, count: int, degrees: float) -> Features:
    """Features of the picture turned anticlockwise, at their places in the unturned picture."""
    if degrees == 0 or extractor.rotation_invariant:
        return extractor(grey, count)
    size = np.array(grey.shape[::-1])
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, sin], [-sin, cos]])
    # As large as the picture, so that a diagonal turn costs no more than a straight one.
    bounds = np.abs(turn) @ size
    canvas = np.rint(bounds * np.sqrt(size.prod() / bounds.prod())).astype(int)
    shift = (canvas - 1) / 2 - turn @ (size - 1) / 2
    warp = np.column_stack([turn, shift])
    turned = cv2.warpAffine(grey, warp, canvas.tolist(), borderMode=cv2.BORDER_REPLICATE)
    found = extractor(np.asarray(turned), count)
    return replace(found, pixels=(found.pixels - 0.5 - shift) @ turn + 0.5)
