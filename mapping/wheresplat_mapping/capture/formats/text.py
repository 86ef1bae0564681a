"""Tables of numbers and JSON, with errors that say where."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry.pose import MAX_COORDINATE, Pose, check_coordinates
from wheresplat.io.lists import is_number, numbered_lines

_SEPARATORS = str.maketrans(',;|"', "    ")
_DECIMAL_COMMA = re.compile(r'\d,\d+"?[ \t;|]+"?[-+\d]|\d"?[ \t;|]+"?[-+]?\d+,\d|"[-+]?\d+,\d+"')
_ROTATION_TOLERANCE = 0.01  # between a matrix's largest and smallest stretch


def start_of(path: Path, length: int = 65_536) -> bytes:
    """Enough of a file to tell its format."""
    with path.open("rb") as file:
        return file.read(length)


def table_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The numbered rows of a table, from the first that starts with a number: no headings."""
    started = False
    for number, line in numbered_lines(path):
        line = line.partition("#")[0]
        fields = line.translate(_SEPARATORS).split()
        # A number alone is a count of the rows, or a title.
        if fields and (started := started or (len(fields) > 1 and is_number(fields[0]))):
            if "," in line and _DECIMAL_COMMA.search(line):
                raise InputError(f"{path}, line {number}: write decimals with a point, not a comma")
            yield number, fields


def read_table(path: Path, form: str, *, exact: bool) -> Floats:
    """The columns that `form` names. Unless `exact`, all rows may have the same further ones."""
    count = len(form.split())

    def rows() -> Iterator[list[float]]:
        width = count if exact else 0
        for number, fields in table_rows(path):
            width = width or max(len(fields), count)
            try:
                if len(fields) != width:
                    raise ValueError
                yield [float(field) for field in fields[:count]]
            except ValueError:
                more = "" if width == count else f" and {width - count} more values"
                found = " ".join(fields)[:80]
                raise InputError(
                    f"{path}, line {number}: expected '{form}'{more}, found {found!r}"
                ) from None

    table = np.fromiter(chain.from_iterable(rows()), float).reshape(-1, count)
    if not len(table):
        raise InputError(f"{path} has no lines of the form '{form}'")
    return table


def read_json(path: Path) -> Any:
    text = "\n".join(line for _, line in numbered_lines(path))
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Report a missing or ill-typed JSON value, or any InputError, with its place."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing") from None
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{place}: a value has the wrong type or shape ({error})") from None


def matrix_pose(matrix: Any) -> Pose:
    """A file's 3x4 or 4x4 matrix, rid of rounding and of a uniform scale on its rotation."""
    rows = np.array(matrix, float)
    if rows.shape not in ((3, 4), (4, 4)) or not np.isfinite(rows).all():
        raise InputError("expected a 3x4 or 4x4 matrix of finite numbers")
    check_coordinates(rows)
    if len(rows) == 4 and not np.allclose(rows[3, :3], 0, atol=1e-4):
        raise InputError("the matrix's last row is not 0 0 0 1; is it transposed?")
    left, stretches, right = np.linalg.svd(rows[:3, :3])
    if not stretches[2] > (1 - _ROTATION_TOLERANCE) * stretches[0]:
        raise InputError("the matrix is not a rotation and a translation")
    if np.linalg.det(left @ right) < 0:
        raise InputError("the matrix mirrors; poses must be in a right-handed frame")
    return Pose(left @ right, rows[:3, 3])


def checked_scale(value: Any) -> float:
    if not 1 / MAX_COORDINATE < float(value) < MAX_COORDINATE:
        raise InputError(f"the scale must be positive and of a plausible size, not {value}")
    return float(value)
