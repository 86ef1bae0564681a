"""PatchMatch between one photo and its neighbours.

Each pixel starts from a given plane, and takes a neighbour's or a random one where that makes its
patch match better. A plane is inverse depth, in the map's units: its value at the pixel, and its
slopes along x and y.
"""

import numpy as np
from numba import prange

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.geometry.viewpoints import Viewpoints
from wheresplat.kernels.jit import inline, parallel

RADIUS, SPACING = 2, 2  # of a patch: samples from its middle, and pixels between them
SIMILAR_GREY = 30.0  # grey levels from the middle, at which a sample's weight is 1 / e
NOISE_GREY = 1.0  # grey levels: a patch with no more contrast matches nothing
_SIDE = 2 * RADIUS + 1

# Costs are 1 - NCC, and steps are shares of the inverse depth.
WORST_COST = 0.6  # that of a neighbour which does not see the patch
GOOD_COST = 0.03  # below which no random plane is tried
DEPTH_PRIOR_WEIGHT, FAR = 0.03, 0.02  # the gain that a plane so far from the start needs
LONG_STEP, SHORT_STEP, SLOPE_STEP = 0.25, 0.005, 0.004  # the largest; the last is per pixel
SAME_PLANE = 5e-4
_OFFSETS = ((-1, 0), (0, -1), (0, 1), (5, 0), (0, 5))  # of the planes tried, along the sweep


def patch_match(
    greys: list[Pixels], viewpoints: Viewpoints, start: Floats, step: int, sweeps: int, seed: int
) -> tuple[Floats, Floats]:
    """The first photo's planes that match best in the others, and their costs.

    Planes are (H, W, 3), of every `step`th pixel from the one at `step // 2`.
    """
    own, theirs = viewpoints[0], viewpoints[np.arange(1, len(greys))]
    # These take (x, y, 1, inverse depth) to a neighbour's homogeneous pixel.
    shifts = theirs.projections @ (own.centres - theirs.centres)[..., None]
    warps = np.concatenate([theirs.projections @ own.unprojections, shifts], 2)
    sizes = np.array([grey.shape for grey in greys[1:]])
    photos = np.zeros((len(sizes), *sizes.max(0)), np.float32)
    for photo, grey in zip(photos, greys[1:], strict=True):
        photo[: grey.shape[0], : grey.shape[1]] = grey
    images = np.pad(greys[0], RADIUS * SPACING, "edge").astype(np.float32), photos, sizes, warps
    planes, costs = start / [1, step, step], np.ones(start.shape[:2])
    first, rng = planes[..., 0].copy(), np.random.default_rng(seed)
    for sweep in range(sweeps):
        noise = rng.uniform(-1, 1, (*costs.shape, 4))
        _sweep(sweep, step, *images, first, noise, planes.copy(), planes, costs)
    return planes * [1, step, step], costs


@parallel
def _sweep(
    sweep: int,
    step: int,
    padded: Floats,
    photos: Floats,
    sizes: Ints,
    warps: Floats,
    start: Floats,
    noise: Floats,
    before: Floats,
    planes: Floats,
    costs: Floats,
) -> None:
    """Planes travel along a row at once. Other rows are read from `before`, so threads agree."""
    height, width = costs.shape
    way = 1 - 2 * (sweep % 2)
    for row in prange(height):
        weights, patch = np.empty(_SIDE**2, np.float32), np.empty(_SIDE**2, np.float32)
        for n in range(width):
            column = n if way > 0 else width - 1 - n
            x, y, first = column * step + step // 2, row * step + step // 2, start[row, column]
            if first <= 0 or not _cut(padded, x, y, weights, patch):
                continue
            plane, draws = planes[row, column], noise[row, column]
            best = costs[row, column] + _depth_prior_loss(plane[0], first)
            for trial in range(-1 if sweep == 0 else 0, len(_OFFSETS) + 3):
                value, along, down = plane[0], plane[1], plane[2]
                if trial >= len(_OFFSETS):
                    if best < GOOD_COST:
                        break
                    value, along, down = _perturbed(plane, trial - len(_OFFSETS), draws)
                elif trial >= 0:
                    dx, dy = way * _OFFSETS[trial][0], way * _OFFSETS[trial][1]
                    if not (0 <= column + dx < width and 0 <= row + dy < height):
                        continue
                    other = (before if dy else planes)[np.int64(row) + dy, column + dx]
                    along, down = other[1], other[2]
                    value = other[0] - step * (along * dx + down * dy)
                    if abs(value - plane[0]) < SAME_PLANE * plane[0]:
                        continue
                penalty = _depth_prior_loss(value, first)
                if value <= 0 or penalty >= best:
                    continue
                at = x + 0.5, y + 0.5, value, along, down
                cost = _cost(at, weights, patch, photos, sizes, warps)
                if cost + penalty < best:
                    best, costs[row, column] = cost + penalty, cost
                    plane[0], plane[1], plane[2] = value, along, down


