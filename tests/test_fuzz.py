"""A small, seeded run of benchmarks/fuzz.py, and the worst of what long ones have found."""

import subprocess
import sys
from pathlib import Path

import pytest

from wheresplat import Camera, InputError
from wheresplat.io.lists import read_poses
from wheresplat_mapping.capture.formats.cloud import read_cloud


def test_damaged_files_are_read_soundly_or_refused_clearly():
    script = Path(__file__).parents[1] / "benchmarks/fuzz.py"
    done = subprocess.run(
        [sys.executable, script, "--cases", "150"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "| map | 30 |" in done.stdout, done.stderr


def test_a_camera_infos_aliases_are_not_expanded():
    lists = "".join(f"n{n + 1}: &n{n + 1} [{f'*n{n}, ' * 9}a]\n" for n in range(6))
    info = "width: 64\nheight: 48\nk: [60, 0, 32, 0, 60, 24, 0, 0, 1]\nd: []\n"
    with pytest.raises(InputError, match="distortion_model is not a name"):
        Camera.parse(f"n0: &n0 [a]\n{lists}{info}distortion_model: *n6")


def test_a_pcd_cannot_claim_endless_values_for_a_point(tmp_path):
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 100000\nPOINTS 1\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(header + "1 2 3\n")
    with pytest.raises(InputError, match="values or more a point"):
        read_cloud(tmp_path / "a.pcd")


def test_a_coordinate_that_would_overflow_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("a.jpg 1 0 0 0 1e200 0 0")
    with pytest.raises(InputError, match=r"line 1.*too large"):
        read_poses(tmp_path / "a.txt")
