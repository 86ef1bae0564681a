"""What a file of poses lists, and how that becomes a capture once the photos are found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.io.photos import is_photo, photo_size
from wheresplat_mapping.capture.model import Capture, DepthFile, PosedPhoto
from wheresplat_mapping.capture.photo_folder import PhotoFolder, check_single, match_photos


@dataclass(frozen=True, eq=False)
class ColmapImage:
    """A photo as a COLMAP model lists it, before its file is found."""

    name: str
    camera_id: int
    cam_from_world: Pose


@dataclass(frozen=True, eq=False)
class Entry:
    name: str  # relative to the folder of photos, perhaps without a suffix
    camera: Camera | Callable[[int, int], Camera]  # the latter if it needs the photo's size
    cam_from_world: Pose
    masks: tuple[Path, ...] = ()
    depth: DepthFile | None = None

    def camera_for(self, width: int, height: int) -> Camera:
        if isinstance(self.camera, Camera):
            return self.camera.fitted_to(width, height)
        return self.camera(width, height)


@dataclass(frozen=True, eq=False)
class Listing:
    source: Path
    entries: Sequence[Entry]
    places: Sequence[Path]  # folders that may hold the photos, likeliest first
    notes: Sequence[str] = ()
    cloud: tuple[Path, Pose] | None = None  # a point cloud that it names, and world_from_cloud

    def __post_init__(self) -> None:
        if not self.entries:
            raise InputError(f"{self.source} lists no images")
        name, count = Counter(entry.name for entry in self.entries).most_common(1)[0]
        if count > 1:
            raise InputError(f"{self.source} lists {name} {count} times")

    def passing_over(self, files: Sequence[Path]) -> Listing:
        """With a note on each of these files of poses but its own."""
        others = (path for path in files if path != self.source)
        notes = (f"left out the poses in {path} for those in {self.source}" for path in others)
        return replace(self, notes=(*self.notes, *notes))

    def with_photos(self) -> Capture | None:
        """None if none of the photos can be found."""
        if (matched := self._find_photos()) is None:
            return None
        entries = sorted(self.entries, key=lambda entry: entry.name)
        photos = [_posed(e, matched.found[e.name]) for e in entries if e.name in matched.found]
        return Capture(tuple(photos), (*self.notes, *matched.notes), matched.left_out)

    def _find_photos(self) -> PhotoFolder | None:
        """The likeliest folder that has over half of the photos, or else the fullest.

        Not always the fullest: photos deleted from images/ may linger in a downscaled copy.
        """
        best, names = None, sorted(entry.name for entry in self.entries)
        for place in filter(Path.is_dir, dict.fromkeys(self.places)):
            matched = match_photos(place, names)
            if len(matched.found) > (len(best.found) if best else 0):
                best = matched
            if len(matched.found) > len(names) / 2:
                break
        return best


def only_listing(files: Sequence[Path]) -> Path:
    check_single(files, "files of poses", "give the one to use in place of the folder")
    return files[0]


def _posed(entry: Entry, path: Path) -> PosedPhoto:
    size = photo_size(path)
    whole = is_photo(Path(entry.name)) or PurePosixPath(entry.name).name == path.name
    name = entry.name if whole else entry.name + path.suffix
    try:
        camera = entry.camera_for(*size)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return PosedPhoto(name, path, camera, entry.cam_from_world, entry.masks, entry.depth)
