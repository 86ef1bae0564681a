import pytest

from wheresplat import Camera, InputError
from wheresplat.maps.cameras import read_camera

FILE = """image_width: 640
image_height: 480
camera_name: head
camera_matrix:
  rows: 3
  cols: 3
  data: [517.3, 0, 318.5, 0, 516.5, 255, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0.1, -0.05, 1e-05, 0, 0]
"""
ROS_1 = """header:
  frame_id: "head"
height: 480
width: 640
distortion_model: "plumb_bob"
D: [0.1, -0.05, 1e-05, 0.0, 0.0]
K: [517.3, 0.0, 318.5, 0.0, 516.5, 255.0, 0.0, 0.0, 1.0]
roi:
  height: 0
  width: 0
---
"""
ROS_2 = ROS_1.replace("D: [0.1, -0.05, 1e-05, 0.0, 0.0]", "d:\n- 0.1\n- -0.05\n- 1.0e-05").replace(
    "K:", "k:"
)
EXPECTED = Camera("OPENCV", 640, 480, (517.3, 516.5, 319, 255.5, 0.1, -0.05, 1e-5, 0))


@pytest.mark.parametrize("text", [FILE, ROS_1, ROS_2, "%YAML:1.0\n---\n" + FILE])
def test_each_form_gives_colmaps_camera_half_a_pixel_on(text, tmp_path):
    assert Camera.parse(text) == EXPECTED
    (tmp_path / "head.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_camera(str(tmp_path / "head.yaml")) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "model"),
    [
        ("plumb_bob", "equidistant", "OPENCV_FISHEYE"),
        ("1e-05, 0, 0]", "0, 0, 0.01]", "FULL_OPENCV"),
        ("0.1, -0.05, 1e-05, 0, 0", "", "PINHOLE"),
    ],
)
def test_the_distortion_chooses_the_model(old, new, model):
    assert Camera.parse(FILE.replace(old, new)).model == model


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("plumb_bob", "omni", "'omni'"),
        ("517.3, 0,", "517.3, 2,", "matrix"),
        ("517.3", "nan", "finite"),
        ("camera_matrix", "matrix", "camera_matrix"),
        ("rows: 3", "rows: [3", "YAML"),
        ("head", "head\nbinning_x: 2\nroi: {x_offset: 100, width: 320, height: 240}", "region"),
    ],
)
def test_what_cannot_be_used_is_named(old, new, cause):
    with pytest.raises(InputError, match=cause):
        Camera.parse(FILE.replace(old, new))


def test_a_missing_camera_file_is_not_read_as_a_camera():
    with pytest.raises(InputError, match=r"head\.yaml does not exist"):
        read_camera("nowhere/head.yaml")
