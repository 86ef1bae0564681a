import shutil
import struct
import zlib  # noqa: F401  (before pycolmap, whose own copy of it breaks later PNG writes)
from pathlib import Path

import numpy as np
import pycolmap
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat_mapping.capture import PosedPhoto, read_capture, write_colmap_text

CAMERA = Camera.parse("SIMPLE_RADIAL 128 96 100 64 48 0.05")
NAMES = ["Hall 2 (1).JPG", "a/1.jpg", "b/1.jpg", "caf\u00e9.jpg"]


def pose(index):
    return Pose.from_quaternion([1, 0.1 * index, 0.2, -0.3], [4e6 + index / 3, 2, 3])


def write_photos(folder, names=NAMES, size=(128, 96)):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size).save(folder / name, "JPEG")


def write_model(folder, names=NAMES):
    photos = [PosedPhoto(name, Path(name), CAMERA, pose(i)) for i, name in enumerate(names)]
    write_colmap_text(folder, reversed(photos))


def edit(path, change):
    path.write_bytes(change(path.read_bytes().decode()).encode())


def assert_complete(capture):
    assert [photo.name for photo in capture.photos] == NAMES
    for index, photo in enumerate(capture.photos):
        assert photo.camera == CAMERA and photo.path.is_file()
        assert_allclose(photo.cam_from_world.matrix, pose(index).matrix, rtol=0, atol=1e-14)


@pytest.fixture
def project(tmp_path):
    write_photos(tmp_path / "images")
    write_model(tmp_path / "sparse/0")
    return tmp_path


@pytest.fixture
def binary(tmp_path):
    write_photos(tmp_path, ["a.jpg", "b.jpg"])
    write_model(tmp_path, ["a.jpg", "b.jpg"])
    pycolmap.Reconstruction(tmp_path).write_binary(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("model", "photos", "given"),
    [
        (".", ".", "."),
        (".", "images", "."),
        ("sparse", "Images", "."),
        ("sparse/0", ".", "."),
        ("sparse/0", "images_4", "."),
        ("colmap/sparse/0", "images", "."),
        ("colmap/sparse/0", "images", "colmap/sparse/0"),
        ("sparse/0", "images", "sparse"),
        ("dense/0/sparse", "dense/0/images", "."),
    ],
)
def test_every_usual_layout_gives_the_same_capture(tmp_path, monkeypatch, model, photos, given):
    write_model(tmp_path / model)
    write_photos(tmp_path / photos)
    assert_complete(read_capture(tmp_path / given))
    monkeypatch.chdir(tmp_path / given)
    assert_complete(read_capture(Path()))


@pytest.mark.parametrize("write", ["write_text", "write_binary"])
@pytest.mark.parametrize("model", ["SIMPLE_RADIAL", "OPENCV_FISHEYE"])
def test_a_rig_with_points_is_read_as_colmap_reads_it(tmp_path, write, model):
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=1,
        num_cameras_per_rig=2,
        num_frames_per_rig=2,
        num_points3D=20,
        camera_model_id=pycolmap.CameraModelId(model),
        camera_params=[900, 512, 384, 0.05]
        if "RADIAL" in model
        else [900, 910, 512, 384, *[0] * 4],
    )
    reference = pycolmap.synthesize_dataset(options)
    getattr(reference, write)(tmp_path)
    images = sorted(reference.images.values(), key=lambda image: image.name)
    write_photos(tmp_path / "images", [image.name for image in images], (1024, 768))
    capture = read_capture(tmp_path)
    assert capture.notes == ()
    for photo, image in zip(capture.photos, images, strict=True):
        assert photo.name == image.name
        assert photo.camera == Camera(model, 1024, 768, tuple(image.camera.params))
        assert_allclose(photo.cam_from_world.matrix[:3], image.cam_from_world().matrix(), atol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("\n\n", "\n1.5 2.5 -1\n", 2).replace("\n\n", "\n"),
        lambda text: text.replace("\n\n", "\n" + "1 2 7 " * 10 + "\n\n# note\n"),
        lambda text: "\ufeff" + text.replace("\n", " \r\n"),
        lambda text: text.replace("a/1", ".\\a\\1").replace("\u00e9", "e\u0301"),
        lambda text: text.replace(" 1 ", "\t1\t"),
    ],
)
def test_text_is_read_as_editors_and_scripts_leave_it(project, change):
    edit(project / "sparse/0/images.txt", change)
    edit(project / "sparse/0/cameras.txt", change)
    assert_complete(read_capture(project))


def test_files_match_across_letter_case_and_accent_encodings(project):
    (project / "images" / NAMES[0]).rename(project / "images" / NAMES[0].lower())
    (project / "images" / NAMES[3]).rename(project / "images/cafe\u0301.jpg")
    capture = read_capture(project)
    assert_complete(capture)
    assert capture.notes == ()


