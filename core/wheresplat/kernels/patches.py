"""Warping a patch, and aligning it by Gauss-Newton under any gain, bias and blur.

The image there is fitted as a linear mix of the template and the template's derivatives. The
gradients' share is the shift, and the Laplacian's share absorbs a difference in blur.
"""

import math
from typing import NamedTuple

import numpy as np

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.kernels.algebra import factorize, lower, solve
from wheresplat.kernels.language import floats, helper, threaded_kernel

f32 = np.float32
Image = tuple[Pixels, int, int, int]  # a flat buffer; the image's start in it, width and height
Axes = tuple[f32, f32, f32, f32]  # px of the image for each sample of a patch, row by row

SIZE = 9  # samples a side
WINDOW = 3.0  # samples: the deviation of the Gaussian that weights them
MAX_STEP = 1.5  # samples
SETTLED_STEP, FINAL_STEP = 0.5, 0.02  # samples: more means not found; less needs no other step
NOISE_FLOOR = 0.25  # grey levels squared: no fit is trusted more than rounding allows
INDEPENDENT_SAMPLES = 10  # neighbouring residuals are correlated, so a patch holds few
SHAPE_PRIOR = 0.02  # of the template's energy, holding back the change of shape in one step
MAX_STRETCH = f32(0.2)  # in one step

# Patches are flat and padded, so that every loop over one is a whole number of vectors. A template
# has a rim of one sample, for its derivatives.
STRIDE, SAMPLES, TEMPLATE = 12, 112, 144
# The basis: the template, its Laplacian, four changes of shape if they are free, then two shifts.
RIGID_TERMS, ALL_TERMS = 4, 8
_BASIS, _NORMAL = ALL_TERMS * SAMPLES, ALL_TERMS * (ALL_TERMS + 1) // 2

