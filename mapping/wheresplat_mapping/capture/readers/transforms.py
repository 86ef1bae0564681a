"""transforms.json, as Blender scripts, instant-ngp and nerfstudio write it."""

import json
import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.camera import MODELS
from wheresplat.io.lists import photo_name
from wheresplat_mapping.capture.formats.text import (
    checked_scale,
    matrix_pose,
    read_json,
    reading,
    start_of,
)
from wheresplat_mapping.capture.listing import Entry, Listing, only_listing
from wheresplat_mapping.capture.model import DepthFile
from wheresplat_mapping.capture.photo_folder import files_in, photo_subfolders
from wheresplat_mapping.capture.readers.cameras_json import is_cameras

_MAIN = ("transforms.json", "transforms_train.json")
_OPENGL_FROM_OPENCV = Pose(np.diag([1.0, -1, -1]), np.zeros(3))
_REDUCTIONS = ("", "_2", "_4", "_8")  # what nerfstudio appends to a downscaled copy's folder
_PERSPECTIVES = (*list(MODELS)[:5], "FULL_OPENCV")
_FISHEYES = [model for model in MODELS if "FISHEYE" in model and "PRISM" not in model]
_PANORAMIC = ("latlong", "equirectangular", "ftheta_p0", "orthographic")  # instant-ngp's flags


