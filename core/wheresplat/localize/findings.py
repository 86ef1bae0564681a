"""What is tried on a photo, and what the attempts so far have found."""

from dataclasses import dataclass, replace

from wheresplat.localize.options import Source
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.ransac import MIN_INLIERS
from wheresplat.localize.query import Query
from wheresplat.localize.verification.candidate import Candidate


@dataclass(frozen=True)
class Attempt:
    scale: float = 1.0  # of the picture, for its features
    roll: float = 0.0  # degrees from the likeliest upright
    share: float = 1.0  # of the picture, from its middle
    source: Source = Source.PHOTOS
    thorough: bool = True  # or else a pose that grey levels do not bear out at all is left unjudged
    floor: float = MIN_INLIERS  # inliers that a pose needs


@dataclass(frozen=True, eq=False)
class Findings:
    query: Query
    candidates: tuple[Candidate, ...] = ()  # distinct places, the best first
    examined: tuple[Estimate, ...] = ()  # where refinements began and ended, whatever came of them
    lead: Attempt = Attempt()  # that found the best candidate or, failing one, the most inliers
    most_inliers: int = 0
    freed: Estimate | None = None  # that pose with a free camera, if another focal length may fit
    latest_inliers: int = 0  # the most, in the latest attempt
    miscalibrated: bool = False  # the given camera does not fit, and no other was found
    recalibrated: Estimate | None = None  # another was, but is too little better to overrule it
    mirrored: bool = False
    doubtful: tuple[Estimate, ...] = ()  # poses that were refused, but may well be right

    @property
    def good(self) -> bool:
        return bool(self.candidates) and self.candidates[0].good

    @property
    def support(self) -> float:
        return self.candidates[0].support if self.candidates else 0.0

    def adding(self, candidate: Candidate, attempt: Attempt) -> "Findings":
        twins = [c for c in self.candidates if c.same_place(candidate.estimate)]
        if any(twin.against(candidate) >= 1 for twin in twins):
            return self
        others = [c for c in self.candidates if c not in twins]
        ranked = tuple(sorted([*others, candidate], key=lambda c: -c.support))
        return replace(
            self, candidates=ranked, lead=attempt if ranked[0] is candidate else self.lead
        )
