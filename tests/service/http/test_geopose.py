import base64
from dataclasses import replace

import numpy as np
import pymap3d
import pytest
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

from wheresplat_service.http.geopose import GeoPoseResponse

ACCEPT = {"Accept": "application/vnd.oscp+json;version=2.0;"}
ECHO = {"id": "a1", "timestamp": 1700000000123}


def request(query, data=None, fix=(0, 0), **changes):
    common = {"timestamp": ECHO["timestamp"], "sensorId": "0", "privacy": {"dataRetention": []}}
    reading = {
        **common,
        "sequenceNumber": 0,
        "imageFormat": "JPG",
        "size": [query.camera.width, query.camera.height],
        "imageBytes": base64.b64encode(data or query.path.read_bytes()).decode(),
        "params": {"model": "PINHOLE", "modelParams": query.camera.params},
        **changes,
    }
    place = {**common, "latitude": fix[0], "longitude": fix[1], "altitude": None, "accuracy": 8}
    readings = {"cameraReadings": [reading], "geolocationReadings": [place], "wifiReadings": []}
    return {**ECHO, "type": "geopose", "sensors": [], "sensorReadings": readings}


def assert_placed(reply, query, earth, geoid_height=0):
    answer = GeoPoseResponse.model_validate(reply.json(), extra="forbid")
    assert (reply.status_code, answer.id, answer.timestamp) == (200, *ECHO.values())
    at = answer.geopose.position
    enu = pymap3d.geodetic2enu(at.lat, at.lon, at.h - geoid_height, *earth.origin)
    true = earth.enu_from_world.rigid @ query.cam_from_world.inverse()
    np.testing.assert_allclose(enu, true.translation, atol=0.03)
    right, down, forward = true.rotation.T
    axes = Rotation.from_quat(list(answer.geopose.quaternion.values())).as_matrix()
    np.testing.assert_allclose(axes.T, [forward, -right, -down], atol=0.01)
    assert earth.error_m < answer.accuracy.position < 2 * earth.error_m


@pytest.mark.parametrize("path", ["/geopose", "/localize/geopose"])
def test_a_photo_is_placed_on_the_earth(client, query, earth, path):
    reply = client.post(path, json=request(query, fix=earth.origin), headers=ACCEPT)
    assert_placed(reply, query, earth)
    assert reply.json()["datum"] == earth.datum


@pytest.mark.parametrize(("name", "mode"), [("GRAY8", "L"), ("RGBA32", "RGBA")])
def test_raw_and_mirrored_pixels_are_read(client, query, earth, name, mode):
    data = ImageOps.mirror(Image.open(query.path)).convert(mode).tobytes()
    sent = request(query, data, imageFormat=name, imageOrientation={"mirrored": True})
    assert_placed(client.post("/geopose", json=sent), query, earth)


@pytest.mark.parametrize(
    ("datum", "added"), [("sea level", 28), ("that of the heights in a.csv", 0)]
)
def test_the_geoid_lifts_only_heights_above_sea_level(
    serve, site, earth, query, tmp_path, datum, added
):
    replace(site, earth=replace(earth, datum=datum)).save(tmp_path / "room.wsmap")
    reply = serve(tmp_path, geoid_height=28).post("/geopose", json=request(query))
    assert_placed(reply, query, earth, added)


def test_heights_above_sea_level_are_never_passed_off_as_ellipsoidal(
    serve, site, earth, query, tmp_path
):
    replace(site, earth=replace(earth, datum="sea level")).save(tmp_path / "room.wsmap")
    reply = serve(tmp_path).post("/geopose", json=request(query))
    assert reply.status_code == 409 and "--geoid-height" in reply.json()["message"]


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"fix": (48.1, 11.5)}, 404),
        ({"data": bytes(480 * 360), "imageFormat": "GRAY8"}, 404),
        ({"imageFormat": "GRAY8"}, 400),
        ({"imageFormat": "DEPTH"}, 400),
        ({"imageBytes": "é"}, 400),
        ({"size": [480]}, 400),
        ({"params": {"model": "PINHOLE", "modelParams": [1]}}, 400),
    ],
)
def test_a_failure_echoes_the_request(client, query, changes, status):
    reply = client.post("/geopose", json=request(query, **changes))
    assert reply.status_code == status
    assert reply.json().items() >= ECHO.items()


def test_other_versions_and_other_bodies_are_refused(client, query):
    old = {"Accept": "application/vnd.oscp+json;version=1.0"}
    assert client.post("/geopose", json=request(query), headers=old).status_code == 400
    assert client.post("/geopose", content=b"\xff[").status_code == 400
    assert "values" in client.post("/geopose", json={**ECHO, "sensors": [0] * 200_000}).text


def test_a_map_that_is_not_georeferenced_gives_no_geopose(serve, map_path, query):
    reply = serve(map_path).post("/geopose", json=request(query))
    assert reply.status_code == 404
    assert "georeferenced" in reply.json()["message"]
