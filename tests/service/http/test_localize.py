import asyncio
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pydantic import TypeAdapter
from scipy.spatial.transform import Rotation

from wheresplat import Pose
from wheresplat.geometry.conventions import Convention
from wheresplat.localize.reply import ErrorReply, LocalizedReply, NotLocalizedReply
from wheresplat_service.http import schemas
from wheresplat_service.http.multipart import Part, read_parts

ROUTE = "/v1/maps/room/localize"
TRACKING_FROM_MAP = Pose(Rotation.from_rotvec([0.2, 1.1, -0.4]).as_matrix(), np.array([3.0, -1, 7]))


def pose_of(reply):
    turn = Rotation.from_quat([reply["orientation"][axis] for axis in "xyzw"])
    return Pose(turn.as_matrix(), np.array([reply["position"][axis] for axis in "xyz"]))


def text(*values):
    return " ".join(map(str, np.hstack(values).tolist()))


def pose_text(pose):
    return text(pose.translation, np.roll(pose.quaternion, -1))


def encoded(pixels, kind="png", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def checked(kind, reply):
    return TypeAdapter(kind).validate_python(reply, extra="forbid")


def assert_close(found, true):
    np.testing.assert_allclose(found.matrix, true.matrix, atol=0.05)


def test_the_reply_is_the_librarys(client, localizer, query):
    reply = client.localize(query).json()
    expected = localizer.localize(query.path, query.camera).to_dict()
    for key in expected.keys() - {"timings_ms", "map"}:
        assert reply[key] == expected[key]
    assert reply["map"]["name"] == "room"
    assert_close(pose_of(reply), query.cam_from_world.inverse())


def test_a_raw_body_is_answered_as_a_form_is(client, query):
    raw = client.post(
        ROUTE,
        content=query.path.read_bytes(),
        params={"camera": str(query.camera)},
        headers={"Content-Type": "application/x-www-form-urlencoded"},  # curl's default
    )
    assert raw.json()["position"] == client.localize(query).json()["position"]


def test_a_camera_may_come_as_a_file_or_not_at_all(client, query):
    files = {"image": query.path.read_bytes(), "camera": f"\ufeff{query.camera}\r\n".encode()}
    assert client.post(ROUTE, files=files).json()["camera"]["source"] == "request"
    assert client.localize(query, camera="").json()["camera"]["source"] == "estimated"


@pytest.mark.parametrize("axes", Convention)
def test_everything_is_in_the_clients_axes(client, room, query, axes):
    true = axes.to_client(query.cam_from_world)
    pixels = np.mgrid[30:480:70, 20:360:60].reshape(2, -1).T + 0.5
    reply = client.localize(
        query,
        convention=axes.value,
        prior=text(true.translation, 0.1),
        gravity=text(true.rotation.T @ axes.swap_world(np.array([0, 0, -1.0]))),
        tracking_pose=pose_text(TRACKING_FROM_MAP @ true),
        anchors="1 2 3, 4 5 6",
        timestamp="1700000000.123456789",
        pixels=text(pixels.ravel(), 1e9, 1e9),
        details="true",
    ).json()
    checked(LocalizedReply, reply)
    assert (reply["convention"], reply["timestamp"]) == (axes, "1700000000.123456789")
    assert_close(pose_of(reply), true)
    assert_close(pose_of(reply["map_from_tracking"]), TRACKING_FROM_MAP.inverse())
    anchors = [list(anchor.values()) for anchor in reply["anchors"]]
    np.testing.assert_allclose(anchors, TRACKING_FROM_MAP.apply([[1, 2, 3], [4, 5, 6]]), atol=0.03)

    def projected(points):
        seen = pose_of(reply).inverse().apply(np.array(points)) @ axes.opencv_from_camera.T
        return query.camera.project(seen), seen[:, 2]

    details = reply["details"]
    np.testing.assert_allclose(
        projected(details["match_points"])[0], details["match_pixels"], atol=0.01
    )
    assert reply["points"][-1] is None
    hit = [row for row, point in enumerate(reply["points"]) if point]
    again, depths = projected([list(reply["points"][row].values()) for row in hit])
    np.testing.assert_allclose(again, pixels[hit], atol=0.01)
    true_depths = room.depth(query.camera, query.cam_from_world)[*pixels[hit].astype(int).T[::-1]]
    assert len(hit) > len(pixels) / 2
    assert np.median(np.abs(depths / true_depths - 1)) < 0.05


@pytest.mark.parametrize("axes", Convention)
def test_a_photo_is_tracked_from_the_last_reply(client, query, axes):
    first = client.localize(query, convention=axes.value).json()
    second = client.localize(
        query, convention=axes.value, previous=pose_text(pose_of(first))
    ).json()
    assert (first["tracked"], second["tracked"]) == (False, True)
    assert_close(pose_of(second), axes.to_client(query.cam_from_world))


@pytest.mark.parametrize("previous", ["9e11 0 0 0 0 0 1", "0 0 1.5 0 0 0 1"])
def test_a_wrong_previous_pose_falls_back_to_a_whole_query(client, query, previous):
    reply = client.localize(query, previous=previous).json()
    assert not reply["tracked"]
    assert_close(pose_of(reply), query.cam_from_world.inverse())


def test_a_photo_without_a_camera_is_tracked_with_the_previous_one(client, query):
    first = client.localize(query, camera="").json()
    model, width, height, params, _ = first["camera"].values()
    camera, pose = f"{model} {width} {height} {text(params)}", pose_text(pose_of(first))
    reply = client.localize(query, camera="", previous=pose, previous_camera=camera).json()
    assert (reply["tracked"], reply["camera"]["source"]) == (True, "estimated")
    assert_close(pose_of(reply), query.cam_from_world.inverse())
    for other in ("", "PINHOLE 360 480 400 400 180 240"):  # none, and the phone has been turned
        reply = client.localize(query, camera="", previous=pose, previous_camera=other).json()
        assert_close(pose_of(reply), query.cam_from_world.inverse())


@pytest.mark.parametrize("route", ["/v1/localize", f"{ROUTE}-rig"])
def test_tracking_is_for_one_photo_in_a_named_map(client, query, route):
    reply = client.localize(query, route, previous="0 0 0 0 0 0 1")
    assert reply.status_code == 400
    assert "`previous` is for one photo in a named map" in reply.json()["message"]


def test_a_prior_elsewhere_and_a_mask_over_everything_are_refusals(client, query):
    reply = client.localize(query, prior="50 50 50 1", timestamp="7")
    assert (reply.status_code, reply.json()["reason"]) == (200, "unknown_place")
    assert checked(NotLocalizedReply, reply.json())["timestamp"] == "7"
    files = {"image": query.path.read_bytes(), "mask": encoded(np.zeros((90, 120), np.uint8))}
    assert client.post(ROUTE, files=files).json()["status"] == "not_localized"


@pytest.mark.parametrize("axes", [Convention.OPENCV, Convention.UNITY])
def test_a_rig_is_placed_although_its_first_photo_is_blank(client, queries, axes):
    shots = queries[:3]
    true = [axes.to_client(shot.cam_from_world) for shot in shots]
    images = [encoded(np.zeros((360, 480), np.uint8)), *(s.path.read_bytes() for s in shots[1:])]
    reply = client.post(
        f"{ROUTE}-rig",
        files=[("image", image) for image in images],
        data={
            "camera": str(shots[0].camera),
            "convention": axes.value,
            "rig_pose": [pose_text(TRACKING_FROM_MAP @ pose) for pose in true],
        },
    ).json()
    assert_close(pose_of(reply), true[0])
    assert_close(pose_of(reply["map_from_rig"]), TRACKING_FROM_MAP.inverse())


@pytest.mark.parametrize(("images", "poses", "cause"), [(2, 1, "rig_pose"), (9, 9, "at most 8")])
def test_a_rig_of_the_wrong_size_is_refused(client, query, images, poses, cause):
    fields = {"camera": str(query.camera), "rig_pose": ["0 0 0 0 0 0 1"] * poses}
    reply = client.post(f"{ROUTE}-rig", files=[("image", b"x")] * images, data=fields)
    assert reply.status_code == 400
    assert cause in reply.json()["message"]


def test_tracking_and_rigs_need_a_metric_map(serve, site, query, tmp_path):
    replace(site, units="arbitrary").save(tmp_path / "room.wsmap")
    client, pose = serve(tmp_path), "0 0 0 0 0 0 1"
    for reply in (
        client.localize(query, tracking_pose=pose),
        client.localize(query, "/v1/localize", tracking_pose=pose),
        client.localize(query, f"{ROUTE}-rig", rig_pose=pose),
    ):
        assert reply.status_code == 400
        assert "metric map" in reply.json()["message"]


def test_a_render_shows_what_the_photo_does(client, query):
    pose = pose_text(Convention.UNITY.to_client(query.cam_from_world))
    view = {"camera": str(query.camera), "pose": pose, "convention": "unity"}
    render = Image.open(io.BytesIO(client.get("/v1/maps/room/render", params=view).content))
    assert np.corrcoef(np.ravel(render), np.ravel(Image.open(query.path)))[0, 1] > 0.7
    view["camera"] = "PINHOLE 20000 20000 9000 9000 10000 10000"
    assert "4096" in client.get("/v1/maps/room/render", params=view).json()["message"]


def test_a_georeferenced_plan_has_north_up(client, earth):
    plan = schemas.Plan.model_validate(client.get("/v1/maps/room/plan").json())
    steps = np.array(plan.pixels_from_world)[:, :3] @ earth.enu_from_world.rigid.rotation.T
    np.testing.assert_allclose(steps / steps[0, 0], [[1, 0, 0], [0, -1, 0]], atol=1e-9)


def test_gps_chooses_between_two_copies_of_a_place(serve, site, earth, query, tmp_path):
    replace(site, earth=earth).save(tmp_path / "south.wsmap")
    replace(site, earth=replace(earth, origin=(48.1, 11.5, 0.0))).save(tmp_path / "north.wsmap")
    client = serve(tmp_path)

    def ask(gps):
        return client.localize(query, "/v1/localize", gps=gps).json()

    assert ask("")["reason"] == "ambiguous"
    assert ask("-33.8602, -70.6501, 15")["map"]["name"] == "south"
    assert ask("48.1 11.5")["map"]["name"] == "north"
    assert ask("48.11 11.5 5")["reason"] == "unknown_place"
    assert ask("48.11 11.5 1000")["map"]["name"] == "north"
    assert "latitude" in ask("95 11.5")["message"]


def test_a_48_megapixel_photo_is_localized(client, query):
    large = np.asarray(Image.open(query.path).convert("L").resize((8064, 6048), Image.BILINEAR))
    image = encoded(large, "jpeg", quality=95)
    assert len(image) > 2**20
    reply = client.localize(query, image=image).json()
    assert reply["camera"]["width"] == 8064
    assert_close(pose_of(reply), query.cam_from_world.inverse())


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"image": b""}, "empty"),
        ({"image": b"hello"}, "not an image"),
        ({"image": encoded(np.zeros((64, 64), np.uint8), "jpeg")[:300]}, "truncated"),
        ({"image": encoded(np.zeros((1, 1), np.uint8))}, "too small"),
        ({"image": encoded(np.zeros((32, 20_001), np.uint8))}, "too large"),
        ({"camera": "PINHOLE 480 360 nan 400 240 180"}, "finite"),
        ({"camera": "PINHOLE 480 480 400 400 240 240"}, "aspect ratio"),
        ({"convention": "unreal"}, "one of opencv"),
        ({"convetion": "unity"}, "unknown field 'convetion'"),
        ({"convention": ["ros", "unity"]}, "2 times"),
        ({"prior": "1 2 3"}, "x y z radius"),
        ({"gravity": "0 0 0"}, "direction"),
        ({"tracking_pose": "0 0 0 1 4 5 6"}, "unit quaternion"),
        ({"tracking_pose": "inf 0 0 0 0 0 1"}, "finite"),
        ({"previous": "1 2 3"}, "previous: a pose is"),
        ({"previous": "0 0 0 1 4 5 6"}, "unit quaternion"),
        ({"previous": "0 0 0 0 0 0 1", "previous_camera": "PINHOLE 480"}, "previous_camera: "),
        ({"previous_camera": "PINHOLE 480 360 400 400 240 180"}, "send the previous pose too"),
        ({"pixels": "1 2 3"}, "x y x y"),
        ({"pixels": "1 2 " * 10_001}, "10000"),
        ({"mask": "hello"}, "mask"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_a_400_that_names_the_cause(client, query, fields, cause):
    reply = client.localize(query, **fields)
    assert reply.status_code == 400
    assert cause in checked(ErrorReply, reply.json())["message"]


@pytest.mark.parametrize("kind", ["multipart/form-data", "multipart/form-data; boundary=b"])
@pytest.mark.parametrize("body", [b"", b"junk", b"--b\r\nX: y\r\n\r\n1\r\n--b--\r\n"])
def test_a_broken_form_is_a_400(client, kind, body):
    assert client.post(ROUTE, content=body, headers={"Content-Type": kind}).status_code == 400


def test_a_form_may_arrive_in_any_pieces_but_must_be_whole(client, query):
    fields = {"files": {"image": query.path.read_bytes()}, "data": {"camera": str(query.camera)}}
    form = client.build_request("POST", ROUTE, **fields)
    body, headers = form.read(), {"Content-Type": form.headers["Content-Type"]}

    async def pieces():
        for start in range(0, len(body), 7):
            yield body[start : start + 7]

    assert asyncio.run(read_parts(headers["Content-Type"], pieces())) == [
        Part("camera", str(query.camera).encode(), is_file=False),
        Part("image", query.path.read_bytes(), is_file=True),
    ]
    assert "middle of a part" in client.post(ROUTE, content=body[:-999], headers=headers).text
    assert "more than 128 parts" in client.localize(query, pixels=["1 2"] * 200).text


def test_an_unknown_map_is_a_404(client, query):
    reply = client.localize(query, "/v1/maps/nowhere/localize")
    assert (reply.status_code, reply.json()["status"]) == (404, "error")


def test_the_schema_describes_the_form_and_the_reply(client):
    document = client.get("/openapi.json").json()
    route = document["paths"]["/v1/maps/{name}/localize"]["post"]
    form = route["requestBody"]["content"]["multipart/form-data"]["schema"]
    assert form["required"] == ["image"]
    assert form["properties"]["convention"]["enum"] == list(Convention)
    assert form["properties"]["previous"]["type"] == "string"
    assert form["properties"]["mask"]["format"] == "binary"
    reply = document["components"]["schemas"]["LocalizedReply"]
    assert "previous" in reply["properties"]["tracked"]["description"]
    assert "position" in reply["required"] and "earth" not in reply["required"]
    assert client.get("/docs").status_code == 200


def test_extreme_but_valid_numbers_are_answered(client, query):
    for fields in [
        {"gravity": "1e99 1e-300 0", "prior": "1e99 0 0 1e99", "pixels": "-9e11 9e11"},
        {"gravity": "0 0 1", "tracking_pose": "9e11 0 0 0 0 0 1", "timestamp": "\x00\u2028é"},
        {"camera": "OPENCV_FISHEYE 480 360 90 90 240 180 0 0 0 0"},
        {"camera": "PINHOLE 480 360 400000 400000 700 500"},
    ]:
        assert client.localize(query, **fields).status_code == 200
    for camera in ("PINHOLE 16 16 1 1 8 8", "PINHOLE 4096 16 4e6 4e6 8 8"):
        for pose in ("9e11 -9e11 -9e11 0 0 0 1", "0 0 0 1 0 0 0"):
            view = {"camera": camera, "pose": pose}
            assert client.get("/v1/maps/room/render", params=view).status_code == 200
