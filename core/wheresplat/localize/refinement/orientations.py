"""Refinement by the orientations of gradients, where grey levels have changed too much.

Most such patches are found in the wrong place, and evenly round the estimate, where they would
hold a fit still. So each pass takes the pose that most of them agree on.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.kernels.fit import CORNERNESS, LANDMARK, SCORE, WEIGHT, U
from wheresplat.kernels.measure import IN_PLACE_SAMPLES
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.fit import fit_pose, residuals
from wheresplat.localize.pose.ransac import Hypothesis, consensus, polished
from wheresplat.localize.refinement.landmark_patches import Search
from wheresplat.localize.refinement.refinement import Refinement

PASSES = (4, 400), (4, 400), (2, 500), (2, 1000)  # reductions, and patches
INLIER_SAMPLES = 1.25
IN_PLACE_PX = IN_PLACE_SAMPLES * PASSES[-1][0]
DRAWN_FROM, MIN_CONSENSUS = 400, 8  # patches
EDGE_SHIFT_PX = 0.2  # by which other light moves all edges alike
CHANCE_AGREEMENT = 0.09  # a later pass does not recover from less


def refine_by_orientation(
    seek: Callable[[Hypothesis, Search], Floats], start: Hypothesis, min_score: float
) -> Refinement | None:
    """None if the photo does not look like the map from there."""
    estimate = start.estimate
    for reduction, patches in PASSES:
        table = seek(replace(start, estimate=estimate), Search(reduction, patches, min_score))
        table = table[table[:, LANDMARK] >= 0]
        table[:, WEIGHT] *= 2 * table[:, SCORE]
        found = table[np.isfinite(table[:, U]) & (table[:, WEIGHT] > 0)]
        likeliest = np.argsort(-found[:, SCORE] * np.sqrt(found[:, CORNERNESS]))[:DRAWN_FROM]
        starts = estimate, consensus(estimate, found[likeliest], reduction, MIN_CONSENSUS)
        fitted = (polished(each, found, INLIER_SAMPLES * reduction) for each in starts if each)
        rated = {each: _agreement(each, table, reduction) for each in fitted if each}
        if max(rated.values(), default=0) < CHANCE_AGREEMENT:
            return None
        estimate = max(rated, key=lambda each: rated[each])
    fit = fit_pose(estimate, found[residuals(estimate, found) < IN_PLACE_PX + reduction])
    if fit is None:
        return None
    return Refinement(replace(fit, noise_px=math.hypot(fit.noise_px, EDGE_SHIFT_PX)), table)


def _agreement(estimate: Estimate, table: Floats, reduction: int) -> float:
    corners, in_place = (
        table[:, CORNERNESS],
        residuals(estimate, table) < IN_PLACE_SAMPLES * reduction,
    )
    return float(corners[in_place].sum() / (corners.sum() + 1))
