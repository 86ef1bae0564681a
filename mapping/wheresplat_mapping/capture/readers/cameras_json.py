"""The cameras.json of INRIA's 3D Gaussian Splatting, which splat viewers also read."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wheresplat.geometry import Camera, Pose
from wheresplat.io.lists import photo_name
from wheresplat_mapping.capture.formats.splat import is_splat
from wheresplat_mapping.capture.formats.text import matrix_pose, read_json, reading, start_of
from wheresplat_mapping.capture.listing import Entry, Listing, only_listing
from wheresplat_mapping.capture.photo_folder import files_in, photo_files, photo_subfolders

_EXPORTED = ".cameras.json"


def cameras_beside(splat: Path) -> Path:
    """Where an exported splat's cameras go."""
    return splat.with_suffix(_EXPORTED)


def is_cameras(path: Path) -> bool:
    return path.suffix.lower() == ".json" and (
        path.name.lower().endswith("cameras.json") or b'"img_name"' in start_of(path)
    )


def is_left_over(cameras: Path) -> bool:
    """An export saved into a capture's folder must not take the place of its photos."""
    exported = cameras.name.endswith(_EXPORTED)
    return exported and cameras.is_file() and bool(photo_files(cameras.parent))


def find(path: Path) -> list[Path]:
    """A splat stands for the cameras that came with it."""
    if path.is_dir():
        return [p for p in files_in(path, ".json") if is_cameras(p) and not is_left_over(p)]
    if not is_splat(path):
        return [path] if is_cameras(path) else []
    own = [cameras_beside(path), path.with_name("cameras.json")]
    if path.absolute().parent.name.startswith("iteration_"):  # INRIA's output folder
        own.append(path.absolute().parent.parent.parent / "cameras.json")
    return [file for file in own if file.is_file()][:1]


def read(folder: Path, files: Sequence[Path], camera: Camera | None) -> Listing:
    path = only_listing(files)
    content, entries = read_json(path), []
    with reading(path):
        for view in content:
            width, height = float(view["width"]), float(view["height"])
            centre = view.get("cx", width / 2), view.get("cy", height / 2)
            fields = "PINHOLE", width, height, view["fx"], view["fy"], *centre
            name = photo_name(view["img_name"])
            with reading(name):
                own = camera or Camera.parse(" ".join(map(str, fields)))
                world_from_cam = matrix_pose(np.column_stack([view["rotation"], view["position"]]))
            entries.append(Entry(name, own, world_from_cam.inverse()))
    # Exported cameras are those of undistorted keyframes, so they describe no photo.
    exported = path.name.endswith(_EXPORTED)
    places = [] if exported else [*photo_subfolders(path.parent), path.parent]
    return Listing(path, entries, places)


def encode_cameras_json(views: Sequence[tuple[str, Camera, Pose]]) -> bytes:
    """From names, PINHOLE cameras and cam_from_world. cx and cy are additions to the format."""
    rows = [
        {
            "id": index,
            "img_name": name,
            "width": camera.width,
            "height": camera.height,
            "position": pose.centre.tolist(),
            "rotation": pose.rotation.T.tolist(),
            **dict(zip(("fx", "fy", "cx", "cy"), camera.params, strict=True)),
        }
        for index, (name, camera, pose) in enumerate(views)
    ]
    return ("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n").encode()
