"""Weighing what agrees with a pose against what should have.

At night a fifth of the corners are found in place, all of them faintly. On another floor of the
same building as many are found, but sharply: the light is the same, so the rest should have been
too. The odds are a logistic regression on right poses and wrong ones, look-alikes included.
"""

import math
from dataclasses import dataclass

import numpy as np

from wheresplat.kernels.fit import CORNERNESS, SCORE
from wheresplat.localize.refinement.agreement import agreement_of
from wheresplat.localize.refinement.orientations import FINEST
from wheresplat.localize.refinement.refinement import Refinement

REGIONS = 6  # a side
CHANCE_SHARE = 0.03
FAINT_SCORE, SHARP_SCORE = 0.35, 0.45  # as at night; from which the light is much the same
# Log odds: to begin with, and for each unit of log share, log regions, and squared score over faint.
PRIOR_ODDS, SHARE_WEIGHT, REGIONS_WEIGHT, SCORE_WEIGHT = -4.4, 7.05, 5.5, -59.3
GREY_EVEN_AGREEMENT, GREY_WEIGHT = 0.215, 4.4  # likewise, for grey levels
DOUBTFUL_CONFIDENCE = 0.5  # from which the place counts as recognized


@dataclass(frozen=True)
class Evidence:
    share: float  # of the corners that could be found, those that orientations put in place
    score: float  # the mean, of those
    regions: int  # of the picture, in which the map expects corners

    @staticmethod
    def of(refinement: Refinement) -> "Evidence":
        table, estimate = refinement.expected, refinement.fit.estimate
        share, in_place = agreement_of(estimate, table, FINEST)
        corners, regions = (
            table[:, CORNERNESS],
            estimate.regions(estimate.project(table[:, :3]), REGIONS),
        )
        score = (corners * in_place) @ table[:, SCORE] / (corners @ in_place + 1e-9)
        return Evidence(share, float(score), int((np.bincount(regions, corners) > 1).sum()))

    @property
    def confidence(self) -> float:
        odds = PRIOR_ODDS + SHARE_WEIGHT * math.log(self.share + CHANCE_SHARE)
        odds += REGIONS_WEIGHT * math.log(self.regions + 1)
        return 1 / (1 + math.exp(-odds - SCORE_WEIGHT * max(self.score - FAINT_SCORE, 0) ** 2))

    @property
    def sharp(self) -> bool:
        """Whether the light is much the same, so that what does not agree contradicts the pose."""
        return self.score > SHARP_SCORE


def grey_confidence(agreement: float) -> float:
    """Grey levels match only under the same light, and hardly ever by chance."""
    return float(1 / (1 + (GREY_EVEN_AGREEMENT / agreement) ** GREY_WEIGHT))
