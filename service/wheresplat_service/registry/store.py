"""Map files on disk: finding them, and replacing them atomically."""

import asyncio
import contextlib
import os
import re
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from starlette.exceptions import HTTPException

from wheresplat.errors import InputError

SUFFIX = ".wsmap"
UPLOAD = ".upload-{}.partial"
NEW_NAME = r"\w([\w .()+-]{0,58}[\w)])?"  # a safe file name on every system


@dataclass(frozen=True)
class MapFile:
    path: Path
    stamp: tuple[int, int, int]  # changes when the file does

    @staticmethod
    def at(path: Path) -> "MapFile":
        status = path.stat()
        return MapFile(path, (status.st_ino, status.st_size, status.st_ctime_ns))


def find_maps(sources: Sequence[Path]) -> dict[str, MapFile]:
    """By name. Of two with one name, the first."""
    found: dict[str, MapFile] = {}
    for path in _paths(sources):
        with contextlib.suppress(OSError):
            found.setdefault(path.stem, MapFile.at(path))
    return found


def check_sources(sources: Sequence[Path]) -> None:
    for source in sources:
        if not os.access(source, os.R_OK):
            problem = "cannot be read" if os.path.lexists(source) else "does not exist"
            raise InputError(f"{source} {problem}")
    named: dict[str, Path] = {}
    for path in _paths(sources):
        if (other := named.setdefault(path.stem, path)).resolve() != path.resolve():
            raise InputError(f"{other} and {path} would both be the map {path.stem!r}: rename one")


def new_path(sources: Sequence[Path], name: str) -> Path:
    if not re.fullmatch(NEW_NAME, name):
        raise InputError(
            "a map's name is up to 60 letters, digits, spaces and _.()+-, "
            "and starts and ends with a letter or digit"
        )
    for source in sources:
        if source.is_dir():
            return source / (name + SUFFIX)
    raise HTTPException(409, "the server was given no folder, so it has no place for a new map")


@contextlib.asynccontextmanager
async def receiving(chunks: AsyncIterator[bytes], path: Path) -> AsyncIterator[Path]:
    """The chunks in a hidden file beside `path`, which is deleted unless it is published."""
    upload = path.resolve().with_name(UPLOAD.format(secrets.token_hex(8)))
    try:
        with upload.open("xb") as file:
            if path.exists():
                upload.chmod(path.stat().st_mode)  # a private file stays private
            async for chunk in chunks:
                await asyncio.to_thread(file.write, chunk)
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
        yield upload
    finally:
        with contextlib.suppress(OSError):
            upload.unlink()


def publish(upload: Path, path: Path) -> MapFile:
    upload.replace(path.resolve())  # through a link, not over it
    return MapFile.at(path)


def clear_uploads(sources: Sequence[Path]) -> None:
    """Delete what a killed server left."""
    folders = {path.resolve().parent for path in _paths(sources)}
    for folder in folders | {source for source in sources if source.is_dir()}:
        for upload in folder.glob(UPLOAD.format("*")):
            with contextlib.suppress(OSError):
                upload.unlink()


def _paths(sources: Sequence[Path]) -> list[Path]:
    paths = []
    for source in sources:
        if source.is_dir():
            paths += sorted(p for p in source.glob("[!.]*") if p.suffix.lower() == SUFFIX)
        else:
            paths.append(source)
    return paths
