"""Kernels that alpha-blend ellipses front to back, and take gradients back.

The image is cut into 8x8 tiles. Ellipses are the outer loop, and a tile's 64 pixels are a
branch-free inner loop that LLVM vectorizes. Each worker owns every n-th row of tiles.
"""

import numpy as np
from numba import prange

from wheresplat.arrays import Floats, Ints
from wheresplat.kernels.jit import inline, kernel, parallel
from wheresplat.kernels.language import floats

TILE = 8
AREA = TILE * TILE
# An ellipse is a row of: x, y, the conic's xx, xy and yy, opacity, then its channels.
CHANNELS_AT = 6

f32 = np.float32
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE = f32(1 / 255), f32(0.999), f32(1e-4)
MAX_POWER = f32(6)  # alpha is under MIN_ALPHA from here on
# exp(-x) is the eighth power of a polynomial for exp(-x / 8), to a relative 1e-6.
_FIT = np.polynomial.Chebyshev.interpolate(lambda x: np.exp(-x / 8), 5, [0, float(MAX_POWER)])
E0, E1, E2, E3, E4, E5 = _FIT.convert(kind=np.polynomial.Polynomial).coef.astype(f32)


@inline
def _alpha(dx: f32, dy: f32, xx: f32, xy: f32, yy: f32, opacity: f32) -> f32:
    power = HALF * (xx * dx * dx + yy * dy * dy) + xy * dx * dy
    x = power if power < MAX_POWER else MAX_POWER
    e = E0 + x * (E1 + x * (E2 + x * (E3 + x * (E4 + x * E5))))
    e *= e
    e *= e
    alpha = opacity * e * e
    alpha = alpha if alpha < MAX_ALPHA else MAX_ALPHA
    return alpha if alpha >= MIN_ALPHA else ZERO


@inline
def _span(centre: float, radius: float, tiles: int) -> tuple[int, int]:
    """The tiles along one axis that have a pixel centre within the radius."""
    first = min(max((centre - radius + 0.5) / TILE, 0.0), tiles)
    return int(first), int(min(max((centre + radius - 0.5) / TILE + 1, 0.0), tiles))


@kernel
def bin_ellipses(ellipses: Floats, radii: Floats, rows: int, columns: int) -> tuple[Ints, Ints]:
    """Each tile's ellipses, in their given order: tile t has listed[starts[t]:starts[t + 1]]."""
    starts = np.zeros(rows * columns + 2, np.int64)
    listed = np.empty(0, np.int32)
    for filling in range(2):
        for i in range(len(ellipses)):
            left, right = _span(ellipses[i, 0], radii[i, 0], columns)
            top, bottom = _span(ellipses[i, 1], radii[i, 1], rows)
            for row in range(top, bottom):
                for tile in range(row * columns + left, row * columns + right):
                    if filling:
                        listed[starts[tile + 1]] = i
                    starts[tile + 2 - filling] += 1
        if not filling:
            for tile in range(2, len(starts)):
                starts[tile] += starts[tile - 1]
            listed = np.empty(starts[-1], np.int32)
    return starts, listed


@inline
def _start_tile(row: int, column: int, xs: Floats, ys: Floats, transmittance: Floats) -> None:
    for p in range(AREA):
        xs[p] = column * TILE + p % TILE + 0.5
        ys[p] = row * TILE + p // TILE + 0.5
        transmittance[p] = ONE


@inline
def _cover(
    ellipses: Floats,
    i: np.uint32,
    xs: Floats,
    ys: Floats,
    transmittance: Floats,
    alphas: Floats,
    weights: Floats,
) -> f32:
    """Lay one ellipse behind a tile's others. Returns how much light still passes."""
    x, y, opacity = ellipses[i, 0], ellipses[i, 1], ellipses[i, 5]
    xx, xy, yy = ellipses[i, 2], ellipses[i, 3], ellipses[i, 4]
    passing = ZERO
    for p in range(AREA):
        alpha = _alpha(xs[p] - x, ys[p] - y, xx, xy, yy, opacity)
        weight = alpha * transmittance[p]
        left = transmittance[p] - weight
        alive = left > MIN_TRANSMITTANCE
        alphas[p] = alpha if alive else ZERO
        weights[p] = weight if alive else ZERO
        transmittance[p] = left if alive else ZERO
        passing += transmittance[p]
    return passing


@kernel
def _blend_row(row: int, ellipses: Floats, starts: Ints, listed: Ints, image: Floats) -> None:
    channels, columns = len(image), image.shape[2] // TILE
    xs, ys = floats(AREA), floats(AREA)
    alphas, weights = floats(AREA), floats(AREA)
    transmittance = floats(AREA)
    sums = np.empty((channels, AREA), f32)
    for column in range(columns):
        tile = row * columns + column
        _start_tile(row, column, xs, ys, transmittance)
        sums.fill(0)
        for n in range(starts[tile], starts[tile + 1]):
            i = np.uint32(listed[n])
            passing = _cover(ellipses, i, xs, ys, transmittance, alphas, weights)
            for c in range(channels):
                value = ellipses[i, CHANNELS_AT + c]
                for p in range(AREA):
                    sums[c, p] += weights[p] * value
            if passing == ZERO:
                break
        for c in range(channels):
            for y in range(TILE):
                for x in range(TILE):
                    image[c, row * TILE + y, column * TILE + x] = sums[c, y * TILE + x]


