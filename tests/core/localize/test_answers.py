"""Photos that must be localized, however they are sent."""

import io
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

from wheresplat import Camera, InputError, Localized, Localizer, Pose
from wheresplat.evaluation.poses import score
from wheresplat.io.photos import read_photo
from wheresplat.localize.options import LocalizeOptions, PolicyOptions


@pytest.fixture(scope="module")
def query(queries):
    return queries[0]


@pytest.fixture(scope="module")
def pixels(query):
    return read_photo(query.path, colour=True).pixels


def assert_at(result, truth, metres=0.005, degrees=0.1):
    assert isinstance(result, Localized), result
    assert result.cam_from_world.distance_to(truth) < metres
    assert result.cam_from_world.degrees_to(truth) < degrees


def rolled(pose, degrees):
    return Pose(Rotation.from_euler("z", degrees, degrees=True).as_matrix(), np.zeros(3)) @ pose


def jpeg(image, orientation=1):
    exif, data = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    image.save(data, "JPEG", quality=92, exif=exif)
    return data.getvalue()


def test_refinement_brings_every_query_to_a_millimetre_or_so(localizer, queries):
    figures = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
    assert figures["recall_1cm_1deg"] == 1
    assert figures["median_cm"] < min(0.15, figures["unrefined_median_cm"] / 2)
    assert figures["within_95_bound"] > 0.6


def test_the_reply_follows_the_contract(localizer, query, site):
    result = localizer.localize(query.path.read_bytes(), str(query.camera))
    reply = result.to_dict()
    assert reply["map"] == {"name": "room", "version": site.version, "units": "metres"}
    assert [reply["position"][k] for k in "xyz"] == pytest.approx(
        query.cam_from_world.centre, abs=0.005
    )
    world_from_cam = Rotation.from_quat([reply["orientation"][k] for k in "xyzw"]).as_matrix()
    np.testing.assert_allclose(world_from_cam, query.cam_from_world.rotation.T, atol=0.002)
    assert np.linalg.eigvalsh(reply["covariance"]).min() > 0
    assert (reply["refined"], reply["camera"]["source"]) == (True, "request")
    assert reply["timings_ms"].keys() >= {"features", "match", "solve", "refine", "total"}
    expected = query.camera.project(query.cam_from_world.apply(result.match_points))
    assert np.abs(result.match_pixels - expected).max() < 1


def test_threads_get_the_same_poses_as_one_caller(localizer, queries):
    def locate(query):
        return localizer.localize(query.path, query.camera).cam_from_world.matrix

    expected = [locate(query) for query in queries]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_allclose(list(pool.map(locate, queries)), expected, atol=1e-6)


@pytest.mark.parametrize("size", [(320, 240), (1001, 751), (4032, 3024)])
def test_any_size_gives_the_pose_and_the_camera_in_its_own_pixels(localizer, query, pixels, size):
    data = jpeg(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))
    given, estimated = localizer.localize(data, query.camera), localizer.localize(data)
    assert_at(given, query.cam_from_world)
    assert given.camera == query.camera.resized(*size)
    assert_at(estimated, query.cam_from_world, metres=0.03, degrees=0.5)
    assert (estimated.camera.width, estimated.camera_source) == (size[0], "estimated")
    assert estimated.camera.focal == pytest.approx(given.camera.focal, rel=0.01)


