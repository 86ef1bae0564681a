"""Keypoints and descriptors from what XFeat's network gives for each cell of 8x8 pixels."""

import math

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.kernels.language import helper, kernel, threaded_kernel

f32 = np.float32

CELL = 8  # px
REACH = 2  # px: a keypoint is the strongest this far round, and lies at the centroid of that
MIN_PROBABILITY = 0.03


@threaded_kernel
def find_peaks(
    cell: int, heat: Floats, reliability: Floats, size: tuple[int, int], out: Floats, keys: Floats
) -> None:
    """Each cell's best pixel, and its negated score: 0 beside a stronger one or at the edge.

    `heat` is (rows, columns, 65): the probability of each pixel of a cell, and of none.
    """
    rows, columns = heat.shape[0], heat.shape[1]
    row, column = cell // columns, cell % columns
    place, peak = 0, f32(0)
    for k in range(CELL * CELL):
        if heat[row, column, k] > peak:
            place, peak = k, heat[row, column, k]
    keys[cell] = 0
    if not peak > MIN_PROBABILITY:
        return
    x, y = column * CELL + place % CELL, row * CELL + place // CELL
    total = across = down = 0.0
    for v in range(max(y - REACH, 0), min(y + REACH + 1, rows * CELL)):
        for u in range(max(x - REACH, 0), min(x + REACH + 1, columns * CELL)):
            value = heat[v // CELL, u // CELL, v % CELL * CELL + u % CELL]
            if value > peak:
                return
            total, across, down = total + value, across + value * u, down + value * v
    across, down = across / total + 0.5, down / total + 0.5
    if REACH < across < size[0] - REACH and REACH < down < size[1] - REACH:
        out[cell, 0], out[cell, 1], keys[cell] = across, down, -peak * reliability[row, column]


@helper
def _inverse_length(values: Floats) -> f32:
    total = f32(1e-24)
    for k in range(len(values)):
        total += values[k] * values[k]
    return f32(1) / f32(math.sqrt(total))


@helper
def _between(place: float, count: int) -> tuple[int, int, float]:
    """The cells on either side of a place in px, and the second one's share."""
    at = place / CELL - 0.5
    at = min(at, count - 1.0) if at > 0 else 0.0  # NaN too
    return int(at), min(int(at) + 1, count - 1), at - int(at)


@helper
def _interpolate(cells: Floats, u: float, v: float, out: Floats) -> None:
    left, right, x = _between(u, cells.shape[1])
    top, bottom, y = _between(v, cells.shape[0])
    a, b, c, d = cells[top, left], cells[top, right], cells[bottom, left], cells[bottom, right]
    of_a, of_b = f32((1 - x) * (1 - y)) * _inverse_length(a), f32(x * (1 - y)) * _inverse_length(b)
    of_c, of_d = f32((1 - x) * y) * _inverse_length(c), f32(x * y) * _inverse_length(d)
    for k in range(len(out)):
        out[k] = of_a * a[k] + of_b * b[k] + of_c * c[k] + of_d * d[k]
    scale = _inverse_length(out)
    for k in range(len(out)):
        out[k] *= scale


@kernel
def gather_peaks(
    i: int, order: Ints, peaks: Floats, keys: Floats, pixels: Floats, scores: Floats
) -> None:
    pixels[i, 0], pixels[i, 1], scores[i] = peaks[order[i], 0], peaks[order[i], 1], -keys[order[i]]


@kernel
def describe(i: int, cells: Floats, pixels: Floats, descriptors: Floats) -> None:
    """Bilinear samples of the directions of (rows, columns, D) descriptors, at unit length."""
    _interpolate(cells, pixels[i, 0], pixels[i, 1], descriptors[i])
