"""Weighing what agrees with a pose against what should have.

At night a fifth of the corners are found in place, all faintly, and all over the picture. On
another floor of the same building, or a wall with the same sign, as many are found, but sharply and
in one part: the light is the same, so the rest should have been found too. The odds are a logistic
regression on right poses and wrong ones, look-alikes included.
"""

import math
from dataclasses import dataclass

import numpy as np

from wheresplat.kernels.fit import CORNERNESS, SCORE
from wheresplat.localize.refinement.agreement import agreement_of
from wheresplat.localize.refinement.orientations import FINEST
from wheresplat.localize.refinement.refinement import Refinement

REGIONS = 6  # a side
SHARE_MARGIN = 0.03  # within which a share cannot be told from all
FAINT_SCORE, SHARP_SCORE = 0.35, 0.45  # as at night; from which the light is much the same
# Log odds: to begin with, and for a camera whose four unknowns bring more patches into place.
PRIOR_ODDS, FREE_CAMERA_ODDS = -15.75, -1.07
# And for each unit of the share's own, of squared score, of log regions and of log evenness.
SHARE_WEIGHT, SCORE_WEIGHT, REGIONS_WEIGHT, EVENNESS_WEIGHT = 5.55, -50.9, 8.85, 28.0
GREY_EVEN_AGREEMENT, GREY_WEIGHT = 0.215, 4.4  # likewise, for grey levels
DOUBTFUL_CONFIDENCE = 0.5  # from which the place counts as recognized


@dataclass(frozen=True)
class Evidence:
    share: float  # of the corners that could be found, those that orientations put in place
    score: float  # the mean, of those
    regions: int  # of the picture, in which the map expects corners
    evenness: float  # 1 if each region holds its due of those in place: a Bhattacharyya coefficient
    free_camera: bool = False

    @staticmethod
    def of(refinement: Refinement) -> "Evidence":
        table, estimate = refinement.expected, refinement.fit.estimate
        share, in_place = agreement_of(estimate, table, FINEST)
        corners, regions = (
            table[:, CORNERNESS],
            estimate.regions(estimate.project(table[:, :3]), REGIONS),
        )
        agreeing, expected = np.bincount(regions, corners * in_place), np.bincount(regions, corners)
        score = (corners * in_place) @ table[:, SCORE] / (agreeing.sum() + 1e-9)
        evenness = np.sqrt(agreeing * expected / (agreeing.sum() * expected.sum() + 1e-9)).sum()
        return Evidence(
            share, float(score), int((expected > 1).sum()), float(evenness), estimate.free_camera
        )

    @property
    def confidence(self) -> float:
        odds = PRIOR_ODDS + FREE_CAMERA_ODDS * self.free_camera
        odds += SHARE_WEIGHT * math.log(self.share / (1 - self.share + SHARE_MARGIN))
        odds += SCORE_WEIGHT * max(self.score - FAINT_SCORE, 0) ** 2
        odds += REGIONS_WEIGHT * math.log(self.regions + 1)
        odds += EVENNESS_WEIGHT * math.log(self.evenness + 1e-3)
        return 1 / (1 + math.exp(-odds))

    @property
    def sharp(self) -> bool:
        """Whether the light is much the same, so that what does not agree contradicts the pose."""
        return self.score > SHARP_SCORE


def grey_confidence(agreement: float) -> float:
    """Grey levels match only under the same light, and hardly ever by chance."""
    return float(1 / (1 + (GREY_EVEN_AGREEMENT / agreement) ** GREY_WEIGHT))
