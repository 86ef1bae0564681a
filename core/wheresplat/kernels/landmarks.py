"""Choosing the keyframes that saw a view most alike, landmarks in that view, and their templates.

Given poses and calibrations are never quite consistent, and their errors vary smoothly with the
viewpoint. So a landmark is placed where the keyframes near the query saw it, not at its mean.
"""

import math
from typing import NamedTuple

import numpy as np

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.kernels import fit
from wheresplat.kernels.algebra import Vector, dot, minus, mix, scaled, times, unit, vector
from wheresplat.kernels.estimate import FX, FY, axis, centre, in_camera, is_set, project, stopped
from wheresplat.kernels.language import helper, kernel, raise_to, threaded_kernel

MIN_RAY_COSINE = math.cos(math.radians(75))
MAX_STRETCH = 4.0  # of a patch's side, from a keyframe to the query
MIN_FACING_COSINE = 0.1
CELL, BLOCK = 8, 4  # a cell of so many px holds one landmark; blocks of cells take turns
NEAR, LOCALITY = 0.02, 6  # an observation weighs (unlikeness + NEAR) ^ -LOCALITY
HALF_LIKENESS = 0.75  # radians between two rays, about, at which half of the templates match
HOLD_OUT_EVERY = 8  # landmarks
EMPTY = 1e6  # sorts after any landmark's turn


class Scene(NamedTuple):
    """A map's landmarks, keyframes and observations."""

    points: Floats  # (L, 3)
    normals: Floats  # (L, 3) float32
    covariances: Floats  # (L, 3, 3) float32
    starts: Ints  # (L + 1,) where each landmark's observations start
    seen_by: Ints  # (O,) each observation's keyframe
    seen_at: Floats  # (O, 2) float32
    cut_at: Floats  # (O, 2) float32: where its template is, which differs only in a render
    keyframe_starts: Ints  # (K + 1,) where each keyframe's landmarks start
    keyframe_landmarks: Ints
    centres: Floats  # (K, 3)
    projections: Floats  # (K, 3, 3): a direction in the map to a homogeneous pixel
    unprojections: Floats  # (K, 3, 3)
    focals: Floats  # (K,)


class Election(NamedTuple):
    """Of the few keyframes that a query takes its templates from."""

    probes: Ints  # (P,) landmarks in view, which vote; -1 for none
    axis_angles: Floats  # (K,) radians between each keyframe's optical axis and the query's
    likeness: Floats  # (K, P) float32, of each keyframe's view of each probe
    covered: Floats  # (P,) float32, the most of that among the winners so far
    gains: Floats  # (K,) what each keyframe would add; 0 for one that is out of the running
    winners: Ints  # keyframes; -1 for none
    slots: Ints  # (K,) each keyframe's place among the winners; -1 for none


class Templates(NamedTuple):
    """How to cut each landmark's template, as the query should see it, from two keyframes."""

    observations: Ints  # (N, 2)
    warps: Floats  # (N, 2, 4) float32: px of the keyframe for each px of the query, row by row
    shares: Floats  # (N,) the second one's weight, from 0 to 0.5
    covariances: Floats  # (N, 3) px^2 in the query, from the landmark's own


