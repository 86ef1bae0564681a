"""Warp refinement: patches of keyframes are aligned with the photo, coarse to fine, and the pose is
fitted to where they are found."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from wheresplat.kernels import estimate as at
from wheresplat.kernels import fit, landmarks, measure
from wheresplat.kernels.queue import Array, Queue
from wheresplat.localize.keyframes import Keyframes
from wheresplat.localize.options import RefinementOptions
from wheresplat.localize.pose.fit import STEPS, improve
from wheresplat.localize.query import Query

KEYFRAMES = 8  # that one query takes templates from
PROBES = 100  # landmarks that choose those keyframes
CONSIDERED = 1500  # of a keyframe's landmarks, for a coarse pass
COARSE_PATCHES, COARSE_STEPS = 200, 3
FINE_PATCHES = 1000  # at least
LEVELS = (8, 3), (4, 3), (2, 1)  # reductions, each with the most passes that it takes


class Target(NamedTuple):
    """The photo."""

    pyramid: Array
    interior: Array


def target_of(query: Query) -> Target:
    return Target(query.pyramid, query.interior)


class PatchSource(Protocol):
    @property
    def scene(self) -> landmarks.Scene: ...

    @property
    def keyframes(self) -> Keyframes: ...

    @property
    def most_seen(self) -> int:
        """Landmarks, by any one keyframe."""


class Search(NamedTuple):
    reduction: int
    patches: int
    min_score: float


class Measured(NamedTuple):
    estimate: Array
    table: Array  # a row for each landmark that should be visible, among rows for none


def align_landmarks(
    queue: Queue,
    site: PatchSource,
    options: RefinementOptions,
    target: Target,
    start: Array,
    seeds: Array,
) -> Measured:
    """`seeds` are int32 landmarks in view, among -1s."""
    estimate, before = queue.zeros(at.LENGTH, float), queue.zeros(at.LENGTH, float)
    queue.launch(at.copy, at.LENGTH, start, estimate)
    election = _elect_keyframes(queue, site, estimate, seeds)
    keyframes = site.keyframes.pyramids(election.winners)

    def take_pass(templates: landmarks.Templates, table: Array, reduction: int, steps: int) -> None:
        queue.launch(measure.begin_pass, 1, estimate, reduction, before)
        sources = measure.Sources(site.scene, keyframes, election.slots, templates)
        finding = target.pyramid, reduction, float(options.min_correlation), table
        queue.launch(measure.align_landmark, len(table), estimate, sources, *finding)
        improve(queue, estimate, table, [0] * steps)

    templates, table = _choose(queue, site, estimate, election, target.interior, COARSE_PATCHES)
    for reduction, passes in LEVELS:
        for _ in range(passes):
            if queue.running(estimate):
                take_pass(templates, table, reduction, COARSE_STEPS)
                queue.launch(measure.judge_pass, 1, estimate, before, reduction, table)
        queue.launch(at.resume, 1, estimate)
    if queue.running(estimate):
        count = max(FINE_PATCHES, math.prod(target.interior.shape) // options.pixels_per_patch)
        templates, table = _choose(queue, site, estimate, election, target.interior, count)
        take_pass(templates, table, 1, STEPS)
    return Measured(estimate, table)


def search_landmarks(
    queue: Queue,
    site: PatchSource,
    search: Search,
    target: Target,
    estimate: Array,
    seeds: Array,
) -> Array:
    """The table of where they are found by their orientations."""
    election = _elect_keyframes(queue, site, estimate, seeds)
    templates, table = _choose(queue, site, estimate, election, target.interior, search.patches)
    keyframes = site.keyframes.pyramids(election.winners)
    sources = measure.Sources(site.scene, keyframes, election.slots, templates)
    finding = target.pyramid, search.reduction, float(search.min_score), table
    queue.launch(measure.search_landmark, len(table), estimate, sources, *finding)
    return table


def _elect_keyframes(
    queue: Queue, site: PatchSource, estimate: Array, seeds: Array
) -> landmarks.Election:
    """Greedily, those that add most to how alike the probes are seen."""
    count = len(site.scene.focals)
    election = landmarks.Election(
        probes=queue.zeros(PROBES, np.int32),
        axis_angles=queue.zeros(count, float),
        likeness=queue.zeros((count, PROBES), np.float32),
        covered=queue.zeros(PROBES, np.float32),
        gains=queue.zeros(count, float),
        winners=queue.zeros(KEYFRAMES, np.int32),
        slots=queue.zeros(count, np.int32),
    )
    queue.launch(landmarks.pick_probes, 1, estimate, seeds, election)
    queue.launch(landmarks.measure_axis_angles, count, estimate, site.scene, election)
    queue.launch(landmarks.compare_views, PROBES, estimate, site.scene, election)
    for slot in range(KEYFRAMES):
        queue.launch(landmarks.rate_keyframes, count, election)
        queue.launch(landmarks.elect_keyframe, 1, election, slot)
    return election


def _choose(
    queue: Queue,
    site: PatchSource,
    estimate: Array,
    election: landmarks.Election,
    interior: Array,
    count: int,
) -> tuple[landmarks.Templates, Array]:
    """Landmarks that are spread over the view: their templates, and their table."""
    rows, columns = (-(-side // landmarks.CELL) for side in interior.shape)
    cells, turns = queue.zeros((rows, columns), np.int64), queue.zeros(rows * columns, np.float32)
    stride = max(1, site.most_seen // CONSIDERED) if count < FINE_PATCHES else 1
    bits = (site.most_seen // stride).bit_length()
    claiming = estimate, site.scene, election.winners, bits, stride, interior, cells
    queue.launch(landmarks.claim_cells, KEYFRAMES << bits, *claiming)
    queue.launch(landmarks.take_turns, len(turns), cells, turns)
    order = queue.argsort(turns, count)
    count = len(order)
    templates = landmarks.Templates(
        observations=queue.zeros((count, 2), np.int32),
        warps=queue.zeros((count, 2, 4), np.float32),
        shares=queue.zeros(count, float),
        covariances=queue.zeros((count, 3), float),
    )
    table = queue.zeros((count, fit.COLUMNS), float)
    choosing = estimate, site.scene, election, cells, order, templates, table
    queue.launch(landmarks.choose_templates, count, *choosing)
    return templates, table
