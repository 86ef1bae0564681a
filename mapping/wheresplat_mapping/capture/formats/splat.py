"""3D Gaussian Splatting PLY files: INRIA's layout, which gsplat and nerfstudio share."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Pose, Similarity
from wheresplat.geometry.pose import MAX_COORDINATE, check_coordinates
from wheresplat.splats import Gaussians
from wheresplat_mapping.capture.formats.ply import encode_ply, read_ply
from wheresplat_mapping.capture.formats.supersplat import decompress
from wheresplat_mapping.capture.formats.text import checked_scale, matrix_pose, read_json, reading

MIN_OPACITY_LOGIT = -math.log(254)  # renderers skip what is fainter than 1/255
MAX_LOGIT = MAX_LOG_SCALE = 20.0
_ORIGIN = "wheresplat origin"  # a comment: what to add to each position
_METRIC = "wheresplat units metres"
_REST_COUNTS = (0, 9, 24, 45)  # for harmonics of degree 0 to 3
_GROUPS = {
    "means": ["x", "y", "z"],
    "colours": ["f_dc_0", "f_dc_1", "f_dc_2"],
    "opacity": ["opacity"],
    "scales": ["scale_0", "scale_1", "scale_2"],
    "rotations": ["rot_0", "rot_1", "rot_2", "rot_3"],
}


@dataclass(frozen=True, eq=False)
class Splat:
    path: Path
    gaussians: Gaussians  # centred, and scaled to a median distance of 1 from the centre
    world_from_splat: Similarity
    units: str
    notes: tuple[str, ...]


def is_splat(path: Path) -> bool:
    """Whether a file is a PLY of Gaussians, rather than of plain points."""
    if path.suffix.lower() != ".ply":
        return False
    names = read_ply(path, header_only=True).elements["vertex"].dtype.names or ()
    return "packed_position" in names or "rot_0" in names


@np.errstate(all="ignore")  # what overflows is not finite, and is left out
def read_splat(path: Path) -> Splat:
    ply = read_ply(path)
    rows = ply.elements["vertex"]
    columns = {name: rows[name] for name in rows.dtype.names or ()}
    with reading(f"{path} is not a splat"):
        if "packed_position" in columns:
            columns = decompress(ply.elements)
        means, colours, opacity, scales, rotations = (_stack(columns, n) for n in _GROUPS.values())
        count = sum(name.startswith("f_rest_") for name in columns)
        if count not in _REST_COUNTS:
            raise InputError(f"its {count} f_rest values fit no harmonics of degree 0 to 3")
        rest = _stack(columns, [f"f_rest_{k}" for k in range(count)]).reshape(
            len(rows), 3, count // 3
        )
        origin = _origin(ply.comments)
    harmonics = np.concatenate([colours[:, None], rest.swapaxes(1, 2)], 1)
    opacity, scales = opacity.clip(-MAX_LOGIT, MAX_LOGIT), scales.clip(min=-10 * MAX_LOG_SCALE)
    lengths = np.linalg.norm(rotations, axis=1, keepdims=True)
    sound = np.isfinite(np.hstack([means, opacity, scales, lengths])).all(1) & (lengths[:, 0] > 0)
    sound &= (np.abs(means) < MAX_COORDINATE).all(1)
    sound &= (np.abs(harmonics) < np.finfo(np.float16).max).all((1, 2))
    centre = np.median(means[sound], axis=0).astype(float) if sound.any() else np.zeros(3)
    size = float(np.median(np.linalg.norm(means[sound] - centre, axis=1))) if sound.any() else 0
    if size == 0:
        raise InputError(f"{path} has no Gaussians with finite values and distinct positions")
    parts = (
        (means[sound] - centre) / size,
        rotations[sound] / lengths[sound],
        (scales[sound] - math.log(size)).clip(-MAX_LOG_SCALE, MAX_LOG_SCALE),
        opacity[sound, 0],
        harmonics[sound],
        np.zeros(sound.sum()),
    )
    broken = f"left out {(~sound).sum()} Gaussians of {path} whose values are not finite"
    splat = Splat(
        path,
        Gaussians(*(torch.from_numpy(part).float() for part in parts)),
        Similarity(size, Pose(np.eye(3), centre + origin)),
        "metres" if _METRIC in ply.comments else "arbitrary",
        () if sound.all() else (broken,),
    )
    return splat if is_our_ply(path) else _before_nerfstudio(splat)


def encode_splat(gaussians: Gaussians, origin: Floats, units: str) -> bytes:
    """The Gaussians' positions are relative to `origin`."""
    count = len(gaussians)
    rest = gaussians.harmonics[:, 1:].transpose(1, 2).flatten(1)
    groups = (
        (_GROUPS["means"], gaussians.means),
        (["nx", "ny", "nz"], torch.zeros(count, 3)),
        (_GROUPS["colours"], gaussians.harmonics[:, 0]),
        ([f"f_rest_{k}" for k in range(rest.shape[1])], rest),
        (_GROUPS["opacity"], gaussians.opacity_logits[:, None]),
        (_GROUPS["scales"], gaussians.log_scales),
        (_GROUPS["rotations"], torch.nn.functional.normalize(gaussians.quaternions)),
    )
    columns = {
        name: column
        for names, values in groups
        for name, column in zip(names, values.float().numpy().T, strict=True)
    }
    return encode_ply(columns, frame_comments(origin, units))


def frame_comments(origin: Floats, units: str) -> list[str]:
    """For the header of any PLY that we export."""
    return [f"{_ORIGIN} {' '.join(map(repr, origin.tolist()))}"] + [_METRIC] * (units == "metres")


def is_our_ply(path: Path) -> bool:
    comments = read_ply(path, header_only=True).comments if path.suffix.lower() == ".ply" else []
    return any(line.startswith(_ORIGIN) for line in comments)


def _stack(columns: dict[str, NDArray[Any]], names: list[str]) -> Floats:
    empty = np.empty((len(columns["x"]), 0), np.float32)
    return np.column_stack([empty, *(columns[name] for name in names)])


def _origin(comments: list[str]) -> Floats:
    given = [line.removeprefix(_ORIGIN).split() for line in comments if line.startswith(_ORIGIN)]
    origin = np.asarray_chkfinite(given[0], float).reshape(3) if given else np.zeros(3)
    check_coordinates(origin)
    return origin


def _before_nerfstudio(splat: Splat) -> Splat:
    """nerfstudio trains in a frame of its own, and records the way there in a file."""
    path = splat.path.with_name("dataparser_transforms.json")
    if not path.is_file():
        return splat
    entry = read_json(path)
    with reading(path):
        rigid, scale = matrix_pose(entry["transform"]), checked_scale(entry["scale"])
    world_from_trained = Similarity(1 / scale, rigid.inverse())
    return replace(
        splat,
        world_from_splat=world_from_trained @ splat.world_from_splat,
        notes=(*splat.notes, f"moved the splat back to the capture's frame by {path}"),
    )
