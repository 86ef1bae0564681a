"""What a search has found so far, and whether that casts doubt on the camera."""

from dataclasses import dataclass, field

import numpy as np

from wheresplat.localize.pose.fit import Estimate
from wheresplat.localize.pose.ransac import OTHER_FOCAL
from wheresplat.localize.query import Query
from wheresplat.localize.verification.candidate import Candidate, same_focal

RECALIBRATION_RATIO = 1.35  # in support or in misses: an estimated camera overrules the given one
GROSS_FOCAL = 0.12  # a log ratio; beyond it, a well-determined estimate need only fit better
RECALIBRATION_INLIERS = 30  # so many that lead to no pose cast doubt on the given camera


@dataclass
class Findings:
    query: Query
    on_field: bool = False  # whether hypotheses are refined on the descriptor field, not by warping
    candidates: list[Candidate] = field(default_factory=list)  # distinct places, the best first
    turn: float = 0.0  # that found the best candidate or, failing one, the most inliers
    most_inliers: int = 0
    other_focal: bool = False  # whether those inliers suggest another focal length
    miscalibrated: bool = False  # the given camera does not fit, and no other was found
    recalibrated: Estimate | None = None  # another was, but is too little better to overrule it
    mirrored: bool = False

    @property
    def good(self) -> bool:
        return bool(self.candidates) and self.candidates[0].good

    def add(self, candidate: Candidate, turn: float) -> None:
        twins = [c for c in self.candidates if c.same_place(candidate.estimate)]
        if any(twin.support >= candidate.support for twin in twins):
            return
        others = [c for c in self.candidates if c not in twins]
        self.candidates = sorted([*others, candidate], key=lambda c: -c.support)
        if self.candidates[0] is candidate:
            self.turn = turn


def doubts_camera(findings: Findings) -> bool:
    if not findings.query.calibrated:
        return False
    if not findings.candidates:
        return findings.most_inliers >= RECALIBRATION_INLIERS
    return findings.other_focal or not (findings.good and findings.candidates[0].focal_fits)


def fits_better(refound: Findings, given: Findings) -> bool:
    """Four more unknowns always fit a little better, so the given camera yields only to much."""
    best = refound.candidates[0]
    focal = refound.query.sent_camera(best.estimate.camera).focal.mean()
    change = np.log(focal / given.query.camera.focal.mean())
    certain = not same_focal(change, best.focal_deviation)
    if abs(change) < OTHER_FOCAL and not certain:
        return False
    gross = given.on_field or (certain and best.well_determined and abs(change) > GROSS_FOCAL)
    ratio = 1 if gross else RECALIBRATION_RATIO
    return all(
        best.support > ratio * other.support or ratio * best.miss_px < other.miss_px
        for other in given.candidates[:1]
    )
