"""Drawing and scoring pose hypotheses, on a pool that holds one match for each keypoint."""

import math
from typing import NamedTuple

import numpy as np

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.kernels import fit
from wheresplat.kernels.algebra import Vector, unit, vector
from wheresplat.kernels.estimate import (
    CX,
    CY,
    FAILED,
    FREE_CAMERA,
    FX,
    FY,
    INLIER_PX,
    INLIERS,
    NEEDED,
    PAUSED,
    POSE,
    RUNNING,
    STATE,
    residual_px,
    stopped,
)
from wheresplat.kernels.language import doubles, helper, kernel, raise_to, threaded_kernel
from wheresplat.kernels.matches import Matches
from wheresplat.kernels.p3p import SOLUTIONS, solve_p3p

f32 = np.float32

U, V, X, Y, Z, SIZE = range(6)  # the rows of the pool
POOL_ROWS = 6
SCORE, ZOOM = 12, 13  # what follows a hypothesis's pose; its focal length is ZOOM times the guess
HYPOTHESIS = 14
_POSES = 12 * SOLUTIONS

NEIGHBOURHOOD = 15.0  # inlier thresholds: how far a match looks for others that bear it out
MAX_STRETCH = 2.0  # of two landmarks' distance, against that which their keypoints suggest
LAST_WEIGHT = 0.1  # of the least alike match's consistency, against the first one's
FIRST_SAMPLE, SAMPLE_GROWTH = 30, 7.5  # draw n is among the best FIRST + GROWTH sqrt(n) matches
# Steps of a sequence that fills four dimensions evenly, so that draws need no random state.
STEPS = 0.8566748838545029, 0.733891856627126, 0.6287067210378087, 0.5385972572236101
MIN_ZOOM, MAX_ZOOM = 0.45, 3.2
GUESS_PREFERENCE = 1.1  # in score, that another focal length needs: on a plane they all fit alike
SCORED, SCORED_IF_FREE = 1.5, 3.0  # inlier thresholds, within which a match adds to a score
HOPEFUL_SHARE = 0.35  # of the inliers needed, that a score must reach to be worth a fit
PLAIN_SHARE = 0.08  # of the pool: a pose with so many inliers is found by a short search
RETIRED = 3.0  # inlier thresholds: a match this near to one pose is not offered to the next
RIVAL_SHARE = 0.3  # of the best pose's inliers, that another needs


class Pool(NamedTuple):
    columns: Floats  # (POOL_ROWS, P) float32, for loops over matches to vectorize; NaN for none
    table: Floats  # (P, fit.COLUMNS) the same, as measurements
    filled: Ints  # (1,) past this, there are no matches
    inconsistency: Floats  # (P,)


@kernel
def fill_pool(i: int, estimate: Floats, matches: Matches, retired: Mask, pool: Pool) -> None:
    """Each keypoint's most alike landmark, of those that no earlier pose explains."""
    if stopped(estimate):
        return
    pool.columns[U, i] = pool.columns[X, i] = pool.table[i, fit.U] = math.nan
    for n in range(matches.landmarks.shape[1]):
        if matches.landmarks[i, n] >= 0 and not retired[i, n]:
            for k in range(3):
                pool.columns[X + k, i] = pool.table[i, k] = matches.points[i, n, k]
            for k in range(2):
                pool.columns[U + k, i] = pool.table[i, fit.U + k] = matches.pixels[i, k]
            pool.columns[SIZE, i], pool.table[i, fit.WEIGHT] = matches.sizes[i, n], 1.0
            raise_to(pool.filled, 0, i + 1)
            return


@threaded_kernel
def rate_consistency(i: int, estimate: Floats, pool: Pool) -> None:
    """Telling likely matches without a pose: neighbours in the photo are neighbours in the map."""
    if stopped(estimate):
        return
    c, count, filled = pool.columns, np.int32(0), pool.filled[0]
    u, v, x, y, z, area = c[U, i], c[V, i], c[X, i], c[Y, i], c[Z, i], c[SIZE, i] * c[SIZE, i]
    reach, stretch = f32((NEIGHBOURHOOD * estimate[INLIER_PX]) ** 2), f32(MAX_STRETCH**2)
    for j in range(filled):  # all pairs, because this vectorizes and a search would not
        du, dv, dx, dy, dz = c[U, j] - u, c[V, j] - v, c[X, j] - x, c[Y, j] - y, c[Z, j] - z
        seen, mapped = du * du + dv * dv, dx * dx + dy * dy + dz * dz
        alike = (mapped < stretch * seen * area) & (seen * area < stretch * mapped)
        count = np.int32(count + (alike & (seen < reach)))
    pool.inconsistency[i] = 1e-7 * i - count * (1 - (1 - LAST_WEIGHT) * i / max(filled, 1))


@helper
def _draw(pool: Pool, consistent: Ints, n: int, corner: int) -> int:
    """Draws alternate between the most alike matches and the most consistent, as in PROSAC."""
    among = min(pool.filled[0], FIRST_SAMPLE + SAMPLE_GROWTH * math.sqrt(n))
    rank = int((0.5 + n * STEPS[corner]) % 1 * among)
    return int(consistent[rank]) if n % 2 else rank


@helper
def _point(c: Floats, i: int) -> Vector:
    return np.float64(c[X, i]), np.float64(c[Y, i]), np.float64(c[Z, i])


@helper
def _ray(estimate: Floats, zoom: float, c: Floats, i: int) -> Vector:
    x, y = (c[U, i] - estimate[CX]) / estimate[FX], (c[V, i] - estimate[CY]) / estimate[FY]
    return unit((x, y, zoom))


