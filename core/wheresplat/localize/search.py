"""Finding every pose that a photo bears out. An easy photo takes one attempt, a hard one more."""

import copy
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from wheresplat.features import Features, make_extractor
from wheresplat.features.dense import DenseMap
from wheresplat.localize.findings import Findings, doubts_camera, fits_better
from wheresplat.localize.matching.matches import Effort, Matches, detect, match
from wheresplat.localize.pose.fit import Estimate
from wheresplat.localize.pose.ransac import (
    RIVAL_SHARE,
    Hypothesis,
    hypotheses,
    suggests_other_focal,
)
from wheresplat.localize.query import Query, Request, Scale, make_query
from wheresplat.localize.refinement.field import examine_on_field
from wheresplat.localize.refinement.refiner import Refiner
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.candidate import Candidate, verify
from wheresplat.localize.verification.quality import is_blank
from wheresplat.maps.landmark_index import LandmarkIndex
from wheresplat.maps.map import Map

TURNS = (0, 45, 315, 90, 270, 180, 135, 225)  # degrees from upright; XFeat bears about 25
MIRROR_RATIO = 1.1  # a mirror image that agrees this much better shows the photo to be mirrored
FIELD_MIRROR_RATIO = 0.7  # the field alone can barely tell: it must clearly prefer the photo
FIELD_INLIERS = 120  # that lead to no pose earn a try on the field; fewer hardly ever pass it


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
        findings = self._try_more_keypoints(findings, watch)
        return self.challenge(request, findings, watch)

    def challenge(self, request: Request, findings: Findings, watch: Stopwatch) -> Findings:
        """Each of these stages does nothing if the best candidate is beyond doubt."""
        findings = self._try_another_camera(request, findings, watch)
        findings = self._try_the_field(request, findings, watch)
        return self._try_the_mirror(findings, watch)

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

    def _try_more_keypoints(self, findings: Findings, watch: Stopwatch) -> Findings:
        """A photo may overlap the map only where its keypoints are weakest."""
        if not findings.candidates:
            query = findings.query
            features = detect(query.picture, self.extractor, query.upright_degrees, "dense")
            watch.lap("features")
            self.attempt(findings, features, 0, watch)
        return findings

    def _try_another_camera(
        self, request: Request, findings: Findings, watch: Stopwatch
    ) -> Findings:
        if not doubts_camera(findings):
            return findings
        unknown = Findings(self.query(replace(request, camera=None)), findings.on_field)
        refound = self._search(unknown, [findings.turn], watch)
        if refound.candidates and fits_better(refound, findings):
            return refound
        if findings.candidates and not findings.candidates[0].focal_fits:
            findings.miscalibrated = not refound.candidates
        # The field is too coarse to notice a focal length that is a tenth off.
        if findings.candidates and (findings.on_field or not findings.candidates[0].focal_fits):
            findings.recalibrated = next((c.estimate for c in refound.candidates), None)
        return findings

    def _try_the_field(self, request: Request, findings: Findings, watch: Stopwatch) -> Findings:
        if findings.candidates or findings.most_inliers < FIELD_INLIERS or self.map.field is None:
            return findings
        rescued = self._search(Findings(findings.query, on_field=True), [findings.turn], watch)
        return self._try_another_camera(request, rescued, watch) if rescued.candidates else findings

    def _try_the_mirror(self, findings: Findings, watch: Stopwatch) -> Findings:
        """Descriptors barely notice a mirror, and buildings are symmetric."""
        if not findings.candidates or findings.candidates[0].clear:
            return findings
        best, same = findings.candidates[0], -findings.turn
        turns = [same] if best.good else dict.fromkeys(t % 360 for t in (0, same, same + 180))
        flipped = Findings(findings.query.mirrored(), findings.on_field)
        rivals = self._search(flipped, turns, watch, best.inliers / 2).candidates
        ratio = max((rival.support for rival in rivals), default=0) / best.support
        findings.mirrored = ratio > MIRROR_RATIO
        if findings.on_field and FIELD_MIRROR_RATIO < ratio <= MIRROR_RATIO:
            findings.candidates = []
        return findings
