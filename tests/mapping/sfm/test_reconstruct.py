import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD
from scipy.spatial.transform import Rotation

from wheresplat import Camera, Pose
from wheresplat.errors import InputError
from wheresplat.geometry.earth import Georeference
from wheresplat_mapping.frames.similarity import least_squares, residuals
from wheresplat_mapping.options import SfmOptions
from wheresplat_mapping.progress import silent
from wheresplat_mapping.sfm import matching, reconstruct_capture
from wheresplat_mapping.sfm.images import SfmImage, Source, read_image
from wheresplat_mapping.sfm.pairs import first_pairs, rank_by_retrieval

CAMERA = Camera.pinhole(480, 360, 400, 400, 240, 180)


@pytest.fixture(scope="module")
def poses(room):
    return room.mapping_poses(8, 0.2)


@pytest.fixture(scope="module")
def pictures(room, poses):
    return [Image.fromarray(room.photograph(CAMERA, pose)) for pose in poses]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def save_all(pictures, folder):
    for index, picture in enumerate(pictures):
        picture.save(folder / f"{index}.jpg", quality=95)


def reconstruct(path, camera=None, progress=silent, scratch="scratch", **options):
    return reconstruct_capture(path, camera, SfmOptions(**options), path.parent / scratch, progress)


def fit_to_truth(photos, poses):
    """The similarity to the true frame, and the largest error that it leaves, in metres."""
    found, true = ([p.centre for p in ps] for ps in ([f.cam_from_world for f in photos], poses))
    fit = least_squares(np.array(found), np.array(true))
    return fit, residuals(fit, np.array(found), np.array(true)).max()


def test_an_untidy_folder_is_posed_level_and_quietly(folder, pictures, poses, capfd):
    (folder / "b").mkdir()
    save_all(pictures[:5], folder)
    sideways = Image.Exif()
    sideways[0x112] = 6
    pictures[5].rotate(90, expand=True).save(folder / "5 Hall é (1).JPG", quality=95, exif=sideways)
    pictures[6].resize((2401, 1801), Image.Resampling.BICUBIC).save(folder / "b/1.jpg")
    pictures[7].save(folder / "b/2.png")
    Image.new("L", (480, 360)).save(folder / "cap on.jpg")
    Image.effect_noise((480, 360), 60).save(folder / "elsewhere.jpg")
    for junk in ("broken.jpg", "broken.mp4", "._0.jpg", "Thumbs.db"):
        (folder / junk).write_bytes(b"junk" * 50)
    capture = reconstruct(folder)
    assert list(capture.left_out) == ["broken.jpg", "broken.mp4", "cap on.jpg", "elsewhere.jpg"]
    assert "Thumbs.db" in capture.notes[0] and "8 of 11" in capture.notes[1]
    fit, error = fit_to_truth(capture.photos, poses)
    assert error < 0.03 and fit.rigid.rotation[2, 2] > np.cos(np.radians(2))
    assert (capture.units, capture.earth) == ("arbitrary", None)
    rolled, large = capture.photos[5:7]
    assert (rolled.camera.width, large.camera.width) == (360, 2401)
    assert fit.move_camera(rolled.cam_from_world).degrees_to(poses[5]) == pytest.approx(90, abs=1)
    assert large.camera.focal == pytest.approx([2001, 2001], rel=0.02)
    assert capfd.readouterr() == ("", "")


def test_poses_repeat_and_are_reused_until_a_photo_or_an_option_changes(folder, pictures):
    def run(**options):
        stages = set()
        capture = reconstruct(folder, progress=lambda stage, *_: stages.add(stage), **options)
        return [(f.camera, f.cam_from_world.matrix.tolist()) for f in capture.photos], bool(stages)

    save_all(pictures[:5], folder)
    first, _ = run()
    assert run() == (first, False) and run(scratch="another") == (first, True)
    fewer, redone = run(photo_keypoints=300)
    assert redone and fewer != first
    pictures[5].save(folder / "0.jpg")
    assert run()[0] != first