@helper
def _score(estimate: Floats, zoom: float, p: Floats, pool: Pool) -> float:
    """Each match adds 1 if it fits the pose exactly, and less the further off it is, as in MSAC."""
    reach = estimate[INLIER_PX] * (SCORED_IF_FREE if estimate[FREE_CAMERA] else SCORED)
    fx, fy, cx, cy = zoom * estimate[FX], zoom * estimate[FY], f32(estimate[CX]), f32(estimate[CY])
    a0, a1, a2, a3 = f32(fx * p[0]), f32(fx * p[1]), f32(fx * p[2]), f32(fx * p[3])
    b0, b1, b2, b3 = f32(fy * p[4]), f32(fy * p[5]), f32(fy * p[6]), f32(fy * p[7])
    c0, c1, c2, c3 = f32(p[8]), f32(p[9]), f32(p[10]), f32(p[11])
    c, fall, zero, total = pool.columns, f32(1 / reach**2), f32(0), f32(0)
    for j in range(pool.filled[0]):
        x, y, z = c[X, j], c[Y, j], c[Z, j]
        depth = c0 * x + c1 * y + c2 * z + c3
        du = a0 * x + a1 * y + a2 * z + a3 - (c[U, j] - cx) * depth
        dv = b0 * x + b1 * y + b2 * z + b3 - (c[V, j] - cy) * depth
        merit = f32(1) - fall * (du * du + dv * dv) / (depth * depth)
        total += merit if (merit > zero) & (depth > zero) else zero
    return float(total)


@threaded_kernel
def hypothesize(
    item: int, estimate: Floats, pool: Pool, consistent: Ints, first: int, hypotheses: Floats
) -> None:
    """The best pose through three matches. For a free camera, most draws try another zoom."""
    if stopped(estimate):
        return
    n, zoom, handicap = first + item, 1.0, 1.0
    if estimate[FREE_CAMERA] and n // 2 % 4:
        zoom = MIN_ZOOM * math.pow(MAX_ZOOM / MIN_ZOOM, n * STEPS[3] % 1)
        handicap = GUESS_PREFERENCE
    c, poses = pool.columns, doubles(_POSES)
    i, j = _draw(pool, consistent, n, 0), _draw(pool, consistent, n, 1)
    k = _draw(pool, consistent, n, 2)
    rays = _ray(estimate, zoom, c, i), _ray(estimate, zoom, c, j), _ray(estimate, zoom, c, k)
    hypotheses[n, SCORE], hypotheses[n, ZOOM] = 0.0, zoom
    for solution in range(solve_p3p((_point(c, i), _point(c, j), _point(c, k)), rays, poses)):
        score = _score(estimate, zoom, poses[12 * solution :], pool) / handicap
        if score > hypotheses[n, SCORE]:
            hypotheses[n, SCORE] = score
            for value in range(12):
                hypotheses[n, value] = poses[12 * solution + value]


@kernel
def choose_hypothesis(_: int, estimate: Floats, pool: Pool, hypotheses: Floats, last: bool) -> None:
    """Adopt the best and pause, unless this is not the last chance and more draws could help."""
    if stopped(estimate):
        return
    best = 0
    for n in range(len(hypotheses)):
        if hypotheses[n, SCORE] > hypotheses[best, SCORE]:
            best = n
    score = hypotheses[best, SCORE]
    plain = max(estimate[NEEDED], score / 2) > PLAIN_SHARE * pool.filled[0]
    if not last and (estimate[FREE_CAMERA] or not plain):
        return
    estimate[STATE] = PAUSED if score > HOPEFUL_SHARE * estimate[NEEDED] else FAILED
    estimate[FX] *= hypotheses[best, ZOOM]
    estimate[FY] *= hypotheses[best, ZOOM]
    for value in range(12):
        estimate[POSE + value] = hypotheses[best, value]


@kernel
def mark_inliers(i: int, estimate: Floats, matches: Matches, retired: Mask, inliers: Ints) -> None:
    """Each keypoint's first landmark that lies where it does, or -1."""
    inliers[i] = -1
    if stopped(estimate):
        return
    for n in range(matches.landmarks.shape[1]):
        if matches.landmarks[i, n] >= 0 and not retired[i, n]:
            point, pixels = vector(matches.points[i], n), matches.pixels
            residual = (
                residual_px(estimate, point, pixels[i, 0], pixels[i, 1]) / estimate[INLIER_PX]
            )
            if residual < 1 and inliers[i] < 0:
                inliers[i] = matches.landmarks[i, n]
            retired[i, n] = residual < RETIRED


@kernel
def drop_repeats(i: int, inliers: Ints, distinct: Ints) -> None:
    """A repeated texture sends many keypoints to one landmark, which must count once."""
    landmark, repeats = inliers[i], np.int32(0)
    for j in range(i if landmark >= 0 else 0):
        repeats = np.int32(repeats + (inliers[j] == landmark))
    distinct[i] = -1 if repeats else landmark


@kernel
def count_inliers(_: int, estimate: Floats, inliers: Ints, rival: Floats) -> None:
    """Keep the estimate if it has enough, and then let the search for a rival run."""
    count = 0
    for i in range(len(inliers)):
        count += inliers[i] >= 0
    estimate[INLIERS] = count
    estimate[STATE] = rival[STATE] = RUNNING if count >= estimate[NEEDED] else FAILED
    rival[NEEDED] = max(estimate[NEEDED], RIVAL_SHARE * count)
