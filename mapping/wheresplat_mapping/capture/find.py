"""Finding a capture's poses, splat and point cloud among its files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.capture.formats import cloud
from wheresplat_mapping.capture.formats.splat import is_our_ply, is_splat
from wheresplat_mapping.capture.formats.text import start_of
from wheresplat_mapping.capture.listing import Listing
from wheresplat_mapping.capture.photo_folder import check_single, files_in, folder_of, subfolders
from wheresplat_mapping.capture.readers import cameras_json, colmap, pose_list, transforms
from wheresplat_mapping.capture.readers.cameras_json import cameras_beside, is_cameras, is_left_over
from wheresplat_mapping.capture.readers.colmap import MODEL_PARTS

_IMAGE = re.compile(rb"^([-+.\de]+\s+){9}\S", re.MULTILINE)  # a line of COLMAP's images.txt
# Other tools' starting points, some of them random, and no scan of the place.
_BY_PRODUCTS = ("points3d.ply", "input.ply")


class Reader(Protocol):
    """A module that reads one format of poses."""

    def find(self, path: Path) -> list[Path]:
        """The format's files in a folder, or the one that a named file stands for."""

    def read(self, folder: Path, files: Sequence[Path], camera: Camera | None) -> Listing:
        """One of the files found. `camera` replaces its own."""


READERS: tuple[Reader, ...] = (transforms, colmap, pose_list, cameras_json)  # by precedence


def find_listing(path: Path, camera: Camera | None) -> Listing | None:
    """None only if nothing there claims to hold poses."""
    if not path.is_dir() and path.name in MODEL_PARTS and not colmap.find(path):
        path = path.parent
    found = {reader: files for reader in READERS if (files := reader.find(path))}
    if not found:
        if path.is_dir():
            _refuse_partial_poses(path)
        return None
    reader = next(iter(found))
    listing = reader.read(folder_of(path), found.pop(reader), camera)
    found.pop(cameras_json, None)  # a splat's copy of the poses that it was trained on
    others = [file for files in found.values() for file in files]
    return listing.passing_over(others) if path.is_dir() else listing


def find_splat(path: Path) -> Path | None:
    if not path.is_dir() and is_splat(path):
        return path
    if not path.is_dir() and not is_cameras(path):
        return None
    folder = folder_of(path)
    splats = list(filter(is_splat, files_in(folder, ".ply")))
    if own := [splat for splat in splats if cameras_beside(splat) == path]:
        return own[0]
    splats = [splat for splat in splats if not is_left_over(cameras_beside(splat))]
    saved = sorted(
        folder.glob("point_cloud/iteration_*/point_cloud.ply"), key=lambda p: (len(str(p)), p)
    )
    check_single(splats, "splats", "choose one with --splat")
    return next(iter(splats or saved[-1:]), None)


def find_cloud(folder: Path) -> Path | None:
    files = [p for p in files_in(folder, *cloud.SUFFIXES) if p.name.lower() not in _BY_PRODUCTS]
    files = [p for p in files if not is_splat(p) and not is_our_ply(p)]  # an export is no scan
    check_single(files, "point clouds", "choose one with --points")
    return next(iter(files), None)


def _refuse_partial_poses(folder: Path) -> None:
    """Running SfM instead would silently give a map in another frame."""
    places = [folder, *(p for p in subfolders(folder) if p.name.lower() in ("sparse", "colmap"))]
    for place in places[1:]:
        places += [*subfolders(place), *place.glob("sparse/*/")]
    for place in places:
        # A cameras.txt beside the photos is only a camera; images.txt may list names.
        for name in MODEL_PARTS[: 2 if place == folder else None]:
            if (place / name).is_file():
                raise InputError(
                    f"{place} has only part of a COLMAP model: it needs cameras.txt and "
                    "images.txt, or cameras.bin and images.bin"
                )
    if (listed := folder / "images.txt").is_file() and _IMAGE.search(start_of(listed)):
        raise InputError(f"{listed} is part of a COLMAP model, and needs its cameras.txt")
    for place in subfolders(folder):
        if nested := transforms.find(place):
            raise InputError(f"{nested[0]} holds poses: give it in place of {folder}")