@inline
def _depth_prior_loss(value: float, start: float) -> float:
    return DEPTH_PRIOR_WEIGHT * min(abs(value / start - 1) / FAR, 1.0)


@inline
def _perturbed(plane: Floats, how: int, draws: Floats) -> tuple[float, float, float]:
    """Moved far, moved a little, or tilted."""
    value, along, down = plane[0], plane[1], plane[2]
    if how == 0:
        return value * (1 + LONG_STEP * draws[0] * abs(draws[0])), along, down
    if how == 1:
        return value * (1 + SHORT_STEP * draws[1]), along, down
    tilt = SLOPE_STEP * value
    return value, along + tilt * draws[2] ** 3, down + tilt * draws[3] ** 3


@inline
def _cut(padded: Floats, x: int, y: int, weights: Floats, patch: Floats) -> bool:
    """Weights that sum to 1, and the patch times them, at zero mean and unit variance."""
    middle = padded[y + RADIUS * SPACING, x + RADIUS * SPACING]
    total = mean = square = 0.0
    for n in range(_SIDE**2):
        patch[n] = padded[y + n // _SIDE * SPACING, x + n % _SIDE * SPACING] - middle
        weights[n] = np.exp(-abs(patch[n]) / SIMILAR_GREY)
        total += weights[n]
        mean += weights[n] * patch[n]
        square += weights[n] * patch[n] ** 2
    mean /= total
    spread = np.sqrt(max(square / total - mean**2, 1e-6))
    for n in range(_SIDE**2):
        weights[n] /= total
        patch[n] = weights[n] * (patch[n] - mean) / spread
    return bool(spread > NOISE_GREY)


@inline
def _cost(
    at: tuple[float, float, float, float, float],
    weights: Floats,
    patch: Floats,
    photos: Floats,
    sizes: Ints,
    warps: Floats,
) -> float:
    """The mean cost in the two neighbours that match best, since others may not see the point.

    `at` is a pixel and its plane. A patch warps affinely.
    """
    x, y, value, along, down = at
    least = second = WORST_COST
    f = np.float32
    for other in range(len(warps)):
        w, photo = warps[other], photos[other]
        z = w[2, 0] * x + w[2, 1] * y + w[2, 2] + w[2, 3] * value
        u = (w[0, 0] * x + w[0, 1] * y + w[0, 2] + w[0, 3] * value) / z
        v = (w[1, 0] * x + w[1, 1] * y + w[1, 2] + w[1, 3] * value) / z
        du, dv = w[0, 3] - u * w[2, 3], w[1, 3] - v * w[2, 3]
        ux = f((w[0, 0] - u * w[2, 0] + du * along) * SPACING / z)
        uy = f((w[0, 1] - u * w[2, 1] + du * down) * SPACING / z)
        vx = f((w[1, 0] - v * w[2, 0] + dv * along) * SPACING / z)
        vy = f((w[1, 1] - v * w[2, 1] + dv * down) * SPACING / z)
        wide, high = RADIUS * (abs(ux) + abs(uy)) + 1, RADIUS * (abs(vx) + abs(vy)) + 1
        inside = wide < u < sizes[other, 1] - wide and high < v < sizes[other, 0] - high
        if not (z > 0 and inside and ux * vy > uy * vx):
            continue
        mean = square = product = f(0)
        middle = photo[int(v), int(u)]  # subtracted, to keep float32's precision
        u0, v0 = f(u - 0.5), f(v - 0.5)
        for n in range(_SIDE**2):
            i, j = f(n % _SIDE - RADIUS), f(n // _SIDE - RADIUS)
            a, b = u0 + i * ux + j * uy, v0 + i * vx + j * vy
            left, top = np.uint32(a), np.uint32(b)
            a, b = a - f(left), b - f(top)
            right, low = np.uint32(left + 1), np.uint32(top + 1)
            upper = photo[top, left] + a * (photo[top, right] - photo[top, left])
            lower = photo[low, left] + a * (photo[low, right] - photo[low, left])
            grey = upper + b * (lower - upper) - middle
            mean += weights[n] * grey
            square += weights[n] * grey * grey
            product += patch[n] * grey
        cost = 1 - product / np.sqrt(max(float(square - mean * mean), NOISE_GREY**2))
        least, second = min(least, cost), min(second, max(least, cost))
    return (least + second) / 2
