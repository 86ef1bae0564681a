"""Writing `--poses` and `--output`, without harm to any other file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from wheresplat import InputError, Map, Pose
from wheresplat.io.files import check_writable, write_atomically
from wheresplat.io.lists import format_pose
from wheresplat.io.photos import SUFFIXES
from wheresplat.tables import check_table

Inputs = Sequence[Path | str | None]


def check_tables(paths: Iterable[Path], site: Map, inputs: Inputs) -> None:
    for path in paths:
        check_table(path, on_earth=site.earth is not None)
        _check_output(path, inputs)


def check_pose_file(path: Path, photos: Mapping[str, Path], other_inputs: Inputs) -> None:
    """Refuse, before any work, a file that could not be written or should not be replaced."""
    # With the name forgotten, as in `--poses *.jpg`, the first photo takes its place.
    if path.suffix.lower() in {*SUFFIXES, ".wsmap"}:
        raise InputError(f"will not write poses to {path}: that is a photo's or a map's name")
    _check_output(path, [*photos.values(), *other_inputs])
    for name in photos:
        if name.splitlines() != [name]:
            raise InputError(f"a pose list cannot hold a name with a line break: rename {name}")


def write_pose_file(path: Path, cam_from_world: Mapping[str, Pose]) -> None:
    text = "".join(f"{format_pose(name, pose)}\n" for name, pose in cam_from_world.items())
    write_atomically(path, text.encode(errors="surrogateescape"))


def _check_output(path: Path, inputs: Inputs) -> None:
    check_writable(path)
    # os.path, because an input may be a camera's text, too long for Path.exists.
    if path.exists() and any(path.samefile(p) for p in inputs if p and os.path.exists(p)):  # noqa: PTH110
        raise InputError(f"will not write to {path}: it is one of the inputs")