@kernel
def _unblend_row(
    row: int,
    ellipses: Floats,
    starts: Ints,
    listed: Ints,
    image: Floats,
    d_image: Floats,
    d_ellipses: Floats,
) -> None:
    """Also front to back: what lies behind an ellipse is the final value less what came so far."""
    channels, columns = len(image), image.shape[2] // TILE
    xs, ys = floats(AREA), floats(AREA)
    alphas, weights = floats(AREA), floats(AREA)
    transmittance, behind = floats(AREA), floats(AREA)
    own = floats(AREA)
    d_sums = np.empty((channels, AREA), f32)
    for column in range(columns):
        tile = row * columns + column
        _start_tile(row, column, xs, ys, transmittance)
        for p in range(AREA):
            behind[p] = ZERO
        for c in range(channels):
            for y in range(TILE):
                for x in range(TILE):
                    at = c, row * TILE + y, column * TILE + x
                    d_sums[c, y * TILE + x] = d_image[at]
                    behind[y * TILE + x] += d_image[at] * image[at]
        for n in range(starts[tile], starts[tile + 1]):
            i = np.uint32(listed[n])
            passing = _cover(ellipses, i, xs, ys, transmittance, alphas, weights)
            for p in range(AREA):
                own[p] = ZERO
            for c in range(channels):
                value, d_value = ellipses[i, CHANNELS_AT + c], ZERO
                for p in range(AREA):
                    own[p] += d_sums[c, p] * value
                    d_value += d_sums[c, p] * weights[p]
                d_ellipses[i, CHANNELS_AT + c] += d_value
            centre_x, centre_y = ellipses[i, 0], ellipses[i, 1]
            m0 = mx = my = mxx = mxy = myy = ZERO  # moments of the gradient by log alpha
            for p in range(AREA):
                share = weights[p] * own[p]
                behind[p] -= share
                d_log = share - behind[p] * alphas[p] / (ONE - alphas[p])
                d_log = d_log if alphas[p] < MAX_ALPHA else ZERO
                dx, dy = xs[p] - centre_x, ys[p] - centre_y
                m0 += d_log
                mx += d_log * dx
                my += d_log * dy
                mxx += d_log * dx * dx
                mxy += d_log * dx * dy
                myy += d_log * dy * dy
            d_ellipses[i, 0] += ellipses[i, 2] * mx + ellipses[i, 3] * my
            d_ellipses[i, 1] += ellipses[i, 3] * mx + ellipses[i, 4] * my
            d_ellipses[i, 2] -= HALF * mxx
            d_ellipses[i, 3] -= mxy
            d_ellipses[i, 4] -= HALF * myy
            d_ellipses[i, 5] += m0 / ellipses[i, 5]
            if passing == ZERO:
                break


@kernel
def medians(ellipses: Floats, starts: Ints, listed: Ints, image: Ints) -> None:
    """Write each pixel's first ellipse that leaves less than half of the light."""
    columns = image.shape[1] // TILE
    xs, ys = floats(AREA), floats(AREA)
    alphas, weights = floats(AREA), floats(AREA)
    transmittance, passed = floats(AREA), floats(AREA)
    for tile in range(image.size // AREA):
        row, column = divmod(tile, columns)
        _start_tile(row, column, xs, ys, transmittance)
        passed[:] = ZERO
        for n in range(starts[tile], starts[tile + 1]):
            passing = _cover(ellipses, np.uint32(listed[n]), xs, ys, transmittance, alphas, weights)
            for p in range(AREA):
                passed[p] += ONE if transmittance[p] >= HALF else ZERO
            if passing < HALF:
                break
        for p in range(AREA):
            if transmittance[p] < HALF:
                median = listed[starts[tile] + int(passed[p])]
                image[row * TILE + p // TILE, column * TILE + p % TILE] = median


@parallel
def forward(workers: int, ellipses: Floats, starts: Ints, listed: Ints, image: Floats) -> None:
    for worker in prange(workers):
        for row in range(worker, image.shape[1] // TILE, workers):
            _blend_row(row, ellipses, starts, listed, image)


@parallel
def backward(
    ellipses: Floats,
    starts: Ints,
    listed: Ints,
    image: Floats,
    d_image: Floats,
    d_ellipses: Floats,  # (workers, V, columns): no two workers add to one number
) -> None:
    for worker in prange(len(d_ellipses)):
        for row in range(worker, image.shape[1] // TILE, len(d_ellipses)):
            _unblend_row(row, ellipses, starts, listed, image, d_image, d_ellipses[worker])
