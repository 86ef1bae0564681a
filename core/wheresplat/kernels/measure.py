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
from wheresplat.kernels.orientation import search
from wheresplat.kernels.patches import (
    RIGID_TERMS,
    TEMPLATE,
    UPRIGHT,
    Axes,
    add_to_template,
    align,
    clear,
    cornerness,
)

f32 = np.float32

Place = tuple[f32, f32, Axes]

COARSEST = 8  # reduction in a pyramid
MAX_SAMPLE_AREA = 2.5  # px^2, of the level that a template is cut from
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
def level(width: int, height: int, reduction: int) -> tuple[int, int, int]:
    """Its start, width and height. A pyramid is flat: the whole picture, then each half the size
    of the one before."""
    start, finer = 0, 1
    while finer < reduction:
        start += level_size(width, finer) * level_size(height, finer)
        finer *= 2
    return start, level_size(width, reduction), level_size(height, reduction)


class Sources(NamedTuple):
    """All that templates are cut from."""

    scene: Scene
    keyframes: Pyramids
    slots: Ints
    templates: Templates


@helper
def _source(sources: Sources, i: int, n: int, reduction: int) -> tuple[int, int, int, int, Place]:
    """Of a landmark's n-th keyframe: which buffer it is in; the start, width and height of the
    level whose pixels are nearest in size to the samples; and the patch's place in that."""
    scene, keyframes, slots, templates = sources
    row, warp, layout = templates.observations[i, n], templates.warps[i, n], keyframes.layout
    k, area = scene.seen_by[row], abs(warp[0] * warp[3] - warp[1] * warp[2]) * reduction**2
    own = 1
    while own < COARSEST and area > MAX_SAMPLE_AREA * own * own:
        own *= 2
    start, width, height = level(layout[k, 1], layout[k, 2], own)
    scale, x, y = f32(reduction / own), scene.cut_at[row, 0], scene.cut_at[row, 1]
    axes = warp[0] * scale, warp[1] * scale, warp[2] * scale, warp[3] * scale
    buffer = slots[k] % len(keyframes.buffers)
    return buffer, layout[k, 0] + start, width, height, (x / f32(own), y / f32(own), axes)


@helper
def _expected(estimate: Floats, table: Floats, i: int, reduction: int) -> tuple[f32, f32]:
    u, v = project(estimate, vector(table, i))
    return f32(u / reduction), f32(v / reduction)


@helper
def _record(
    i: int,
    x: f32,
    y: f32,
    covariance: tuple[f32, f32, f32],
    sources: Sources,
    reduction: int,
    table: Floats,
) -> None:
    noise, known = (COARSE_NOISE * (reduction - 1)) ** 2, sources.templates.covariances
    table[i, fit.U], table[i, fit.V] = x * reduction, y * reduction
    table[i, fit.XX] = known[i, 0] + covariance[0] * reduction**2 + noise
    table[i, fit.XY] = known[i, 1] + covariance[1] * reduction**2
    table[i, fit.YY] = known[i, 2] + covariance[2] * reduction**2 + noise


@threaded_kernel
def align_landmark(
    i: int,
    estimate: Floats,
    sources: Sources,
    photo: Pixels,
    reduction: int,
    least: float,
    table: Floats,
) -> None:
    """By grey levels, starting from where the estimate expects it. It needs a least correlation."""
    if stopped(estimate) or table[i, fit.LANDMARK] < 0:
        return
    template, shares = floats(TEMPLATE), sources.templates.shares
    clear(template)
    second = shares[i] if shares[i] > MIN_SHARE else 0.0
    for n in range(2 if second else 1):
        buffer, start, width, height, (x, y, axes) = _source(sources, i, n, reduction)
        source = sources.keyframes.buffers[buffer], start, width, height
        add_to_template(source, x, y, axes, f32(second if n else 1 - second), template)
    u, v = _expected(estimate, table, i, reduction)
    start, width, height = level(int(estimate[WIDTH]), int(estimate[HEIGHT]), reduction)
    target = photo, start, width, height
    x, y, _, covariance, correlation = align(template, target, u, v, UPRIGHT, STEPS, RIGID_TERMS)
    _record(
        i, x if correlation > least else f32(math.nan), y, covariance, sources, reduction, table
    )
    table[i, fit.CORNERNESS], table[i, fit.SCORE] = cornerness(template), correlation


@threaded_kernel
def search_landmark(
    i: int,
    estimate: Floats,
    sources: Sources,
    photo: Pixels,
    reduction: int,
    least: float,
    table: Floats,
) -> None:
    """By orientations, round where the estimate expects it. It needs a least score."""
    if stopped(estimate) or table[i, fit.LANDMARK] < 0:
        return
    buffer, start, width, height, (x, y, axes) = _source(sources, i, 0, reduction)
    source = sources.keyframes.buffers[buffer], start, width, height
    u, v = _expected(estimate, table, i, reduction)
    start, width, height = level(int(estimate[WIDTH]), int(estimate[HEIGHT]), reduction)
    x, y, covariance, score, roundness = search(
        source, x, y, axes, (photo, start, width, height), u, v
    )
    _record(i, x if score > least else f32(math.nan), y, covariance, sources, reduction, table)
    table[i, fit.CORNERNESS], table[i, fit.SCORE] = roundness, score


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
