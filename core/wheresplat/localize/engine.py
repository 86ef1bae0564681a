"""A map, made ready to be queried on one device."""

import copy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from wheresplat.arrays import Floats, Ints
from wheresplat.features import make_extractor
from wheresplat.geometry.picture import lookup
from wheresplat.kernels.host import HOST
from wheresplat.kernels.matches import Matches
from wheresplat.localize.fast_path import FastPath
from wheresplat.localize.keyframes import DecodedKeyframes
from wheresplat.localize.matching.matches import View
from wheresplat.localize.matching.splat_matches import splat_indexes
from wheresplat.localize.options import LocalizeOptions
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query, Scale, Upload, make_query
from wheresplat.localize.refinement.landmark_patches import Measured, Search, target_of
from wheresplat.localize.resident import Resident, scene_of
from wheresplat.localize.stages import Proposal, Propose, Refine, Seek
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.maps.covisibility import Covisibility
from wheresplat.maps.landmark_index import LandmarkIndex
from wheresplat.maps.map import Map
from wheresplat.maps.splat_view import Splat

NOISE_SAMPLES = 20_000  # observations
NEARBY_KEYFRAMES, SEEDS_EACH = 16, 32  # for a pose that has no inliers to say what it sees


class Engine:
    def __init__(self, site: Map, device: torch.device, options: LocalizeOptions) -> None:
        self.map, self.options, self.scale = site, options, Scale.of(site)
        self.splat = Splat(site, device, options.refinement.unculled_up_to)
        self.splat_indexes = splat_indexes(site, device, options)
        self.keyframes = DecodedKeyframes([k.camera for k in site.keyframes], site.picture)
        self._landmark_tree = cache(lambda: KDTree(site.points, balanced_tree=False))
        self.noise_px = _noise_px(site)  # how well the map agrees with itself
        extractor, matching = make_extractor(site.features, site.weights, device), options.matching
        index = LandmarkIndex(site.landmarks, device, matching.direct_up_to, matching.voted_on)
        seen = Covisibility(site)
        scene = scene_of(site, seen)
        self.site = Resident(extractor, index, index.owners, seen, scene, self.keyframes)
        self.fast: FastPath | None = None

    def over(self, site: Map) -> "Engine":
        """The same engine for a map that differs only in its observations."""
        other, seen = self.through(None), Covisibility(site)
        other.map, other.noise_px = site, _noise_px(site)
        other.site = replace(self.site, covisibility=seen, scene=scene_of(site, seen))
        return other

    def query(self, upload: Upload) -> Query:
        return make_query(upload, self.scale.area, self.scale.focal)

    def propose(
        self, query: Query, view: View, keypoints: int, start: Floats, watch: Stopwatch
    ) -> Proposal:
        stage, inputs = Propose(keypoints, self.options.refinement), (view, target_of(query), start)
        found: Proposal | None = self.fast.run(stage, inputs) if self.fast else None
        return found or stage(HOST, self.site, *inputs, watch.lap)

    def refine(self, query: Query, hypothesis: Hypothesis) -> Measured:
        measured: Measured = self._from_pose(Refine(self.options.refinement), query, hypothesis)
        return measured

    def seek(self, query: Query, hypothesis: Hypothesis, search: Search) -> Floats:
        table: Floats = self._from_pose(Seek(search), query, hypothesis)
        return table

    def _from_pose(self, stage: Refine | Seek, query: Query, hypothesis: Hypothesis) -> Any:
        inputs = target_of(query), hypothesis.estimate.row(), _seeds(hypothesis.landmarks)
        found = self.fast.run(stage, inputs) if self.fast else None
        return stage(HOST, self.site, *inputs) if found is None else found

    def through(self, fast: FastPath | None) -> "Engine":
        other = copy.copy(self)
        other.fast = fast
        return other

    def hypothesis(self, query: Query, estimate: Estimate) -> Hypothesis:
        """For a pose that came from elsewhere, and so has no inliers."""
        return Hypothesis(estimate, self.in_view(query, estimate))

    def among_landmarks(self, hypothesis: Hypothesis, matches: Matches) -> Hypothesis:
        """For a pose from matches with the splat: with the landmarks nearest to its inliers."""
        inliers = np.isin(matches.landmarks[:, 0], hypothesis.landmarks)
        nearest = self._landmark_tree().query(matches.points[inliers, 0])[1]
        return replace(hypothesis, landmarks=nearest)

    def points_of(self, hypothesis: Hypothesis) -> Floats:
        return self.map.points[hypothesis.landmarks[hypothesis.landmarks >= 0]]

    def in_view(self, query: Query, estimate: Estimate) -> Ints:
        """Some landmarks of the keyframes most like the estimate; -1 for those out of its view."""
        views, pose = self.map.viewpoints, estimate.cam_from_map
        lists = self.site.covisibility.landmarks
        if not len(lists.values):
            return np.empty(0, np.int32)
        distances = np.linalg.norm(views.centres - pose.centre, axis=1)
        angles = np.arccos((views.forward @ pose.rotation[2]).clip(-1, 1))
        nearest = np.argsort(np.where(lists.lengths > 0, distances + angles, np.inf))
        nearest = np.resize(
            nearest[: min(NEARBY_KEYFRAMES, np.count_nonzero(lists.lengths))], NEARBY_KEYFRAMES
        )
        shares = (np.arange(NEARBY_KEYFRAMES * SEEDS_EACH) * 0.618034 % 1).reshape(len(nearest), -1)
        rows = lists.starts[nearest, None] + (shares * lists.lengths[nearest, None]).astype(int)
        landmarks = lists.values[rows.ravel()]
        visible = lookup(query.interior, estimate.project(self.map.points.take(landmarks, 0)))
        return np.where(visible, landmarks, -1).astype(np.int32)


def _seeds(landmarks: Ints) -> Ints:
    """As many for every pose, so that one graph serves them all."""
    seeds, real = np.full(NEARBY_KEYFRAMES * SEEDS_EACH, -1, np.int32), landmarks[landmarks >= 0]
    real = real[:: 1 + len(real) // len(seeds)]
    seeds[: len(real)] = real
    return seeds


def _noise_px(site: Map) -> float:
    seen = site.observations
    rows = slice(None, None, 1 + len(seen.pixels) // NOISE_SAMPLES)
    pixels = site.viewpoints[seen.keyframes[rows]].project(site.points[seen.landmarks[rows]])[0]
    residuals = np.abs(pixels - seen.pixels[rows]).mean(1)
    return 1.4 * float(np.median(residuals if len(residuals) else 0))
