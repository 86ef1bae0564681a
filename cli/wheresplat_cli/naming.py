"""The photos that the command line means, each under a name of its own."""

import os
from collections.abc import Container, Sequence
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.io.lists import photo_name
from wheresplat.io.photos import find_photos
from wheresplat_cli.terminal import note


def name_photos(given: Sequence[Path], listed: Container[str]) -> dict[str, Path]:
    """A name is relative to the folder given. A file takes the longest end of its path that is
    `listed`, or else its own name. If two would share a name, all start from a common folder."""
    photos: dict[Path, tuple[str, Path]] = {}
    for argument in given:
        for name, path in _photos_at(argument, listed):
            photos.setdefault(path.parent.resolve() / path.name, (name, path))
    if len(named := dict(photos.values())) == len(photos):
        return named
    root = os.path.commonpath([place.parent for place in photos])
    named = {}
    for place, (_, path) in photos.items():
        if (twin := named.setdefault(photo_name(place.relative_to(root)), path)) != path:
            raise InputError(f"{twin} and {path} are two spellings of one name; rename one")
    note(f"Some photos share a name, so all names are relative to {root}")
    return named


def _photos_at(argument: Path, listed: Container[str]) -> list[tuple[str, Path]]:
    if not argument.exists():
        raise InputError(f"{argument} does not exist")
    if argument.is_dir():
        if not (paths := find_photos(argument)):
            raise InputError(f"there are no photos in {argument}")
        return [(photo_name(path.relative_to(argument)), path) for path in paths]
    parts = argument.absolute().parts
    ends = [photo_name(Path(*parts[start:])) for start in range(len(parts))]
    return [(next((end for end in ends if end in listed), ends[-1]), argument)]
