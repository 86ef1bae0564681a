"""Weighing what agrees with a pose against what should have.

At night a fifth of the corners are found in place, all of them faintly. On another floor of the
same building as many are found, but sharply: the light is the same, so the rest should have been
too. The odds are a logistic regression on right poses and wrong ones, look-alikes included.
"""

import math
from dataclasses import dataclass

from wheresplat.kernels.fit import CORNERNESS, SCORE
from wheresplat.localize.pose.fit import residuals
from wheresplat.localize.refinement.orientations import IN_PLACE_PX
from wheresplat.localize.refinement.refinement import Refinement

PRIOR_CORNERS, PRIOR_AGREEING = 20, 0.5  # a few corners that agree may do so by chance
EVEN_AGREEMENT, AGREEMENT_WEIGHT = 0.123, 9.4  # log odds for each unit of log agreement
FAINT_SCORE, SCORE_WEIGHT = 0.45, 32.0  # likewise against, for each unit of score above that
DOUBTFUL_CONFIDENCE = 0.5  # from which the place counts as recognized


@dataclass(frozen=True)
class Evidence:
    agreement: float  # the share of the corners in view that their orientations put in place
    score: float  # the mean, of those

    @staticmethod
    def of(refinement: Refinement) -> "Evidence":
        table = refinement.expected
        agreeing = table[residuals(refinement.fit.estimate, table) < IN_PLACE_PX]
        count, expected = agreeing[:, CORNERNESS].sum(), table[:, CORNERNESS].sum()
        score = agreeing[:, CORNERNESS] @ agreeing[:, SCORE] / (count + 1e-9)
        return Evidence(float((count + PRIOR_AGREEING) / (expected + PRIOR_CORNERS)), float(score))

    @property
    def confidence(self) -> float:
        odds = AGREEMENT_WEIGHT * math.log(self.agreement / EVEN_AGREEMENT)
        return 1 / (1 + math.exp(SCORE_WEIGHT * max(self.score - FAINT_SCORE, 0) - odds))

    @property
    def sharp(self) -> bool:
        """Whether the light is much the same, so that what does not agree contradicts the pose."""
        return self.score > FAINT_SCORE
