"""PLY files, as far as their elements have rows of a fixed size: points, but not faces."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wheresplat.errors import InputError

_MAX_HEADER_BYTES = 100_000
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8", "int64": "i8", "uint64": "u8", "float16": "f2"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}  # such as uint8


@dataclass(frozen=True, eq=False)
class Ply:
    comments: list[str]
    elements: dict[str, NDArray[Any]]  # structured arrays


def read_ply(path: Path, *, header_only: bool = False) -> Ply:
    """With `header_only`, each element has its type but no rows."""
    try:
        if not path.is_file():
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        with path.open("rb") as file:
            encoding, comments, layout = _read_header(file)
            elements = {
                name: _read_rows(file, encoding, 0 if header_only else count, row)
                for name, count, row in layout
            }
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a valid PLY file: {error}") from None
    if "vertex" not in elements:
        raise InputError(f"{path} has no vertices")
    return Ply(comments, elements)


def encode_ply(columns: dict[str, NDArray[Any]], comments: list[str]) -> bytes:
    """Vertices with these properties, in binary."""
    kinds = {name: column.dtype.str[1:] for name, column in columns.items()}
    table = np.rec.fromarrays(list(columns.values()), [(n, f"<{k}") for n, k in kinds.items()])
    spellings = {kind: spelling for spelling, kind in _TYPES.items()}
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment}" for comment in comments),
        f"element vertex {len(table)}",
        *(f"property {spellings[kind]} {name}" for name, kind in kinds.items()),
        "end_header\n",
    ]
    return "\n".join(header).encode() + table.tobytes()


def _read_header(file: BinaryIO) -> tuple[str, list[str], list[tuple[str, int, np.dtype[Any]]]]:
    if file.readline(16).strip().removeprefix(b"\xef\xbb\xbf") != b"ply":
        raise ValueError("it does not start with 'ply'")
    encoding, comments, fixed = "", [], True
    layout: list[tuple[str, int, list[tuple[str, str]]]] = []
    while (line := file.readline(_MAX_HEADER_BYTES)).strip() != b"end_header":
        if not line or file.tell() > _MAX_HEADER_BYTES:
            raise ValueError("its header does not end")
        match line.decode(errors="replace").split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["comment", *words]:
                comments.append(" ".join(words))
            case ["element", name, count] if fixed:
                layout.append((name, int(count), []))
            case ["property", "list", *_] if fixed:
                layout, fixed = layout[:-1], False
            case ["property", kind, name] if fixed and encoding:
                if kind not in _TYPES:
                    raise ValueError(f"the type {kind} of {name} is not a number's")
                layout[-1][2].append((name, _BYTE_ORDERS[encoding] + _TYPES[kind]))
    if not encoding:
        raise ValueError("its header names no known format")
    return encoding, comments, [(name, count, np.dtype(row)) for name, count, row in layout if row]


def _read_rows(file: BinaryIO, encoding: str, count: int, row: np.dtype[Any]) -> NDArray[Any]:
    remaining = os.fstat(file.fileno()).st_size - file.tell()
    if count == 0:
        return np.empty(0, row)
    if 0 < count * (1 if encoding == "ascii" else row.itemsize) <= remaining:
        if encoding != "ascii":
            return np.fromfile(file, row, count)
        rows = np.loadtxt(islice(filter(bytes.strip, file), count), row, ndmin=1)
        if len(rows) == count:
            return rows
    raise ValueError(f"it is cut short of its {count} rows")
