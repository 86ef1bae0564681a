"""Finding every pose that a photo bears out. An easy photo takes one attempt; a hard one is turned."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch

from wheresplat.features import make_extractor
from wheresplat.localize.match import detect, match
from wheresplat.localize.query import Query
from wheresplat.localize.refine import Refiner
from wheresplat.localize.solve import RIVAL_SHARE, hypotheses
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verify import Candidate, verify
from wheresplat.maps import Map
from wheresplat.maps.index import DescriptorIndex

TURNS = (0, 45, 315, 90, 270, 180, 135, 225)  # degrees from upright; XFeat bears about 25
MIRROR_RATIO = 1.1  # a mirror image that agrees this much better shows the photo to be mirrored


@dataclass
class Findings:
    candidates: list[Candidate] = field(default_factory=list)  # distinct places, the best first
    turn: float = 0.0  # that found the best candidate or, failing one, the most inliers
    most_inliers: int = 0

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
        self._map, self._device = site, device
        self._extractor = make_extractor(site.features, site.weights, device)
        self.index = DescriptorIndex(site.landmarks.descriptors, device)
        self.refiner = Refiner(site, device)

    def search(
        self, query: Query, watch: Stopwatch, turns: Iterable[float] = TURNS, floor: float = 0
    ) -> Findings:
        """Hypotheses with fewer inliers than `floor` are not examined."""
        findings = Findings()
        for turn in turns:
            self._attempt(query, turn, floor, findings, watch)
            if self._extractor.rotation_invariant or any(c.good for c in findings.candidates):
                break
        return findings

    def is_mirrored(self, query: Query, findings: Findings, watch: Stopwatch) -> bool:
        """Descriptors barely notice a mirror, and buildings are symmetric, so try the mirror image."""
        best = findings.candidates[0]
        if best.clear:
            return False
        same = -findings.turn
        turns = [same] if best.good else dict.fromkeys(t % 360 for t in (0, same, same + 180))
        rivals = self.search(query.mirrored(), watch, turns, floor=best.inliers / 2).candidates
        return any(rival.support > MIRROR_RATIO * best.support for rival in rivals)

    def _attempt(
        self, query: Query, turn: float, floor: float, findings: Findings, watch: Stopwatch
    ) -> None:
        picture = query.picture
        features = detect(picture, self._extractor, (query.upright_degrees + turn) % 360)
        watch.lap("features")
        matches = match(features, picture, self.index, self._map)
        watch.lap("match")
        floor = max([floor, *(RIVAL_SHARE * c.inliers for c in findings.candidates)])
        found = list(hypotheses(matches, picture.camera, query.calibrated, floor, self._device))
        watch.lap("solve")
        for hypothesis in found:
            if len(hypothesis.landmarks) > findings.most_inliers and not findings.candidates:
                findings.turn, findings.most_inliers = turn, len(hypothesis.landmarks)
            if any(c.good and c.same_place(hypothesis.estimate) for c in findings.candidates):
                continue
            refinement = self.refiner.refine(query, hypothesis)
            noise_px = self.refiner.finder.noise_px
            if refinement and (candidate := verify(hypothesis, refinement, matches, noise_px)):
                findings.add(candidate, turn)
        watch.lap("refine")
