"""Finding a capture's photos, and matching the names that it lists to them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wheresplat.errors import InputError
from wheresplat.io.lists import photo_name
from wheresplat.io.photos import find_files, is_photo

MASK_FOLDERS = re.compile(r"masks?(_\d+)?", re.IGNORECASE)
DEPTH_FOLDERS = re.compile(r"depths?(_\d+)?", re.IGNORECASE)
_NOT_A_PHOTO = re.compile(
    r"((camera_)?mask|dynamic_mask_.+|.+[._]mask|.+\.depth)\.png", re.IGNORECASE
)
_PHOTO_FOLDERS = ("images", "input", "photos", "rgb", "color", "images_2", "images_4", "images_8")
_OWN_FILES = (".txt", ".json", ".yaml", ".bin", ".ply")  # parts of a capture, and no junk
_EXAMPLES = 3  # names in a note


def folder_of(capture: Path) -> Path:
    return capture if capture.is_dir() else capture.parent


def photo_files(folder: Path) -> list[Path]:
    """The photos under a folder, without its masks and depth images."""
    return [
        path
        for path in find_files(folder)
        if is_photo(path) and not _is_companion(path.relative_to(folder))
    ]


def photo_subfolders(folder: Path) -> list[Path]:
    """Those with a usual name for photos, likeliest first."""
    children = subfolders(folder)
    return [child for name in _PHOTO_FOLDERS for child in children if child.name.lower() == name]


def subfolders(folder: Path) -> list[Path]:
    """Leaves out those that are hidden or cannot be read."""
    names = sorted(next(os.walk(folder), ("", [], []))[1])
    children = (folder / name for name in names if not name.startswith("."))
    return [child for child in children if os.access(child, os.R_OK | os.X_OK)]


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """The folder's own visible files of these kinds."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
    )


def check_single(paths: Sequence[Path], what: str, advice: str) -> None:
    if len(paths) > 1:
        raise InputError(f"found several {what} ({', '.join(map(str, paths))}); {advice}")


@dataclass(frozen=True)
class PhotoFolder:
    found: dict[str, Path]  # by listed name
    notes: tuple[str, ...]
    left_out: dict[str, str]


def match_photos(folder: Path, names: Sequence[str]) -> PhotoFolder:
    files = {photo_name(path.relative_to(folder)): path for path in find_files(folder)}
    found = {name: files.pop(name) for name in names if name in files}
    files = {name: path for name, path in files.items() if not _is_companion(Path(name))}
    # Windows and macOS ignore letter case, and some formats leave out the suffix.
    spellings: tuple[Callable[[str], str], ...] = (str, without_suffix)
    for spelling in spellings:
        spelled = defaultdict(list)
        for name in (name for name, path in files.items() if is_photo(path)):
            spelled[spelling(name).casefold()].append(name)
        for name in names:
            if name not in found and len(spelled.get(name.casefold(), ())) == 1:
                found[name] = files.pop(spelled.pop(name.casefold())[0])
    missing = [name for name in names if name not in found]
    unposed = [name for name, path in files.items() if is_photo(path)]
    junk = [n for n, path in files.items() if not is_photo(path) and path.suffix not in _OWN_FILES]
    notes = (
        *counted(f"photos listed but missing from {folder}", missing),
        *counted(f"photos in {folder} with no pose", unposed),
        *counted(f"files in {folder} that are not photos", junk),
    )
    left_out = dict.fromkeys(missing, "its file is missing")
    return PhotoFolder(found, notes, left_out | dict.fromkeys(unposed, "it has no pose"))


def without_suffix(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def counted(what: str, names: Sequence[str]) -> list[str]:
    """A note with a few of the names, unless there are none."""
    more = ", ..." if len(names) > _EXAMPLES else ""
    return [f"{what}: {len(names)} ({', '.join(names[:_EXAMPLES])}{more})"] if names else []


def _is_companion(relative: Path) -> bool:
    return bool(_NOT_A_PHOTO.fullmatch(relative.name)) or any(
        MASK_FOLDERS.fullmatch(part) or DEPTH_FOLDERS.fullmatch(part)
        for part in relative.parent.parts
    )
