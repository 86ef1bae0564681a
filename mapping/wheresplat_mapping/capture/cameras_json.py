"""The cameras.json of INRIA's 3D Gaussian Splatting, which splat viewers also read."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wheresplat.geometry import Camera, Pose
from wheresplat.io.lists import photo_name
from wheresplat_mapping.capture.formats.text import matrix_pose, read_json, reading
from wheresplat_mapping.capture.listing import Entry, Listing
from wheresplat_mapping.capture.photo_folder import photo_subfolders

_EXPORTED = ".cameras.json"


def cameras_beside(splat: Path) -> Path:
    """Where an exported splat's cameras go."""
    return splat.with_suffix(_EXPORTED)


def is_exported(cameras: Path) -> bool:
    return cameras.name.endswith(_EXPORTED)


def list_cameras_json(path: Path, camera: Camera | None) -> Listing:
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
    places = [] if is_exported(path) else [*photo_subfolders(path.parent), path.parent]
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
