import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.io.lists import format_pose
from wheresplat_mapping import BuildOptions
from wheresplat_mapping.capture import read_capture
from wheresplat_mapping.capture.photo_folder import photo_files
from wheresplat_mapping.capture.planes import read_depth
from wheresplat_mapping.capture.views import Photos
from wheresplat_mapping.pipeline.inputs import prepare_capture

CAMERA = Camera.pinhole(128, 96, 100, 100, 64, 48)
NAMES = ["Hall 2 (1).JPG", "a/1.jpg", "b/1.jpg"]
POSES = [Pose.from_quaternion([1, 0.1 * k, 0.2, -0.3], [4e6 + k, 2, 3]) for k in range(3)]
CAMERA_INFO = """image_width: 128
image_height: 96
camera_matrix: {rows: 3, cols: 3, data: [100, 0, 63.5, 0, 100, 47.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""


def save(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((96, 128), 200, np.uint8) if pixels is None else pixels).save(path)


def opengl(pose):
    return pose.inverse().matrix @ np.diag([1, -1, -1, 1])


def write_transforms(folder, file="transforms.json", each=lambda k: {}, **top):
    frames = [
        {"file_path": f"images/{name}", "transform_matrix": opengl(pose).tolist(), **each(k)}
        for k, (name, pose) in enumerate(zip(NAMES, POSES, strict=True))
    ]
    (folder / file).write_text(json.dumps({"fl_x": 100, **top, "frames": frames}))


def write_hloc(folder):
    (folder / "poses.txt").write_text("\n".join(map(format_pose, NAMES, POSES)))


def tum_line(time, pose):
    back = pose.inverse()
    return " ".join(map(str, [time, *back.translation, *np.roll(back.quaternion, -1)])) + "\n"


def assert_posed(capture, names=NAMES):
    assert [photo.name for photo in capture.photos] == names
    for photo, pose in zip(capture.photos, POSES, strict=True):
        assert photo.cam_from_world.distance_to(pose) < 1e-6
        assert photo.cam_from_world.degrees_to(pose) < 1e-6
        assert_allclose(photo.camera.matrix, CAMERA.matrix)


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        save(tmp_path / "images" / name)
    return tmp_path


def test_transforms_are_recognised_under_any_name_and_rescaled(folder):
    write_transforms(folder, "fox.json", fl_x=200, w=256.0, h=192.0, cx=128, cy=96)
    assert_posed(read_capture(folder))
    (folder / "images").rename(folder / "images_2")
    assert_posed(read_capture(folder / "fox.json"))


def test_blender_gives_an_angle_no_suffixes_and_splits(tmp_path):
    for split in ("train", "val"):
        save(tmp_path / split / "r_0.png")
        frames = [{"file_path": f"./{split}/r_0", "transform_matrix": opengl(POSES[0]).tolist()}]
        content = {"camera_angle_x": 2 * np.arctan(0.64), "frames": frames}
        (tmp_path / f"transforms_{split}.json").write_text(json.dumps(content))
    capture = read_capture(tmp_path)
    assert [(f.name, f.path.parent.name) for f in capture.photos] == [("r_0.png", "train")]
    assert_allclose(capture.photos[0].camera.matrix, CAMERA.matrix)
    assert "transforms_val.json" in capture.notes[0]


def test_an_applied_transform_is_undone_for_poses_and_points(folder):
    applied = np.array([[1, 0, 0, 5], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    (folder / "scan.xyz").write_text("6 3 -2")
    write_transforms(
        folder,
        each=lambda k: {"transform_matrix": (applied @ opengl(POSES[k])).tolist()},
        applied_transform=applied[:3].tolist(),
        ply_file_path="scan.xyz",
    )
    assert_posed(capture := read_capture(folder))
    assert_allclose(capture.cloud.points, [[1, 2, 3]])


def test_frames_have_their_own_cameras_and_missing_ones_are_counted(folder):
    own = [{"k1": 0.1}, {"k1": 0.1, "camera_model": "OPENCV_FISHEYE"}, {}]
    write_transforms(folder, each=own.__getitem__)
    (folder / "images/b/1.jpg").rename(folder / "images/c.jpg")
    capture = read_capture(folder)
    assert [photo.camera.model for photo in capture.photos] == ["OPENCV", "OPENCV_FISHEYE"]
    assert capture.left_out == {"b/1.jpg": "its file is missing", "c.jpg": "it has no pose"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "mirrors"),
        ({"transform_matrix": np.diag([1, 2, 1, 1]).tolist()}, "not a rotation"),
        ({"transform_matrix": opengl(POSES[0]).T.tolist()}, "transposed"),
        ({"transform_matrix": [[float("nan")] * 4] * 4}, "finite"),
        ({"file_path": 7}, "none of the|lists 7"),
        ({"fl_x": "wide"}, "wrong type"),
        ({"camera_model": "EQUIRECTANGULAR"}, "not supported"),
        ({"w": 128, "h": 60}, "cropped"),
    ],
)
def test_bad_transforms_are_refused_with_the_cause(folder, change, cause):
    write_transforms(folder, each=lambda k: change)
    with pytest.raises(InputError, match=cause):
        read_capture(folder)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("transforms.json", '{"frames": [', "not valid JSON"),
        ("transforms.json", "{}", "'frames' is missing"),
        ("poses.txt", "a/1.jpg 1 0 0", "line 1"),
        ("groundtruth.txt", "1.0 2 3", "line 1"),
        ("groundtruth.txt", "", "lists no images"),
        ("sparse/0/cameras.txt", "1 PINHOLE 128 96 100 100 64 48", "part of a COLMAP model"),
        ("images.txt", "1 1 0 0 0 0 0 0 1 a/1.jpg", "part of a COLMAP model"),
        ("poses.txt", "1 1 0 0 0 0 0 1", "could be"),
        ("trajectory.txt", "1.5 3 2 1 0 0 0 1", "no pose at the time"),
    ],
)
def test_broken_or_ambiguous_poses_never_lead_to_pose_recovery(folder, name, text, cause):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        prepare_capture(folder, folder / ".work", BuildOptions(camera=CAMERA))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("camera_info.yaml", CAMERA_INFO),
        ("ost.yaml", CAMERA_INFO),
        ("cameras.txt", f"# one\n1 {CAMERA}"),
        ("camera.txt", str(CAMERA)),
        ("intrinsics.txt", "".join(f"{name} {CAMERA}\n" for name in NAMES)),
    ],
)
def test_a_pose_list_takes_the_camera_beside_it(folder, name, text):
    write_hloc(folder)
    with pytest.raises(InputError, match="no camera: give --camera"):
        read_capture(folder)
    (folder / name).write_text(text)
    assert_posed(read_capture(folder))
    (folder / "poses.txt").rename(folder / "walk.txt")
    assert_posed(read_capture(folder))


def test_two_pose_lists_need_a_choice(folder):
    write_hloc(folder)
    (folder / "poses_old.txt").write_text("")
    with pytest.raises(InputError, match="several files of poses"):
        read_capture(folder, CAMERA)
    assert_posed(read_capture(folder / "poses.txt", CAMERA))


def test_tum_poses_are_interpolated_but_not_across_gaps(tmp_path):
    names = [f"rgb/{k}.png" for k in range(4)]
    for name in names:
        save(tmp_path / name)
    save(tmp_path / "depth/x.png", np.full((48, 64), 10_000, np.uint16))
    (tmp_path / "rgb.txt").write_text(
        "# time\n" + "".join(f"1{k}.5 {names[k]}\n" for k in range(4))
    )
    (tmp_path / "depth.txt").write_text("10.51 depth/x.png")
    lines = [
        tum_line(10.5 + k + lag, pose @ Pose(np.eye(3), np.array([lag, 0, 0])))
        for k, pose in enumerate(POSES)
        for lag in (-0.01, 0.03)
    ]
    (tmp_path / "groundtruth.txt").write_text("".join(lines) + tum_line(14, POSES[0]))
    assert_posed(capture := read_capture(tmp_path, CAMERA), names[:3])
    first, second, _ = capture.photos
    assert_allclose(read_depth(first, first.depth), 2)
    assert second.depth is None and capture.left_out == {"rgb/3.png": "it has no pose"}


def test_photos_named_in_nanoseconds_meet_a_trajectory_in_seconds(tmp_path):
    names = [f"170000000{k}250000000.png" for k in range(3)]
    for name in names:
        save(tmp_path / name)
    lines = [tum_line(1_700_000_000.25 + k, pose) for k, pose in enumerate(POSES)]
    (tmp_path / "KeyFrameTrajectory.txt").write_text("".join(lines))
    assert_posed(read_capture(tmp_path, CAMERA), names)


def left_hidden(value=255):
    return np.tile(np.repeat(np.array([0, value], np.uint8), 32), (48, 1))


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("masks/a/1.jpg.png", left_hidden()),
        ("Masks/a/1.png", left_hidden(1)),
        ("masks/a/1_mask.png", np.dstack([left_hidden(0)] * 3 + [left_hidden()])),
        ("images/a/1.jpg.mask.png", left_hidden()),
        ("images/a/dynamic_mask_1.png", 255 - left_hidden()),
        ("mask.png", left_hidden()),
        ("masks/mask.png", left_hidden()),
    ],
)
def test_masks_are_found_in_every_layout_and_are_not_photos(folder, name, pixels):
    write_hloc(folder)
    save(folder / name, pixels)
    capture = read_capture(folder, CAMERA)
    photos = Photos(capture.photos, 20_000)
    valid = photos.picture(1).valid
    assert not valid[:, :64].any() and valid[:, 70:].all()
    assert photos.picture(2).valid.all() == ("a/" in name)
    assert len(photo_files(folder)) == 3 and not capture.left_out


def test_what_is_masked_or_transparent_leaves_no_trace(folder):
    write_transforms(folder, each=lambda k: {"mask_path": "seg/all.png"})
    save(folder / "seg/all.png", left_hidden())
    photo, pictures = read_capture(folder).photos[0], []
    for seed in range(2):
        pixels = np.random.default_rng(seed).integers(0, 256, (96, 128, 4), np.uint8)
        pixels[30:, 64:], pixels[:30, :, 3], pixels[30:, :, 3] = 90, 0, 255
        save(folder / "rgba.png", pixels)
        pictures.append(Photos([replace(photo, path=folder / "rgba.png")], 5_000).picture(0))
    assert np.array_equal(pictures[0].pixels, pictures[1].pixels)
    assert pictures[0].valid.mean() == pytest.approx(66 / 96 / 2, abs=0.04)


def test_masks_that_fit_no_photo_are_refused(folder):
    write_hloc(folder)
    save(folder / "masks/other.png")
    with pytest.raises(InputError, match="is named after a photo"):
        read_capture(folder, CAMERA)
    save(folder / "masks/a/1.png", np.ones((64, 64), np.uint8))
    with pytest.raises(InputError, match=r"64x64, which is not the shape of a/1\.jpg"):
        Photos(read_capture(folder, CAMERA).photos, 20_000).picture(1)
