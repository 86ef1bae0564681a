"""A folder of photos with a COLMAP model.

Only the cameras and images files are read. COLMAP repeats in the latter each pose that its rigs and
frames imply, and the map triangulates its own points.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.capture.listing import ColmapImage, Entry, Listing
from wheresplat_mapping.capture.photo_folder import photo_subfolders, subfolders
from wheresplat_mapping.capture.readers import colmap_binary, colmap_text

MODEL_PARTS = ("images.bin", "cameras.bin", "images.txt", "cameras.txt")
_MAX_DEPTH = 4  # folders from the capture down to a model


def find(path: Path) -> list[Path]:
    if path.is_dir():
        return _models(path)
    named = _models(path.parent) if path.name in MODEL_PARTS else []
    return [model for model in named if model.parent == path.parent]


def read(folder: Path, models: Sequence[Path], camera: Camera | None) -> Listing:
    """Read the model that has the most images."""
    listed = {model: _read_images(model) for model in models}
    model = max(listed, key=lambda model: len(listed[model]))
    images = listed.pop(model)
    cameras = (
        {image.camera_id: camera for image in images} if camera else _read_cameras(model, images)
    )
    notes = [
        f"left out the model in {other.parent} ({len(left)} images) "
        f"for the one in {model.parent} ({len(images)})"
        for other, left in listed.items()
    ]
    entries = [
        Entry(image.name, cameras[image.camera_id], image.cam_from_world) for image in images
    ]
    return Listing(model, entries, list(_photo_places(folder, model.parent)), notes)


def _models(folder: Path) -> list[Path]:
    """The images.bin or images.txt of each model under a folder, shallowest first."""
    models, level = [], [folder]
    for _ in range(_MAX_DEPTH + 1):
        for place in level:
            files = (place / "images.bin", place / "images.txt")
            models += [f for f in files if f.is_file() and f.with_stem("cameras").is_file()][:1]
        level = [child for place in level for child in subfolders(place)]
    return models


def _read_images(model: Path) -> list[ColmapImage]:
    return (colmap_binary.read_images if model.suffix == ".bin" else colmap_text.read_images)(model)


def _read_cameras(model: Path, images: Sequence[ColmapImage]) -> dict[int, Camera]:
    path = model.with_stem("cameras")
    parse = colmap_binary.read_cameras if path.suffix == ".bin" else colmap_text.read_cameras
    cameras: dict[int, Camera] = {}
    for camera_id, camera in parse(path):
        if cameras.setdefault(camera_id, camera) != camera:
            raise InputError(f"{path} has two different cameras with the id {camera_id}")
    for image in images:
        if image.camera_id not in cameras:
            raise InputError(f"{path} has no camera {image.camera_id}, which {image.name} uses")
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
