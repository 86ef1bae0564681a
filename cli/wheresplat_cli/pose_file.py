"""Writing `--poses`, without harm to any other file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from wheresplat import InputError, Pose
from wheresplat.files import check_writable, write_atomically
from wheresplat.lists import format_pose
from wheresplat.photos import SUFFIXES


def check_pose_file(
    path: Path, photos: Mapping[str, Path], other_inputs: Iterable[Path | str | None]
) -> None:
    """Refuse, before any work, a file that could not be written or should not be replaced."""
    # With the name forgotten, as in `--poses *.jpg`, the first photo takes its place.
    if path.suffix.lower() in {*SUFFIXES, ".wsmap"}:
        raise InputError(f"will not write poses to {path}: that is a photo's or a map's name")
    check_writable(path)
    # os.path, because an input may be a camera's text, too long for Path.exists.
    inputs = [p for p in (*photos.values(), *other_inputs) if p and os.path.exists(p)]  # noqa: PTH110
    if path.exists() and any(map(path.samefile, inputs)):
        raise InputError(f"will not write poses to {path}: it is one of the inputs")
    for name in photos:
        if name.splitlines() != [name]:
            raise InputError(f"a pose list cannot hold a name with a line break: rename {name}")


def write_pose_file(path: Path, cam_from_world: Mapping[str, Pose]) -> None:
    text = "".join(f"{format_pose(name, pose)}\n" for name, pose in cam_from_world.items())
    write_atomically(path, text.encode(errors="surrogateescape"))
