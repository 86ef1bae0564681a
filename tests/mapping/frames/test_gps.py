from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat_mapping.capture import Capture, PosedPhoto
from wheresplat_mapping.frames.exif import read_fix
from wheresplat_mapping.frames.gps import georeference

WORLD_FROM_ENU = Similarity(0.07, Pose.from_quaternion([3, 1, -2, 1], [4, 5, 6]))
ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
RING = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0.05 * np.sin(3 * ANGLES)])


def noise(metres, seed=0):
    return np.random.default_rng(seed).normal(0, metres, RING.shape)


def save(path, latitude, longitude, height, **changes):
    def parts(degrees):
        minutes, seconds = divmod(abs(degrees) * 3600, 60)
        return (*divmod(minutes, 60), seconds)

    tags = {
        "GPSLatitudeRef": "NS"[int(latitude < 0)],
        "GPSLatitude": parts(latitude),
        "GPSLongitudeRef": "EW"[int(longitude < 0)],
        "GPSLongitude": parts(longitude),
        "GPSAltitudeRef": bytes([int(height < 0)]),
        "GPSAltitude": abs(height),
    } | changes
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {GPS[name]: value for name, value in tags.items() if value is not None}
    Image.new("L", (32, 32)).save(path, exif=exif)
    return path


@pytest.fixture
def capture(tmp_path):
    """Cameras at these east-north-up places, posed in another frame, with these GPS errors."""

    def capture(places, errors, origin=(48.0, 11.0, 500.0), **changes):
        fixes = Georeference.among(np.array([origin]), "").geodetic(places + errors)
        photos = [
            PosedPhoto(
                f"{index}.jpg",
                save(tmp_path / f"{index}.jpg", *fix, **changes),
                Camera.pinhole(32, 32, 30, 30, 16, 16),
                WORLD_FROM_ENU.move_camera(Pose(np.eye(3), -place)),
            )
            for index, (place, fix) in enumerate(zip(places, fixes.tolist(), strict=True))
        ]
        return Capture(tuple(photos), ())

    return capture


@pytest.mark.parametrize("origin", [(48, 11, 500), (-31.5, -35.5, -420), (-16, 180, 0)])
def test_fixes_anywhere_tie_the_given_frame_to_the_earth(capture, origin):
    given = capture(40 * RING, noise(0.5), origin)
    found = georeference(given)
    assert found.photos == given.photos and found.units == "arbitrary"
    assert np.allclose(found.earth.to_world(origin), WORLD_FROM_ENU.apply([0, 0, 0]), atol=0.03)
    assert found.earth.enu_from_world.scale * WORLD_FROM_ENU.scale == pytest.approx(1, abs=0.01)
    assert found.earth.error_m == pytest.approx(0.5 * np.sqrt(3), rel=0.25)
    assert "residuals: median 0." in found.notes[0]


def test_a_fix_at_zero_and_a_stray_one_are_dropped(capture):
    errors = noise(0.5)
    errors[5] = 300, 0, 0
    given = capture(40 * RING, errors)
    save(given.photos[0].path, 0, 0, 0)
    found = georeference(given)
    assert "by 22 GPS fixes of 24" in found.notes[0] and "5.jpg by 300 m" in found.notes[1]
    assert found.earth.error_m < 1.2


UNDETERMINED = {
    "a line": (np.outer(ANGLES, [50, 20, 0]), noise(0.3), "on a line"),
    "a line, exactly": (np.outer(ANGLES, [50, 20, 0]), 0, "on a line"),
    **{f"a room, {seed}": (2 * RING, noise(5, seed), "too close") for seed in range(4)},
    "a room, with drift of its own shape": (2 * RING, 3 * RING, "too close"),
    "five photos of a room": (2 * RING[::5], noise(5)[::5], "GPS not used"),
    "one stale fix": (40 * RING, -40 * RING, "GPS not used"),
    "another path": (400 * RING, noise(200), "do not fit"),
    "too few": (40 * RING[::6], 0, "it takes 5"),
}


@pytest.mark.parametrize("case", UNDETERMINED)
def test_an_undetermined_fit_gives_no_georeference_and_says_why(capture, case):
    places, errors, cause = UNDETERMINED[case]
    found = georeference(capture(places, errors))
    assert found.earth is None and found.units == "arbitrary"
    assert len(georeference(found).notes) == 1 and cause in found.notes[0]


def test_a_receivers_stated_error_decides_a_small_site(capture):
    assert georeference(capture(3 * RING, noise(0.02))).earth is None
    assert georeference(capture(3 * RING, noise(0.02), GPSHPositioningError=0.03)).earth


def test_fixes_that_contradict_a_metric_capture_are_not_used(capture):
    found = georeference(replace(capture(40 * RING, 0), units="metres"))
    assert found.earth is None and "14.3 m long" in found.notes[0]


def test_fixes_without_altitudes_are_not_used(capture):
    assert "with an altitude" in georeference(capture(40 * RING, 0, GPSAltitude=None)).notes[0]


@pytest.mark.parametrize(
    "change", [{"GPSLatitudeRef": None}, {"GPSStatus": "V"}, {"GPSLatitude": (95.0, 0.0, 0.0)}]
)
def test_a_doubtful_fix_is_none(tmp_path, change):
    assert read_fix(save(tmp_path / "a.jpg", 48, 11, 5, **change)) is None
