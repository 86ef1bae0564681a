"""A folder of photos with a COLMAP model.

Only the cameras and images files are read. COLMAP repeats in the latter each pose that its rigs and
frames imply, and the map triangulates its own points.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.capture import colmap_binary, colmap_text
from wheresplat_mapping.capture.frames import View
from wheresplat_mapping.capture.listing import Entry, Listing
from wheresplat_mapping.capture.photo_folder import photo_subfolders, subfolders

_MAX_DEPTH = 4  # folders from the capture down to a model


def find_models(folder: Path) -> list[Path]:
    """The images.bin or images.txt of each model under a folder, shallowest first."""
    models, level = [], [folder]
    for _ in range(_MAX_DEPTH + 1):
        for place in level:
            files = (place / "images.bin", place / "images.txt")
            models += [f for f in files if f.is_file() and f.with_stem("cameras").is_file()][:1]
        level = [child for place in level for child in subfolders(place)]
    return models


def list_colmap(folder: Path, models: Sequence[Path], camera: Camera | None) -> Listing:
    """Read the model that has the most images."""
    listed = {model: _read_views(model) for model in models}
    model = max(listed, key=lambda model: len(listed[model]))
    views = listed.pop(model)
    cameras = {view.camera_id: camera for view in views} if camera else _read_cameras(model, views)
    notes = [
        f"left out the model in {other.parent} ({len(left)} images) "
        f"for the one in {model.parent} ({len(views)})"
        for other, left in listed.items()
    ]
    entries = [Entry(view.name, cameras[view.camera_id], view.cam_from_world) for view in views]
    return Listing(model, entries, list(_photo_places(folder, model.parent)), notes)


def _read_views(model: Path) -> list[View]:
    return (colmap_binary.read_views if model.suffix == ".bin" else colmap_text.read_views)(model)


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


def _photo_places(folder: Path, model_folder: Path) -> Iterator[Path]:
    inside = [p for p in (model_folder, *model_folder.parents) if p.is_relative_to(folder)]
    for place in inside:
        # A 3D Gaussian Splatting project pairs distorted/ with input/; its images/ is undistorted.
        if place.name == "distorted" and (place.parent / "input").is_dir():
            yield place.parent / "input"
        yield from photo_subfolders(place)
    yield from inside
    # The user may have named the model's own folder, such as sparse/0, and not the project's.
    place = folder.resolve()
    while place != place.parent and (
        place == model_folder.resolve()
        or place.name.lower() in ("sparse", "colmap")
        or place.name.isdecimal()
    ):
        place = place.parent
        yield from photo_subfolders(place)
