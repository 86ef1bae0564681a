"""Finding a capture's poses, splat and point cloud among its files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.capture import pose_list
from wheresplat_mapping.capture.cameras_json import cameras_beside, is_exported, list_cameras_json
from wheresplat_mapping.capture.colmap import find_models, list_colmap
from wheresplat_mapping.capture.formats import cloud
from wheresplat_mapping.capture.formats.splat import is_our_ply, is_splat
from wheresplat_mapping.capture.listing import Listing
from wheresplat_mapping.capture.photo_folder import files_in, photo_files, subfolders
from wheresplat_mapping.capture.transforms import list_transforms

_SNIFFED_BYTES = 65_536
_MAIN_TRANSFORMS = ("transforms.json", "transforms_train.json")
_MODEL_PARTS = ("images.bin", "cameras.bin", "images.txt", "cameras.txt")
_VIEW = re.compile(rb"^([-+.\de]+\s+){9}\S", re.MULTILINE)  # a line of COLMAP's images.txt
# Other tools' starting points, some of them random, and no survey of the place.
_BY_PRODUCTS = ("points3d.ply", "input.ply")


def find_listing(path: Path, camera: Camera | None) -> Listing | None:
    """None only if nothing there claims to hold poses."""
    if path.is_dir():
        return _in_folder(path, camera)
    if path.name in _MODEL_PARTS:
        models = [model for model in find_models(path.parent) if model.parent == path.parent]
        return (
            list_colmap(path.parent, models, camera) if models else _in_folder(path.parent, camera)
        )
    if path.suffix.lower() == ".json":
        return (list_cameras_json if _is_cameras(path) else list_transforms)(path, camera)
    if path.suffix.lower() in pose_list.SUFFIXES:
        return pose_list.list_poses(path, camera)
    if is_splat(path):
        own = [cameras_beside(path), path.with_name("cameras.json")]
        if path.absolute().parent.name.startswith("iteration_"):  # INRIA's output folder
            own.append(path.absolute().parent.parent.parent / "cameras.json")
        return next((list_cameras_json(file, camera) for file in own if file.is_file()), None)
    return None


def find_splat(path: Path) -> Path | None:
    if not path.is_dir() and is_splat(path):
        return path
    if not path.is_dir() and not (path.suffix.lower() == ".json" and _is_cameras(path)):
        return None
    folder = path if path.is_dir() else path.parent
    splats = list(filter(is_splat, files_in(folder, ".ply")))
    if own := [splat for splat in splats if cameras_beside(splat) == path]:
        return own[0]
    splats = [splat for splat in splats if not _is_left_over(cameras_beside(splat))]
    saved = sorted(
        folder.glob("point_cloud/iteration_*/point_cloud.ply"), key=lambda p: (len(str(p)), p)
    )
    return _only(splats or saved[-1:], "splats", "choose one with --splat")


def find_cloud(folder: Path) -> Path | None:
    files = [p for p in files_in(folder, *cloud.SUFFIXES) if p.name.lower() not in _BY_PRODUCTS]
    files = [p for p in files if not is_splat(p) and not is_our_ply(p)]  # an export is no survey
    return _only(files, "point clouds", "choose one with --points")


def _in_folder(folder: Path, camera: Camera | None) -> Listing | None:
    jsons, models = files_in(folder, ".json"), find_models(folder)
    transforms, lists = list(filter(_is_transforms, jsons)), pose_list.find_pose_lists(folder)
    main = [path for name in _MAIN_TRANSFORMS for path in transforms if path.name.lower() == name]
    cameras = [path for path in jsons if _is_cameras(path) and not _is_left_over(path)]
    advice = "give the one to use in place of the folder"
    if chosen := _only(main[:1] or transforms, "files of poses", advice):
        listing = list_transforms(chosen, camera)
    elif models:
        listing, models = list_colmap(folder, models, camera), []
    elif chosen := _only(lists or cameras, "files of poses", advice):
        listing = (pose_list.list_poses if lists else list_cameras_json)(chosen, camera)
    else:
        _refuse_partial_poses(folder)
        return None
    others = [path for path in (*transforms, *models, *lists) if path != listing.source]
    notes = [f"left out the poses in {path} for those in {listing.source}" for path in others]
    return replace(listing, notes=(*notes, *listing.notes))


def _refuse_partial_poses(folder: Path) -> None:
    """Recovering poses instead would silently give a map in another frame."""
    places = [folder, *(p for p in subfolders(folder) if p.name.lower() in ("sparse", "colmap"))]
    for place in places[1:]:
        places += [*subfolders(place), *place.glob("sparse/*/")]
    for place in places:
        # A cameras.txt beside the photos is only a camera; images.txt may list names.
        for name in _MODEL_PARTS[: 2 if place == folder else None]:
            if (place / name).is_file():
                raise InputError(
                    f"{place} has only part of a COLMAP model: it needs cameras.txt and "
                    "images.txt, or cameras.bin and images.bin"
                )
    if (listed := folder / "images.txt").is_file() and _VIEW.search(_start(listed)):
        raise InputError(f"{listed} is part of a COLMAP model, and needs its cameras.txt")
    for place in subfolders(folder):
        if nested := list(filter(_is_transforms, files_in(place, ".json"))):
            raise InputError(f"{nested[0]} holds poses: give it in place of {folder}")


def _is_transforms(path: Path) -> bool:
    return path.name.lower().startswith("transforms") or b'"transform_matrix"' in _start(path)


def _is_cameras(path: Path) -> bool:
    return path.name.lower().endswith("cameras.json") or b'"img_name"' in _start(path)


def _is_left_over(cameras: Path) -> bool:
    """An export saved into a capture's folder must not take the place of its photos."""
    return is_exported(cameras) and cameras.is_file() and bool(photo_files(cameras.parent))


def _start(path: Path) -> bytes:
    return pose_list.start_of(path, _SNIFFED_BYTES)


def _only(paths: Sequence[Path], what: str, advice: str) -> Path | None:
    if len(paths) > 1:
        raise InputError(f"found several {what} ({', '.join(map(str, paths))}); {advice}")
    return paths[0] if paths else None
