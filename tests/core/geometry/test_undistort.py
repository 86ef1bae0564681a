import numpy as np
import pytest

from wheresplat.geometry import Camera
from wheresplat.geometry.undistort import undistort

pytestmark = pytest.mark.filterwarnings("error")

BARREL = "SIMPLE_RADIAL 320 240 200 160 120 -0.12"
PINCUSHION = "OPENCV 320 240 260 270 205 101 0.2 0.02 0.003 -0.002"
FISHEYE = "OPENCV_FISHEYE 320 240 130 130 160 120 0.02 -0.01 0 0"
FOLDING = "SIMPLE_RADIAL 320 240 200 160 120 -0.5"
FOV = "FOV 320 240 170 170 160 120 0.9"
ENDING = "SIMPLE_DIVISION 320 240 200 160 120 0.4"  # has no pixel for the outer rays


def rays(camera):
    return camera.unproject(np.dstack(np.mgrid[: camera.height, : camera.width][::-1]) + 0.5)


def blank(camera):
    return np.full((camera.height, camera.width), 255, np.uint8)


@pytest.mark.parametrize("text", [BARREL, PINCUSHION, FISHEYE, FOV])
def test_a_pattern_lands_where_the_pinhole_camera_sees_it(text):
    camera = Camera.parse(text)
    frequency = 0.5 * camera.focal[0]  # half a radian a pixel
    waves = 127.5 + 120 * np.sin(frequency * np.nan_to_num(rays(camera)))
    pixels, pinhole, valid = undistort(waves.round().astype(np.uint8), camera)
    ideal = rays(pinhole)
    source = camera.project(ideal)
    interior = ((source > 3) & (source < (317, 237))).all(-1) & (np.abs(ideal) <= 1).all(-1)
    assert pinhole.model == "PINHOLE"
    assert valid is None or valid[interior].all()
    for axis in (0, 1):
        phase = frequency * ideal[..., axis]
        error = pixels[..., axis] - (127.5 + 120 * np.sin(phase))
        slope = 120 * np.cos(phase) * frequency / pinhole.focal[axis]
        # Each half by itself, so that an error of scale cannot cancel.
        for half in (interior & (phase < 0), interior & (phase > 0)):
            shift = error[half] @ slope[half] / (slope[half] @ slope[half])
            assert abs(shift) < 0.02
        assert np.abs(error[interior]).mean() < 2.5


@pytest.mark.parametrize("spot", [(60.3, 50.8), (251.6, 180.1), (100.0, 120.5), (160.2, 30.4)])
def test_a_spot_keeps_its_place_to_a_fiftieth_of_a_pixel(spot):
    camera = Camera.parse("SIMPLE_RADIAL 320 240 300 160 120 0.05")
    offsets = rays(camera)[..., :2] * 300 + (160, 120) - spot
    blob = 250 * np.exp(-(offsets**2).sum(-1) / 12)
    pixels, _, _ = undistort(blob.round().astype(np.uint8), camera)
    centroid = ((np.mgrid[:240, :320][::-1] + 0.5) * pixels).sum((1, 2)) / pixels.sum()
    assert centroid == pytest.approx(spot, abs=0.02)


def test_an_undistorted_photo_is_untouched():
    camera = Camera.parse("SIMPLE_RADIAL 320 240 200 160 120 0")
    photo = blank(camera)
    pixels, pinhole, valid = undistort(photo, camera)
    assert pixels is photo
    assert (pinhole, valid) == (Camera.pinhole(320, 240, 200, 200, 160, 120), None)


@pytest.mark.parametrize("text", [BARREL, FISHEYE, FOV])
def test_a_wide_lens_grows_the_canvas_and_keeps_the_central_resolution(text):
    camera = Camera.parse(text)
    pixels, pinhole, valid = undistort(blank(camera), camera)
    assert pixels.shape == (pinhole.height, pinhole.width)
    assert 1.1 < pixels.size / (320 * 240) <= 2
    assert valid is None
    step = camera.project(pinhole.unproject(pinhole.principal_point + 1)) - camera.principal_point
    assert step == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize("text", [PINCUSHION, FOLDING, ENDING])
def test_only_pixels_that_the_photo_really_shows_are_valid(text):
    camera = Camera.parse(text)
    _, pinhole, valid = undistort(blank(camera), camera)
    with np.errstate(invalid="ignore"):
        source = camera.project(rays(pinhole))
    inside = ((source >= 0) & (source <= (320, 240))).all(-1)
    unfolded = np.isclose(camera.unproject(source), rays(pinhole), atol=1e-4).all(-1)
    assert 0.5 < valid.mean() < 0.97
    assert (valid != (inside & unfolded)).mean() < 0.005


def test_a_mask_image_is_warped_like_its_photo():
    camera = Camera.parse(PINCUSHION)
    mask = np.where(rays(camera)[..., 0] < -0.4, 0, 255).astype(np.uint8)
    pixels, pinhole, valid = undistort(mask, camera)
    x = rays(pinhole)[..., 0]
    assert (pixels[valid & (x < -0.41)] < 32).all()
    assert (pixels[valid & (x > -0.39)] > 223).all()


def test_changing_a_result_does_not_change_the_next():
    camera = Camera.parse(PINCUSHION)
    undistort(blank(camera), camera)[2][:] = False
    assert undistort(blank(camera), camera)[2][120, 160]


def test_pixels_of_another_size_are_refused():
    with pytest.raises(ValueError, match="do not belong"):
        undistort(np.zeros((100, 100), np.uint8), Camera.parse(BARREL))
