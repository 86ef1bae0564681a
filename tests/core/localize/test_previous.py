"""Localizing from the previous frame's pose."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat import Camera, Pose
from wheresplat.io.photos import read_photo
from wheresplat.localize.hints import Previous
from wheresplat_mapping.synthetic import Room


def moved(pose, degrees=0.0, metres=0.0):
    turn = Rotation.from_rotvec(degrees * np.array([0.6, 0.8, 0]), degrees=True).as_matrix()
    return Pose(turn, metres * np.array([0.6, 0, 0.8])) @ pose


def assert_at(result, truth, metres=0.005, degrees=0.1):
    assert result.cam_from_world.distance_to(truth) < metres
    assert result.cam_from_world.degrees_to(truth) < degrees


@pytest.mark.parametrize(("degrees", "metres"), [(0, 0), (0.3, 0.01), (2, 0.05)])
def test_a_near_pose_is_tracked_without_matching(localizer, queries, degrees, metres):
    for query in queries:
        previous = moved(query.cam_from_world, degrees, metres)
        result = localizer.localize(query.path, query.camera, previous=previous)
        assert result.tracked and result.refined and result.timings_ms["features"] == 0
        assert result.cam_from_world.distance_to(previous) > 0
        assert_at(result, query.cam_from_world)


@pytest.mark.parametrize(("degrees", "metres"), [(4, 0.1), (7, 0), (0, 0.4)])
def test_a_far_pose_gives_the_right_one_either_way(localizer, queries, degrees, metres):
    for query in queries:
        previous = moved(query.cam_from_world, degrees, metres)
        result = localizer.localize(query.path, query.camera, previous=previous)
        assert_at(result, query.cam_from_world)


@pytest.mark.parametrize(
    ("degrees", "metres"), [(30, 0), (180, 0), (0, 3), (0, -1e9), (0, 1e200), (0, np.nan)]
)
@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_a_wrong_pose_falls_back_on_a_whole_query(localizer, queries, degrees, metres):
    query = queries[0]
    previous = moved(query.cam_from_world, degrees, metres)
    result = localizer.localize(query.path, query.camera, previous=previous)
    assert not result.tracked
    assert_at(result, query.cam_from_world)


def test_a_right_pose_gets_no_wrong_photo_an_answer(localizer, queries):
    query = queries[0]
    mirrored = read_photo(query.path, colour=False).pixels[:, ::-1]
    for photo in (Room(1).photograph(query.camera, query.cam_from_world), mirrored):
        result = localizer.localize(photo, query.camera, previous=query.cam_from_world)
        assert result.reason == "unknown_place"


def test_with_no_camera_the_previous_estimate_of_it_is_tracked_too(localizer, room, queries):
    real, truth = Camera("SIMPLE_RADIAL", 480, 360, (300, 240, 180, 0)), queries[0].cam_from_world
    result = localizer.localize(room.photograph(real, truth))
    truth = moved(truth, 0.5, 0.02)
    result = localizer.localize(room.photograph(real, truth), previous=result)
    assert result.tracked and result.camera_source == "estimated"
    assert result.camera.focal[0] == pytest.approx(300, rel=0.02)
    assert_at(result, truth, metres=0.04, degrees=0.5)


@pytest.mark.parametrize("focals", [(400, 408), (40, 40), (1e5, 1e5)])
def test_a_wrong_previous_camera_does_not_outlive_its_frame(localizer, queries, focals):
    query = queries[0]
    previous = Previous(query.cam_from_world, Camera.pinhole(480, 360, *focals, 240, 180))
    result = localizer.localize(query.path, previous=previous)
    assert_at(result, query.cam_from_world, metres=0.03, degrees=0.5)
    assert result.camera.focal[0] == pytest.approx(400, rel=0.01)


@pytest.mark.parametrize("factor", [0.9, 0.95, 1.05, 4 / 3])
def test_a_wrong_focal_length_is_not_tracked(localizer, queries, factor):
    for query in queries[:3]:
        wrong = Camera.pinhole(480, 360, *query.camera.focal * factor, 240, 180)
        result = localizer.localize(query.path, wrong, previous=query.cam_from_world)
        assert not result.tracked and result.camera_source == "estimated"
        assert_at(result, query.cam_from_world, metres=0.03, degrees=0.5)
