"""Photos from where, and when, nobody mapped."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from wheresplat import Localized, Localizer, Pose
from wheresplat.evaluation.poses import score
from wheresplat.geometry.picture import resize
from wheresplat.io.photos import read_photo
from wheresplat.localize.options import LocalizeOptions, RefinementOptions, VerificationOptions
from wheresplat.localize.verification.evidence import Evidence
from wheresplat_mapping.synthetic import Room


def at_night(query):
    """Grainy, and with the bright side of many edges now the dark one."""
    grey = read_photo(query.path, colour=False).pixels.astype(float)
    lit = np.abs(grey - np.quantile(grey, 0.3))
    grain = np.random.default_rng(0).normal(0, 50, grey.shape)
    return (60 + 1.5 * lit + grain).clip(0, 255).astype(np.uint8)


def test_orientations_find_poses_that_grey_levels_do_not(site, queries):
    def figures(**refinement):
        options = LocalizeOptions(refinement=RefinementOptions(**refinement))
        localizer = Localizer(replace(site, field=None), options=options)
        return score(queries, [localizer.localize(at_night(q), q.camera) for q in queries])

    found = figures()
    assert found["answered"] >= 5 and found["wrong"] == 0
    assert found["median_cm"] < 1.5 and found["within_95_bound"] > 0.8
    assert figures(min_score=9)["answered"] <= 1


def test_a_place_that_shares_only_a_part_with_the_map_is_refused(localizer, queries):
    """As another floor shares its lifts. The same part alone, with the rest masked, is enough."""
    other_room = Room(1)
    for query, elsewhere in zip(queries, other_room.query_poses(6), strict=True):
        photo = read_photo(query.path, colour=False).pixels
        other, shared = (
            other_room.photograph(query.camera, elsewhere)[..., 1].copy(),
            np.zeros(photo.shape, bool),
        )
        shared[105:255, 165:315] = True
        other[shared] = photo[shared]
        assert not isinstance(localizer.localize(other, query.camera), Localized)
        masked = localizer.localize(other, query.camera, mask=shared)
        assert masked.cam_from_world.distance_to(query.cam_from_world) < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_a_dim_photo_does_not_slide_along_its_far_wall(localizer, room, queries, seed):
    truth = Pose.from_quaternion([0.5752, 0.4563, -0.4219, 0.5318], [2.19, 1.375, 2.015])
    camera, rng = queries[0].camera, np.random.default_rng(seed)
    light = resize(rng.lognormal(-1.4, 0.7, (6, 6)), (480, 360)).clip(0.01)
    photo = gaussian_filter(room.photograph(camera, truth)[..., 1], 1.2) * light
    photo = (photo + rng.normal(0, 4, photo.shape)).clip(0, 255).astype(np.uint8)
    assert localizer.localize(photo, camera).cam_from_world.distance_to(truth) < 0.04


def test_a_close_up_is_localized(localizer, room, queries):
    answered = 0
    for query in queries:
        distance = np.median(room.depth(query.camera, query.cam_from_world)[150:210, 210:270])
        truth = Pose(np.eye(3), np.array([0, 0, -distance * 0.62])) @ query.cam_from_world
        result = localizer.localize(room.photograph(query.camera, truth), query.camera)
        if isinstance(result, Localized):
            answered += 1
            assert result.cam_from_world.distance_to(truth) < 0.03
    assert answered >= 4


def test_a_plain_answer_is_surer_than_a_faint_one(localizer, queries):
    query = queries[0]
    reply = localizer.localize(query.path, query.camera).to_dict()
    assert 0.97 < reply["confidence"] <= 1
    assert (
        localizer.localize(at_night(query), query.camera).confidence
        >= VerificationOptions().min_confidence
    )


@pytest.mark.parametrize(
    ("share", "score", "evenness", "accepted", "sharp"),
    [
        (0.22, 0.37, 0.95, True, False),  # at night
        (0.22, 0.5, 0.75, False, True),  # a wall with the same sign
        (0.25, 0.78, 0.92, False, True),  # another floor
        (0.06, 0.3, 0.9, False, False),  # chance
        (0.9, 0.75, 0.99, True, True),
    ],
)
def test_the_sharper_the_matches_the_more_must_agree(share, score, evenness, accepted, sharp):
    evidence = Evidence(share, score, 30, evenness)
    assert (evidence.confidence >= VerificationOptions().min_confidence, evidence.sharp) == (
        accepted,
        sharp,
    )
