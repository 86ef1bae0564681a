import numpy as np
import pytest
from numpy.testing import assert_allclose

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.io.lists import format_pose, read_intrinsics, read_poses

POSE = "0.5 0.5 -0.5 0.5 1.5 -2 3e2"
CAMERA = "PINHOLE 640 480 525.5 525 320 240"


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return tmp_path / "list.txt"

    return write


@pytest.mark.parametrize("name", ["a.jpg", "Hall 2 (1).JPG", "é/a, b.jpg", "#1 # 2.jpg", "0007"])
def test_a_written_pose_is_read_back_at_full_precision(written, name):
    pose = Pose.from_quaternion([0.3, -0.1, 0.7, 0.2], [4e6 + 1 / 3, -5e5 / 7, 1e-9])
    line = format_pose(name, pose)
    again = read_poses(written(line))[name]
    assert "\n" not in line
    assert again.translation.tolist() == pose.translation.tolist()
    assert_allclose(again.rotation, pose.rotation, atol=1e-15)


@pytest.mark.parametrize("separator", [" ", "\t", ",", ", ", ";", "   "])
@pytest.mark.parametrize(
    "layout",
    ["{}", "\ufeff{}\r\n", "# heading\n\n  {}  \n,,,\n", "{} # checked\n", "{0}\n{0}\n", "{},,\r"],
)
def test_lists_are_read_as_editors_and_spreadsheets_save_them(written, layout, separator):
    def listed(values):
        return written(layout.format(separator.join(["Hall 2.jpg", *values.split()])))

    assert read_intrinsics(listed(CAMERA)) == {"Hall 2.jpg": Camera.parse(CAMERA)}
    ((name, pose),) = read_poses(listed(POSE)).items()
    assert name == "Hall 2.jpg"
    assert_allclose(np.r_[pose.quaternion, pose.translation], [0.5, 0.5, -0.5, 0.5, 1.5, -2, 300])


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        (".\\day 1\\a.jpg", "day 1/a.jpg"),
        ('"a, 2"', "a, 2"),
        ('"take 2"', "take 2"),
        ("cafe\u0301.jpg", "caf\u00e9.jpg"),
    ],
)
def test_a_name_has_one_spelling(written, spelling, name):
    assert list(read_poses(written(f"{spelling} {POSE}"))) == [name]
    assert list(read_intrinsics(written(f"{spelling} {CAMERA}"))) == [name]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b.jpg 1 0 0 0 1 2", "6 numbers"),
        ("b.jpg 1 0 0 0 1 2 3 525", "8 numbers"),
        ("b.jpg 0,5 0,5 0,5 0,5 1,2 3,4 5,6", "points in decimals"),
        ("name qw qx qy qz tx ty tz", "heading"),
        ("b.jpg 1 0 0 0 nan 2 3", "finite"),
        ("1305031102.17 1.3 0.6 1.6 0.6 0.6 -0.3 -0.3", "order is qw qx"),
        ("a.jpg 1 0 0 0 1 2 3", "a.jpg has other values on line 1"),
    ],
)
def test_a_bad_pose_is_refused_by_file_and_line(written, line, cause):
    with pytest.raises(InputError, match=rf"list\.txt, line 3: .*{cause}"):
        read_poses(written(f"a.jpg {POSE}\n\n{line}\n"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (CAMERA, "name MODEL"),
        ("Hall 2.jpg 640 480 525 525 320 240", "name MODEL"),
        ("b.jpg PINHOLE 640 480 525 x 320 240", "unknown camera model 'X'"),
        ("b.jpg PINHOLE 640 480 525 320 240", "4 parameters"),
        ("b.jpg PINHOLE 640 480 525,5 525,5 320 240", "4 parameters"),
        ("a.jpg PINHOLE 640 480 500 500 320 240", "other values on line 1"),
    ],
)
def test_a_bad_camera_is_refused_by_file_and_line(written, line, cause):
    with pytest.raises(InputError, match=rf"list\.txt, line 2: .*{cause}"):
        read_intrinsics(written(f"a.jpg {CAMERA}\n{line}\n"))


def test_an_unreadable_list_is_refused_with_the_cause(written, tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_poses(written(f"a.jpg {POSE}", "utf-16"))
    with pytest.raises(InputError, match=r"absent\.txt: No such file"):
        read_poses(tmp_path / "absent.txt")
