"""A grey picture and its reductions, in one flat array."""

import cv2
import numpy as np

from wheresplat.arrays import Pixels
from wheresplat.kernels.measure import COARSEST, level


def pyramid_size(width: int, height: int) -> int:
    return level(width, height, 2 * COARSEST)[0]


def pyramid_level(pyramid: Pixels, width: int, height: int, reduction: int) -> Pixels:
    start, columns, rows = level(width, height, reduction)
    return pyramid[start : start + rows * columns].reshape(rows, columns)


def make_pyramid(pixels: Pixels) -> Pixels:
    height, width = pixels.shape
    pyramid = np.empty(pyramid_size(width, height), np.uint8)
    for halvings in range(COARSEST.bit_length()):
        finer, pixels = pixels, pyramid_level(pyramid, width, height, 2**halvings)
        rows, columns = pixels.shape
        # Smaller by exactly a half: a remainder on the right and below is cut off.
        cv2.resize(finer[: 2 * rows, : 2 * columns], (columns, rows), pixels, 0, 0, cv2.INTER_AREA)
    return pyramid