def test_what_is_masked_has_no_say_in_the_poses(folder, pictures, poses):
    save_all(pictures, folder)
    mask = np.vstack([np.full((24, 48), 255, np.uint8), np.zeros((12, 48), np.uint8)])
    Image.fromarray(mask).save(folder / "mask.png")
    image = read_image(
        Source("0.jpg", folder / "0.jpg", masks=(folder / "mask.png",)), None, 8, SfmOptions()
    )
    assert 220 < image.pixels[:, 1].max() < 235
    photos = reconstruct(folder, CAMERA).photos
    assert len(photos) == len(poses) and fit_to_truth(photos, poses)[1] < 0.01
    Image.fromarray(0 * mask).save(folder / "mask.png")
    with pytest.raises(InputError, match="almost no detail"):
        reconstruct(folder, CAMERA)


def test_a_view_of_little_but_walls_is_not_bent_by_a_bad_first_pair(folder, pictures, poses):
    save_all(pictures, folder)
    Image.fromarray(np.repeat(np.uint8([255, 0]), 180)[:, None].repeat(480, 1)).save(
        folder / "mask.png"
    )
    assert fit_to_truth(reconstruct(folder, CAMERA).photos, poses)[1] < 0.01


def test_photos_of_one_size_at_different_zooms_get_their_own_cameras(folder, room, poses):
    focals = [330, 480] * 4
    cameras = [Camera.pinhole(480, 360, focal, focal, 240, 180) for focal in focals]
    save_all(map(Image.fromarray, map(room.photograph, cameras, poses)), folder)
    assert [f.camera.focal[0] for f in reconstruct(folder).photos] == pytest.approx(
        focals, rel=0.03
    )


def test_a_given_fisheye_camera_is_kept(folder, room, poses):
    camera = Camera("OPENCV_FISHEYE", 480, 360, (300, 302, 235, 184, 0.02, 0, 0, 0))
    save_all([Image.fromarray(room.photograph(camera, pose)) for pose in poses], folder)
    photos = reconstruct(folder, camera).photos
    assert {photo.camera for photo in photos} == {camera} and fit_to_truth(photos, poses)[1] < 0.01
    with pytest.raises(InputError, match="aspect ratio differs"):
        reconstruct(folder, Camera.pinhole(640, 360, 400, 400, 320, 180))


def test_gps_moves_the_poses_to_east_north_up_metres(folder, pictures, poses):
    earth = Georeference.among(np.array([[10.0, 20.0, 30.0]]), "")
    centres = 200 * np.array([pose.centre for pose in poses])  # the room as a landscape
    for index, (latitude, longitude, height) in enumerate(earth.geodetic(centres).tolist()):
        exif = Image.Exif()
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "N",
            GPS.GPSLatitude: (9.0, 0.0, (latitude - 9) * 3600),
            GPS.GPSLongitudeRef: "E",
            GPS.GPSLongitude: (19.0, 0.0, (longitude - 19) * 3600),
            GPS.GPSAltitude: height,
        }
        pictures[index].save(folder / f"{index}.jpg", quality=95, exif=exif)
    capture = reconstruct(folder)
    found = np.array([photo.cam_from_world.centre for photo in capture.photos])
    assert capture.units == "metres" and np.abs(found - found[0] - centres + centres[0]).max() < 3
    assert np.abs(earth.to_world(capture.earth.geodetic(found)) - centres).max() < 3