def find(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".json" and not is_cameras(path) else []
    return [
        file
        for file in files_in(path, ".json")
        if file.name.lower().startswith("transforms") or b'"transform_matrix"' in start_of(file)
    ]


def read(folder: Path, files: Sequence[Path], camera: Camera | None) -> Listing:
    main = [file for name in _MAIN for file in files if file.name.lower() == name]
    path = only_listing(main[:1] or files)
    content = read_json(path)
    with reading(path):
        frames = list(content["frames"])
        saved_from_world = matrix_pose(content.get("applied_transform", np.eye(4)))
        scale = checked_scale(content.get("applied_scale", 1))
        photos = [PurePosixPath(photo_name(frame["file_path"])) for frame in frames]
        shared = PurePosixPath(
            os.path.commonpath([file.parent for file in photos] or [PurePosixPath()])
        )
        cloud = content.get("ply_file_path") and folder / photo_name(content["ply_file_path"])
    entries = []
    for file, frame in zip(photos, frames, strict=True):
        with reading(f"{path}, frame {file}"):
            saved = matrix_pose(frame["transform_matrix"]) @ _OPENGL_FROM_OPENCV
            saved_from_cam = Pose(saved.rotation, saved.translation / scale)
            values = {k: v for k, v in (*content.items(), *frame.items()) if v is not None}
            own = camera or partial(_camera, values)
            if not isinstance(own, Camera) and "w" in values and "h" in values:
                own = own(values["w"], values["h"])
            mask, depth = (
                values.get("mask_path"),
                values.get("depth_file_path") or values.get("depth_path"),
            )
            entries.append(
                Entry(
                    str(file.relative_to(shared)),
                    own,
                    saved_from_cam.inverse() @ saved_from_world,
                    (_companion(folder, mask),) if mask else (),
                    DepthFile(_companion(folder, depth)) if depth else None,
                )
            )
    # A file's absolute paths are often another machine's, so the usual folders are tried too.
    places = [Path(f"{folder / shared}{end}") for end in _REDUCTIONS if shared.name or not end]
    places += [folder / shared.name, *photo_subfolders(folder), folder]
    named = (cloud, saved_from_world.inverse()) if cloud and scale == 1 else None
    return Listing(path, entries, places, cloud=named).passing_over(files)


def encode_transforms(views: Sequence[tuple[str, Camera, Pose]]) -> bytes:
    """From names under images/, cameras and cam_from_world. What all cameras share is written
    once, which is where other readers look for it."""
    cameras = [_camera_fields(camera) for _, camera, _ in views]
    shared = {k: v for k, v in cameras[0].items() if all(c.get(k) == v for c in cameras)}
    frames = [
        {
            "file_path": f"images/{name}",
            **{key: value for key, value in camera.items() if key not in shared},
            "transform_matrix": (pose.inverse() @ _OPENGL_FROM_OPENCV).matrix.tolist(),
        }
        for (name, _, pose), camera in zip(views, cameras, strict=True)
    ]
    return (json.dumps({**shared, "frames": frames}, indent=1) + "\n").encode()


def _camera_fields(camera: Camera) -> dict[str, Any]:
    terms = camera.lens.terms
    if camera.model in _FISHEYES:
        model, names = "OPENCV_FISHEYE", "k1 k2 k3 k4"
    elif any(map(terms.get, ("k4", "k5", "k6"))) and camera.model == "FULL_OPENCV":
        model, names = "FULL_OPENCV", "k1 k2 p1 p2 k3 k4 k5 k6"
    elif camera.model in _PERSPECTIVES or not camera.distorted:
        model, names = "OPENCV", "k1 k2 p1 p2 k3"
    else:
        raise InputError(f"transforms.json has no {camera.model} lens; export a COLMAP model")
    linear = camera.without_distortion().params
    return {
        "camera_model": model,
        "is_fisheye": camera.model in _FISHEYES,  # instant-ngp's way to say so
        "w": camera.width,
        "h": camera.height,
        **dict(zip(("fl_x", "fl_y", "cx", "cy"), linear, strict=True)),
        **{name: terms.get(name, 0.0) for name in names.split()},
    }


def _companion(folder: Path, listed: str) -> Path:
    """A listed mask or depth image, or else its downscaled copy."""
    path = folder / photo_name(listed)
    copies = (Path(f"{path.parent}{end}") / path.name for end in _REDUCTIONS)
    return next(filter(Path.exists, copies), path)


def _camera(values: dict[str, Any], width: float, height: float) -> Camera:
    with reading("its camera"):
        if flag := next(filter(values.get, _PANORAMIC), None):
            raise InputError(f"{flag} lenses are not supported")
        fx, fy = _focal(values, "x", float(width)), _focal(values, "y", float(height))
        if fx is None and fy is None:
            raise InputError("it has neither fl_x nor camera_angle_x; give --camera")
        terms = {name: float(values.get(name, 0)) for name in MODELS["FULL_OPENCV"].split()}
        terms |= {"fx": fx or fy or 0, "fy": fy or fx or 0}
        terms |= {
            "cx": values.get("cx", float(width) / 2),
            "cy": values.get("cy", float(height) / 2),
        }
        listed = values.get("distortion_params", ())
        terms |= dict(zip(("k1", "k2", "k3", "k4", "p1", "p2"), map(float, listed), strict=False))
        model = _model(values, terms)
        params = [terms[name] for name in MODELS[model].split()]
        return Camera.parse(" ".join(map(str, [model, width, height, *params])))


def _focal(values: dict[str, Any], axis: str, side: float) -> float | None:
    if f"fl_{axis}" in values:
        return float(values[f"fl_{axis}"])
    if f"camera_angle_{axis}" in values:
        return side / 2 / math.tan(float(values[f"camera_angle_{axis}"]) / 2)
    return None


def _model(values: dict[str, Any], terms: dict[str, float]) -> str:
    named = str(values.get("camera_model", "OPENCV")).upper()
    if values.get("is_fisheye") or named in ("OPENCV_FISHEYE", "FISHEYE"):
        return "OPENCV_FISHEYE"
    if named not in (*_PERSPECTIVES, "PERSPECTIVE"):
        raise InputError(f"the camera_model {named[:40]} is not supported; give --camera")
    if terms["k4"] and named != "FULL_OPENCV":
        raise InputError("k4 means different things to nerfstudio and OpenCV; give --camera")
    if any(terms[name] for name in ("k3", "k4", "k5", "k6")):
        return "FULL_OPENCV"
    return "OPENCV" if any(terms[name] for name in ("k1", "k2", "p1", "p2")) else "PINHOLE"
