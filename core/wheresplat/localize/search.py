"""Finding every pose that a photo bears out. An easy photo takes one attempt, a hard one more."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from wheresplat.features import Features, make_extractor
from wheresplat.features.dense import DenseMap
from wheresplat.localize.field import examine_on_field
from wheresplat.localize.fit import Estimate
from wheresplat.localize.match import Effort, Matches, detect, match
from wheresplat.localize.quality import is_blank
from wheresplat.localize.query import Query, Request, Scale, make_query
from wheresplat.localize.refine import Refiner
from wheresplat.localize.solve import (
    OTHER_FOCAL,
    RIVAL_SHARE,
    Hypothesis,
    hypotheses,
    suggests_other_focal,
)
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verify import Candidate, same_focal, verify
from wheresplat.maps import Map
from wheresplat.maps.landmark_index import LandmarkIndex

TURNS = (0, 45, 315, 90, 270, 180, 135, 225)  # degrees from upright; XFeat bears about 25
MIRROR_RATIO = 1.1  # a mirror image that agrees this much better shows the photo to be mirrored
FIELD_MIRROR_RATIO = 0.7  # the field alone can barely tell: it must clearly prefer the photo
RECALIBRATION_RATIO = 1.35  # in support or in misses: an estimated camera overrules the given one
GROSS_FOCAL = 0.12  # a log ratio; beyond it, a well-determined estimate need only fit better
FIELD_INLIERS = 25  # so many that lead to no pose earn a try on the descriptor field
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


class Searcher:
    def __init__(self, site: Map, device: torch.device) -> None:
        self.map, self.scale, self._device = site, Scale.of(site), device
        self.extractor = make_extractor(site.features, site.weights, device)
        self.index = LandmarkIndex(site.landmarks, device)
        self.refiner = Refiner(site, device)

    def over(self, site: Map) -> "Searcher":
        """The same searcher for a map that differs only in its observations."""
        other = copy.copy(self)
        other.map, other.refiner = site, Refiner(site, self._device)
        return other

    def query(self, request: Request) -> Query:
        return make_query(request, self.scale.area, self.scale.focal)

    def find(self, request: Request, watch: Stopwatch) -> Findings:
        query = self.query(request)
        watch.lap("decode")
        if is_blank(query.picture):
            return Findings(query)
        findings = self._search(Findings(query), TURNS, watch)
        if not findings.candidates:
            # A photo may overlap the map only where its keypoints are weakest.
            features = detect(query.picture, self.extractor, query.upright_degrees, "dense")
            watch.lap("features")
            self.attempt(findings, features, 0, watch)
        return self.challenge(request, findings, watch)

    def challenge(self, request: Request, findings: Findings, watch: Stopwatch) -> Findings:
        """Unless the best candidate is beyond doubt, try another camera, then the descriptor field
        if there is no candidate, and then the mirror image."""
        findings = self._check_camera(request, findings, watch)
        hopeful = findings.most_inliers >= FIELD_INLIERS and self.refiner.field is not None
        if hopeful and not findings.candidates:
            rescued = self._search(Findings(findings.query, on_field=True), [findings.turn], watch)
            findings = (
                self._check_camera(request, rescued, watch) if rescued.candidates else findings
            )
        if findings.candidates and not findings.candidates[0].clear:
            ratio = self._mirror_ratio(findings, watch)
            findings.mirrored = ratio > MIRROR_RATIO
            if findings.on_field and FIELD_MIRROR_RATIO < ratio <= MIRROR_RATIO:
                findings.candidates = []
        return findings

    def attempt(
        self,
        findings: Findings,
        features: Features,
        turn: float,
        watch: Stopwatch,
        floor: float = 0,
    ) -> None:
        """Add what these features lead to. A hypothesis needs at least `floor` inliers."""
        query = findings.query
        matches = match(features, query.picture, self.index, self.map, self.refiner.finder)
        watch.lap("match")
        floor = max([floor, *(RIVAL_SHARE * c.inliers for c in findings.candidates)])
        found = list(hypotheses(matches, query, floor))
        if found and len(found[0].landmarks) > findings.most_inliers:
            findings.turn = findings.turn if findings.candidates else turn
            findings.most_inliers = len(found[0].landmarks)
            if query.calibrated:
                findings.other_focal = suggests_other_focal(found[0], matches)
        watch.lap("solve")
        dense = None
        if findings.on_field and found:
            dense = DenseMap.of(self.extractor, query.picture.pixels, query.upright_degrees + turn)
        for hypothesis in found:
            known = any(c.good and c.same_place(hypothesis.estimate) for c in findings.candidates)
            if not known and (candidate := self._examine(query, hypothesis, matches, dense)):
                findings.add(candidate, turn)
        watch.lap("refine")

    def confirm(self, query: Query, estimate: Estimate) -> Candidate | None:
        """Refine and verify a pose that came from elsewhere, with no keypoints at all."""
        in_view = self.refiner.finder.expected(estimate, query.picture.valid)
        nothing = Matches(
            np.empty((0, 2)), np.empty((0, 1), int), np.empty((0, 1, 3)), np.empty((0, 1))
        )
        return self._examine(query, Hypothesis(estimate, in_view), nothing)

    def _check_camera(self, request: Request, findings: Findings, watch: Stopwatch) -> Findings:
        if not _doubts_camera(findings):
            return findings
        unknown = Findings(self.query(replace(request, camera=None)), findings.on_field)
        refound = self._search(unknown, [findings.turn], watch)
        if refound.candidates and _fits_better(refound, findings):
            return refound
        if findings.candidates and not findings.candidates[0].focal_fits:
            findings.miscalibrated = not refound.candidates
        # The field is too coarse to notice a focal length that is a tenth off.
        if findings.candidates and (findings.on_field or not findings.candidates[0].focal_fits):
            findings.recalibrated = next((c.estimate for c in refound.candidates), None)
        return findings

    def _examine(
        self, query: Query, hypothesis: Hypothesis, matches: Matches, dense: DenseMap | None = None
    ) -> Candidate | None:
        if dense and self.refiner.field is not None:
            return examine_on_field(self.refiner, self.map, query, dense, hypothesis, matches)
        refinement = self.refiner.refine(query, hypothesis)
        noise_px = self.refiner.finder.noise_px
        return verify(hypothesis, refinement, matches, noise_px) if refinement else None

    def _search(
        self, findings: Findings, turns: Collection[float], watch: Stopwatch, floor: float = 0
    ) -> Findings:
        query = findings.query
        for turn in turns:
            effort: Effort = "glance" if turn and len(turns) == len(TURNS) else "usual"
            features = detect(
                query.picture, self.extractor, (query.upright_degrees + turn) % 360, effort
            )
            watch.lap("features")
            self.attempt(findings, features, turn, watch, floor)
            if findings.good or self.extractor.rotation_invariant:
                break
        return findings

    def _mirror_ratio(self, findings: Findings, watch: Stopwatch) -> float:
        """Descriptors barely notice a mirror and buildings are symmetric: try the mirror image."""
        best, same = findings.candidates[0], -findings.turn
        turns = [same] if best.good else dict.fromkeys(t % 360 for t in (0, same, same + 180))
        flipped = Findings(findings.query.mirrored(), findings.on_field)
        rivals = self._search(flipped, turns, watch, best.inliers / 2).candidates
        return max((rival.support for rival in rivals), default=0) / best.support


def _doubts_camera(findings: Findings) -> bool:
    if not findings.query.calibrated:
        return False
    if not findings.candidates:
        return findings.most_inliers >= RECALIBRATION_INLIERS
    return findings.other_focal or not (findings.good and findings.candidates[0].focal_fits)


def _fits_better(refound: Findings, given: Findings) -> bool:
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