def test_several_clips_make_one_capture(folder, room):
    walk = [room.mapping_poses(48, 0.15)[index] for index in range(0, 48, 3)]
    for name, part in (("a.mp4", walk[:8]), ("b %d.MOV", walk[8:])):
        writer = cv2.VideoWriter(
            str(folder / "new.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 5, (480, 360)
        )
        for pose in part:
            writer.write(room.photograph(CAMERA, pose)[..., ::-1])
        writer.release()
        shutil.move(folder / "new.mp4", folder / name)
    capture = reconstruct_capture(folder, None, SfmOptions(), folder / "work", silent)
    starts = {"a.mp4": 0, "b %d.MOV": 8}
    clips = [photo.name.split("/")[0] for photo in capture.photos]
    truth = [walk[starts[c] + int(f.path.stem)] for c, f in zip(clips, capture.photos, strict=True)]
    assert {*clips} == {*starts} and fit_to_truth(capture.photos, truth)[1] < 0.03
    assert all(photo.path.as_posix().endswith(photo.name) for photo in capture.photos)
    assert (
        reconstruct_capture(folder, None, SfmOptions(), folder / "work", silent).notes
        == capture.notes
    )


def test_a_pure_rotation_fails_with_advice(folder, room, poses):
    rotations = Rotation.from_euler("y", np.arange(0, 60, 10)[:, None], degrees=True).as_matrix()
    views = [Pose(rotation, np.zeros(3)) @ poses[0] for rotation in rotations]
    save_all([Image.fromarray(room.photograph(CAMERA, view)) for view in views], folder)
    with pytest.raises(InputError, match=r"no parallax.*Walk sideways"):
        reconstruct(folder)


def test_photos_that_do_not_overlap_fail_with_advice(folder, room):
    save_all([Image.fromarray(room.photograph(CAMERA, p)) for p in room.mapping_poses(3)], folder)
    with pytest.raises(InputError, match=r"overlap.*two thirds"):
        reconstruct(folder)
    (folder / "0.jpg").unlink()
    with pytest.raises(InputError, match="at least 3"):
        reconstruct(folder)


def test_pairs_grow_with_the_count_and_include_distant_look_alikes():
    looks = np.random.default_rng(0).integers(0, 50, (150, 40, 128), np.int8)
    images = [SfmImage(*[None] * 6, np.zeros((40, 2)), looks[index % 150]) for index in range(300)]
    pairs = first_pairs(images, rank_by_retrieval(images, SfmOptions()), SfmOptions())
    assert len(pairs) < 12 * len(images) and pairs >= {(a, a + 150) for a in range(150)}


def test_matches_are_the_same_without_int8_products(monkeypatch):
    a = np.random.default_rng(0).random((600, 128)) ** 4
    a = (300 * a / np.linalg.norm(a, axis=1, keepdims=True)).astype(np.int8)
    for int8 in (False, True):
        monkeypatch.setattr(matching, "_INT8", int8)
        assert matching.match(a, a[:299:-1].copy()).tolist() == [
            [n, 599 - n] for n in range(300, 600)
        ]


def test_keypoints_with_a_twin_in_their_photo_are_not_distinct():
    a = np.random.default_rng(0).random((600, 128)) ** 4
    a[500] = a[3] + 0.01
    a = (300 * a / np.linalg.norm(a, axis=1, keepdims=True)).astype(np.int8)
    assert np.flatnonzero(~matching.distinct(a)).tolist() == [3, 500]


def test_a_walk_past_a_flat_wall_is_no_pure_rotation(folder):
    wall = cv2.GaussianBlur(np.random.default_rng(0).random((360, 900)), None, 2.5)
    wall = cv2.normalize(wall, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    save_all([Image.fromarray(wall[:, x : x + 480]) for x in range(0, 420, 70)], folder)
    assert len(reconstruct(folder, CAMERA).photos) == 6


def test_photos_that_all_look_one_way_keep_the_focal_length_of_their_exif(folder, room, poses):
    exif = Image.Exif()
    exif[IFD.Exif] = {0xA405: 29}  # FocalLengthIn35mmFilm
    for index in range(5):
        view = Pose(np.eye(3), np.array([0.2 * index, 0.1 * (index % 2), 0])) @ poses[0]
        Image.fromarray(room.photograph(CAMERA, view)).save(folder / f"{index}.jpg", exif=exif)
    assert reconstruct(folder).photos[0].camera.focal[0] == pytest.approx(
        29 * 600 / np.hypot(36, 24)
    )
