"""The stages that turn a capture into a map."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from wheresplat.arrays import Pixels
from wheresplat.devices import choose_device
from wheresplat.errors import InputError
from wheresplat.features import Extractor, make_extractor
from wheresplat.geometry import Pose, Similarity
from wheresplat.geometry.picture import encode_jpeg
from wheresplat.maps.container import Container
from wheresplat.maps.map import Map
from wheresplat.maps.parts import Keyframe
from wheresplat.maps.record import Record
from wheresplat_mapping.capture import Capture
from wheresplat_mapping.capture.views import Photos, Views
from wheresplat_mapping.frames.gps import georeference
from wheresplat_mapping.landmarks.compact import compacted
from wheresplat_mapping.landmarks.distil import distil
from wheresplat_mapping.landmarks.rehearsal import rehearsed
from wheresplat_mapping.landmarks.selection import best_tracks, describe_tracks, select_landmarks
from wheresplat_mapping.landmarks.self_check import check_map
from wheresplat_mapping.options import BuildOptions
from wheresplat_mapping.pipeline.inputs import prepare_capture
from wheresplat_mapping.pipeline.work import Work, fingerprint
from wheresplat_mapping.presets import budget, choose_preset
from wheresplat_mapping.progress import Note, Progress
from wheresplat_mapping.training import Trained, train_site
from wheresplat_mapping.training.guides import make_guides
from wheresplat_mapping.training.splat_import.checks import check_photos
from wheresplat_mapping.training.splat_import.keys import import_splat
from wheresplat_mapping.training.trust import gaussian_trust
from wheresplat_mapping.triangulation.depth_priors import DepthPriors, check_depth_priors
from wheresplat_mapping.triangulation.geometry import Geometry, find_geometry

KEYS_PER_LANDMARK = 1.3  # more key Gaussians are trained than kept, so that markers can choose
KEYFRAME_QUALITY = 90
UNKNOWN_SCALE = "Ignored the units given: recovered poses take their scale from depth or `align`"


class Network(NamedTuple):
    features: str  # "xfeat" or "sift"
    weights: dict[str, Tensor]


class Stages:
    """What `build` and `extend` share. Long stages keep their results in `folder`."""

    def __init__(self, options: BuildOptions, folder: Path, progress: Progress, note: Note) -> None:
        self._options, self._folder, self._progress, self._note = options, folder, progress, note
        self._preset = choose_preset(options.preset, options.compact)
        self._device = choose_device(options.device)

    def read(self, capture: Path) -> Capture:
        options = self._options
        source = prepare_capture(capture, self._folder, options, self._progress)
        if options.units == "metres" and not source.from_sfm:
            source = replace(source, units="metres")
        source = georeference(source)
        for line in source.notes:
            self._note(line)
        if options.units == "metres" and source.units != "metres":
            self._note(UNKNOWN_SCALE)
        return source

    def map(self, source: Capture, network: Network) -> Map:
        options, photos = self._options, self._photos(source)
        work, extractor = Work(self._folder, source.photos), make_extractor(*network, self._device)
        count = budget(self._preset.landmarks, len(photos))

        geometry = self._triangulate(work, photos, network, extractor, count)
        priors = check_depth_priors(geometry, source.cloud, self._note)
        splat = self._train(work, source, geometry, priors)
        field = distil(splat.gaussians, geometry, extractor, self._device, self._progress)
        frame, units = self._frame(source, geometry.views.world_from_map, priors)

        if work.reused:
            self._note(f"Reused from an earlier run: {', '.join(work.reused)}")
        parts = (
            splat.gaussians,
            *describe_tracks(geometry, options.landmarks),
            _keyframes(geometry.views),
        )
        record = Record(left_out=source.left_out)
        site = Map(*parts, *network, frame, units, source.earth, record)
        site = replace(site, background=splat.background, field=field, trust=splat.trust)
        if views := budget(self._preset.new_views, len(photos)):
            how = views, options.seed, self._device, self._progress
            site = rehearsed(site, extractor, -photos.down, *how)
        site = select_landmarks(site, geometry.tracks, count, options.landmarks)
        if options.compact:
            return compacted(site, options.compaction, options.seed, self._device, self._progress)
        return site

    def checked(self, site: Map, source: Capture) -> Map:
        """The map's last keyframes are the capture's, whose photos a compact map has dropped."""
        photos = Photos(source.photos, self._preset.max_area)
        first = len(site.keyframes) - len(photos)

        def picture(view: int) -> Pixels:
            dropped = view >= first and not site.keyframes[view].jpeg
            return photos.grey(view - first).pixels if dropped else site.picture(view)

        check = check_map(site, picture, self._options.device, self._progress)
        return replace(site, record={**site.record, "check": check})

    def _photos(self, source: Capture) -> Photos:
        photos = Photos(source.photos, self._preset.max_area)
        if source.splat and self._options.compact:
            raise InputError(f"a compact map trains its own splat, not {source.splat.path}")
        if source.splat:
            check_photos(source.splat, photos)
        return photos

    def _triangulate(
        self, work: Work, photos: Photos, network: Network, extractor: Extractor, landmarks: int
    ) -> Geometry:
        """With only the tracks that will have key Gaussians."""
        weights = Container({}, {name: t.numpy() for name, t in network.weights.items()})
        options = self._options.triangulation
        packed = work.stage(
            "geometry",
            (network.features, weights.checksum(), self._preset.max_area, options),
            lambda: find_geometry(photos, extractor, options, self._device, self._progress).pack(),
        )
        geometry = Geometry.unpack(packed, photos)
        keys = best_tracks(geometry.tracks, round(KEYS_PER_LANDMARK * landmarks))
        return replace(geometry, tracks=geometry.tracks.select(keys))

    def _train(
        self, work: Work, source: Capture, geometry: Geometry, priors: DepthPriors
    ) -> Trained:
        preset, options, seed = self._preset, self._options.training, self._options.seed
        device, progress = self._device, self._progress

        def compute() -> Container:
            if source.splat:
                gaussians = import_splat(source.splat, geometry, device, progress)
                guides = make_guides(geometry, priors, options.stereo and preset.stereo, progress)
                return Trained(
                    gaussians, gaussian_trust(gaussians, geometry, device, guides)
                ).pack()
            return train_site(geometry, priors, preset, options, seed, device, progress).pack()

        settings = preset, options, seed, fingerprint(source)
        return Trained.unpack(work.stage("splat", settings, compute))

    def _frame(
        self, source: Capture, frame: Similarity, priors: DepthPriors
    ) -> tuple[Similarity, str]:
        """The map's `world_from_map`, and that world's units."""
        if source.from_sfm and source.units != "metres" and priors.metres:
            self._note("Scaled the recovered poses to metres by the depth images")
            scaling = Similarity(priors.metres / frame.scale, Pose(np.eye(3), np.zeros(3)))
            return scaling @ frame, "metres"
        return frame, "metres" if priors.metric else source.units


def _keyframes(views: Views) -> tuple[Keyframe, ...]:
    return tuple(
        Keyframe(
            photo.name,
            views.cameras[view],
            views.poses[view],
            encode_jpeg(views.photos.grey(view).pixels, KEYFRAME_QUALITY),
            photo.camera,
        )
        for view, photo in enumerate(views.photos.posed)
    )
