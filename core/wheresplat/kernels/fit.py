"""The normal equations of a robust fit of a pose, and if it is free a camera, to measurements."""

import math

from wheresplat.arrays import Floats
from wheresplat.kernels.algebra import factorize, lower, rotate, solve, vector
from wheresplat.kernels.estimate import (
    CX,
    CY,
    FAILED,
    FREE_CAMERA,
    FX,
    FY,
    HEIGHT,
    INLIER_PX,
    K1,
    NOISE,
    POSE,
    PRIOR_CX,
    PRIOR_CY,
    PRIOR_FOCAL,
    STATE,
    WIDTH,
    in_camera,
    residual_px,
    stopped,
)
from wheresplat.kernels.language import doubles, helper, kernel, threaded_kernel

# A measurement is a row of float64s. It starts with a point in the map.
U, V = 3, 4  # px, where the point was found; NaN if it was not
XX, XY, YY = 5, 6, 7  # px^2, the covariance of that by itself
WEIGHT = 8
SOURCE = 9  # 0 or 1: the measurements of a source share a noise, which the fit estimates
CORNERNESS = 10  # of its patch: from 0 for an edge, which would match anywhere along it, to 1
LANDMARK = 11  # or -1
SCORE = 12  # how well its patch matched
LIKENESS = 13  # from 0 to 1: how likely its template is to look as the photo does, by their angle
COLUMNS = 14

# The unknowns: a shift and a rotation in the camera's frame; then the camera's log focal length,
# its principal point in focal lengths, and its radial distortion.
POSE_UNKNOWNS, UNKNOWNS = 6, 10
TERMS = 1 + UNKNOWNS  # the residual comes first
# Sums over measurements: the terms' packed moments; then for each source a count, and a spread.
COUNTS = TERMS * (TERMS + 1) // 2
SPREADS = COUNTS + 2
SUMS = SPREADS + 2

MIN_MEASUREMENTS = 6
CAUCHY_DEVIATIONS = 2.0
SPREAD_SCALE = 1.22  # q / (q + this) averages a half, over a 2D normal's squared deviations q
NOISE_HASTE = 1.5  # outliers shorten each step towards the noise; under 2 it still converges
MIN_NOISE, MAX_NOISE = 0.02**2, 3.0**2  # px^2
GATE_DEVIATIONS = 4.0
# What is known of a camera beforehand, as deviations of its four unknowns.
FOCAL_PRIOR, EXIF_FOCAL_PRIOR, CENTRE_PRIOR, DISTORTION_PRIOR = 1.0, 0.02, 0.01, 0.05
INDEPENDENT_MEASUREMENTS = 25  # errors are shared, so against a prior any number count as this many


@helper
def add_measurement(
    estimate: Floats, table: Floats, i: int, noise: float, terms: int, sums: Floats
) -> None:
    """Whitened, and with a Cauchy weight. Derivatives leave out the distortion's stretch."""
    x, y, z = in_camera(estimate, vector(table, i))
    d = 1 / max(z, 1e-6)
    x, y, fx, fy = x * d, y * d, estimate[FX], estimate[FY]
    rr = x * x + y * y
    rx = (table[i, U] - estimate[CX]) / fx - x * (1 + estimate[K1] * rr)
    ry = (table[i, V] - estimate[CY]) / fy - y * (1 + estimate[K1] * rr)
    of_x = rx, d, 0.0, -x * d, -x * y, 1 + x * x, -y, x, 1.0, 0.0, x * rr
    of_y = ry, 0.0, d, -y * d, -1 - y * y, x * y, x, y, 0.0, 1.0, y * rr
    # The Cholesky factor of the covariance.
    first = table[i, XX] + noise
    slope = table[i, XY] / first
    second = max(table[i, YY] - slope * table[i, XY], 0.0) + noise
    square = (fx * rx) ** 2 / first + (fy * ry - slope * fx * rx) ** 2 / second
    weight = table[i, WEIGHT] / (1 + square / CAUCHY_DEVIATIONS**2)
    scale_x, scale_y = math.sqrt(weight / first), math.sqrt(weight / second)
    a, b = doubles(TERMS), doubles(TERMS)
    for k in range(TERMS):
        a[k], b[k] = scale_x * fx * of_x[k], scale_y * (fy * of_y[k] - slope * fx * of_x[k])
    for k in range(terms):
        for j in range(k + 1):
            sums[lower(k, j)] += a[k] * a[j] + b[k] * b[j]
    source = int(table[i, SOURCE])
    sums[COUNTS + source] += 1
    sums[SPREADS + source] += square / (square + SPREAD_SCALE)


@helper
def is_usable(table: Floats, i: int) -> bool:
    return bool(table[i, WEIGHT] > 0 and abs(table[i, U] + table[i, V] + table[i, XX]) < math.inf)


