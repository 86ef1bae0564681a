"""Finding landmarks in the photo, by templates warped from keyframes: sharper than any render."""

import math
from typing import NamedTuple

import numpy as np

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.kernels import fit
from wheresplat.kernels.algebra import vector
from wheresplat.kernels.estimate import (
    FAILED,
    HEIGHT,
    NOISE,
    PAUSED,
    STATE,
    WIDTH,
    project,
    residual_px,
    stopped,
)
from wheresplat.kernels.landmarks import Scene, Templates
from wheresplat.kernels.language import floats, helper, kernel, threaded_kernel
from wheresplat.kernels.patches import (
    RIGID_TERMS,
    TEMPLATE,
    UPRIGHT,
    Image,
    add_to_template,
    align,
    clear,
    cornerness,
)

f32 = np.float32

STEPS = 3  # at most
MIN_SHARE = 0.02  # of a template, that a second keyframe must have to be worth warping
COARSE_NOISE = 0.4  # px for each step of reduction: keeps a fit open to a dissenting minority
MIN_PATCHES = 12
IN_PLACE_SAMPLES = 1.5
MIN_IN_PLACE = 0.06  # of the coarse patches; chance gives a little less
SETTLED_PX, SETTLED_SHARE = 2.0, 0.9  # a pass that moves so many points less is the level's last


class Pyramids(NamedTuple):
    """Keyframes' pyramids: on the host one buffer for each winner, on a card one for the map."""

    buffers: tuple[Pixels, ...]
    layout: Ints  # (K, 3) int64: each one's start in its buffer, width and height


@helper
def level_size(side: int, reduction: int) -> int:
    return max(side // reduction, 2)


@helper
def level(pyramid: Pixels, start: int, width: int, height: int, reduction: int) -> Image:
    """A pyramid is flat: the whole picture, then each half the size of the one before."""
    finer = 1
    while finer < reduction:
        start += level_size(width, finer) * level_size(height, finer)
        finer *= 2
    return pyramid, start, level_size(width, reduction), level_size(height, reduction)


@threaded_kernel
def measure_landmark(
    i: int,
    estimate: Floats,
    scene: Scene,
    keyframes: Pyramids,
    slots: Ints,
    templates: Templates,
    photo: Pixels,
    reduction: int,
    min_correlation: float,
    table: Floats,
) -> None:
    """Starting from where the estimate expects it."""
    if stopped(estimate) or table[i, fit.LANDMARK] < 0:
        return
    template, scale = floats(TEMPLATE), f32(1 / reduction)
    clear(template)
    second = templates.shares[i] if templates.shares[i] > MIN_SHARE else 0.0
    for n in range(2 if second else 1):
        row, warp = templates.observations[i, n], templates.warps[i, n]
        k = scene.seen_by[row]
        buffer, layout = keyframes.buffers[slots[k] % len(keyframes.buffers)], keyframes.layout
        source = level(buffer, layout[k, 0], layout[k, 1], layout[k, 2], reduction)
        x, y = scene.seen_at[row, 0] * scale, scene.seen_at[row, 1] * scale
        share = f32(second if n else 1 - second)
        add_to_template(source, x, y, (warp[0], warp[1], warp[2], warp[3]), share, template)
    u, v = project(estimate, vector(table, i))
    target = level(photo, 0, int(estimate[WIDTH]), int(estimate[HEIGHT]), reduction)
    x, y, _, covariance, correlation = align(
        template, target, f32(u) * scale, f32(v) * scale, UPRIGHT, STEPS, RIGID_TERMS
    )
    table[i, fit.U] = x * reduction if correlation > min_correlation else math.nan
    table[i, fit.V], table[i, fit.CORNERNESS] = y * reduction, cornerness(template)
    noise = (COARSE_NOISE * (reduction - 1)) ** 2
    table[i, fit.XX] = templates.covariances[i, 0] + covariance[0] * reduction**2 + noise
    table[i, fit.XY] = templates.covariances[i, 1] + covariance[1] * reduction**2
    table[i, fit.YY] = templates.covariances[i, 2] + covariance[2] * reduction**2 + noise


@kernel
def begin_pass(_: int, estimate: Floats, reduction: int, before: Floats) -> None:
    if stopped(estimate):
        return
    estimate[NOISE] = min(reduction**2 / 2, fit.MAX_NOISE)
    for k in range(len(estimate)):
        before[k] = estimate[k]


@kernel
def judge_pass(_: int, estimate: Floats, before: Floats, reduction: int, table: Floats) -> None:
    """Give up if too few patches agree with the fit, and pause if it hardly moved."""
    if stopped(estimate):
        return
    count = agreeing = settled = 0
    for i in range(len(table)):
        if table[i, fit.LANDMARK] >= 0:
            point = vector(table, i)
            u, v = project(before, point)
            residual = residual_px(estimate, point, table[i, fit.U], table[i, fit.V])
            count += 1
            agreeing += residual < IN_PLACE_SAMPLES * reduction
            settled += residual_px(estimate, point, u, v) < SETTLED_PX * max(reduction / 4, 1)
    if count < MIN_PATCHES or agreeing < MIN_IN_PLACE * count:
        estimate[STATE] = FAILED
    elif settled >= SETTLED_SHARE * count:
        estimate[STATE] = PAUSED
