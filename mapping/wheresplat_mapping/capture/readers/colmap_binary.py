"""COLMAP's cameras.bin and images.bin. No count in them is trusted beyond the file's length."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.geometry.camera import MODELS
from wheresplat.io.lists import checked_pose, photo_name
from wheresplat_mapping.capture.listing import ColmapImage

_Record = TypeVar("_Record")

_MODEL_BY_ID = dict(enumerate([*MODELS, "EQUIRECTANGULAR"]))
_MIN_RECORD_BYTES = 40
_MAX_NAME_BYTES = 4096
_POINT_BYTES = 24
_DAMAGED = "the file is truncated or is not a COLMAP binary model"


def read_cameras(path: Path) -> list[tuple[int, Camera]]:
    return list(_records(path, _camera))


def read_images(path: Path) -> list[ColmapImage]:
    return list(_records(path, _image))


class _Reader:
    def __init__(self, file: BinaryIO, length: int) -> None:
        self._file, self._length = file, length

    @property
    def remaining(self) -> int:
        return self._length - self._file.tell()

    def unpack(self, layout: str) -> tuple[Any, ...]:
        size = struct.calcsize(layout)
        if size > self.remaining:
            raise InputError(_DAMAGED)
        return struct.unpack(layout, self._file.read(size))

    def skip(self, size: int) -> None:
        if size > self.remaining:
            raise InputError(_DAMAGED)
        self._file.seek(size, 1)

    def name(self) -> str:
        start = self._file.tell()
        name, terminator, _ = self._file.read(_MAX_NAME_BYTES).partition(b"\0")
        if not (name and terminator):
            raise InputError(_DAMAGED)
        self._file.seek(start + len(name) + 1)
        try:
            return name.decode()
        except UnicodeDecodeError:
            raise InputError(f"the name {name[:60]!r} is not UTF-8") from None


def _records(path: Path, read_record: Callable[[_Reader], _Record]) -> Iterator[_Record]:
    with path.open("rb") as file:
        reader, place = _Reader(file, path.stat().st_size), str(path)
        try:
            (count,) = reader.unpack("<Q")
            if count * _MIN_RECORD_BYTES > reader.remaining:
                raise InputError(_DAMAGED)
            for index in range(count):
                place = f"{path}, record {index + 1} of {count}"
                yield read_record(reader)
            if reader.remaining:
                raise InputError("more data follows, so this is not a COLMAP binary model")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None


def _camera(reader: _Reader) -> tuple[int, Camera]:
    camera_id, model_id, width, height = reader.unpack("<IiQQ")
    if model_id not in _MODEL_BY_ID:
        raise InputError(f"unknown camera model id {model_id}")
    model = _MODEL_BY_ID[model_id]
    params = reader.unpack(f"<{len(MODELS.get(model, '').split())}d")
    # Through text, which is exact, so that both kinds of model meet the same checks.
    return camera_id, Camera.parse(" ".join(map(str, [model, width, height, *params])))


def _image(reader: _Reader) -> ColmapImage:
    _, *pose, camera_id = reader.unpack("<I7dI")
    name = reader.name()
    (points,) = reader.unpack("<Q")
    reader.skip(points * _POINT_BYTES)
    return ColmapImage(photo_name(name), camera_id, checked_pose(pose))
