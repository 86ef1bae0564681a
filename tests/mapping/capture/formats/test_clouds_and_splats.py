import json
import re

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from pypcd4 import Encoding, PointCloud
from scipy.special import expit

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.splats import Gaussians, render
from wheresplat.splats.harmonics import CONSTANT_BASIS
from wheresplat_mapping.capture.formats.cloud import read_cloud
from wheresplat_mapping.capture.formats.splat import encode_splat, is_splat, read_splat
from wheresplat_mapping.frames.gaussians import move_gaussians

POINTS = np.array([[465_000.125, 5_249_000.001, 3], [-1, 2.5, 0]])
CAMERA, POSE = Camera.pinhole(64, 48, 50, 50, 32, 24), Pose(np.eye(3), np.array([0, 0, 5.0]))
MOVE = Similarity(3.0, Pose.from_quaternion([0.5, -0.3, 0.7, 0.2], [4, -2, 1]))


def some_gaussians(degree):
    generator = torch.Generator().manual_seed(0)
    shapes = (3,), (4,), (3,), (), ((degree + 1) ** 2, 3), ()
    means, turns, scales, *rest = (torch.randn(60, *s, generator=generator) for s in shapes)
    return Gaussians(means, turns, scales / 2 - 1.5, *rest)


def assert_same_look(gaussians, moved, move):
    expected = render(gaussians, CAMERA, POSE).colour
    assert expected.std() > 0.1
    assert_allclose(render(moved, CAMERA, move.move_camera(POSE)).colour, expected, atol=0.01)


def header(*lines):
    return "\n".join(["ply", *lines, "end_header\n"]).encode()


@pytest.mark.parametrize(
    "text",
    [
        "465000.125 5249000.001 3\n-1 2.5 0\nnan nan nan",
        "\ufeff//X,Y,Z,I\r\n2\r\n465000.125,5249000.001,3,9\r\n\r\n-1,2.5,0,9\r\n",
        'x;y;z\n"465000.125";"5249000.001";"3"\n;;\n-1;2.5;0',
    ],
)
def test_xyz_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.XYZ").write_text(text)
    assert np.array_equal(read_cloud(tmp_path / "a.XYZ").points, POINTS)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_mesh_gives_its_vertices_in_double_precision(tmp_path, encoding):
    lines = [f"format {encoding} 1.0", "element vertex 2", *(f"property double {a}" for a in "xyz")]
    body = POINTS.astype(">f8" if "big" in encoding else "<f8").tobytes()
    if encoding == "ascii":
        body = b"465000.125 5249000.001 3\r\n-1 2.5 0\r\n3 0 1 1\r\n"
    faces = "element face 1", "property list uchar int vertex_indices"
    (tmp_path / "a.ply").write_bytes(header(*lines, *faces) + body)
    assert np.array_equal(read_cloud(tmp_path / "a.ply").points, POINTS)
    assert not is_splat(tmp_path / "a.ply")


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd_is_read_whole_or_not_at_all(tmp_path, encoding):
    points, path = np.tile(POINTS, (50, 1)), tmp_path / "a.pcd"
    PointCloud.from_points(points, ("x", "y", "z"), (np.float64,) * 3).save(path, encoding)
    assert_allclose(read_cloud(path).points, points, rtol=0, atol=1e-6)
    path.write_bytes(path.read_bytes()[:-48])
    with pytest.raises(InputError, match=r"a\.pcd"):
        read_cloud(path)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.xyz", b"1,5;2,5;3,5", "decimals with a point"),
        ("a.xyz", b"1 2 3\n4 5", "line 2"),
        ("a.xyz", b"", "no lines"),
        ("a.las", b"LASF", r"\.ply, \.pcd, \.xyz"),
        ("a.ply", b"PK", "does not start"),
        ("a.ply", b"ply\nformat ascii 1.0\n", "does not end"),
        ("a.ply", header("format ascii 1.0", "element vertex 9999999999", "property int x"), "cut"),
    ],
)
def test_a_bad_cloud_is_refused_with_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / name)


