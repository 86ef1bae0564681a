"""The line formats of hloc and visuallocalization.net, one photo a line.

    name MODEL width height params...
    name qw qx qy qz tx ty tz          (cam_from_world)

A name may hold spaces, so a line is read from its end: the numbers first, and the rest is the name.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import TypeVar

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose

_Value = TypeVar("_Value")

FIELD = re.compile(r'"[^"]*"|[^\s,;]+')
# A whole line, or what follows the numbers; elsewhere # is part of a name.
_COMMENT = re.compile(r"^#.*|(?<![\s,;])((?:[\s,;]++[-+.\deE]++){5})\s*#.*")
QUATERNION_TOLERANCE = 0.02  # of its length; enough for two decimal places


def read_intrinsics(path: Path) -> dict[str, Camera]:
    """Each photo's camera, by `photo_name`."""
    return read_list(path, _intrinsics_row, str)


def read_poses(path: Path) -> dict[str, Pose]:
    """Each photo's cam_from_world, by `photo_name`."""
    return read_list(path, _pose_row, pose_text)


def parse_pose(text: str) -> Pose:
    """`qw qx qy qz tx ty tz`, perhaps after a name."""
    _, numbers = _split(f"pose {text}")
    if len(numbers) != 7:
        raise InputError(f"a pose is the seven numbers qw qx qy qz tx ty tz; got {text[:80]!r}")
    return checked_pose([float(number) for number in numbers])


def format_pose(name: str, cam_from_world: Pose) -> str:
    """One line of a pose list, without the newline."""
    if name.startswith("#"):
        name = f"./{name}"  # or the line would be a comment
    return f"{name} {pose_text(cam_from_world)}"


def pose_text(pose: Pose) -> str:
    """`qw qx qy qz tx ty tz`, at full precision."""
    return " ".join(map(repr, [*pose.quaternion.tolist(), *pose.translation.tolist()]))


def checked_pose(values: Sequence[float]) -> Pose:
    """The pose of `qw qx qy qz tx ty tz` as a file gives them."""
    length = math.hypot(*values[:4])
    if abs(length - 1) > QUATERNION_TOLERANCE:
        raise InputError(
            f"the quaternion has length {length:.3g}, not 1; the order is qw qx qy qz tx ty tz"
        )
    return Pose.from_quaternion(values[:4], values[4:])


def photo_name(relative_path: str | PurePath) -> str:
    """One spelling for a name from any system: forward slashes, composed accents, no `./`."""
    if "\0" in str(relative_path):
        raise InputError(f"the name {str(relative_path)!r} holds a null character")
    name = PurePosixPath(str(relative_path).replace("\\", "/"))
    return unicodedata.normalize("NFC", str(name))


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """A text file's lines, stripped, each with its number."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from enumerate(map(str.strip, file), 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return "_" not in field  # Python reads the name 2024_01 as a number


def read_list(
    path: Path,
    read_row: Callable[[str, list[str]], tuple[str, _Value]],
    as_text: Callable[[_Value], str],
    lines: Iterable[tuple[int, str]] | None = None,
) -> dict[str, _Value]:
    values: dict[str, _Value] = {}
    first_lines: dict[str, int] = {}
    for number, line in numbered_lines(path) if lines is None else lines:
        head, numbers = _split(_COMMENT.sub(r"\1", line))
        if not head:
            continue
        try:
            name, value = read_row(head, numbers)
            name = photo_name(name.strip('"'))
            if name in values and as_text(values[name]) != as_text(value):
                raise InputError(f"{name} has other values on line {first_lines[name]}")
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        values[name] = value
        first_lines.setdefault(name, number)
    return values


def _split(line: str) -> tuple[str, list[str]]:
    """The text before the numbers that end a line, and those numbers. The first field is text."""
    fields = list(FIELD.finditer(line))
    numbers = []
    while len(fields) > 1 and is_number(fields[-1][0].strip('"')):
        numbers.append(fields.pop()[0].strip('"'))
    return (line[fields[0].start() : fields[-1].end()] if fields else ""), numbers[::-1]


def _intrinsics_row(head: str, numbers: list[str]) -> tuple[str, Camera]:
    fields = list(FIELD.finditer(head))
    if len(fields) < 2 or not numbers or not fields[-1][0].strip('"').isidentifier():
        raise unexpected("name MODEL width height params...", head, numbers)
    return head[: fields[-2].end()], Camera.parse(" ".join([fields[-1][0], *numbers]))


def _pose_row(head: str, numbers: list[str]) -> tuple[str, Pose]:
    if len(numbers) != 7:
        raise unexpected("name qw qx qy qz tx ty tz", head, numbers)
    return head, checked_pose([float(number) for number in numbers])


def unexpected(form: str, head: str, numbers: list[str]) -> InputError:
    shown = head if len(head) <= 60 else f"...{head[-60:]}"
    return InputError(
        f"expected '{form}', with points in decimals and # before any heading; "
        f"found {shown!r} and then {len(numbers)} numbers"
    )
