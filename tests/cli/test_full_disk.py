"""A limit on the size of files stands in for a full disk."""

import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("command", "size"),
    [
        ("locate a.wsmap in/map_000.jpg --poses old.txt", 50),
        ("locate a.wsmap in/map_000.jpg -o old.csv", 50),
        ("align a.wsmap --cameras cameras.csv", 100_000),
        ("align a.wsmap --cameras cameras.csv -o old.wsmap", 100_000),
        ("export a.wsmap -o old.ply", 100_000),
        ("build in -o old.wsmap --preset fast", 150_000),
        ("build posed -o old.wsmap --preset fast", 1000),
    ],
)
def test_a_full_disk_is_named_and_changes_no_file(run, localizer, map_path, scene, command, size):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    site = localizer.map
    localizer.localize(scene / "map/images/map_000.jpg")  # or Numba's cache would fail first
    shutil.copy(map_path, "a.wsmap")
    shutil.copytree(scene / "map/images", "in", ignore=lambda _, names: sorted(names)[4:])
    shutil.copytree("in", "posed/images")
    shutil.copytree(scene / "map/sparse", "posed/sparse")
    for suffix in ("txt", "csv", "wsmap", "ply"):
        Path(f"old.{suffix}").write_text("old")
    centres = site.world_from_map.apply([k.cam_from_map.centre for k in site.keyframes])
    rows = (f"{k.name} {x} {y} {z}" for k, (x, y, z) in zip(site.keyframes, centres, strict=True))
    Path("cameras.csv").write_text("\n".join(rows))
    before = files()
    with room_for(size):
        done = run(*command.split())
    assert done.code == 1 and done.err.splitlines()[-1].startswith("Error: cannot write")
    assert files() == before


def test_a_kill_while_writing_leaves_the_old_file(tmp_path):
    script = (
        "import os, pathlib; from wheresplat.io.files import write_atomically;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_atomically(pathlib.Path('a'), b'new')"
    )
    (tmp_path / "a").write_text("old")
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    assert (tmp_path / "a").read_text() == "old"
