"""Finding the masks and depth images that go with photos, by their names."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from wheresplat.errors import InputError
from wheresplat.lists import photo_name
from wheresplat.photos import find_files, is_photo
from wheresplat_mapping.capture.frames import Capture, DepthFile, Frame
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


def with_companions(capture: Capture, folder: Path) -> Capture:
    """Look in the capture's folder, in the folder of photos and beside it."""
    first = capture.frames[0]
    photos = first.path.absolute().parents[first.name.count("/")]
    roots = [folder.absolute(), photos]
    if photos != roots[0] or photos.name.lower() == "images":
        roots.insert(1, photos.parent)
    masks, depths = _index(roots, MASK_FOLDERS), _index(roots, DEPTH_FOLDERS)
    listed = {path.absolute() for frame in capture.frames for path in frame.masks}
    shared = [
        p for root in roots for p in files_in(root, ".png") if p.name.lower() in _SHARED_MASKS
    ]
    shared += [masks.pop(key) for key in map(without_suffix, _SHARED_MASKS) if key in masks]
    shared = [path for path in dict.fromkeys(shared) if path not in listed]
    folders = {frame.path.parent for frame in capture.frames}
    pngs = {
        p.with_name(p.name.casefold()): p for folder in folders for p in files_in(folder, ".png")
    }
    frames = [_with_own(frame, masks, depths, pngs) for frame in capture.frames]
    bare = [frame.name for frame in frames if not frame.masks]
    if masks and len(bare) == len(frames):
        raise InputError(
            f"no mask, such as {next(iter(masks.values()))}, is named after a photo: "
            f"the mask of {first.name} is {first.name}.png or {without_suffix(first.name)}.png"
        )
    notes = counted("photos with no mask of their own", bare if len(bare) < len(frames) else [])
    if depths and not any(frame.depth for frame in frames):
        notes.append(f"left out the depth images: none is named after a photo such as {first.name}")
    lost = [frame.name for frame in frames if frame.depth and not frame.depth.path.exists()]
    notes += counted("photos whose depth image is missing", lost)
    frames = [
        replace(f, masks=(*f.masks, *shared), depth=None if f.name in lost else f.depth)
        for f in frames
    ]
    return replace(capture, frames=tuple(frames), notes=(*capture.notes, *notes))


def _index(roots: list[Path], kind: re.Pattern[str]) -> dict[str, Path]:
    """The images in folders of this kind, by name without suffix or case. The first one wins."""
    index: dict[str, Path] = {}
    for folder in (sub for root in roots for sub in subfolders(root) if kind.fullmatch(sub.name)):
        for path in find_files(folder):
            if is_photo(path) or path.suffix.lower() in (".npy", ".exr"):
                name = without_suffix(photo_name(path.relative_to(folder))).casefold()
                index.setdefault(re.sub(r"(?<!camera)[._](mask|depth)$", "", name), path)
    return index


def _with_own(
    frame: Frame, masks: dict[str, Path], depths: dict[str, Path], pngs: dict[Path, Path]
) -> Frame:
    name, path = PurePosixPath(frame.name.casefold()), frame.path
    names = [str(name), without_suffix(str(name))]
    if name.parts[0] in ("rgb", "images", "color") and len(name.parts) > 1:
        names += [spelling.partition("/")[2] for spelling in names]
    beside = [f"{stem}{end}" for stem in (path.name, path.stem) for end in _MASK_ENDINGS]
    beside.append(f"dynamic_mask_{path.stem}.png")
    own = [masks[n] for n in names if n in masks][:1]
    own += [pngs[key] for n in beside if (key := path.with_name(n.casefold())) in pngs]
    depth = [depths[n] for n in names if n in depths]
    depth += filter(Path.is_file, [path.with_suffix(".depth.png")])
    return replace(
        frame,
        masks=frame.masks or tuple(own),
        depth=frame.depth or (DepthFile(depth[0]) if depth else None),
    )