@pytest.mark.parametrize("degree", range(4))
def test_a_turned_splat_looks_the_same_after_a_trip_through_a_file(tmp_path, degree):
    gaussians, origin = some_gaussians(degree), np.array([5e6, 0, 0])
    (tmp_path / "a.ply").write_bytes(
        encode_splat(move_gaussians(gaussians, MOVE), origin, "metres")
    )
    splat = read_splat(tmp_path / "a.ply")
    move = splat.world_from_splat.inverse() @ Similarity(1, Pose(np.eye(3), origin)) @ MOVE
    assert_same_look(gaussians, splat.gaussians, move)
    assert splat.units == "metres"


def test_files_are_in_the_layout_that_gsplat_writes(tmp_path):
    exporter, g = pytest.importorskip("gsplat.exporter"), some_gaussians(3)
    parts = g.means, g.log_scales, g.quaternions, g.opacity_logits, *g.harmonics.split([1, 15], 1)
    (tmp_path / "a.ply").write_bytes(exporter.export_splats(*parts))
    splat = read_splat(tmp_path / "a.ply")
    assert_same_look(g, splat.gaussians, splat.world_from_splat.inverse())


def test_nerfstudios_own_frame_is_undone(tmp_path):
    gaussians, trained = some_gaussians(1), Similarity(0.2, Pose(np.eye(3), np.zeros(3)))
    moved = move_gaussians(gaussians, trained @ Similarity(1, MOVE.rigid))
    ours = encode_splat(moved, np.zeros(3), "arbitrary")
    (tmp_path / "ours.ply").write_bytes(ours)
    (tmp_path / "splat.ply").write_bytes(re.sub(rb"comment .*\n", b"", ours, count=1))
    entry = {"transform": MOVE.rigid.matrix[:3].tolist(), "scale": 0.2}
    (tmp_path / "dataparser_transforms.json").write_text(json.dumps(entry))
    splat = read_splat(tmp_path / "splat.ply")
    assert_same_look(gaussians, splat.gaussians, splat.world_from_splat.inverse())
    exported = read_splat(tmp_path / "ours.ply")  # already in the user's frame
    assert_allclose(
        exported.world_from_splat.apply(exported.gaussians.means), moved.means, atol=1e-3, rtol=1e-5
    )


def test_gaussians_that_are_not_finite_are_counted_out(tmp_path):
    gaussians = some_gaussians(0)
    gaussians.means[0, 0], gaussians.opacity_logits[1] = float("nan"), float("inf")
    (tmp_path / "a.ply").write_bytes(encode_splat(gaussians, np.zeros(3), "arbitrary"))
    splat = read_splat(tmp_path / "a.ply")
    assert len(splat.gaussians) == 59 and "left out 1 " in splat.notes[0]


def test_supersplats_bit_fields_are_unpacked(tmp_path):
    bounds = [f"{end}_{p}{a}" for p in ("", "scale_") for end in ("min", "max") for a in "xyz"]
    lines = ["format binary_little_endian 1.0", "element chunk 1"]
    lines += [*(f"property float {name}" for name in bounds), "element vertex 2"]
    lines += [f"property uint packed_{n}" for n in ("position", "rotation", "scale", "color")]
    lines += ["element sh 2", *(f"property uchar f_rest_{k}" for k in range(9))]
    chunk = np.array([0, 0, 0, 1, 2, 3, -3, -3, -3, -1, -1, -1], "<f4")
    turn = 2 << 30 | 1023 << 20 | 512 << 10 | 512
    rows = np.array([[2047 << 21 | 2047, turn, 1023 << 11, 255 << 24 | 51], [0, turn, 0, 9]], "<u4")
    rest = np.full((2, 9), 128, np.uint8)
    rest[0, 3] = 192
    (tmp_path / "a.ply").write_bytes(header(*lines) + b"".join(map(bytes, (chunk, rows, rest))))
    splat = read_splat(tmp_path / "a.ply")
    first = move_gaussians(splat.gaussians, splat.world_from_splat)[0]
    assert_allclose(first.means, [1, 0, 3], atol=1e-5)
    assert_allclose(first.log_scales, [-3, -1, -3], atol=1e-5)
    assert_allclose(first.quaternions, [0.707, 0, 0.707, 0], atol=2e-3)
    assert expit(first.opacity_logits.item()) == pytest.approx(0.2)
    assert_allclose(first.harmonics[0] * CONSTANT_BASIS + 0.5, [1, 0, 0], atol=1e-5)
    assert_allclose(first.harmonics[1], [0, 2, 0], atol=0.02)
