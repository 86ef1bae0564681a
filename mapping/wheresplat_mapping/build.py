"""Building a map from a capture."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import cv2
import torch
from torch import Tensor

from wheresplat.devices import choose_device
from wheresplat.errors import InputError
from wheresplat.features import make_extractor
from wheresplat.features.weights import load_weights
from wheresplat.files import check_writable
from wheresplat.geometry import Camera
from wheresplat.maps import Keyframe, Map
from wheresplat.maps.container import Container
from wheresplat.splats import Gaussians
from wheresplat_mapping.capture import read_capture
from wheresplat_mapping.geometry import Geometry, find_geometry
from wheresplat_mapping.landmarks import best_tracks, select_landmarks
from wheresplat_mapping.presets import PRESETS, budget
from wheresplat_mapping.progress import Progress, silent
from wheresplat_mapping.training import train
from wheresplat_mapping.views import Photos, Views
from wheresplat_mapping.work import Work

KEYS_PER_LANDMARK = 1.3  # more key Gaussians are trained than kept, so that markers can choose
KEYFRAME_QUALITY = 90
CHOICES = {
    "preset": tuple(PRESETS),
    "features": ("auto", "xfeat", "sift"),
    "units": ("arbitrary", "metres"),
}


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    preset: str = "default"
    features: str = "auto"
    weights: Path | None = None  # XFeat's, instead of downloading them
    camera: Camera | None = None  # instead of the capture's
    units: str = "arbitrary"  # of the capture's poses
    work: Path | None = None
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}")
        if not 0 <= self.seed < 2**63:
            raise InputError("the seed must be a whole number from 0 to 2^63 - 1")
        if self.weights and self.features == "sift":
            raise InputError("SIFT takes no weights")


def build_map(
    capture: str | PathLike[str],
    output: str | PathLike[str],
    options: BuildOptions | None = None,
    *,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda _: None,
) -> Map:
    """Map the capture, write the map to `output` and return it. `note` hears what was left out."""
    options = options or BuildOptions()
    preset, device = PRESETS[options.preset], choose_device(options.device)
    _check_output(Path(output))
    source = read_capture(Path(capture), options.camera)
    for line in source.notes:
        note(line)
    features, weights = _choose_features(options, note)
    photos = Photos(source.frames, preset.max_area)
    work = Work(options.work and Path(options.work), source.frames)

    def triangulated() -> Container:
        extractor = make_extractor(features, weights, device)
        return find_geometry(photos, extractor, device, progress).pack()

    def trained() -> Container:
        gaussians = train(geometry, preset, options.seed, device, progress)
        return Container({}, {name: t.numpy() for name, t in gaussians.tensors().items()})

    network = Container({}, {name: tensor.numpy() for name, tensor in weights.items()}).checksum()
    packed = work.stage("geometry", (features, network, preset.max_area), triangulated)
    geometry = Geometry.unpack(packed, photos)
    landmark_count = budget(preset.landmarks, len(photos))
    keys = best_tracks(geometry.tracks, round(KEYS_PER_LANDMARK * landmark_count))
    geometry = replace(geometry, tracks=geometry.tracks.select(keys))
    packed = work.stage("splat", (preset, options.seed), trained)
    gaussians = Gaussians(**{name: torch.from_numpy(a) for name, a in packed.arrays.items()})
    landmarks, observations = select_landmarks(geometry, gaussians, landmark_count)
    keyframes, frame = _keyframes(geometry.views), geometry.views.world_from_map
    site = Map(
        gaussians, landmarks, observations, keyframes, features, weights, frame, options.units
    )
    site.save(output)
    if work.reused:
        note(f"Reused from {options.work}: {', '.join(work.reused)}")
    return Map.load(output)


def _check_output(output: Path) -> None:
    if output.suffix != ".wsmap":  # which also keeps a slip from replacing one of the photos
        raise InputError(f"a map's name must end in .wsmap, which {output} does not")
    check_writable(output)


def _choose_features(
    options: BuildOptions, note: Callable[[str], None]
) -> tuple[str, dict[str, Tensor]]:
    if options.features == "sift":
        return "sift", {}
    try:
        return "xfeat", load_weights(options.weights and Path(options.weights))
    except InputError as error:
        if options.features == "xfeat" or options.weights:
            raise
        note(f"Using SIFT, because {error}")
        return "sift", {}


def _keyframes(views: Views) -> tuple[Keyframe, ...]:
    settings = [cv2.IMWRITE_JPEG_QUALITY, KEYFRAME_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return tuple(
        Keyframe(
            frame.name,
            views.cameras[view],
            views.poses[view],
            cv2.imencode(".jpg", views.photos.grey(view).pixels, settings)[1].tobytes(),
            frame.camera,
        )
        for view, frame in enumerate(views.photos.frames)
    )
