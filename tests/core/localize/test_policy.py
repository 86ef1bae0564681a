"""Which attempts a photo gets, seen in what it asks of the engine."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat import Localizer, Pose
from wheresplat.io.photos import read_photo
from wheresplat.localize import attempt, policy
from wheresplat.localize.atlas import Signature, localize_among
from wheresplat.localize.findings import Attempt, Findings
from wheresplat.localize.options import LocalizeOptions, PolicyOptions, RefinementOptions
from wheresplat.localize.query import Upload
from wheresplat.localize.stopwatch import Stopwatch

NO_PATCH_MATCHES = RefinementOptions(min_correlation=1.1, min_score=9, render=False)


def spy(monkeypatch, owner, name, argument):
    """That argument of each call from now on."""
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given[argument]) or real(*given))
    return calls


@pytest.fixture
def attempts(monkeypatch):
    return spy(monkeypatch, attempt, "propose", 2)


def test_an_easy_photo_takes_one_attempt(localizer, queries, attempts):
    for query in queries:
        result = localizer.localize(query.path, query.camera)
        assert result.cam_from_world.distance_to(query.cam_from_world) < 0.005
    assert attempts == [Attempt(PolicyOptions().first_scale, thorough=False)] * len(queries)


@pytest.mark.parametrize("borne_out", [True, False])
def test_a_pose_that_was_examined_is_not_examined_again(site, queries, monkeypatch, borne_out):
    refinement = RefinementOptions() if borne_out else NO_PATCH_MATCHES
    options = LocalizeOptions(refinement=refinement, policy=PolicyOptions(field=False))
    engine, query = Localizer(site, options=options).engine, queries[0]
    refined = spy(monkeypatch, engine, "refine", 1)
    upload = Upload.read(query.path, query.camera, None, None, engine.scale.area)
    found = Findings(engine.query(upload))
    for each in (Attempt(), Attempt(scale=0.9)):
        found = attempt.run(engine, each, found, Stopwatch())
        assert found.latest_inliers > policy.UPRIGHT_INLIERS
        assert (len(refined), len(found.candidates)) == (1, borne_out)


def test_a_strangers_photo_gets_little_more_than_glances(localizer, queries, attempts):
    photo = cv2.resize(np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8), (480, 360))
    assert localizer.localize(photo, queries[0].camera).reason == "unknown_place"
    assert {each.roll for each in attempts} == {0, *PolicyOptions().rolls}
    assert [each for each in attempts if each.share == each.scale == 1] == [Attempt()]


def test_many_inliers_that_lead_to_no_pose_get_no_other_roll(site, queries, attempts):
    options = LocalizeOptions(refinement=NO_PATCH_MATCHES, policy=PolicyOptions(field=False))
    result = Localizer(site, options=options).localize(queries[0].path, queries[0].camera)
    assert result.reason == "unknown_place"
    assert Attempt() in attempts
    assert not any(each.roll for each in attempts)


@pytest.mark.parametrize("trouble", ["roll", "focal length"])
def test_many_maps_get_the_same_rescues_as_one(site, room, queries, attempts, trouble):
    localizer, query = Localizer(site), queries[0]
    truth, camera = query.cam_from_world, query.camera
    photo = read_photo(query.path, colour=False).pixels
    if trouble == "roll":
        truth = Pose(Rotation.from_rotvec([0, 0, 2.3]).as_matrix(), np.zeros(3)) @ truth
        photo = room.photograph(camera, truth)
    if trouble == "focal length":
        camera = "PINHOLE 480 360 530 530 240 180"
    alone, expected = localizer.localize(photo, camera), attempts.copy()
    attempts.clear()
    among = localize_among({"room": Signature.of(site)}, lambda _: localizer, photo, camera)
    assert len(expected) > 1 and attempts == expected
    assert among.cam_from_world.distance_to(alone.cam_from_world) < 1e-6
    assert among.cam_from_world.distance_to(truth) < 0.03