def test_the_largest_model_is_used_and_the_rest_are_listed(project):
    (project / "sparse/0").rename(project / "sparse/1")
    write_model(project / "sparse/0", NAMES[:2])
    capture = read_capture(project)
    assert_complete(capture)
    assert len(capture.notes) == 1 and f"{project / 'sparse/0'} (2 images)" in capture.notes[0]


def test_a_distorted_model_is_paired_with_the_original_photos(project):
    write_model(project / "sparse/0", NAMES[:3])
    write_model(project / "distorted/sparse/1")
    write_photos(project / "input")
    assert read_capture(project).photos[0].path.parent == project / "input"


def test_missing_unposed_and_junk_files_are_counted(project):
    write_photos(project / "images_2", size=(64, 48))
    (project / "images/a/1.jpg").unlink()
    write_photos(project / "images", ["x.jpg", "y.jpg", "._x.jpg", "Thumbs.db"])
    capture = read_capture(project)
    missing, unposed, junk = capture.notes
    assert [photo.camera for photo in capture.photos] == [CAMERA] * 3
    assert "missing" in missing and missing.endswith(": 1 (a/1.jpg)")
    assert "no pose" in unposed and unposed.endswith(": 2 (x.jpg, y.jpg)")
    assert junk.endswith("not photos: 2 (._x.jpg, Thumbs.db)")


def test_downscaled_photos_get_rescaled_cameras(project):
    write_photos(project / "images", size=(43, 32))
    camera = read_capture(project).photos[0].camera
    assert (camera.model, camera.width, camera.height) == ("OPENCV", 43, 32)
    assert camera.params == pytest.approx([100 * 43 / 128, 100 / 3, 21.5, 16, 0.05, 0, 0, 0])


def test_a_given_camera_replaces_the_models(project):
    (project / "sparse/0/cameras.txt").write_text("1 PINHOLE 0 0 0 0 0 0")
    capture = read_capture(project, Camera.pinhole(256, 192, 180, 182, 128, 96))
    assert {photo.camera for photo in capture.photos} == {Camera.pinhole(128, 96, 90, 91, 64, 48)}


def test_a_cropped_or_unreadable_photo_is_refused_by_name(project):
    write_photos(project / "images", ["b/1.jpg"], (128, 72))
    with pytest.raises(InputError, match=r"b/1\.jpg: .*128x72.*128x96.*cropped"):
        read_capture(project)
    (project / "images/a/1.jpg").write_bytes(b"")
    with pytest.raises(InputError, match=r"a/1\.jpg: .*empty"):
        read_capture(project)


def test_an_incomplete_capture_gets_one_clear_message(project):
    with pytest.raises(InputError, match="does not exist"):
        read_capture(project / "absent")
    with pytest.raises(InputError, match="no photos with poses"):
        read_capture(project / "images/a/1.jpg")
    with pytest.raises(InputError, match="no photos with poses"):
        read_capture(project / "images")
    shutil.rmtree(project / "images")
    with pytest.raises(InputError, match="none of the 4 photos"):
        read_capture(project)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("images", lambda text: "", "lists no images"),
        ("images", lambda text: text + text, "lists .* 2 times"),
        ("images", lambda text: text + "5 0.9 0.1", "line 10: expected 'IMAGE_ID"),
        ("images", lambda text: text + "5 0.9 0.1 0.2 0.1 3 4 5 1", "line 10: expected 'IMAGE_ID"),
        ("images", lambda text: text + "5 0 0 0 0 1 2 3 1 z.jpg", "line 10: the quaternion"),
        ("images", lambda text: text + "5 1 0 0 0 1 2 3 7 z.jpg", r"no camera 7, which z\.jpg"),
        ("cameras", lambda text: text.replace(" 0.05", ""), "line 2: .*4 parameters"),
        ("cameras", lambda text: text + "PINHOLE 128 96", "line 3: expected 'CAMERA_ID"),
        ("cameras", lambda text: text + "1 SIMPLE_PINHOLE 128 96 90 64 48", "two different"),
    ],
)
def test_bad_text_is_refused_with_its_place(project, name, change, cause):
    edit(project / f"sparse/0/{name}.txt", change)
    with pytest.raises(InputError, match=cause):
        read_capture(project)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_a_truncated_or_garbled_binary_is_refused_by_name(binary, name):
    data, random = (binary / name).read_bytes(), np.random.default_rng(0)
    assert len(read_capture(binary).photos) == 2
    truncated = [data[:length] for length in range(len(data))]
    garbled = [data[:keep] + random.bytes(500) for keep in (0, 8, 12, 16)]
    huge_count = struct.pack("<Q", 2**60)
    for bad in [*truncated, *garbled, huge_count + data[8:], data + b"\0"]:
        (binary / name).write_bytes(bad)
        with pytest.raises(InputError, match=name):
            read_capture(binary)


def test_a_huge_count_of_points_is_not_believed(binary):
    data = (binary / "images.bin").read_bytes()
    (binary / "images.bin").write_bytes(data[:-8] + struct.pack("<Q", 2**63))
    with pytest.raises(InputError, match=r"record 2 of 2: .*truncated"):
        read_capture(binary)
