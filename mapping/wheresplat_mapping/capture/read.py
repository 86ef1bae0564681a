"""Telling which kind of capture a path holds."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.capture.companions import with_companions
from wheresplat_mapping.capture.find import find_cloud, find_listing, find_splat
from wheresplat_mapping.capture.formats.cloud import SUFFIXES, Cloud, read_cloud
from wheresplat_mapping.capture.formats.splat import Splat, read_splat
from wheresplat_mapping.capture.frames import Capture
from wheresplat_mapping.capture.listing import Listing
from wheresplat_mapping.capture.photo_folder import files_in, photo_files
from wheresplat_mapping.capture.renders import render_capture
from wheresplat_mapping.progress import Progress, silent


def read_capture(
    path: Path,
    camera: Camera | None = None,
    *,
    scratch: Path | None = None,
    progress: Progress = silent,
    points: Path | None = None,
    splat: Path | None = None,
) -> Capture:
    """The posed photos at a path. `camera`, `points` and `splat` replace the capture's own.

    Video frames and renders go in `scratch`. Without it, the photos must be there and have poses.
    """
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        listing, splat = find_listing(path, camera), splat or find_splat(path)
        if splat and points:
            raise InputError(f"the splat {splat} is not retrained, so a point cloud cannot seed it")
        if splat:
            return _with_splat(path, listing, read_splat(splat), camera, scratch, progress)
        if listing:
            return replace(_photographed(path, listing), cloud=_cloud(path, listing, points))
        if points or path.suffix.lower() in SUFFIXES:
            raise InputError(
                f"the point cloud {points or path} needs photos with poses in its frame, "
                f"and {path} has none"
            )
        return _recovered(path, camera, scratch, progress)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None


def _photographed(path: Path, listing: Listing) -> Capture:
    if (capture := listing.with_photos()) is None:
        raise InputError(
            f"found none of the {len(listing.entries)} photos that {listing.source} lists, such "
            f"as {listing.entries[0].name}; put them in a folder named images, beside or above it"
        )
    return with_companions(capture, _folder(path))


def _cloud(path: Path, listing: Listing, points: Path | None) -> Cloud | None:
    if not points and listing.cloud and listing.cloud[0].is_file():
        cloud = read_cloud(listing.cloud[0])
        return replace(cloud, points=listing.cloud[1].apply(cloud.points))
    points = points or find_cloud(_folder(path))
    return read_cloud(points) if points else None


def _with_splat(
    path: Path,
    listing: Listing | None,
    splat: Splat,
    camera: Camera | None,
    scratch: Path | None,
    progress: Progress,
) -> Capture:
    # A splat named on its own stands for its renders, whatever photos lie near it.
    alone = path.samefile(splat.path)
    if listing and not alone and (capture := listing.with_photos()):
        capture = with_companions(capture, _folder(path))
    elif not (listing or alone) and (path.is_file() or photo_files(path)):
        raise InputError(
            f"the photos in {path} have no poses in the frame of {splat.path}; "
            "add the cameras that it was trained with, or build from the splat alone"
        )
    else:
        capture = render_capture(splat, listing, camera, _needed(scratch, path), progress)
    notes = (*capture.notes, *splat.notes, f"adopting the splat {splat.path}, without training")
    return replace(capture, notes=notes, splat=splat, units=splat.units)


def _recovered(
    path: Path, camera: Camera | None, scratch: Path | None, progress: Progress
) -> Capture:
    scratch = _needed(scratch, path)
    from wheresplat_mapping.sfm import recover_capture  # which loads pycolmap

    capture = with_companions(recover_capture(path, camera, scratch, progress), _folder(path))
    capture = replace(capture, recovered=True)
    if path.is_dir() and (clouds := files_in(path, *SUFFIXES)):
        names = ", ".join(map(str, clouds))
        note = f"left out {names}: a point cloud needs photos with poses in its frame"
        return replace(capture, notes=(*capture.notes, note))
    return capture


def _needed(scratch: Path | None, path: Path) -> Path:
    if scratch is None:
        raise InputError(f"{path} has no photos with poses")
    return scratch


def _folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent
