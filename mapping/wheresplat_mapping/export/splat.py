"""Writing a map's Gaussians as a standard 3D Gaussian Splatting PLY, with its cameras."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose, Similarity
from wheresplat.io.files import check_writable, write_atomically
from wheresplat.maps.map import Map
from wheresplat_mapping.capture.formats.splat import MIN_OPACITY_LOGIT, encode_splat
from wheresplat_mapping.capture.readers.cameras_json import cameras_beside, encode_cameras_json
from wheresplat_mapping.export.output import checked_output, float32_origin
from wheresplat_mapping.frames.gaussians import move_gaussians

VIEWER_HARMONICS = 16  # INRIA's own tools read only degree 3


@dataclass(frozen=True, eq=False)
class Exported:
    gaussians: int
    cameras: Path
    origin: Floats  # where the PLY's origin is in the user's frame: zero unless the map is far off


def export_splat(site: Map, output: str | PathLike[str]) -> Exported:
    output, frame = checked_output(output, "a splat", ".ply"), site.world_from_map
    cameras, origin = cameras_beside(output), float32_origin(frame)
    check_writable(cameras)
    drawn = site.gaussians[site.gaussians.opacity_logits >= MIN_OPACITY_LOGIT]
    moved = move_gaussians(drawn, Similarity(1, Pose(np.eye(3), -origin)) @ frame)
    views = [(k.name, k.camera, site.to_world(k.cam_from_map)) for k in site.keyframes]
    write_atomically(
        output, encode_splat(moved.with_harmonics(VIEWER_HARMONICS), origin, site.units)
    )
    write_atomically(cameras, encode_cameras_json(views))
    return Exported(len(moved), cameras, origin)
