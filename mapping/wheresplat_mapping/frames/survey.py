"""The text files in which users give what they measured. docs/frames.md describes them.

point photo x y        picks: pixels of the photo as stored
name x y z             positions, of control points or of cameras
"""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.io.lists import (
    FIELD,
    checked_pose,
    numbered_lines,
    photo_name,
    read_list,
    unexpected,
)

# What a heading may call each column, in the order in which values are used.
_ABOVE_SEA = "msl|orthometric"
_HEIGHT = f"z|u|up|h|height|alt|altitude|elev|elevation|ellipsoidal|{_ABOVE_SEA}"
PIXEL_AXES = ("x|u|column", "y|v|row")
LOCAL_AXES = ("x|e|east|easting", "y|n|north|northing", _HEIGHT)
GEODETIC_AXES = ("lat|latitude", "lon|long|lng|longitude", _HEIGHT)
_AXIS = "|".join([*PIXEL_AXES, *LOCAL_AXES, *GEODETIC_AXES])
_POINT, _PHOTO = "point|name|id|label|marker", "photo|image|file|filename"
MAX_METRES = 1e9


@dataclass(frozen=True)
class Pick:
    point: str
    photo: str
    pixel: tuple[float, ...]
    folder: Path | None = field(default=None, compare=False)  # where the photo may be


@dataclass(frozen=True, eq=False)
class Positions:
    values: dict[str, Floats]  # (3,) metres; or latitude, longitude and height
    geodetic: bool
    source: str  # the file's name
    ordered: bool = True  # a heading or a pose list has settled the columns' order
    above_sea: bool = False  # as the heading says


class _Columns:
    """The order of a file's numbers: the usual one, unless a heading gives another."""

    def __init__(self, *layouts: tuple[str, ...]) -> None:
        self._layouts, self._first_row, self.settled = layouts, True, False
        self.axes, self._order = layouts[0], list(range(len(layouts[0])))
        self.above_sea = False

    def is_heading(self, head: str, numbers: list[str]) -> bool:
        first, self._first_row = self._first_row, False
        if numbers or not first:
            return False
        names = [name.strip('" ') for name in FIELD.findall(_bare(head))][-len(self.axes) :]
        for axes in self._layouts:
            order = [i for axis in axes for i, n in enumerate(names) if re.fullmatch(axis, n)]
            if sorted(order) == list(range(len(axes))):
                self.axes, self._order, self.settled = axes, order, True
                self.above_sea = bool(re.fullmatch(_ABOVE_SEA, names[order[-1]]))
                return True
        return False

    def values(self, form: str, head: str, numbers: list[str]) -> tuple[float, ...]:
        if len(numbers) != len(self.axes):
            raise unexpected(form, head, numbers)
        values = tuple(float(numbers[column]) for column in self._order)
        if not all(math.isfinite(v) and abs(v) < MAX_METRES for v in values):
            raise InputError(f"{' '.join(numbers)[:60]} are not all plausible coordinates")
        return values


def read_picks(path: str | PathLike[str]) -> list[Pick]:
    path = Path(path)
    columns = _Columns(PIXEL_AXES)

    def row(head: str, numbers: list[str]) -> tuple[str, Pick | None]:
        if columns.is_heading(head, numbers):
            return "", None
        pixel, fields = columns.values("point photo x y", head, numbers), [*FIELD.finditer(head)]
        if len(fields) < 2:
            raise unexpected("point photo x y", head, numbers)
        point, photo = (photo_name(t.strip('"')) for t in (fields[0][0], head[fields[1].start() :]))
        return f"{point} in {photo}", Pick(point, photo, pixel, path.parent)

    lines = _named_columns(path, [_POINT, _PHOTO], len(PIXEL_AXES))
    return [pick for pick in read_list(path, row, repr, lines).values() if pick]


def read_positions(path: Path) -> Positions:
    """A pose list will do as well: its camera centres are taken."""
    columns = _Columns(LOCAL_AXES, GEODETIC_AXES)

    def row(head: str, numbers: list[str]) -> tuple[str, tuple[float, ...] | None]:
        if columns.is_heading(head, numbers):
            return "", None
        if len(numbers) == 7 and columns.axes == LOCAL_AXES:
            columns.settled = True
            return head, tuple(checked_pose([float(number) for number in numbers]).centre)
        values = columns.values("name x y z", head, numbers)
        if columns.axes == GEODETIC_AXES and (abs(values[0]) > 90 or abs(values[1]) > 360):
            raise InputError(
                f"{values[0]:g}, {values[1]:g} is no latitude and longitude in degrees"
            )
        return head, values

    lines = _named_columns(path, [f"{_POINT}|{_PHOTO}"], len(LOCAL_AXES))
    rows = {name: np.array(v) for name, v in read_list(path, row, repr, lines).items() if v}
    return Positions(
        rows, columns.axes == GEODETIC_AXES, path.name, columns.settled, columns.above_sea
    )


def _named_columns(path: Path, texts: list[str], axes: int) -> Iterator[tuple[int, str]]:
    """A file's lines. Under a spreadsheet's heading: only its `texts`, quoted, then its axes."""
    names: list[str] = []
    order, separator, plain = [], ",", False
    for number, line in numbered_lines(path):
        if line.startswith("#") or not FIELD.search(line):
            continue
        separator = separator if names else max(",;\t", key=line.count)
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if not names:
            names = [_bare(cell).strip() for cell in cells]
            found = [
                [i for i, n in enumerate(names) if re.fullmatch(k, n)] for k in (*texts, _AXIS)
            ]
            if [*map(len, found)] == [1] * len(texts) + [axes]:
                order = [column for columns in found for column in columns]
            # Already in the usual order: such rows may also be aligned, or separated in other ways.
            plain = order == [column for column, name in enumerate(names) if name]
        if plain and not _fills(cells, order):
            yield number, line
            continue
        if order and len(cells) > 1:
            if len(cells) <= max(order) or any(cells[len(names) :]):
                raise InputError(
                    f"{path}, line {number}: it has {len(cells)} values, and the heading has "
                    f"{len(names)}; decimals take a point, and text with a {separator!r} quotes"
                )
            if not all(cells[column].strip() for column in order):
                raise InputError(f"{path}, line {number}: a value is missing")
            quoted = [f'"{cells[column].strip()}"' for column in order[: len(texts)]]
            line = " ".join([*quoted, *(cells[column] for column in order[len(texts) :])])
        yield number, line


def _fills(cells: list[str], order: list[int]) -> bool:
    """Whether a row has a value in just these columns."""
    return [column for column, cell in enumerate(cells) if cell.strip()] == order


def _bare(heading: str) -> str:
    return re.sub(r"[(\[](m|px|deg|°)[)\]]", "", heading.lower())  # "Northing (m)"
