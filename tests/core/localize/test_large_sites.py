"""The searches that large maps use, forced on small ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from wheresplat import Localizer, Pose
from wheresplat.features import Features
from wheresplat.geometry import Similarity
from wheresplat.geometry.viewpoints import unit
from wheresplat.kernels.host import HOST
from wheresplat.localize.matching.matches import find_matches
from wheresplat.localize.options import LocalizeOptions, MatchingOptions, RefinementOptions
from wheresplat_mapping.pipeline.merge import merge_maps
from wheresplat_mapping.synthetic import Room

GAP = np.array([0, 12.0, 0])  # in the map's own units
LARGE = LocalizeOptions(
    matching=MatchingOptions(direct_up_to=0, voted_on=8000),
    refinement=RefinementOptions(unculled_up_to=1000),
)


def beside(site, other, steps):
    return merge_maps(site, other, Similarity(1.0, Pose(np.eye(3), steps * GAP)))


def with_decoy(site):
    """The decoy has nearly the same descriptors, but each on another of its landmarks."""
    rng, real = np.random.default_rng(0), site.landmarks
    descriptors = unit(real.descriptors + rng.normal(0, 0.02, real.descriptors.shape))
    fake = replace(real, descriptors=descriptors.astype("f"), owners=rng.permutation(real.owners))
    return beside(site, replace(site, landmarks=fake), -1)


def test_a_decoy_that_wins_votes_changes_no_answer(site, localizer, queries):
    large = Localizer(with_decoy(site), options=LARGE)
    for query in queries:
        found, alone = (each.localize(query.path, query.camera) for each in (large, localizer))
        assert found.cam_from_world.distance_to(query.cam_from_world) < 0.01
        assert found.inliers > 0.6 * alone.inliers
    stranger = Room(1)
    photo = stranger.photograph(queries[0].camera, stranger.query_poses(1)[0])
    assert large.localize(photo, queries[0].camera).reason == "unknown_place"


@pytest.mark.parametrize("aisles", [2, 4])
def test_identical_aisles_stay_ambiguous(site, queries, aisles):
    whole = site
    for step in range(1, aisles):
        whole = beside(whole, site, step)
    large = Localizer(whole, options=LARGE)
    for query in queries[:2]:
        result = large.localize(query.path, query.camera)
        assert result.reason == "ambiguous"
        assert len(result.to_dict()["candidates"]) >= min(aisles, 3)


def test_landmarks_that_no_keyframe_sees_are_never_matched(site):
    engine = Localizer(site, device="cpu", options=LARGE).without(range(6)).engine

    def matched(descriptors):
        count = len(descriptors)
        features = Features(np.zeros((count, 2), "f"), np.ones(count, "f"), descriptors)
        anywhere = np.eye(2, 3), np.ones((1, 1), bool)
        return find_matches(HOST, engine.site, features, *anywhere).landmarks

    found = matched(torch.from_numpy(site.landmarks.descriptors[::20].copy()))
    assert (found >= 0).mean() > 0.5
    assert np.isin(found[found >= 0], engine.map.observations.landmarks).all()
    assert matched(torch.empty(0, 64)).shape == (0, 3)
