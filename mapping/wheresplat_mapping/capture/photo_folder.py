"""Matching the names that a model lists to the files in a folder."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wheresplat.lists import photo_name
from wheresplat.photos import find_files, is_photo

_EXAMPLES = 3  # names in a note
MASK_FOLDERS = re.compile(r"masks?(_\d+)?", re.IGNORECASE)
DEPTH_FOLDERS = re.compile(r"depths?(_\d+)?", re.IGNORECASE)
_NOT_A_PHOTO = re.compile(r"(camera_)?mask\.png|.+[._](mask|depth)\.png", re.IGNORECASE)


def photo_files(folder: Path) -> list[Path]:
    """The photos under a folder, without its masks and depth images."""
    return [
        path
        for path in find_files(folder)
        if is_photo(path)
        and not _NOT_A_PHOTO.fullmatch(path.name)
        and not any(
            MASK_FOLDERS.fullmatch(part) or DEPTH_FOLDERS.fullmatch(part)
            for part in path.relative_to(folder).parent.parts
        )
    ]


@dataclass(frozen=True)
class PhotoFolder:
    found: dict[str, Path]  # by listed name
    notes: tuple[str, ...]


def match_photos(folder: Path, names: Sequence[str]) -> PhotoFolder:
    files = {photo_name(path.relative_to(folder)): path for path in find_files(folder)}
    found = {name: files.pop(name) for name in names if name in files}
    # Windows and macOS ignore letter case, so models made there may differ from their files in it.
    by_folded = defaultdict(list)
    for name in files:
        by_folded[name.casefold()].append(name)
    for name in names:
        if name not in found and len(by_folded.get(name.casefold(), ())) == 1:
            found[name] = files.pop(by_folded.pop(name.casefold())[0])
    left_out = {
        f"photos listed in the model but missing from {folder}": [
            name for name in names if name not in found
        ],
        f"photos in {folder} with no pose in the model": [
            name for name, path in files.items() if is_photo(path)
        ],
        f"files in {folder} that are not photos": [
            name for name, path in files.items() if not is_photo(path)
        ],
    }
    return PhotoFolder(found, tuple(_note(*item) for item in left_out.items() if item[1]))


def _note(what: str, names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _EXAMPLES else ""
    return f"{what}: {len(names)} ({', '.join(names[:_EXAMPLES])}{more})"