@threaded_kernel
def accumulate(part: int, estimate: Floats, table: Floats, gate: float, parts: Floats) -> None:
    """A gate, in units of RANSAC's threshold, sets the noise and shuts out all beyond it."""
    if stopped(estimate):
        return
    sums, gate_px = doubles(SUMS), gate * estimate[INLIER_PX]
    for k in range(SUMS):
        sums[k] = 0.0
    for i in range(part, len(table), len(parts)):
        if not is_usable(table, i):
            continue
        noise = estimate[NOISE + int(table[i, SOURCE])]
        if gate > 0:
            noise = (gate_px / GATE_DEVIATIONS) ** 2
            if not residual_px(estimate, vector(table, i), table[i, U], table[i, V]) < gate_px:
                continue
        if estimate[FREE_CAMERA]:  # two calls, so that each is compiled for a constant size
            add_measurement(estimate, table, i, noise, TERMS, sums)
        else:
            add_measurement(estimate, table, i, noise, 1 + POSE_UNKNOWNS, sums)
    for k in range(SUMS):
        parts[part, k] = sums[k]


@kernel
def add_parts(k: int, estimate: Floats, parts: Floats, sums: Floats) -> None:
    if stopped(estimate):
        return
    total = 0.0
    for part in range(len(parts)):
        total += parts[part, k]
    sums[k] = total


@kernel
def accumulate_by_region(_: int, estimate: Floats, table: Floats, sums: Floats) -> None:
    """All terms, summed apart for each cell of the (rows, columns, SUMS) grid over the picture."""
    rows, columns = sums.shape[0], sums.shape[1]
    for i in range(len(table)):
        if is_usable(table, i):
            row = int(min(max(table[i, V] / estimate[HEIGHT] * rows, 0), rows - 1))
            column = int(min(max(table[i, U] / estimate[WIDTH] * columns, 0), columns - 1))
            noise = estimate[NOISE + int(table[i, SOURCE])]
            add_measurement(estimate, table, i, noise, TERMS, sums[row, column])


@helper
def camera_prior(estimate: Floats) -> tuple[float, float, float, float]:
    """The information in it, for the camera's four unknowns."""
    focal = EXIF_FOCAL_PRIOR if estimate[PRIOR_FOCAL] else FOCAL_PRIOR
    return 1 / focal**2, 1 / CENTRE_PRIOR**2, 1 / CENTRE_PRIOR**2, 1 / DISTORTION_PRIOR**2


@helper
def move(estimate: Floats, change: Floats) -> None:
    """Apply a change in the ten unknowns. The rotation is by Cayley's map."""
    half = change[3] / 2, change[4] / 2, change[5] / 2
    for at in range(POSE, POSE + 4):
        column = rotate(1.0, half, (estimate[at], estimate[at + 4], estimate[at + 8]))
        estimate[at], estimate[at + 4], estimate[at + 8] = column
    for row in range(3):
        estimate[POSE + 4 * row + 3] += change[row]
    zoom = math.exp(min(max(change[6], -0.5), 0.5))
    estimate[CX] += estimate[FX] * change[7]
    estimate[CY] += estimate[FY] * change[8]
    estimate[FX] *= zoom
    estimate[FY] *= zoom
    estimate[K1] += change[9]


@kernel
def take_step(_: int, estimate: Floats, sums: Floats) -> None:
    """One of Gauss-Newton, and one of an M-estimator of each source's noise."""
    if stopped(estimate):
        return
    normal, change = doubles(COUNTS), doubles(UNKNOWNS)
    for k in range(UNKNOWNS):
        change[k] = sums[lower(k + 1, 0)]
        for j in range(k + 1):
            normal[lower(k, j)] = sums[lower(k + 1, j + 1)]
        normal[lower(k, k)] += 1e-12 * normal[lower(k, k)] + 1e-9
    count, unknowns = sums[COUNTS] + sums[COUNTS + 1], POSE_UNKNOWNS
    if estimate[FREE_CAMERA]:
        unknowns, prior = UNKNOWNS, camera_prior(estimate)
        away = (
            math.log(estimate[FX] / estimate[PRIOR_FOCAL]) if estimate[PRIOR_FOCAL] else 0.0,
            (estimate[CX] - estimate[PRIOR_CX]) / estimate[FX],
            (estimate[CY] - estimate[PRIOR_CY]) / estimate[FY],
            estimate[K1],
        )
        for k in range(POSE_UNKNOWNS, UNKNOWNS):
            stiffness = prior[k - POSE_UNKNOWNS] * max(1.0, count / INDEPENDENT_MEASUREMENTS)
            normal[lower(k, k)] += stiffness
            change[k] -= stiffness * away[k - POSE_UNKNOWNS]
    if count < MIN_MEASUREMENTS or not factorize(normal, unknowns):
        estimate[STATE] = FAILED
        return
    solve(normal, unknowns, change)
    move(estimate, change)
    for source in range(2):
        if sums[COUNTS + source] > 0:
            spread = sums[SPREADS + source] / sums[COUNTS + source]
            noise = estimate[NOISE + source] * math.pow(spread / (1 - spread + 1e-9), NOISE_HASTE)
            estimate[NOISE + source] = min(max(noise, MIN_NOISE), MAX_NOISE)
