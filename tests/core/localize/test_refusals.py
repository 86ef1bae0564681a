"""Photos that must not be given a pose, and the reasons."""

import cv2
import numpy as np
import pytest

from wheresplat import Camera, Localized, Localizer, NotLocalized, Pose
from wheresplat.geometry import Similarity
from wheresplat.io.photos import read_photo
from wheresplat.kernels.estimate import POSE
from wheresplat.localize.pose.covariance import difference
from wheresplat_mapping.pipeline.merge import merge_maps
from wheresplat_mapping.synthetic import Room

AISLE_GAP = np.array([0, 12.0, 0])  # in the map's own units


def reason(result):
    assert isinstance(result, NotLocalized), result.cam_from_world.centre
    assert result.to_dict()["message"]
    return result.reason


def test_another_room_is_an_unknown_place(localizer, queries):
    other = Room(1)
    for pose in other.query_poses(3):
        photo = other.photograph(queries[0].camera, pose)
        assert reason(localizer.localize(photo, queries[0].camera)) == "unknown_place"
    assert reason(localizer.localize(photo)) == "unknown_place"


def test_a_mirrored_photo_is_an_unknown_place(localizer, queries):
    for query in queries:
        photo = read_photo(query.path, colour=False).pixels[:, ::-1]
        assert reason(localizer.localize(photo, query.camera)) == "unknown_place"


def test_a_blank_dark_or_smeared_photo_is_a_poor_image(localizer, queries):
    camera, photo = queries[0].camera, read_photo(queries[0].path, colour=False).pixels
    dark = np.random.default_rng(0).integers(0, 14, photo.shape, np.uint8)
    for poor in (0 * photo, 0 * photo + 255, dark, cv2.GaussianBlur(photo, (0, 0), 14)):
        assert reason(localizer.localize(poor, camera)) == "poor_image"
    assert reason(localizer.localize(photo, camera, mask=np.zeros((36, 48), bool))) == "poor_image"


@pytest.mark.parametrize("shape", [(32, 32), (32, 5000), (4000, 33)])
def test_a_photo_of_any_shape_gets_an_answer(localizer, shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert reason(localizer.localize(noise)) in ("unknown_place", "poor_image")


def test_two_identical_aisles_are_ambiguous_until_a_prior_chooses(site, queries):
    twice = Localizer(merge_maps(site, site, Similarity(1.0, Pose(np.eye(3), AISLE_GAP))))
    query = queries[0]
    places = query.cam_from_world.centre + np.outer([0, site.world_from_map.scale], AISLE_GAP)
    result = twice.localize(query.path, query.camera)
    assert reason(result) == "ambiguous"
    offered = sorted([c["position"][k] for k in "yxz"] for c in result.to_dict()["candidates"])
    np.testing.assert_allclose(offered, places[:, [1, 0, 2]], atol=0.01)
    for place in places:
        chosen = twice.localize(query.path, query.camera, prior=[*(place + 1), 3])
        np.testing.assert_allclose(chosen.cam_from_world.centre, place, atol=0.01)


def test_a_prior_is_never_an_answer(localizer, queries):
    query = queries[0]
    elsewhere = localizer.localize(
        query.path, query.camera, prior=[*query.cam_from_world.centre + 2, 1]
    )
    assert reason(elsewhere) == "unknown_place"
    assert "prior" in elsewhere.message


def test_a_flat_wall_head_on_with_no_camera_shows_its_doubt(localizer, room, site):
    points = site.world_from_map.apply(site.points)
    axis = max((0, 1), key=lambda a: np.unique(points[:, a].round(1), return_counts=True)[1].max())
    levels, counts = np.unique(points[:, axis].round(1), return_counts=True)
    target = np.median(points[points[:, axis].round(1) == levels[counts.argmax()]], axis=0)
    forward, down = np.eye(3)[axis] * np.sign(target[axis]), np.array([0, 0, -1.0])
    rotation = np.array([np.cross(down, forward), down, forward])
    truth = Pose(rotation, -rotation @ (target - 3 * forward))
    camera = Camera.pinhole(480, 360, 500, 500, 240, 180)
    photo, flat = room.photograph(camera, truth), np.abs(room.depth(camera, truth) - 3) < 0.06
    known, unknown = (
        localizer.localize(photo, camera, mask=flat),
        localizer.localize(photo, mask=flat),
    )
    assert known.cam_from_world.distance_to(truth) < 0.03
    if isinstance(unknown, Localized):
        error = difference(unknown.cam_from_world, truth)
        assert error @ np.linalg.solve(unknown.covariance, error) < 22.5  # the 99.9% bound
        assert unknown.covariance[axis, axis] > 25 * known.covariance[axis, axis]
    else:
        assert unknown.reason == "weak_geometry"


def test_a_refinement_that_does_not_help_is_not_kept(localizer, queries, monkeypatch):
    honest, query = localizer.engine.refine, queries[0]

    def astray(*arguments):
        measured = honest(*arguments)
        measured.estimate[POSE + 3] += 0.004
        return measured

    monkeypatch.setattr(localizer.engine, "refine", astray)
    result = localizer.localize(query.path, query.camera)
    assert not result.refined
    assert result.cam_from_world.distance_to(result.unrefined_cam_from_world) == 0
