"""The .wsmap file. docs/map-format.md describes it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat.maps.container import FORMAT, Arrays, Container, flatten, read_versioned
from wheresplat.maps.header import check_header, check_rigid
from wheresplat.maps.layout import FROM_UPPER, LAYOUT, check_layout, place_steps, tightened
from wheresplat.maps.parts import Keyframe, Landmarks, MapParts, Observations, RenderedDescriptors
from wheresplat.splats import Gaussians
from wheresplat.splats.decoder import SHAPES, Decoder, describe_points
from wheresplat.splats.field import encode


def check_map_name(output: Path) -> None:
    if output.suffix != ".wsmap":  # which also keeps a slip from replacing one of the photos
        raise InputError(f"a map's name must end in .wsmap, which {output} does not")


def write_map(site: MapParts, path: Path) -> None:
    arrays = flatten(
        gaussians=_arrays(site.gaussians.tensors()),
        background=_arrays({"harmonics": site.background}),
        field=_arrays({"codes": None if site.decoder else site.field}),
        trust=_arrays({"levels": None if site.trust is None else (255 * site.trust).round()}),
        landmarks=_quantized(vars(site.landmarks)),
        rendered=_quantized(vars(site.rendered)) if site.rendered else {},
        observations=vars(site.observations),
        keyframes={
            "cam_from_map": np.array([k.cam_from_map.matrix[:3] for k in site.keyframes]),
            "jpeg_sizes": np.array([len(k.jpeg) for k in site.keyframes]),
            "jpeg_bytes": np.frombuffer(b"".join(k.jpeg for k in site.keyframes), np.uint8),
        },
    )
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
    arrays = tightened(Container(header, arrays)).arrays
    arrays = {name: array.astype(LAYOUT[name][0]) for name, array in arrays.items()}
    arrays |= flatten(extractor=_arrays(site.weights), decoder=_arrays(site.decoder or {}))
    # Never replace a good map with one that would not open.
    check_layout(Container(header, arrays))
    check_header(json.loads(json.dumps(header)))
    check_rigid(arrays["keyframes.cam_from_map"])
    Container(header, arrays).write(path)


def read_map(path: Path) -> MapParts:
    container, version = read_versioned(path)
    try:
        container = tightened(container) if container.header["format"] == 1 else container
        check_layout(container)
        return _assemble(container, path.stem, version)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a valid map: {error}") from error


def _assemble(container: Container, name: str, version: str) -> MapParts:
    header = container.header
    landmarks, rendered = _restored(container.section("landmarks")), container.section("rendered")
    landmarks["normals"] = landmarks["normals"].astype(np.float32)
    landmarks["covariances"] = landmarks["covariances"][:, FROM_UPPER]
    gaussians = Gaussians(**_tensors(container.section("gaussians"))).apply(torch.Tensor.float)
    field, decoder = _tensors(container.section("field")).get("codes"), _decoder(container)
    trust = _tensors(container.section("trust")).get("levels")
    return MapParts(
        gaussians=gaussians,
        landmarks=Landmarks(**landmarks),
        observations=_observations(container),
        keyframes=_keyframes(header["keyframes"], container.section("keyframes")),
        features=header["features"],
        weights=_tensors(container.section("extractor")),
        world_from_map=Similarity.from_dict(header["world_from_map"]),
        units=header["units"],
        earth=header["earth"] and Georeference.from_dict(header["earth"]),
        record=header["record"],
        name=name,
        version=version,
        background=_tensors(container.section("background")).get("harmonics"),
        field=encode(describe_points(decoder, gaussians.means)) if decoder else field,
        trust=None if trust is None else trust / 255,
        rendered=RenderedDescriptors(**_restored(rendered)) if rendered else None,
        decoder=decoder,
    )


def _quantized(section: Arrays) -> Arrays:
    descriptors = section["descriptors"]
    largest = np.abs(descriptors).max(1, keepdims=True).clip(1e-9)
    return {**section, "descriptors": np.rint(127 * descriptors / largest)}


def _restored(section: Arrays) -> Arrays:
    levels = section["descriptors"].astype(np.float32)
    return {**section, "descriptors": levels / np.linalg.norm(levels, axis=1)[:, None].clip(1)}


def _observations(container: Container) -> Observations:
    seen = container.section("observations")
    counts, keyframes = seen["counts"], seen["keyframes"].astype(np.int32)
    pixels = (seen["places"] * place_steps(container, keyframes)).astype(np.float32)
    return Observations(np.arange(len(counts), dtype=np.int32).repeat(counts), keyframes, pixels)


def _decoder(container: Container) -> Decoder | None:
    decoder = _tensors(container.section("decoder"))
    if decoder and {name: t.shape for name, t in decoder.items() if t.isfinite().all()} != SHAPES:
        raise ValueError("its decoder has the wrong shape, or a value that is not finite")
    return decoder or None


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


def _arrays(tensors: Mapping[str, torch.Tensor | None]) -> Arrays:
    return {name: tensor.numpy() for name, tensor in tensors.items() if tensor is not None}


def _tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
