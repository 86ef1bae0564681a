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

REGIONS, REGION_CORNERS = 6, 0.5  # a side; in place, for one to agree
SHARE_MARGIN = 0.03  # within which a share cannot be told from none, or from all
FAINT_SCORE, SHARP_SCORE = 0.35, 0.45  # as at night; from which the light is much the same
# Log odds: to begin with; for each unit of the share's own, of log regions, and of squared score.
PRIOR_ODDS, SHARE_WEIGHT, REGIONS_WEIGHT, SCORE_WEIGHT = -2.11, 4.27, 3.88, -71.6
FREE_CAMERA_ODDS = -1.3  # four more unknowns bring more patches into place
GREY_EVEN_AGREEMENT, GREY_WEIGHT = 0.215, 4.4  # likewise, for grey levels
DOUBTFUL_CONFIDENCE = 0.5  # from which the place counts as recognized


@dataclass(frozen=True)
class Evidence:
    share: float  # of the corners that could be found, those that orientations put in place
    score: float  # the mean, of those
    regions: int  # of the picture, that hold some
    free_camera: bool = False

    @staticmethod
    def of(refinement: Refinement) -> "Evidence":
        table, estimate = refinement.expected, refinement.fit.estimate
        share, in_place = agreement_of(estimate, table, FINEST)
        corners = table[:, CORNERNESS] * in_place
        by_region = np.bincount(estimate.regions(estimate.project(table[:, :3]), REGIONS), corners)
        score = corners @ table[:, SCORE] / (corners.sum() + 1e-9)
        regions = int((by_region > REGION_CORNERS).sum())
        return Evidence(share, float(score), regions, estimate.free_camera)

    @property
    def confidence(self) -> float:
        odds = (self.share + SHARE_MARGIN) / (1 - self.share + SHARE_MARGIN)
        total = PRIOR_ODDS + FREE_CAMERA_ODDS * self.free_camera + SHARE_WEIGHT * math.log(odds)
        total += REGIONS_WEIGHT * math.log(self.regions + 1)
        total += SCORE_WEIGHT * max(self.score - FAINT_SCORE, 0) ** 2
        return 1 / (1 + math.exp(-total))

    @property
    def sharp(self) -> bool:
        """Whether the light is much the same, so that what does not agree contradicts the pose."""
        return self.score > SHARP_SCORE


def grey_confidence(agreement: float) -> float:
    """Grey levels match only under the same light, and hardly ever by chance."""
    return float(1 / (1 + (GREY_EVEN_AGREEMENT / agreement) ** GREY_WEIGHT))
