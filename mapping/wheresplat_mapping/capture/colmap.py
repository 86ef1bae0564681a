"""A folder of photos with a COLMAP model.

Only the cameras and images files are read. COLMAP repeats in the latter each pose that its rigs and
frames imply, and the map triangulates its own points.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.photos import photo_size
from wheresplat_mapping.capture import colmap_binary, colmap_text
from wheresplat_mapping.capture.frames import Capture, Frame, View
from wheresplat_mapping.capture.photo_folder import PhotoFolder, match_photos

_MAX_DEPTH = 4  # folders from the capture down to a model
_PHOTO_FOLDERS = ("images", "input", "photos", "rgb", "images_2", "images_4", "images_8")


def find_models(folder: Path) -> list[Path]:
    """The images.bin or images.txt of each model under a folder, shallowest first."""
    models, level = [], [folder]
    for _ in range(_MAX_DEPTH + 1):
        for place in level:
            files = (place / "images.bin", place / "images.txt")
            models += [f for f in files if f.is_file() and f.with_stem("cameras").is_file()][:1]
        level = [child for place in level for child in _subfolders(place)]
    return models


def read_colmap(folder: Path, models: Sequence[Path], camera: Camera | None) -> Capture:
    """Read the model that has the most images."""
    listed = {model: _read_views(model) for model in models}
    model = max(listed, key=lambda model: len(listed[model]))
    views = sorted(listed.pop(model), key=lambda view: view.name)
    if not views:
        raise InputError(f"{model} lists no images")
    cameras = {view.camera_id: camera for view in views} if camera else _read_cameras(model, views)
    photos = _find_photos(folder, model, [view.name for view in views])
    frames = tuple(
        _frame(view, photos.found[view.name], cameras[view.camera_id])
        for view in views
        if view.name in photos.found
    )
    notes = [
        f"left out the model in {other.parent} ({len(left)} images) "
        f"for the one in {model.parent} ({len(views)})"
        for other, left in listed.items()
    ]
    return Capture(frames, (*notes, *photos.notes))


def _read_views(model: Path) -> list[View]:
    views = (colmap_binary.read_views if model.suffix == ".bin" else colmap_text.read_views)(model)
    for name, count in Counter(view.name for view in views).items():
        if count > 1:
            raise InputError(f"{model} lists {name} {count} times")
    return views


def _read_cameras(model: Path, views: Sequence[View]) -> dict[int, Camera]:
    path = model.with_stem("cameras")
    read = colmap_binary.read_cameras if path.suffix == ".bin" else colmap_text.read_cameras
    cameras: dict[int, Camera] = {}
    for camera_id, camera in read(path):
        if cameras.setdefault(camera_id, camera) != camera:
            raise InputError(f"{path} has two different cameras with the id {camera_id}")
    for view in views:
        if view.camera_id not in cameras:
            raise InputError(f"{path} has no camera {view.camera_id}, which {view.name} uses")
    return cameras


def _frame(view: View, path: Path, camera: Camera) -> Frame:
    size = photo_size(path)
    try:
        return Frame(view.name, path, camera.fitted_to(*size), view.cam_from_world)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _find_photos(folder: Path, model: Path, names: Sequence[str]) -> PhotoFolder:
    """The likeliest folder that has over half of the model's photos, or else the fullest.

    Not always the fullest: photos deleted from images/ may linger in a downscaled copy.
    """
    best = None
    for place in _photo_places(folder, model.parent):
        photos = match_photos(place, names)
        if len(photos.found) > (len(best.found) if best else 0):
            best = photos
        if len(photos.found) > len(names) / 2:
            break
    if best is None:
        raise InputError(
            f"found none of the {len(names)} photos that {model} lists, such as {names[0]}; "
            "put them in a folder named images, beside the model or above it"
        )
    return best


def _photo_places(folder: Path, model_folder: Path) -> Iterator[Path]:
    inside = [p for p in (model_folder, *model_folder.parents) if p.is_relative_to(folder)]
    for place in inside:
        # A 3D Gaussian Splatting project pairs distorted/ with input/; its images/ is undistorted.
        if place.name == "distorted" and (place.parent / "input").is_dir():
            yield place.parent / "input"
        yield from _photo_subfolders(place)
    yield from inside
    # The user may have named the model's own folder, such as sparse/0, and not the project's.
    place = folder.resolve()
    while place != place.parent and (
        place == model_folder.resolve()
        or place.name.lower() in ("sparse", "colmap")
        or place.name.isdecimal()
    ):
        place = place.parent
        yield from _photo_subfolders(place)


def _photo_subfolders(folder: Path) -> list[Path]:
    children = _subfolders(folder)
    return [child for name in _PHOTO_FOLDERS for child in children if child.name.lower() == name]


def _subfolders(folder: Path) -> list[Path]:
    """Leaves out those that are hidden or cannot be read."""
    names = sorted(next(os.walk(folder), ("", [], []))[1])
    children = (folder / name for name in names if not name.startswith("."))
    return [child for child in children if os.access(child, os.R_OK | os.X_OK)]