_ROWS, _COLUMNS = np.divmod(np.arange(TEMPLATE), STRIDE)
_X, _Y = (_COLUMNS - SIZE // 2).astype(f32), (_ROWS - SIZE // 2).astype(f32)
_INSIDE = ((_ROWS < SIZE) & (_COLUMNS < SIZE)).astype(f32)
_WEIGHTS = _INSIDE * np.exp(-0.5 * (_X**2 + _Y**2) / WINDOW**2)
_WEIGHTS = (_WEIGHTS / _WEIGHTS.sum()).astype(f32)
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
UPRIGHT = ONE, ZERO, ZERO, ONE

# What `align` finds: the centre, the axes, the centre's covariance in px^2, and the correlation.
Alignment = tuple[f32, f32, Axes, tuple[f32, f32, f32], f32]


@helper
def _blend(pixels: Pixels, at: np.uint64, width: int, x: f32, y: f32) -> f32:
    one, below = np.uint64(1), np.uint64(width)
    a, b = f32(pixels[at]), f32(pixels[at + one])
    c, d = f32(pixels[at + below]), f32(pixels[at + below + one])
    upper, under = a + (b - a) * x, c + (d - c) * x
    return upper + (under - upper) * y


@helper
def _add_samples(
    image: Image, u: f32, v: f32, axes: Axes, share: f32, count: int, out: Floats
) -> None:
    """Bilinear. Beyond its edge, the image repeats that edge."""
    pixels, start, width, height = image
    right, bottom = f32(width - 1.002), f32(height - 1.002)
    xs, ys, places = floats(TEMPLATE), floats(TEMPLATE), floats(TEMPLATE)
    for p in range(count):
        x = u - HALF + axes[0] * _X[p] + axes[1] * _Y[p]
        y = v - HALF + axes[2] * _X[p] + axes[3] * _Y[p]
        x, y = x if x > ZERO else ZERO, y if y > ZERO else ZERO  # NaN too
        x, y = x if x < right else right, y if y < bottom else bottom
        column, row = f32(np.int32(x)), f32(np.int32(y))
        xs[p], ys[p], places[p] = x - column, y - row, row * f32(width) + column
    for p in range(count):
        out[p] += share * _blend(
            pixels, np.uint64(start + np.int32(places[p])), width, xs[p], ys[p]
        )


@helper
def bilinear(image: Image, u: f32, v: f32) -> f32:
    pixels, start, width, height = image
    x, y = min(u - HALF, f32(width - 1.002)), min(v - HALF, f32(height - 1.002))
    x, y = x if x > ZERO else ZERO, y if y > ZERO else ZERO  # NaN too
    column, row = np.int32(x), np.int32(y)
    return _blend(
        pixels, np.uint64(start + row * width + column), width, x - f32(column), y - f32(row)
    )


@helper
def clear(patch: Floats) -> None:
    for p in range(len(patch)):
        patch[p] = ZERO


@helper
def add_to_template(image: Image, u: f32, v: f32, axes: Axes, share: f32, template: Floats) -> None:
    corner_u, corner_v = u - axes[0] - axes[1], v - axes[2] - axes[3]
    _add_samples(image, corner_u, corner_v, axes, share, TEMPLATE - STRIDE, template)


@helper
def _sample(image: Image, u: f32, v: f32, axes: Axes, out: Floats) -> None:
    pixels, start, width, height = image
    x, y = u - f32(SIZE / 2), v - f32(SIZE / 2)
    upright = axes[0] == ONE and axes[1] == ZERO and axes[2] == ZERO and axes[3] == ONE
    if not (upright and 0 <= x < width - SIZE and 0 <= y < height - SIZE):
        clear(out)
        _add_samples(image, u, v, axes, ONE, SAMPLES, out)
        return
    # All samples share their four weights, so this vectorizes.
    window, left, top = floats(TEMPLATE), int(x), int(y)
    clear(window)
    for row in range(SIZE + 1):
        at = np.uint64(start + (top + row) * width + left)
        for column in range(SIZE + 1):
            window[row * STRIDE + column] = f32(pixels[at + np.uint64(column)])
    x, y = x - f32(left), y - f32(top)
    for p in range(SAMPLES):
        upper = window[p] + (window[p + 1] - window[p]) * x
        under = window[p + STRIDE] + (window[p + STRIDE + 1] - window[p + STRIDE]) * x
        out[p] = upper + (under - upper) * y


@helper
def _centre(patch: Floats) -> None:
    mean = ZERO
    for p in range(SAMPLES):
        mean += _WEIGHTS[p] * patch[p]
    for p in range(SAMPLES):
        patch[p] -= mean


@helper
def _overlap(a: Floats, b: Floats) -> f32:
    total = ZERO
    for p in range(SAMPLES):
        total += _WEIGHTS[p] * a[p] * b[p]
    return total


@helper
def _gradient(t: Floats, p: int) -> tuple[f32, f32]:
    return HALF * (t[p + STRIDE + 2] - t[p + STRIDE]), HALF * (t[p + 2 * STRIDE + 1] - t[p + 1])


@helper
def _fill_basis(t: Floats, terms: int, basis: Floats) -> None:
    for p in range(SAMPLES):
        value, (dx, dy) = t[p + STRIDE + 1], _gradient(t, p)
        around = t[p + 1] + t[p + STRIDE] + t[p + STRIDE + 2] + t[p + 2 * STRIDE + 1]
        basis[p], basis[SAMPLES + p] = value, around - f32(4) * value
        if terms == ALL_TERMS:
            basis[2 * SAMPLES + p], basis[3 * SAMPLES + p] = dx * _X[p], dx * _Y[p]
            basis[4 * SAMPLES + p], basis[5 * SAMPLES + p] = dy * _X[p], dy * _Y[p]
        basis[(terms - 2) * SAMPLES + p], basis[(terms - 1) * SAMPLES + p] = dx, dy
    for k in range(terms):
        _centre(basis[k * SAMPLES :])


@helper
def cornerness(template: Floats) -> f32:
    """From 0 for a straight edge to 1 for detail that fixes both directions."""
    xx = xy = yy = ZERO
    for p in range(SAMPLES):
        dx, dy = _gradient(template, p)
        dx, dy = dx * _INSIDE[p], dy * _INSIDE[p]
        xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    trace = xx + yy + f32(1e-3)
    roundness = min(max(f32(4) * (xx * yy - xy * xy) / (trace * trace), ZERO), ONE)
    return roundness * roundness


@helper
def _stretched(axes: Axes, mixed: Floats, scale: f32) -> Axes:
    for k in range(2, 6):
        mixed[k] = min(max(mixed[k] * scale, -MAX_STRETCH), MAX_STRETCH)
    a, b, c, d = ONE + mixed[2], mixed[3], mixed[4], ONE + mixed[5]
    xx, xy, yx, yy = axes
    return xx * a + xy * c, xx * b + xy * d, yx * a + yy * c, yx * b + yy * d


@helper
def _shift_covariance(factor: Floats, terms: int, axes: Axes, noise: f32) -> tuple[f32, f32, f32]:
    """The shifts come last, so it follows from the factor's last two rows."""
    a, c = factor[lower(terms - 2, terms - 2)], factor[lower(terms - 1, terms - 1)]
    b = -factor[lower(terms - 1, terms - 2)] * a * c
    x1, x2 = axes[0] * a, axes[0] * b + axes[1] * c
    y1, y2 = axes[2] * a, axes[2] * b + axes[3] * c
    return noise * (x1 * x1 + x2 * x2), noise * (x1 * y1 + x2 * y2), noise * (y1 * y1 + y2 * y2)


@helper
def align(
    template: Floats, image: Image, u: f32, v: f32, axes: Axes, steps: int, terms: int
) -> Alignment:
    """Move a patch until the image there matches its template. The correlation is 0 if it never
    settles, and the covariance is long along an edge."""
    basis, factor, seen = floats(_BASIS), floats(_NORMAL), floats(SAMPLES)
    overlaps, mixed = floats(ALL_TERMS), floats(ALL_TERMS)
    _fill_basis(template, terms, basis)
    for k in range(terms):
        for j in range(k + 1):
            factor[lower(k, j)] = _overlap(basis[k * SAMPLES :], basis[j * SAMPLES :])
    energy = factor[0] + f32(1e-3)
    for k in range(terms):
        factor[lower(k, k)] += energy * f32(1e-4 + (SHAPE_PRIOR if 2 <= k < terms - 2 else 0.0))
    if not factorize(factor, terms):
        return u, v, axes, (ONE, ZERO, ONE), ZERO
    gain = length = explained = ZERO
    for _ in range(steps):
        _sample(image, u, v, axes, seen)
        _centre(seen)
        for k in range(terms):
            mixed[k] = overlaps[k] = _overlap(basis[k * SAMPLES :], seen)
        solve(factor, terms, mixed)
        gain, explained = mixed[0], ZERO
        for k in range(terms):
            explained += mixed[k] * overlaps[k]
        scale = -ONE / max(gain, f32(0.05))
        x, y = mixed[terms - 2] * scale, mixed[terms - 1] * scale
        length = f32(math.sqrt(x * x + y * y))
        limit = f32(MAX_STEP) / max(length, f32(MAX_STEP))
        u, v = u + limit * (axes[0] * x + axes[1] * y), v + limit * (axes[2] * x + axes[3] * y)
        if terms == ALL_TERMS:
            axes = _stretched(axes, mixed, scale)
        elif length < FINAL_STEP:
            break
    variance = _overlap(seen, seen) + f32(1e-3)
    unexplained = max(variance - explained, ZERO) + f32(NOISE_FLOOR)
    noise = unexplained / (f32(INDEPENDENT_SAMPLES) * max(gain * gain, f32(1e-4)))
    correlation = f32(math.sqrt(max(ONE - unexplained / variance, ZERO)))
    settled = gain > 0 and length < SETTLED_STEP
    covariance = _shift_covariance(factor, terms, axes, noise)
    return u, v, axes, covariance, correlation if settled else ZERO


class Pairs(NamedTuple):
    """Upright patches of one image, each to be found in another. All is float32 but the images."""

    pixels: Pixels  # all the images, flat; the templates' is the first
    layout: Ints  # (images, 3) int64: each one's start, width and height
    sources: Floats  # (N, 2) px
    images: Ints  # (N,) int64
    centres: Floats  # (N, 2) px: where to start, and then where it was found
    axes: Floats  # (N, 4), likewise
    covariances: Floats  # (N, 3)
    correlations: Floats  # (N,)


@threaded_kernel
def align_pair(i: int, pairs: Pairs, steps: int, terms: int) -> None:
    template, layout, a, k = floats(TEMPLATE), pairs.layout, pairs.axes, pairs.images[i]
    source = pairs.pixels, layout[0, 0], layout[0, 1], layout[0, 2]
    target = pairs.pixels, layout[k, 0], layout[k, 1], layout[k, 2]
    clear(template)
    add_to_template(source, pairs.sources[i, 0], pairs.sources[i, 1], UPRIGHT, ONE, template)
    start = a[i, 0], a[i, 1], a[i, 2], a[i, 3]
    found = align(template, target, pairs.centres[i, 0], pairs.centres[i, 1], start, steps, terms)
    pairs.centres[i, 0], pairs.centres[i, 1], axes, covariance, pairs.correlations[i] = found
    a[i, 0], a[i, 1], a[i, 2], a[i, 3] = axes
    pairs.covariances[i, 0], pairs.covariances[i, 1], pairs.covariances[i, 2] = covariance
