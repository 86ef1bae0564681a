"""Whether the photo bears a pose out, and which of several poses it bears out best."""

from dataclasses import dataclass, replace

import numpy as np

from wheresplat.arrays import Floats, Mask
from wheresplat.localize.matching.matches import Matches
from wheresplat.localize.pose.covariance import difference, focal_error, pose_covariance
from wheresplat.localize.pose.fit import Estimate
from wheresplat.localize.pose.ransac import Hypothesis, inliers
from wheresplat.localize.refinement.refiner import Refinement

CONFIRMED_PX, CONFIRMED_NOISE = 2.0, 2.5  # a patch is in place within either; noise is the map's
REGIONS = 8  # a side
# Agreement is the share of the corners that should be visible which are found where they should be.
# A photo of another place scores under 0.05; a mirrored photo of a symmetric place can score 0.5.
MIN_AGREEMENT, GOOD_AGREEMENT, CLEAR_AGREEMENT = 0.15, 0.3, 0.45
MIN_RENDER_AGREEMENT = 0.08
MIN_CORNERS = 20
MIN_REGIONS = 5
MAX_POSITION_DEVIATION = 0.025  # of the distance to what is seen
MAX_ROTATION_DEVIATION = np.radians(1.2)
FOCAL_TOLERANCE, FOCAL_DEVIATIONS = 0.01, 4.0  # a given focal length off by more than both is wrong
SAME_PLACE_PX = 10.0


@dataclass(frozen=True, eq=False)
class Candidate:
    first: Estimate  # from PnP
    estimate: Estimate
    covariance: Floats
    inliers: int  # keypoint matches
    points: Floats  # the landmarks that should be visible
    confirmed: Mask  # which of them were found where they should be
    agreement: float
    support: float  # the share of the picture that agrees: what rivals are compared by
    miss_px: float  # the median, of the patches that were found
    as_sharp_as_map: bool
    focal_fits: bool
    focal_deviation: float  # of its logarithm, were it or is it estimated

    @property
    def refined(self) -> bool:
        return self.estimate is not self.first

    @property
    def good(self) -> bool:
        """Turning the photo further will not find better."""
        return self.agreement >= GOOD_AGREEMENT and self.as_sharp_as_map

    @property
    def clear(self) -> bool:
        """Beyond what a mirror image would achieve."""
        return self.agreement >= CLEAR_AGREEMENT and self.as_sharp_as_map

    @property
    def distance(self) -> float:
        """To what it sees."""
        return float(
            np.median(np.linalg.norm(self.points - self.estimate.cam_from_map.centre, axis=1))
        )

    @property
    def well_determined(self) -> bool:
        position, rotation = np.sqrt(self.covariance.diagonal().reshape(2, 3).sum(1))
        return bool(
            position < MAX_POSITION_DEVIATION * self.distance and rotation < MAX_ROTATION_DEVIATION
        )

    def covering(self, other: Estimate) -> "Candidate":
        """With a covariance that also reaches another estimate."""
        way = difference(other.cam_from_map, self.estimate.cam_from_map)
        return replace(self, covariance=self.covariance + np.outer(way, way))

    def same_place(self, other: Estimate) -> bool:
        return self.estimate.step_px(other, self.points, share=0.5) < SAME_PLACE_PX


def verify(
    hypothesis: Hypothesis, refinement: Refinement, matches: Matches, map_noise_px: float
) -> Candidate | None:
    """None if too little of the photo agrees, or only a small part of it."""
    first, fit, points = hypothesis.estimate, refinement.fit, refinement.points
    improved = _held_out_cost(fit.estimate, refinement) < _held_out_cost(first, refinement)
    estimate = fit.estimate if improved else first
    corners = refinement.cornerness
    misses = estimate.errors(points, refinement.found)
    in_place = misses < max(CONFIRMED_PX, CONFIRMED_NOISE * map_noise_px)
    confirmed = corners * in_place
    regions = estimate.regions(estimate.project(points), REGIONS)
    agreeing, expected = np.bincount(regions, confirmed), np.bincount(regions, corners)
    agreement = float(confirmed.sum() / (corners.sum() + 1))
    if (
        agreement < MIN_AGREEMENT
        or confirmed.sum() < MIN_CORNERS
        or (agreeing > 1).sum() < MIN_REGIONS
        or refinement.render_agreement < MIN_RENDER_AGREEMENT
    ):
        return None

    covariance = pose_covariance(fit, map_noise_px)
    change, deviation = focal_error(fit, map_noise_px)
    candidate = Candidate(
        first,
        estimate,
        covariance,
        len(inliers(estimate, matches)),
        points,
        in_place,
        agreement,
        support=float((agreeing / (expected + 1)).sum() / REGIONS**2),
        miss_px=float(np.nanmedian(misses)),
        as_sharp_as_map=fit.as_sharp_as(map_noise_px),
        focal_fits=same_focal(change, deviation),
        focal_deviation=deviation,
    )
    return candidate.covering(fit.estimate)


def same_focal(log_ratio: float, deviation: float) -> bool:
    return abs(log_ratio) < max(FOCAL_TOLERANCE, FOCAL_DEVIATIONS * deviation)


def _held_out_cost(estimate: Estimate, refinement: Refinement) -> float:
    rows = refinement.held_out
    misses = estimate.errors(refinement.points[rows], refinement.found[rows])
    return float(np.log1p(np.square(np.fmin(misses, 4 * CONFIRMED_PX))).sum())