@kernel
def pick_probes(_: int, estimate: Floats, seeds: Ints, election: Election) -> None:
    """Evenly, among the seeds that are not -1."""
    probes, count, taken = election.probes, 0, 0
    for i in range(0 if stopped(estimate) else len(seeds)):
        count += seeds[i] >= 0
    for p in range(len(probes)):
        probes[p] = -1
    for i in range(len(seeds) if count else 0):
        if seeds[i] >= 0:
            probes[taken * len(probes) // count] = seeds[i]
            taken += 1


@kernel
def measure_axis_angles(k: int, estimate: Floats, scene: Scene, election: Election) -> None:
    cosine = dot(axis(estimate, 2), vector(scene.projections[k], 2))
    election.axis_angles[k], election.slots[k] = math.acos(min(max(cosine, -1.0), 1.0)), -1


@helper
def _unlikeness(
    scene: Scene, axis_angles: Floats, keyframe: int, point: Vector, ray: Vector, pixel_size: float
) -> float:
    """In radians: the angles between the two rays and between the two optical axes, plus about
    half the log change of scale. Infinite if too much. The query's ray has unit length."""
    theirs = minus(point, vector(scene.centres, keyframe))
    inverse = 1 / math.sqrt(dot(theirs, theirs) + 1e-30)
    cosine, ratio = min(dot(ray, theirs) * inverse, 1.0), scene.focals[keyframe] * inverse
    ratio *= pixel_size
    if not (cosine > MIN_RAY_COSINE and 1 / MAX_STRETCH < ratio < MAX_STRETCH):
        return math.inf
    return float(math.sqrt(2 - 2 * cosine) + axis_angles[keyframe] + abs(ratio - 1) / (ratio + 1))


@helper
def _sight(estimate: Floats, point: Vector) -> tuple[Vector, float]:
    """The unit ray to a point, and the size there of one of the query's pixels."""
    ray = minus(point, centre(estimate))
    return unit(ray), 2 * math.sqrt(dot(ray, ray)) / (estimate[FX] + estimate[FY])


@kernel
def compare_views(p: int, estimate: Floats, scene: Scene, election: Election) -> None:
    landmark = election.probes[p]
    if landmark < 0:
        return
    point = vector(scene.points, landmark)
    ray, pixel_size = _sight(estimate, point)
    for row in range(scene.starts[landmark], scene.starts[landmark + 1]):
        k = scene.seen_by[row]
        unlikeness = _unlikeness(scene, election.axis_angles, k, point, ray, pixel_size)
        election.likeness[k, p], election.gains[k] = 1 / (0.1 + unlikeness), 1.0


@kernel
def rate_keyframes(k: int, election: Election) -> None:
    if election.gains[k] > 0:
        gain, zero = np.float32(1e-6), np.float32(0)
        for p in range(len(election.covered)):
            more = election.likeness[k, p] - np.float32(0.5) * election.covered[p]
            gain += more if more > zero else zero
        election.gains[k] = gain


@kernel
def elect_keyframe(_: int, election: Election, slot: int) -> None:
    best, gains = 0, election.gains
    for k in range(len(gains)):
        if gains[k] > gains[best]:
            best = k
    election.winners[slot] = best if gains[best] > 0 else -1
    if gains[best] > 0:
        election.slots[best], gains[best] = slot, 0.0
        for p in range(len(election.covered)):
            election.covered[p] = max(election.covered[p], election.likeness[best, p])


@kernel
def claim_cells(
    item: int,
    estimate: Floats,
    scene: Scene,
    winners: Ints,
    bits: int,
    stride: int,
    interior: Mask,
    cells: Ints,
) -> None:
    """Of every few of the winners' landmarks, each cell keeps the one that most keyframes saw.

    An item's low bits count through one winner's landmarks.
    """
    keyframe = winners[item >> bits]
    if stopped(estimate) or keyframe < 0:
        return
    row = scene.keyframe_starts[keyframe] + (item & (1 << bits) - 1) * stride
    if row >= scene.keyframe_starts[keyframe + 1]:
        return
    landmark = scene.keyframe_landmarks[row]
    point = vector(scene.points, landmark)
    u, v = project(estimate, point)
    if not is_set(interior, u, v):
        return
    claim = (np.int64(scene.starts[landmark + 1] - scene.starts[landmark]) << 32) + landmark
    if claim > cells[int(v) // CELL, int(u) // CELL]:
        facing = dot(vector(scene.normals, landmark), unit(minus(centre(estimate), point)))
        if facing > MIN_FACING_COSINE:
            raise_to(cells[int(v) // CELL], int(u) // CELL, claim)


@kernel
def take_turns(cell: int, cells: Ints, turns: Floats) -> None:
    """Sorted by these, any first few cells are spread over the picture."""
    row, column = cell // cells.shape[1], cell % cells.shape[1]
    claim, turn = cells[row, column], 0
    if claim == 0:
        turns[cell] = EMPTY + cell
        return
    top, left = row - row % BLOCK, column - column % BLOCK
    for y in range(top, min(top + BLOCK, cells.shape[0])):
        for x in range(left, min(left + BLOCK, cells.shape[1])):
            turn += cells[y, x] > claim
    turns[cell] = turn + (claim & 0xFFFFFFFF) * 0.618034 % 1


@helper
def _seen_offset(scene: Scene, row: int, point: Vector) -> Vector:
    """From a landmark to an observation's ray, at the same depth."""
    k = scene.seen_by[row]
    ray = minus(point, vector(scene.centres, k))
    pixel = float(scene.seen_at[row, 0]), float(scene.seen_at[row, 1]), 1.0
    depth = dot(ray, vector(scene.projections[k], 2))
    return mix(depth, times(scene.unprojections[k], pixel), -1.0, ray)


@helper
def _write_warps(
    i: int, estimate: Floats, scene: Scene, landmark: int, point: Vector, out: Templates
) -> None:
    """Through the plane of the landmark's surface."""
    x, y, z = in_camera(estimate, point)
    ray, normal = minus(point, centre(estimate)), vector(scene.normals, landmark)
    right, down = axis(estimate, 0), axis(estimate, 1)
    along_x = mix(1.0, right, -dot(right, normal) / dot(ray, normal), ray)
    along_y = mix(1.0, down, -dot(down, normal) / dot(ray, normal), ray)
    for n in range(2):
        k = scene.seen_by[out.observations[i, n]]
        projection = scene.projections[k]
        at = times(projection, minus(point, vector(scene.centres, k)))
        for row in range(2):
            rate = mix(1.0, vector(projection, row), -at[row] / at[2], vector(projection, 2))
            out.warps[i, n, 2 * row] = dot(rate, along_x) * z / (at[2] * estimate[FX])
            out.warps[i, n, 2 * row + 1] = dot(rate, along_y) * z / (at[2] * estimate[FY])
    rate_x = scaled(estimate[FX] / z, mix(1.0, right, -x / z, axis(estimate, 2)))
    rate_y = scaled(estimate[FY] / z, mix(1.0, down, -y / z, axis(estimate, 2)))
    spread_x = times(scene.covariances[landmark], rate_x)
    out.covariances[i, 0], out.covariances[i, 1] = dot(rate_x, spread_x), dot(rate_y, spread_x)
    out.covariances[i, 2] = dot(rate_y, times(scene.covariances[landmark], rate_y))


@threaded_kernel
def choose_templates(
    i: int,
    estimate: Floats,
    scene: Scene,
    election: Election,
    cells: Ints,
    order: Ints,
    out: Templates,
    table: Floats,
) -> None:
    """The landmark of the i-th cell in order, and its two most alike views among the winners'."""
    table[i, fit.LANDMARK], table[i, fit.U] = -1, math.nan
    claim = cells[order[i] // cells.shape[1], order[i] % cells.shape[1]]
    if stopped(estimate) or claim == 0:
        return
    landmark = claim & 0xFFFFFFFF
    point = vector(scene.points, landmark)
    ray, pixel_size = _sight(estimate, point)
    offset, total = (0.0, 0.0, 0.0), 0.0
    best, second, best_weight, second_weight = -1, -1, 0.0, 0.0
    for row in range(scene.starts[landmark], scene.starts[landmark + 1]):
        k = scene.seen_by[row]
        unlikeness = _unlikeness(scene, election.axis_angles, k, point, ray, pixel_size)
        if unlikeness == math.inf:
            continue
        weight = (1 / (unlikeness + NEAR)) ** LOCALITY
        offset, total = mix(1.0, offset, weight, _seen_offset(scene, row, point)), total + weight
        if election.slots[k] < 0:
            continue
        if weight > best_weight:
            best, best_weight, second, second_weight = row, weight, best, best_weight
        elif weight > second_weight:
            second, second_weight = row, weight
    if best < 0:
        return
    point = mix(1.0, point, 1 / total, offset)
    table[i, 0], table[i, 1], table[i, 2] = point
    table[i, fit.LANDMARK] = landmark
    chord = minus(ray, unit(minus(point, vector(scene.centres, scene.seen_by[best]))))
    table[i, fit.LIKENESS] = 1 / (1 + dot(chord, chord) / HALF_LIKENESS**2)
    table[i, fit.WEIGHT] = 1.0 if landmark % HOLD_OUT_EVERY else 0.0
    out.observations[i, 0], out.observations[i, 1] = best, second if second >= 0 else best
    out.shares[i] = second_weight / (best_weight + second_weight)
    _write_warps(i, estimate, scene, landmark, point, out)
