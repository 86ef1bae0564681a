"""Finding a patch by the orientations of its gradients, which outlast a change of light.

Orientations are doubled angles, so an edge still matches when its dark side has become the bright
one. Every shift in a window is scored: a patch that the photo does not show lands anywhere in it.
"""

import math

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.kernels.language import floats, helper
from wheresplat.kernels.patches import HALF, ONE, UPRIGHT, ZERO, Axes, Image, bilinear, clear

f32 = np.float32

HALF_SIDE, REACH = 6, 4  # samples: of the template, and of the search
SIDE, SHIFTS = 2 * HALF_SIDE + 1, 2 * REACH + 1
STRIDE = 24  # of every grid here; the widest has a rim for its gradients
WIDEST = SIDE + 2 * REACH
GRID = STRIDE * (WIDEST + 3)
FIELD, SCORES = STRIDE * WIDEST, STRIDE * SHIFTS
TEMPLATE_FIELD = 320  # at least STRIDE * SIDE, in whole vectors
SOFTNESS = f32(0.5)  # of the mean squared gradient: weaker ones count for less
FAINT = f32(4.0)  # grey levels squared, across two samples
CLIPPED = 2  # grey levels
POSITION_NOISE = f32(0.04)  # samples^2, of a peak whose score halves in one sample

# The centre, its covariance in px^2, the peak's score, and how round the template's own peak is.
Found = tuple[f32, f32, tuple[f32, f32, f32], f32, f32]


@helper
def _orient(
    image: Image, u: f32, v: f32, axes: Axes, side: int, cosines: Floats, sines: Floats
) -> None:
    """The field of a square of samples round a pixel. Its vectors are at most 1 long."""
    grid, middle = floats(GRID), f32((side + 1) / 2)
    clear(grid)
    for row in range(side + 2):
        for column in range(side + 2):
            x, y = f32(column) - middle, f32(row) - middle
            at = u + axes[0] * x + axes[1] * y, v + axes[2] * x + axes[3] * y
            grid[np.uint64(row * STRIDE + column)] = bilinear(image, at[0], at[1])
    energies, total = floats(FIELD), ZERO
    for p in range(side * STRIDE):
        inside = ONE if np.uint32(p) % np.uint32(STRIDE) < np.uint32(side) else ZERO
        dx = inside * (grid[p + STRIDE + 2] - grid[p + STRIDE])
        dy = inside * (grid[p + 2 * STRIDE + 1] - grid[p + 1])
        cosines[p], sines[p], energies[p] = dx * dx - dy * dy, f32(2) * dx * dy, dx * dx + dy * dy
        total += energies[p]
    soft = FAINT + SOFTNESS * total / f32(side * side)
    for p in range(side * STRIDE):
        cosines[p] /= energies[p] + soft
        sines[p] /= energies[p] + soft


@helper
def _overlap(cosines: Floats, sines: Floats, other_cosines: Floats, other_sines: Floats) -> f32:
    total = ZERO
    for p in range(TEMPLATE_FIELD):
        total += cosines[p] * other_cosines[p] + sines[p] * other_sines[p]
    return total


@helper
def search(source: Image, x: f32, y: f32, axes: Axes, target: Image, u: f32, v: f32) -> Found:
    """Seek the source's patch round (u, v) of the target. The score is 0 on the window's rim."""
    cosines, sines = floats(GRID), floats(GRID)
    seen_cosines, seen_sines, scores = floats(GRID), floats(GRID), floats(SCORES)
    clear(cosines), clear(sines), clear(seen_cosines), clear(seen_sines)
    _orient(source, x, y, axes, SIDE, cosines, sines)
    _orient(target, u, v, UPRIGHT, WIDEST, seen_cosines, seen_sines)
    energy = _overlap(cosines, sines, cosines, sines) + f32(1e-3)
    best = 0
    for row in range(SHIFTS):
        for column in range(SHIFTS):
            at = row * STRIDE + column
            scores[at] = _overlap(cosines, sines, seen_cosines[at:], seen_sines[at:]) / energy
            best = at if scores[at] > scores[best] else best
    along, across, length = ZERO, ZERO, f32(1e-3)
    for p in range(TEMPLATE_FIELD):
        along, across = along + cosines[p], across + sines[p]
        length += f32(math.sqrt(cosines[p] * cosines[p] + sines[p] * sines[p]))
    roundness = ONE - (along * along + across * across) / (length * length)
    # A blank template, or a photo that is burnt out or black there, is evidence of nothing.
    telling = length > ONE and CLIPPED < bilinear(target, u, v) < 255 - CLIPPED
    roundness *= roundness if telling else ZERO
    row, column, peak = best // STRIDE, best % STRIDE, scores[best]
    if not (0 < row < SHIFTS - 1 and 0 < column < SHIFTS - 1 and peak > 0):
        return u, v, (ONE, ZERO, ONE), ZERO, roundness
    # The top of a paraboloid, whose flatness along an edge widens the covariance.
    left, right = scores[best - 1], scores[best + 1]
    above, below = scores[best - STRIDE], scores[best + STRIDE]
    xx, yy = f32(2.01) * peak - left - right, f32(2.01) * peak - above - below
    xy = scores[best - STRIDE + 1] + scores[best + STRIDE - 1]
    xy = (xy - scores[best - STRIDE - 1] - scores[best + STRIDE + 1]) / f32(4)
    limit = f32(0.95 * math.sqrt(xx * yy))
    xy = min(max(xy, -limit), limit)
    inverse, dx, dy = ONE / (xx * yy - xy * xy), HALF * (right - left), HALF * (below - above)
    u += f32(column - REACH) + min(max((yy * dx - xy * dy) * inverse, -ONE), ONE)
    v += f32(row - REACH) + min(max((xx * dy - xy * dx) * inverse, -ONE), ONE)
    noise = POSITION_NOISE * inverse
    return u, v, (noise * yy, -noise * xy, noise * xx), min(peak, ONE), roundness
