"""A grey picture and its reductions, in one flat array."""

import cv2
import numpy as np

from wheresplat.arrays import Pixels
from wheresplat.kernels.measure import level

REDUCTIONS = 1, 2, 4, 8


def pyramid_size(width: int, height: int) -> int:
    return level(np.empty(0, np.uint8), 0, width, height, 2 * REDUCTIONS[-1])[1]


def pyramid_level(pyramid: Pixels, width: int, height: int, reduction: int) -> Pixels:
    _, start, columns, rows = level(pyramid, 0, width, height, reduction)
    return pyramid[start : start + rows * columns].reshape(rows, columns)


def make_pyramid(pixels: Pixels) -> Pixels:
    height, width = pixels.shape
    pyramid = np.empty(pyramid_size(width, height), np.uint8)
    for reduction in REDUCTIONS:
        finer, pixels = pixels, pyramid_level(pyramid, width, height, reduction)
        rows, columns = pixels.shape
        # Smaller by exactly a half: a remainder on the right and below is cut off.
        cv2.resize(finer[: 2 * rows, : 2 * columns], (columns, rows), pixels, 0, 0, cv2.INTER_AREA)
    return pyramid
