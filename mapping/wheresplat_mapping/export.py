"""Writing a map's Gaussians as a standard 3D Gaussian Splatting PLY, with its cameras."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.files import check_writable, write_atomically
from wheresplat.geometry import Pose, Similarity
from wheresplat.maps import Map
from wheresplat_mapping.capture.cameras_json import cameras_beside, encode_cameras_json
from wheresplat_mapping.formats.splat import MIN_OPACITY_LOGIT, encode_splat
from wheresplat_mapping.moving import move_gaussians

# In median depths. Further from the origin, float32 would move a Gaussian by a tenth of a pixel.
MAX_DISTANCE = 1000
VIEWER_HARMONICS = 16  # INRIA's own tools read only degree 3


@dataclass(frozen=True, eq=False)
class Exported:
    gaussians: int
    cameras: Path
    origin: Floats  # where the PLY's origin is in the user's frame: zero unless the map is far off


def export_splat(site: Map, output: str | PathLike[str]) -> Exported:
    output, frame = Path(output), site.world_from_map
    if output.suffix.lower() != ".ply":
        raise InputError(f"a splat's name must end in .ply, which {output} does not")
    cameras, origin = cameras_beside(output), _origin(frame)
    check_writable(cameras)
    drawn = site.gaussians[site.gaussians.opacity_logits >= MIN_OPACITY_LOGIT]
    moved = move_gaussians(drawn, Similarity(1, Pose(np.eye(3), -origin)) @ frame)
    views = [(k.name, k.camera, frame.move_camera(k.cam_from_map)) for k in site.keyframes]
    write_atomically(
        output, encode_splat(moved.with_harmonics(VIEWER_HARMONICS), origin, site.units)
    )
    write_atomically(cameras, encode_cameras_json(views))
    return Exported(len(moved), cameras, origin)


def _origin(world_from_map: Similarity) -> Floats:
    centre, depth = world_from_map.rigid.translation, world_from_map.scale
    if np.abs(centre).max() < MAX_DISTANCE * depth:
        return np.zeros(3)
    return centre.round(-math.ceil(math.log10(10 * depth))) + 0.0
