import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat.geometry import Pose, Similarity
from wheresplat.geometry.earth import Georeference

PLACES = [(46.8, -92.0, 200.0), (-33.9, 151.2, -20.0), (0.0, 179.99999, 0.0), (89.0, 10.0, 3000.0)]


def tangent(origin):
    return Georeference.among(np.array([origin]), "a datum")


def looking(heading, pitch, centre=(0.0, 0.0, 0.0)):
    world_from_cam = Rotation.from_euler("ZX", [-heading, pitch - 90], degrees=True).as_matrix()
    return Pose(world_from_cam, np.array(centre)).inverse()


def test_a_degree_has_its_known_length():
    earth = tangent((0.0, 0.0, 0.0))
    assert earth.to_world([0.001, 0, 0])[1] == pytest.approx(110.574, abs=1e-3)
    assert earth.to_world([0, -0.001, 0])[0] == pytest.approx(-111.319, abs=1e-3)


@pytest.mark.parametrize("origin", PLACES)
def test_places_survive_a_round_trip(origin):
    points = np.random.default_rng(0).normal(0, 300, (5, 3))
    earth = tangent(origin)
    assert np.allclose(earth.to_world(earth.geodetic(points)), points, atol=1e-4)


@pytest.mark.parametrize("origin", PLACES)
@pytest.mark.parametrize("pitch", [0, -40, -90, 90])
def test_the_heading_is_clockwise_from_north_at_any_pitch(origin, pitch):
    assert tangent(origin).place(looking(110, pitch))["heading"] == pytest.approx(110)


def test_north_is_that_of_the_camera_not_of_the_origin():
    place = tangent((60.0, 0.0, 0.0)).place(looking(90, 0, (10_000.0, 0.0, 0.0)))
    convergence = place["longitude"] * np.sin(np.radians(60))
    assert place["heading"] == pytest.approx(90 + convergence, abs=1e-3)


def test_a_camera_keeps_its_place_when_the_world_moves_and_is_saved():
    earth, camera = tangent(PLACES[0]), looking(200, -10, (5.0, 6.0, 7.0))
    move = Similarity(0.3, Pose.from_quaternion([1, 2, 3, 4], [5e5, 4e6, 9]))
    saved = Georeference.from_dict(json.loads(json.dumps(earth.moved(move).to_dict())))
    assert saved.place(move.move_camera(camera)) == pytest.approx(earth.place(camera), abs=1e-7)


def test_the_origin_is_never_a_stray_place():
    places = np.array(
        [(0.0, 0.0, 0.0), (10.0, 179.9999, 5), (10.0, -179.9999, 5), (10.001, 180, 5)]
    )
    assert Georeference.among(places, "a datum").origin[0] == pytest.approx(10, abs=0.01)
