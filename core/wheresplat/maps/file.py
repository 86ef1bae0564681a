"""The .wsmap file. docs/map-format.md describes it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wheresplat.errors import InputError
from wheresplat.features.base import DESCRIPTOR_SIZES
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat.maps.container import FORMAT, Arrays, Container, flatten, read_versioned
from wheresplat.maps.map import Keyframe, Landmarks, Map, Observations
from wheresplat.splats import Gaussians

# Each array's stored type and shape. A letter is a size that arrays must agree on.
LAYOUT: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "gaussians.means": ("float32", ("N", 3)),
    "gaussians.quaternions": ("float16", ("N", 4)),
    "gaussians.log_scales": ("float16", ("N", 3)),
    "gaussians.opacity_logits": ("float16", ("N",)),
    "gaussians.harmonics": ("float16", ("N", "H", 3)),
    "gaussians.marker_logits": ("float16", ("N",)),
    "landmarks.gaussians": ("int32", ("L",)),
    "landmarks.normals": ("float16", ("L", 3)),
    "landmarks.covariances": ("float32", ("L", 3, 3)),
    "landmarks.descriptors": ("int8", ("D", "S")),
    "landmarks.owners": ("int32", ("D",)),
    "observations.landmarks": ("int32", ("O",)),
    "observations.keyframes": ("int32", ("O",)),
    "observations.pixels": ("float32", ("O", 2)),
    "keyframes.cam_from_map": ("float64", ("K", 3, 4)),
    "keyframes.jpeg_sizes": ("int64", ("K",)),
    "keyframes.jpeg_bytes": ("uint8", ("B",)),
}
# Arrays of row numbers, and the size that each must stay under.
REFERENCES = {
    "landmarks.gaussians": "N",
    "landmarks.owners": "L",
    "observations.landmarks": "L",
    "observations.keyframes": "K",
}


def check_map_name(output: Path) -> None:
    if output.suffix != ".wsmap":  # which also keeps a slip from replacing one of the photos
        raise InputError(f"a map's name must end in .wsmap, which {output} does not")


def write_map(site: Map, path: Path) -> None:
    descriptors = site.landmarks.descriptors
    levels = np.rint(127 * descriptors / np.abs(descriptors).max(1, keepdims=True))
    arrays = flatten(
        gaussians={name: tensor.numpy() for name, tensor in site.gaussians.tensors().items()},
        landmarks={**vars(site.landmarks), "descriptors": levels},
        observations=vars(site.observations),
        keyframes={
            "cam_from_map": np.array([k.cam_from_map.matrix[:3] for k in site.keyframes]),
            "jpeg_sizes": np.array([len(k.jpeg) for k in site.keyframes]),
            "jpeg_bytes": np.frombuffer(b"".join(k.jpeg for k in site.keyframes), np.uint8),
        },
    )
    arrays = {name: array.astype(LAYOUT[name][0]) for name, array in arrays.items()}
    arrays |= flatten(extractor={name: tensor.numpy() for name, tensor in site.weights.items()})
    header = {
        "format": FORMAT,
        "features": site.features,
        "units": site.units,
        "earth": site.earth and site.earth.to_dict(),
        "record": site.record,
        "world_from_map": site.world_from_map.to_dict(),
        "keyframes": [
            {"name": k.name, "camera": asdict(k.camera), "source": asdict(k.source)}
            for k in site.keyframes
        ],
    }
    _check(Container(header, arrays))  # never replace a good map with one that would not open
    Container(header, arrays).write(path)


def read_map(path: Path) -> Map:
    container, version = read_versioned(path)
    try:
        _check(container)
        return _assemble(container, path.stem, version)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a valid map: {error}") from error


def _check(container: Container) -> None:
    header, arrays = container.header, container.arrays
    sizes = {"K": len(header["keyframes"]), "S": DESCRIPTOR_SIZES[header["features"]]}
    for name, (dtype, shape) in LAYOUT.items():
        array = arrays[name]
        expected = tuple(
            sizes.setdefault(size, actual) if isinstance(size, str) else size
            for size, actual in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or array.shape != expected or array.size == 0:
            raise ValueError(f"{name} has the wrong type or shape")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} has a value that is not finite")
    for name, size in REFERENCES.items():
        if arrays[name].min() < 0 or arrays[name].max() >= sizes[size]:
            raise ValueError(f"{name} refers to a row that does not exist")
    jpeg_sizes, order = arrays["keyframes.jpeg_sizes"], np.diff(arrays["observations.landmarks"])
    if sizes["H"] not in (1, 4, 9, 16) or jpeg_sizes.sum() != sizes["B"] or (order < 0).any():
        raise ValueError("its sections disagree")
    if header["units"] not in ("metres", "arbitrary"):
        raise ValueError("its units are neither metres nor arbitrary")
    frame = Similarity.from_dict(header["world_from_map"])
    if not (0 < frame.scale < np.inf and np.isfinite(frame.rigid.matrix).all()):
        raise ValueError("its frame is not a similarity")


def _assemble(container: Container, name: str, version: str) -> Map:
    header = container.header
    landmarks = container.section("landmarks")
    descriptors = landmarks["descriptors"].astype(np.float32)
    landmarks["descriptors"] = descriptors / np.linalg.norm(descriptors, axis=1)[:, None].clip(1)
    landmarks["normals"] = landmarks["normals"].astype(np.float32)
    return Map(
        gaussians=Gaussians(**_tensors(container.section("gaussians"))).apply(torch.Tensor.float),
        landmarks=Landmarks(**landmarks),
        observations=Observations(**container.section("observations")),
        keyframes=_keyframes(header["keyframes"], container.section("keyframes")),
        features=header["features"],
        weights=_tensors(container.section("extractor")),
        world_from_map=Similarity.from_dict(header["world_from_map"]),
        units=header["units"],
        earth=header["earth"] and Georeference.from_dict(header["earth"]),
        record=header["record"],
        name=name,
        version=version,
    )


def _keyframes(entries: list[dict[str, Any]], arrays: Arrays) -> tuple[Keyframe, ...]:
    jpegs = np.split(arrays["jpeg_bytes"], arrays["jpeg_sizes"].cumsum()[:-1])
    return tuple(
        Keyframe(
            entry["name"],
            Camera(**entry["camera"]),
            Pose.from_matrix(matrix),
            jpeg.tobytes(),
            Camera(**entry["source"]),
        )
        for entry, matrix, jpeg in zip(entries, arrays["cam_from_map"], jpegs, strict=True)
    )


def _tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
