"""The work of a query whose shapes are fixed, so that it runs alike on the host and on a card."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from wheresplat.kernels.matches import Matches
from wheresplat.kernels.queue import Array, Queue
from wheresplat.localize.matching.matches import View, find_matches
from wheresplat.localize.options import RefinementOptions
from wheresplat.localize.pose.ransac import Poses, find_poses
from wheresplat.localize.refinement.landmark_patches import (
    Measured,
    Search,
    Target,
    align_landmarks,
    search_landmarks,
)
from wheresplat.localize.resident import Resident


class Proposal(NamedTuple):
    matches: Matches
    poses: Poses
    measured: Measured | None = None  # for the first pose


@dataclass(frozen=True)
class Propose:
    """Features, search and RANSAC. On a card it goes on to refine the best pose, which costs less
    than asking the host whether to."""

    keypoints: int
    options: RefinementOptions

    def __call__(
        self,
        queue: Queue,
        site: Resident,
        view: View,
        target: Target,
        start: Array,
        lap: Callable[[str], None] = lambda stage: None,
    ) -> Proposal:
        features = site.extractor.detect(queue, view.grey, self.keypoints)
        lap("features")
        matches = find_matches(queue, site, features, view.warp, target.interior)
        lap("match")
        poses = find_poses(queue, start, matches)
        if queue.on_host:
            return Proposal(matches, poses)
        refine = Refine(self.options)
        return Proposal(
            matches, poses, refine(queue, site, target, poses.estimates[0], poses.inliers[0])
        )


@dataclass(frozen=True)
class Refine:
    options: RefinementOptions

    def __call__(
        self, queue: Queue, site: Resident, target: Target, start: Array, seeds: Array
    ) -> Measured:
        return align_landmarks(queue, site, self.options, target, start, seeds)


@dataclass(frozen=True)
class Seek:
    search: Search

    def __call__(
        self, queue: Queue, site: Resident, target: Target, start: Array, seeds: Array
    ) -> Array:
        return search_landmarks(queue, site, self.search, target, start, seeds)
