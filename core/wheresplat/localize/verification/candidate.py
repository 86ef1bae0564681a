"""Whether the photo bears a pose out, and which of several poses it bears out best."""

from dataclasses import dataclass, replace

import numpy as np

from wheresplat.arrays import Floats, Mask
from wheresplat.geometry.viewpoints import dot
from wheresplat.kernels.fit import CORNERNESS, WEIGHT
from wheresplat.localize.pose.covariance import difference, uncertainty
from wheresplat.localize.pose.estimate import Estimate, quantile
from wheresplat.localize.pose.fit import residuals
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.refinement.orientations import IN_PLACE_PX
from wheresplat.localize.refinement.refinement import Refinement
from wheresplat.localize.verification.evidence import Evidence, grey_confidence

CONFIRMED_PX, CONFIRMED_NOISE = 2.0, 2.5  # a patch is in place within either; noise is the map's
REGIONS = 8  # a side
# Agreement is the share of the corners that should be visible which are found where they should be.
# A photo of another place scores under 0.05; a mirrored photo of a symmetric place can score 0.5.
MIN_AGREEMENT, GOOD_AGREEMENT, CLEAR_AGREEMENT = 0.15, 0.3, 0.45
SURE_CONFIDENCE = 0.97
MIN_CORNERS = 20
MIN_REGIONS = 5
MAX_POSITION_DEVIATION = 0.025  # of the distance to what is seen
MAX_ROTATION_DEVIATION = np.radians(1.2)
FOCAL_TOLERANCE, FOCAL_DEVIATIONS = 0.01, 4.0  # a given focal length off by more than both is wrong
NEAR_RATIO, NEAR_AGREEMENT = 0.75, 0.5  # of the distance to what agrees; of the rest's agreement
SAME_PLACE_PX = 10.0


@dataclass(frozen=True, eq=False)
class Candidate:
    first: Estimate  # from PnP, or from the previous frame
    estimate: Estimate
    covariance: Floats
    points: Floats  # the landmarks that should be visible
    confirmed: Mask  # which of them were found where they should be
    agreement: float
    support: float  # the share of the picture that agrees: what rivals are compared by
    residual_px: float  # the median, of the patches that were found
    as_sharp_as_map: bool
    focal_change: float  # the log factor by which the patches would change a given focal length
    focal_deviation: float  # of its logarithm, were it or is it estimated
    confidence: float  # that the place is right
    share: float = 0.0  # as its `Evidence` has it, if orientations were needed
    rendered: bool = False  # whether a render of the splat gave templates too
    inliers: int = 0  # keypoint matches; for a tracked frame, landmarks found in place

    @property
    def refined(self) -> bool:
        return self.estimate is not self.first

    @property
    def good(self) -> bool:
        """No further attempt will find better, and no other evidence is needed."""
        return self.agreement >= GOOD_AGREEMENT and self.as_sharp_as_map

    @property
    def clear(self) -> bool:
        """Beyond what a mirror image would achieve."""
        return self.agreement >= CLEAR_AGREEMENT and self.as_sharp_as_map

    @property
    def marginal(self) -> bool:
        """A pose that was only just refused is about as likely."""
        return not self.good and self.confidence < SURE_CONFIDENCE

    @property
    def focal_fits(self) -> bool:
        return same_focal(self.focal_change, self.focal_deviation)

    @property
    def distance(self) -> float:
        """To what it sees."""
        rays = self.points - self.estimate.cam_from_map.centre
        return float(np.sqrt(quantile(dot(rays, rays))))

    @property
    def well_determined(self) -> bool:
        position, rotation = np.sqrt(self.covariance.diagonal().reshape(2, 3).sum(1))
        return bool(
            position < MAX_POSITION_DEVIATION * self.distance and rotation < MAX_ROTATION_DEVIATION
        )

    @property
    def may_slide(self) -> bool:
        """One far wall fits many poses, and what is nearer may have been sought too far off."""
        if self.clear:
            return False
        distances = np.linalg.norm(self.points - self.estimate.cam_from_map.centre, axis=1)
        near = distances < NEAR_RATIO * quantile(distances[self.confirmed])
        due = self.confirmed.mean() * near.sum()
        return bool(due > MIN_CORNERS and self.confirmed[near].sum() < NEAR_AGREEMENT * due)

    def against(self, other: "Candidate") -> float:
        """How many times as well it is borne out. The support of a render's templates does not
        compare with that of keyframes', so a pose that needed one goes by its share."""
        faint = self.share and other.share and not (self.good or other.good)
        by_share = faint and (self.rendered or other.rendered)
        return self.share / other.share if by_share else self.support / other.support

    def covering(self, other: Estimate) -> "Candidate":
        """With a covariance that also reaches another estimate."""
        way = difference(other.cam_from_map, self.estimate.cam_from_map)
        return replace(self, covariance=self.covariance + np.outer(way, way))

    def same_place(self, other: Estimate) -> bool:
        return self.estimate.step_px(other, self.points) < SAME_PLACE_PX


def verify(
    start: Hypothesis,
    refinement: Refinement,
    map_noise_px: float,
    evidence: Evidence | None = None,
) -> Candidate | None:
    """None if too little of the photo agrees, or only a small part of it. `evidence` is for a
    refinement by orientations, which it has already judged."""
    in_place_px = IN_PLACE_PX if evidence else CONFIRMED_PX
    first, fit, table = start.estimate, refinement.fit, refinement.expected
    held_out = table[table[:, WEIGHT] == 0]
    # A pose that came from elsewhere is never an answer, however well it fits.
    kept = start.inliers and _cost(first, held_out) <= _cost(fit.estimate, held_out)
    estimate = first if kept else fit.estimate
    points, corners, distances = (
        table[:, :3].copy(),
        table[:, CORNERNESS],
        residuals(estimate, table),
    )
    in_place = distances < max(in_place_px, CONFIRMED_NOISE * map_noise_px)
    confirmed = corners * in_place
    regions = estimate.regions(estimate.project(points), REGIONS)
    agreeing, expected = np.bincount(regions, confirmed), np.bincount(regions, corners)
    agreement = float(confirmed.sum() / (corners.sum() + 1))
    if (
        (agreement < MIN_AGREEMENT and evidence is None)
        or confirmed.sum() < MIN_CORNERS
        or (agreeing > 1).sum() < MIN_REGIONS
    ):
        return None

    spread = uncertainty(fit, map_noise_px)
    candidate = Candidate(
        first,
        estimate,
        spread.covariance,
        points,
        in_place,
        agreement,
        support=float((agreeing / (expected + 1)).sum() / REGIONS**2),
        residual_px=quantile(distances),
        as_sharp_as_map=fit.as_sharp_as(map_noise_px),
        focal_change=spread.focal_change,
        focal_deviation=spread.focal_deviation,
        confidence=evidence.confidence if evidence else grey_confidence(agreement),
        share=evidence.share if evidence else 0.0,
    )
    return candidate if candidate.refined else candidate.covering(fit.estimate)


def same_focal(log_ratio: float, deviation: float) -> bool:
    return abs(log_ratio) < max(FOCAL_TOLERANCE, FOCAL_DEVIATIONS * deviation)


def _cost(estimate: Estimate, table: Floats) -> float:
    return float(np.log1p(np.square(np.fmin(residuals(estimate, table), 4 * CONFIRMED_PX))).sum())