@pytest.mark.parametrize("orientation", range(10))
def test_any_exif_orientation_gives_the_same_centre(localizer, query, pixels, orientation):
    undo = {6: 8, 8: 6}.get(orientation, orientation)
    stored = ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg(Image.fromarray(pixels), undo))))
    stored = stored.resize((2 * stored.width + 1, 2 * stored.height + 1), Image.Resampling.BICUBIC)
    centre = np.array(stored.size) / 2
    focal = query.camera.focal[0] * np.array(stored.size) / (np.array(stored.size) // 2)
    result = localizer.localize(
        jpeg(stored, orientation), Camera.pinhole(*stored.size, *focal, *centre)
    )
    assert result.cam_from_world.distance_to(query.cam_from_world) < 0.005


@pytest.mark.parametrize("degrees", [22, 45, 90, 180, 250])
def test_any_roll_gives_the_pose_of_the_pixels_as_sent(localizer, room, query, degrees):
    truth = rolled(query.cam_from_world, degrees)
    assert_at(localizer.localize(room.photograph(query.camera, truth), query.camera), truth)


def test_gravity_finds_the_roll_at_the_first_attempt(site, room, query):
    localizer = Localizer(site, options=LocalizeOptions(policy=PolicyOptions(rolls=())))
    truth = rolled(query.cam_from_world, 130)
    photo = room.photograph(query.camera, truth)
    assert not isinstance(localizer.localize(photo, query.camera), Localized)
    assert_at(localizer.localize(photo, query.camera, gravity=truth.rotation @ [0, 0, -9.8]), truth)


@pytest.mark.parametrize(
    "text",
    [
        "SIMPLE_RADIAL 480 360 400 240 180 -0.15",
        "OPENCV 480 360 420 380 240 180 0.1 -0.05 0.002 -0.003",
        "FULL_OPENCV 480 360 400 400 240 180 0.26 -0.95 -0.005 0.003 1.16 0.02 0 0",
        "OPENCV_FISHEYE 480 360 300 300 240 180 -0.02 0.01 0 0",
        "PINHOLE 480 360 400 400 312 126",
    ],
)
def test_any_lens_is_as_accurate_as_a_pinhole(localizer, room, query, text):
    photo = room.photograph(Camera.parse(text), query.cam_from_world)
    result = localizer.localize(photo, text)
    assert_at(result, query.cam_from_world, metres=0.003)
    assert result.camera_source == "request"


@pytest.mark.parametrize(("focal", "k1"), [(260, 0), (400, -0.08), (700, 0)])
def test_an_unknown_camera_is_estimated_and_never_assumed(localizer, room, query, focal, k1):
    real = Camera("SIMPLE_RADIAL", 480, 360, (focal, 240, 180, k1))
    result = localizer.localize(room.photograph(real, query.cam_from_world))
    assert_at(result, query.cam_from_world, metres=0.04, degrees=0.5)
    assert result.camera.focal[0] == pytest.approx(focal, rel=0.02)


@pytest.mark.parametrize("factor", [2 / 3, 0.95, 4 / 3])
def test_a_wrong_focal_length_is_noticed(localizer, queries, factor):
    for query in queries[:3]:
        wrong = Camera.pinhole(480, 360, *query.camera.focal * factor, 240, 180)
        result = localizer.localize(query.path, wrong)
        assert_at(result, query.cam_from_world, metres=0.03, degrees=0.5)
        assert result.camera_source == "estimated"


@pytest.mark.parametrize("stops", [-2, 2])
def test_exposure_two_stops_off_is_borne(localizer, query, pixels, stops):
    exposed = (pixels * 2 ** (stops / 2.2)).clip(0, 255).astype(np.uint8)
    assert_at(localizer.localize(exposed, query.camera), query.cam_from_world)


def test_a_passer_by_does_not_move_the_pose(localizer, query, pixels):
    photo = pixels.copy()
    clothes = np.random.default_rng(0).integers(0, 256, (36, 16, 3), np.uint8)
    photo[:, 150:310] = cv2.resize(clothes, (160, 360))
    assert_at(localizer.localize(photo, query.camera), query.cam_from_world)


@pytest.mark.parametrize("shift", [3, 8, 40])
def test_a_moved_object_is_ignored_or_the_photo_refused(localizer, query, pixels, shift):
    photo = pixels.copy()
    photo[:, 160:320] = pixels[:, 160 + shift : 320 + shift]
    result = localizer.localize(photo, query.camera)
    if isinstance(result, Localized):
        assert_at(result, query.cam_from_world, metres=0.01, degrees=0.2)
    else:
        assert result.reason == "ambiguous"


def test_what_is_masked_plays_no_part(localizer, queries, pixels):
    photo, other = pixels.copy(), queries[3]
    photo[:, 180:] = read_photo(other.path, colour=True).pixels[:, 180:]
    left = np.zeros((36, 48), bool)
    left[:, :18] = True
    assert_at(
        localizer.localize(photo, other.camera, mask=left), queries[0].cam_from_world, 0.02, 0.4
    )
    right = cv2.imencode(".png", ~left * np.uint8(255))[1].tobytes()
    assert_at(localizer.localize(photo, other.camera, mask=right), other.cam_from_world, 0.02, 0.4)


def test_pixels_lift_to_the_rooms_surface(localizer, room, query):
    pixels = np.random.default_rng(0).integers(20, 340, (200, 2))
    depths = room.depth(query.camera, query.cam_from_world)[pixels[:, 1], pixels[:, 0]]
    points = localizer.lift(query.camera, query.cam_from_world, pixels + 0.5)
    assert np.nanmedian(np.abs(query.cam_from_world.apply(points)[:, 2] / depths - 1)) < 0.01
    away = Pose(np.eye(3), np.array([0, 0, -100.0]))
    assert np.isnan(localizer.lift(query.camera, away, [[240, 180], [1e9, 0]])).all()


def test_the_render_looks_like_the_photo(localizer, query, pixels):
    drawn = localizer.render(query.camera, query.cam_from_world)
    assert np.median(np.abs(drawn.astype(int) - pixels)) < 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"camera": "PINHOLE 640 360 400 400 320 180"}, "aspect ratio"),
        ({"camera": "PINHOLE 480 360 nan 400 240 180"}, "finite"),
        ({"prior": "1 2 3"}, "x y z radius"),
        ({"prior": [1, 2, 3, 0]}, "radius must be positive"),
        ({"gravity": "0 0 0"}, "direction"),
        ({"gravity": [np.nan, 1, 0]}, "finite"),
        ({"mask": np.ones((50, 50), bool)}, "mask is 50x50"),
        ({"mask": b"junk"}, "mask cannot be read"),
        ({"image": np.zeros((100, 100))}, "uint8"),
        ({"image": np.zeros((1, 1), np.uint8)}, "1x1"),
    ],
)
def test_bad_input_names_its_cause(localizer, pixels, arguments, cause):
    with pytest.raises(InputError, match=cause):
        localizer.localize(**{"image": pixels, **arguments})


def test_an_unknown_device_is_refused(site):
    with pytest.raises(InputError, match="unknown device"):
        Localizer(site, device="tpu")
    with pytest.raises(InputError, match="no such GPU"):
        Localizer(site, device="cuda:63")


@pytest.mark.cuda
def test_the_gpu_and_the_cpu_agree(site, queries):
    cpu, gpu = Localizer(site, device="cpu"), Localizer(site, device="cuda")
    for query in queries:
        expected = cpu.localize(query.path, query.camera).cam_from_world
        assert_at(gpu.localize(query.path, query.camera), expected, metres=0.002, degrees=0.04)
