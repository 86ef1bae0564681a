"""Building a map from a capture."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from wheresplat.devices import choose_device
from wheresplat.errors import InputError
from wheresplat.features import make_extractor
from wheresplat.features.weights import load_weights
from wheresplat.geometry import Pose, Similarity
from wheresplat.maps import Keyframe, Map
from wheresplat.maps.container import Container
from wheresplat_mapping.adoption.adopt import adopt
from wheresplat_mapping.adoption.lining_up import check_photos
from wheresplat_mapping.capture import Capture, read_capture
from wheresplat_mapping.check import check_map
from wheresplat_mapping.compact import compacted
from wheresplat_mapping.distil import distil
from wheresplat_mapping.frames.gps import georeference
from wheresplat_mapping.geometry import Geometry, find_geometry
from wheresplat_mapping.landmarks import best_tracks, select_landmarks
from wheresplat_mapping.options import BuildOptions
from wheresplat_mapping.presets import budget, choose_preset
from wheresplat_mapping.progress import Progress, silent
from wheresplat_mapping.survey import check_survey
from wheresplat_mapping.training import Trained, train_site
from wheresplat_mapping.views import Photos, Views
from wheresplat_mapping.work import Work, fingerprint, work_folder

KEYS_PER_LANDMARK = 1.3  # more key Gaussians are trained than kept, so that markers can choose
KEYFRAME_QUALITY = 90
UNKNOWN_SCALE = "Ignored the units given: recovered poses take their scale from depth or `align`"
Note = Callable[[str], None]


def build_map(
    capture: str | PathLike[str],
    output: str | PathLike[str],
    options: BuildOptions | None = None,
    *,
    progress: Progress = silent,
    note: Note = lambda _: None,
) -> Map:
    """Map the capture, write the map to `output` and return it. `note` hears what was left out."""
    options, output = options or BuildOptions(), Path(output)
    choose_device(options.device)
    with work_folder(output, options.work) as folder:
        if not Path(capture).exists():  # before any download
            raise InputError(f"{capture} does not exist")
        features, weights = _choose_features(options, note)
        source = read_source(Path(capture), options, folder, progress, note)
        site = map_capture(source, features, weights, options, folder, progress, note)
        checked(site, options, progress).save(output)
    return Map.load(output)


def read_source(
    capture: Path, options: BuildOptions, folder: Path, progress: Progress, note: Note
) -> Capture:
    source = read_capture(
        capture,
        options.camera,
        scratch=folder,
        progress=progress,
        points=options.points,
        splat=options.splat,
    )
    if options.units == "metres" and not source.recovered:
        source = replace(source, units="metres")
    source = georeference(source)
    if options.units == "metres" and source.units != "metres":
        source = replace(source, notes=(*source.notes, UNKNOWN_SCALE))
    for line in source.notes:
        note(line)
    return source


def map_capture(
    source: Capture,
    features: str,
    weights: dict[str, Tensor],
    options: BuildOptions,
    folder: Path,
    progress: Progress,
    note: Note,
) -> Map:
    preset, device = choose_preset(options.preset, options.compact), choose_device(options.device)
    photos = Photos(source.frames, preset.max_area)
    if source.splat and options.compact:
        raise InputError(
            f"a compact map trains its own small splat, and cannot use {source.splat.path}"
        )
    if source.splat:
        check_photos(source.splat, photos)
    work, extractor = Work(folder, source.frames), make_extractor(features, weights, device)

    def triangulated() -> Container:
        return find_geometry(photos, extractor, device, progress).pack()

    def trained() -> Container:
        if source.splat:
            return Trained(adopt(source.splat, geometry, device, progress)).pack()
        return train_site(geometry, survey, preset, options.seed, device, progress).pack()

    network = Container({}, {name: tensor.numpy() for name, tensor in weights.items()}).checksum()
    packed = work.stage("geometry", (features, network, preset.max_area), triangulated)
    geometry = Geometry.unpack(packed, photos)
    landmark_count = budget(preset.landmarks, len(photos))
    keys = best_tracks(geometry.tracks, round(KEYS_PER_LANDMARK * landmark_count))
    geometry = replace(geometry, tracks=geometry.tracks.select(keys))
    survey = check_survey(geometry, source.cloud, note)
    packed = work.stage("splat", (preset, options.seed, fingerprint(source)), trained)
    splat = Trained.unpack(packed)
    landmarks, observations = select_landmarks(geometry, splat.gaussians, landmark_count)
    field = distil(splat.gaussians, geometry, extractor, device, progress)
    if work.reused:
        note(f"Reused from an earlier run: {', '.join(work.reused)}")
    frame, metric = geometry.views.world_from_map, survey.metric or source.units == "metres"
    if source.recovered and source.units != "metres" and survey.metres:
        frame = Similarity(survey.metres / frame.scale, Pose(np.eye(3), np.zeros(3))) @ frame
        metric = True
        note("Scaled the recovered poses to metres by the depth images")
    site = Map(
        splat.gaussians,
        landmarks,
        observations,
        _keyframes(geometry.views),
        features,
        weights,
        frame,
        units="metres" if metric else "arbitrary",
        earth=source.earth,
        background=splat.background,
        field=field,
        record={"left_out": source.left_out},
    )
    return compacted(site, options.seed, device, progress) if options.compact else site


def checked(site: Map, options: BuildOptions, progress: Progress) -> Map:
    return replace(site, record={**site.record, "check": check_map(site, options.device, progress)})


def _choose_features(options: BuildOptions, note: Note) -> tuple[str, dict[str, Tensor]]:
    if options.features == "sift":
        return "sift", {}
    try:
        return "xfeat", load_weights(options.weights)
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
