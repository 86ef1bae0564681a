"""Finding the masks and depth images that go with photos, by their names."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from wheresplat.errors import InputError
from wheresplat.io.lists import photo_name
from wheresplat.io.photos import find_files, is_photo
from wheresplat_mapping.capture.model import Capture, DepthFile
from wheresplat_mapping.capture.photo_folder import (
    DEPTH_FOLDERS,
    MASK_FOLDERS,
    counted,
    files_in,
    subfolders,
    without_suffix,
)

_SHARED_MASKS = ("mask.png", "camera_mask.png")
_MASK_ENDINGS = (".mask.png", "_mask.png")


class Companions:
    """Those of some photos, given by name: in the capture's folder, in theirs and beside it."""

    def __init__(self, photos: Mapping[str, Path], folder: Path) -> None:
        name, path = next(iter(photos.items()))
        home = path.absolute().parents[name.count("/")]
        roots = [folder.absolute(), home]
        if home != roots[0] or home.name.lower() == "images":
            roots.insert(1, home.parent)
        self.masks, self.depths = _index(roots, MASK_FOLDERS), _index(roots, DEPTH_FOLDERS)
        shared = [
            p for root in roots for p in files_in(root, ".png") if p.name.lower() in _SHARED_MASKS
        ]
        shared += [self.masks.pop(k) for k in map(without_suffix, _SHARED_MASKS) if k in self.masks]
        self.shared_masks = tuple(dict.fromkeys(shared))
        self._pngs = {
            png.with_name(png.name.casefold()): png
            for place in {path.parent for path in photos.values()}
            for png in files_in(place, ".png")
        }

    def own_masks(self, name: str, path: Path) -> tuple[Path, ...]:
        beside = [f"{stem}{end}" for stem in (path.name, path.stem) for end in _MASK_ENDINGS]
        beside.append(f"dynamic_mask_{path.stem}.png")
        own = [self.masks[key] for key in _keys(name) if key in self.masks][:1]
        keys = (path.with_name(png.casefold()) for png in beside)
        return (*own, *(self._pngs[key] for key in keys if key in self._pngs))

    def all_masks(self, name: str, path: Path) -> tuple[Path, ...]:
        return *self.own_masks(name, path), *self.shared_masks

    def depth(self, name: str, path: Path) -> DepthFile | None:
        found = [self.depths[key] for key in _keys(name) if key in self.depths]
        found += filter(Path.is_file, [path.with_suffix(".depth.png")])
        return DepthFile(found[0]) if found else None


def with_companions(capture: Capture, folder: Path) -> Capture:
    found, first = Companions({p.name: p.path for p in capture.photos}, folder), capture.photos[0]
    masks, depths = found.masks, found.depths
    listed = {path.absolute() for photo in capture.photos for path in photo.masks}
    shared = [path for path in found.shared_masks if path not in listed]
    photos = [
        replace(
            p,
            masks=p.masks or found.own_masks(p.name, p.path),
            depth=p.depth or found.depth(p.name, p.path),
        )
        for p in capture.photos
    ]
    bare = [photo.name for photo in photos if not photo.masks]
    if masks and len(bare) == len(photos):
        raise InputError(
            f"no mask, such as {next(iter(masks.values()))}, is named after a photo: "
            f"the mask of {first.name} is {first.name}.png or {without_suffix(first.name)}.png"
        )
    notes = counted("photos with no mask of their own", bare if len(bare) < len(photos) else [])
    if depths and not any(photo.depth for photo in photos):
        notes.append(f"left out the depth images: none is named after a photo such as {first.name}")
    lost = [photo.name for photo in photos if photo.depth and not photo.depth.path.exists()]
    notes += counted("photos whose depth image is missing", lost)
    photos = [
        replace(p, masks=(*p.masks, *shared), depth=None if p.name in lost else p.depth)
        for p in photos
    ]
    return replace(capture, photos=tuple(photos), notes=(*capture.notes, *notes))


def _index(roots: list[Path], kind: re.Pattern[str]) -> dict[str, Path]:
    """The images in folders of this kind, by name without suffix or case. The first one wins."""
    index: dict[str, Path] = {}
    for folder in (sub for root in roots for sub in subfolders(root) if kind.fullmatch(sub.name)):
        for path in find_files(folder):
            if is_photo(path) or path.suffix.lower() in (".npy", ".exr"):
                name = without_suffix(photo_name(path.relative_to(folder))).casefold()
                index.setdefault(re.sub(r"(?<!camera)[._](mask|depth)$", "", name), path)
    return index


def _keys(photo: str) -> list[str]:
    """Under which a photo's companion may be in an index."""
    name = PurePosixPath(photo.casefold())
    names = [str(name), without_suffix(str(name))]
    if name.parts[0] in ("rgb", "images", "color") and len(name.parts) > 1:
        names += [spelling.partition("/")[2] for spelling in names]
    return names
