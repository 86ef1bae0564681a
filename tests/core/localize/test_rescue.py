"""Where the landmarks or the keyframes fail, the splat takes over."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from wheresplat import Localized, Localizer, Pose
from wheresplat.evaluation.poses import score
from wheresplat.io.photos import read_photo
from wheresplat.localize.atlas import Signature, localize_among
from wheresplat.localize.attempt import keypoints_for
from wheresplat.localize.examine import Verdict
from wheresplat.localize.findings import Attempt
from wheresplat.localize.options import LocalizeOptions, PolicyOptions, RefinementOptions
from wheresplat.localize.query import Upload
from wheresplat.localize.rescue import rescue

NO_FIELD = LocalizeOptions(policy=PolicyOptions(field=False))
NO_RENDER = LocalizeOptions(refinement=RefinementOptions(render=False))


@pytest.fixture(scope="module")
def unmatched(site):
    """No landmark looks as it should."""
    owners = np.random.default_rng(0).permutation(site.landmarks.owners)
    return replace(site, landmarks=replace(site.landmarks, owners=owners))


def no_keyframes(site, options=None):
    return Localizer(site, options=options).without(range(len(site.keyframes)))


def figures_of(localizer, queries):
    return score(queries, [localizer.localize(query.path, query.camera) for query in queries])


def test_the_field_finds_poses_that_no_landmark_matches(unmatched, queries):
    figures = figures_of(Localizer(unmatched), queries)
    assert (figures["answered"], figures["wrong"]) == (6, 0) and figures["median_cm"] < 0.2
    assert figures_of(Localizer(unmatched, options=NO_FIELD), queries[:2])["answered"] == 0


def test_a_render_gives_templates_where_no_keyframe_does(site, queries):
    figures = figures_of(no_keyframes(site), queries)
    assert figures["answered"] >= 5 and figures["wrong"] == 0
    assert figures["median_cm"] < 1.5 and figures["within_95_bound"] > 0.8
    assert figures_of(no_keyframes(site, NO_RENDER), queries[:2])["answered"] == 0


def test_a_splat_that_is_not_trusted_gives_no_templates(site, queries):
    guessed = replace(site, trust=torch.full_like(site.trust, 0.2))
    assert figures_of(no_keyframes(guessed), queries[:2])["answered"] == 0


@pytest.mark.parametrize("options", [NO_FIELD, NO_RENDER])
def test_matching_again_mends_a_rough_pose(site, queries, options):
    engine, known = Localizer(site, options=options).engine, queries[0]
    query = engine.query(Upload.read(known.path, known.camera, None, None, engine.scale.area))
    off = Pose.from_quaternion([1, 0.04, 0.08, 0.02], [0.1, 0, 0.1])
    rough = engine.hypothesis(query, query.estimate(off @ site.to_map(known.cam_from_world)))
    keypoints = keypoints_for(engine, query, Attempt())
    verdict = rescue(engine, query, replace(rough, inliers=40), Verdict(), lambda: keypoints)
    found = site.to_world(verdict.candidate.estimate.cam_from_map)
    assert found.distance_to(known.cam_from_world) < 0.005


def test_the_splat_refuses_mirrored_photos(site, queries):
    localizer = no_keyframes(site)
    for query in queries[:3]:
        flipped = np.fliplr(read_photo(query.path, colour=False).pixels)
        assert not isinstance(localizer.localize(flipped, query.camera), Localized)


def test_a_wrong_focal_length_is_noticed_through_the_field(unmatched, queries):
    query = queries[0]
    result = Localizer(unmatched).localize(query.path, "PINHOLE 480 360 500 500 240 180")
    assert result.camera_source == "estimated"
    assert result.cam_from_world.distance_to(query.cam_from_world) < 0.03


def test_two_maps_of_one_place_are_ambiguous(site, unmatched, queries):
    signatures, localizer = dict.fromkeys("ab", Signature.of(site)), Localizer(unmatched)
    result = localize_among(signatures, lambda _: localizer, queries[0].path, queries[0].camera)
    assert result.reason == "ambiguous"
