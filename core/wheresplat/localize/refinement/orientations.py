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
from wheresplat.localize.pose.fit import fit_pose, residuals
from wheresplat.localize.pose.ransac import Hypothesis, consensus, polished
from wheresplat.localize.refinement.agreement import agreement_of
from wheresplat.localize.refinement.landmark_patches import Search
from wheresplat.localize.refinement.refinement import Refinement

PASSES = (4, 400), (4, 400), (2, 500), (2, 1000)  # reductions, and patches
INLIER_SAMPLES = 1.25
FINEST = PASSES[-1][0]
IN_PLACE_PX = IN_PLACE_SAMPLES * FINEST
DRAWN_FROM, MIN_CONSENSUS = 400, 8  # patches
EDGE_SHIFT_PX = 0.2  # by which other light moves all edges alike
LIKELY = 0.3  # the probability that a patch shows its landmark, for the last fit to take it
CHANCE_SHARE = 0.07  # of the patches in place; a later pass does not recover from less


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
        rated = {each: agreement_of(each, table, reduction) for each in fitted if each}
        if not rated:
            return None
        estimate = max(rated, key=lambda each: rated[each].share)
        if rated[estimate].share < CHANCE_SHARE:
            return None
    uncertain = rated[estimate].in_place > LIKELY  # and so far off, but along their covariance
    near = uncertain | (residuals(estimate, table) < IN_PLACE_PX + reduction)
    if (fit := fit_pose(estimate, table[near])) is None:
        return None
    return Refinement(replace(fit, noise_px=math.hypot(fit.noise_px, EDGE_SHIFT_PX)), table)
