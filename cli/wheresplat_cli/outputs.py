"""Writing `--poses`, `--trajectory` and `--output`, without harm to any other file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wheresplat import InputError, Localized, Map
from wheresplat.io import photos, video
from wheresplat.io.files import check_writable, write_atomically
from wheresplat.io.lists import format_pose
from wheresplat.localize.result import Result
from wheresplat.tables import Row, check_table, pose_row, write_table

Inputs = Sequence[Path | str | None]


@dataclass
class PoseFiles:
    """`locate`'s files. It keeps their lines, as a long video's results would fill the memory."""

    poses: Path | None
    trajectory: Path | None
    tables: Sequence[Path]
    _pose_lines: list[str] = field(default_factory=list)
    _trajectory_lines: list[str] = field(default_factory=list)
    _rows: list[Row] = field(default_factory=list)

    def check(self, site: Map, sources: Mapping[str, Path], other_inputs: Inputs) -> None:
        """Refuse, before any work, a file that could not be written or should not be replaced."""
        check_tables(self.tables, site, other_inputs)
        options = {table.resolve(): "--output" for table in self.tables}
        for option, path in {"--poses": self.poses, "--trajectory": self.trajectory}.items():
            if path is None:
                continue
            if (other := options.setdefault(path.resolve(), option)) != option:
                raise InputError(f"{option} and {other} both name {path}")
            # With the name forgotten, as in `--poses *.jpg`, the first photo takes its place.
            if path.suffix.lower() in {*photos.SUFFIXES, *video.SUFFIXES, ".wsmap"}:
                raise InputError(
                    f"will not write poses to {path}: that is a video's, a photo's or a map's name"
                )
            _check_output(path, [*sources.values(), *other_inputs])
        for name in sources if self.poses else ():
            if name.splitlines() != [name]:
                raise InputError(f"a pose list cannot hold a name with a line break: rename {name}")

    def add(self, outcome: Result | InputError, line: dict[str, Any]) -> None:
        """`line` is the outcome as `--json` prints it."""
        if self.tables:
            self._rows.append(pose_row(line))
        if self.poses and isinstance(outcome, Localized):
            self._pose_lines.append(format_pose(line["image"], outcome.cam_from_world))
        if self.trajectory and isinstance(outcome, Localized):
            pose = [*line["position"].values(), *line["orientation"].values()]
            self._trajectory_lines.append(" ".join([f"{line['time']:.6f}", *map(repr, pose)]))

    def write(self) -> None:
        for path, lines in (
            (self.poses, self._pose_lines),
            (self.trajectory, self._trajectory_lines),
        ):
            if path:
                text = "".join(f"{line}\n" for line in lines)
                write_atomically(path, text.encode(errors="surrogateescape"))
        for table in self.tables:
            write_table(table, self._rows)


def check_tables(paths: Iterable[Path], site: Map, inputs: Inputs) -> None:
    for path in paths:
        check_table(path, on_earth=site.earth is not None)
        _check_output(path, inputs)


def _check_output(path: Path, inputs: Inputs) -> None:
    check_writable(path)
    # os.path, because an input may be a camera's text, too long for Path.exists.
    if path.exists() and any(path.samefile(p) for p in inputs if p and os.path.exists(p)):  # noqa: PTH110
        raise InputError(f"will not write to {path}: it is one of the inputs")
