import pickle
import zlib  # noqa: F401  (before pycolmap, whose own copy of it breaks later PNG writes)

import numpy as np
import pycolmap
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.geometry.camera import MODELS

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)

TERMS = {
    **{"f": 480, "fx": 480, "fy": 500, "cx": 330, "cy": 228},
    **{"k1": -0.11, "k2": 0.04, "k3": 0.01, "k4": 0.007, "k5": -0.003, "k6": 0.002},
    **{"p1": 0.004, "p2": -0.002, "sx1": 0.003, "sx2": -0.001, "sy1": -0.004, "sy2": 0.002},
    **{"omega": 0.9, "k": -0.2, "alpha": 0.6, "beta": 1.1},
}
PIXELS = np.random.default_rng(0).uniform(0, (640, 480), (200, 2))
PINHOLE = Camera.pinhole(640, 480, 525, 525, 320, 240)


def example(model):
    return Camera(model, 640, 480, tuple(TERMS[name] for name in MODELS[model].split()))


def test_the_models_are_colmaps_in_the_order_of_their_ids():
    ids = {name: int(value) for name, value in pycolmap.CameraModelId.__members__.items()}
    assert ids == {name: i for i, name in enumerate(["INVALID", *MODELS, "EQUIRECTANGULAR"], -1)}


@pytest.mark.parametrize("model", MODELS)
def test_projection_agrees_with_colmap(model):
    camera = example(model)
    reference = pycolmap.Camera(model=model, width=640, height=480, params=camera.params)
    rays = camera.unproject(PIXELS)
    assert_allclose(rays[:, :2], reference.cam_from_img(PIXELS), atol=1e-6)
    assert_allclose(camera.project(3 * rays), reference.img_from_cam(3 * rays), atol=1e-4)
    assert_allclose(camera.project(rays), PIXELS, atol=1e-6)
    assert_allclose(camera.matrix, reference.calibration_matrix())
    assert_allclose(camera.unproject(camera.principal_point), [0, 0, 1], atol=1e-12)
    assert camera.distorted == (not model.endswith("PINHOLE"))


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_projection_keeps_leading_dimensions(shape):
    camera, pixels = example("OPENCV"), np.full((*shape, 2), 100.0, np.float32)
    assert_allclose(camera.project(camera.unproject(pixels)), pixels, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("SIMPLE_RADIAL 640 480 400 320 240 -0.5", 215, 220),  # folds at 217.7 px
        ("SIMPLE_FISHEYE 640 480 200 320 240", 310, 316),  # looks sideways at 314.2 px
    ],
)
def test_a_pixel_beyond_the_lens_has_no_ray(text, inside, outside):
    camera = Camera.parse(text)
    rays = camera.unproject(np.array([[320 + inside, 240], [320 + outside, 240.0]]))
    assert_allclose(camera.project(rays[0]), [320 + inside, 240], atol=1e-6)
    assert np.isnan(rays[1, :2]).all()


@pytest.mark.parametrize("tail", ["OPENCV {} 0 0 0 0", "FOV {} 0", "EUCM {} 0 1"])
def test_zero_terms_are_no_distortion(tail):
    assert not Camera.parse(tail.format("640 480 525 525 320 240")).distorted


@quick
@given(st.sampled_from(list(MODELS)), st.integers(300, 900), st.integers(300, 900))
def test_resizing_scales_every_projection(model, width, height):
    camera = example(model)
    rays, resized = camera.unproject(PIXELS), camera.resized(width, height)
    assert_allclose(resized.project(rays), PIXELS * (width / 640, height / 480), atol=1e-6)
    assert Camera.parse(str(resized)) == resized == pickle.loads(pickle.dumps(resized))


def test_resizing_keeps_the_model_unless_it_needs_a_second_focal_length():
    camera = Camera.parse("SIMPLE_RADIAL 640 480 500 320 240 0.1")
    assert camera.resized(320, 240) == Camera.parse("SIMPLE_RADIAL 320 240 250 160 120 0.1")
    assert camera.resized(320, 480) == Camera.parse("OPENCV 320 480 250 500 160 240 0.1 0 0 0")


@quick
@given(st.integers(600, 6000), st.integers(600, 6000), st.floats(0.1, 1), st.booleans())
def test_a_camera_fits_its_picture_at_any_scale_and_rounding(width, height, scale, floor):
    camera = Camera.pinhole(width, height, 900, 900, width / 2, height / 2)
    size = [int(side * scale + (0 if floor else 0.5)) for side in (width, height)]
    small = camera.fitted_to(*size)
    assert_allclose(small.principal_point, np.divide(size, 2))
    assert_allclose(small.fitted_to(width, height).params, camera.params)
    assert camera.fitted_to(width, height) is camera


@pytest.mark.parametrize(
    ("size", "cause"),
    [((640, 360), "aspect"), ((640, 476), "aspect"), ((480, 640), "swap"), ((960, 1280), "swap")],
)
def test_another_shape_is_refused_with_both_sizes(size, cause):
    with pytest.raises(InputError, match=f"{size[0]}x{size[1]}.*640x480.*{cause}"):
        PINHOLE.fitted_to(*size)


@pytest.mark.parametrize(
    "text",
    [
        "  pinhole\t640 480  525 525 320 240\r\n",
        "PINHOLE,640,480,525,525,320,240",
        "PINHOLE 640 480 [525, 525, 320, 240]",
        '"Pinhole 640.0 480.0 5.25e2 +525 320. 240"',
    ],
)
def test_a_camera_is_read_as_people_type_it(text):
    assert Camera.parse(text) == PINHOLE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "MODEL width height"),
        ("525 525 320 240", "MODEL width height"),
        ("PINHOL 640 480 525 525 320 240", "unknown camera model 'PINHOL'"),
        ("EQUIRECTANGULAR 640 320 640 320", "panoramas"),
        ("PINHOLE 640 480 525 320 240", r"4 parameters \(fx fy cx cy\), not 3"),
        ("PINHOLE 640 480 525,5 525,5 320 240", "decimals with a point"),
        ("PINHOLE 640x480 525 525 320 240", "'640x480' is not a number"),
        ("PINHOLE 640 480 525 nan 320 240", "fy is nan"),
        ("PINHOLE 640.5 480 525 525 320 240", "whole numbers"),
        ("PINHOLE inf 480 525 525 320 240", "whole numbers"),
        ("PINHOLE 640 4800000 525 525 320 240", "whole numbers"),
        ("PINHOLE 640 480 -525 525 320 240", "positive"),
        ("PINHOLE 640 480 0.8 1.1 0.5 0.5", "in pixels"),
        ("PINHOLE 640 480 1e30 1e30 320 240", "in pixels"),
        ("PINHOLE 640 480 525 52 320 240", "too far apart"),
        ("PINHOLE 640 480 525 525 2016 1512", "far outside"),
        ("SIMPLE_RADIAL 640 480 525 525 320 240", "distortion is too strong"),
        ("SIMPLE_RADIAL 640 480 525 320 240 -50", "distortion is too strong"),
    ],
)
def test_a_bad_camera_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Camera.parse(text)


@quick
@given(st.sampled_from(list(MODELS)), st.integers(0, 15), st.floats())
def test_any_parameter_gives_a_working_camera_or_an_input_error(model, index, value):
    params = list(example(model).params)
    params[index % len(params)] = value
    try:
        camera = Camera.parse(" ".join(map(str, [model, 640, 480, *params])))
    except InputError:
        return
    assert_allclose(camera.project(np.array([0, 0, 1.0])), camera.principal_point)
