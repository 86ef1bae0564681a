"""Telling which kind of capture a path holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.capture.companions import with_companions
from wheresplat_mapping.capture.find import find_cloud, find_listing, find_splat
from wheresplat_mapping.capture.formats.cloud import SUFFIXES, Cloud, read_cloud
from wheresplat_mapping.capture.formats.splat import Splat, read_splat
from wheresplat_mapping.capture.listing import Listing
from wheresplat_mapping.capture.model import Capture
from wheresplat_mapping.capture.photo_folder import folder_of, photo_files


@dataclass(frozen=True, eq=False)
class BareSplat:
    """A splat with no photos."""

    splat: Splat
    listing: Listing | None  # its cameras


def read_capture(path: Path, camera: Camera | None = None) -> Capture:
    """Photos that came with poses. `camera` replaces the capture's own."""
    with naming_os_errors(path):
        found = read_given(path, camera, None, None)
    if not isinstance(found, Capture):
        raise InputError(f"{path} has no photos with poses")
    return found


def read_given(
    path: Path, camera: Camera | None, points: Path | None, splat: Path | None
) -> Capture | BareSplat | None:
    """None if there are no poses and no splat. The arguments replace the capture's own."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    listing, splat = find_listing(path, camera), splat or find_splat(path)
    if splat and points:
        raise InputError(f"the splat {splat} is not retrained, so a point cloud cannot seed it")
    if splat:
        return _beside_splat(path, listing, read_splat(splat))
    if listing:
        return replace(_photographed(path, listing), cloud=_cloud(path, listing, points))
    if points or path.suffix.lower() in SUFFIXES:
        raise InputError(
            f"the point cloud {points or path} needs photos with poses in its frame, "
            f"and {path} has none"
        )
    return None


@contextmanager
def naming_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None


def _photographed(path: Path, listing: Listing) -> Capture:
    if (capture := listing.with_photos()) is None:
        raise InputError(
            f"found none of the {len(listing.entries)} photos that {listing.source} lists, such "
            f"as {listing.entries[0].name}; put them in a folder named images, beside or above it"
        )
    return with_companions(capture, folder_of(path))


def _cloud(path: Path, listing: Listing, points: Path | None) -> Cloud | None:
    if not points and listing.cloud and listing.cloud[0].is_file():
        cloud = read_cloud(listing.cloud[0])
        return replace(cloud, points=listing.cloud[1].apply(cloud.points))
    points = points or find_cloud(folder_of(path))
    return read_cloud(points) if points else None


def _beside_splat(path: Path, listing: Listing | None, splat: Splat) -> Capture | BareSplat:
    # A splat named on its own stands for its renders, whatever photos lie near it.
    alone = path.samefile(splat.path)
    if listing and not alone and (capture := listing.with_photos()):
        return with_companions(capture, folder_of(path)).with_splat(splat)
    if not (listing or alone) and (path.is_file() or photo_files(path)):
        raise InputError(
            f"the photos in {path} have no poses in the frame of {splat.path}; "
            "add the cameras that it was trained with, or build from the splat alone"
        )
    return BareSplat(splat, listing)
