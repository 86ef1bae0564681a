"""A photo in, a pose or a reason out."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from wheresplat.arrays import Floats, Mask, Pixels
from wheresplat.devices import choose_device
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.camera import as_camera
from wheresplat.localize.decide import decide
from wheresplat.localize.engine import Engine
from wheresplat.localize.hints import Numbers, Previous, read_prior
from wheresplat.localize.lift import lift_pixels
from wheresplat.localize.matching.splat_matches import indexes_nbytes
from wheresplat.localize.options import LocalizeOptions
from wheresplat.localize.policy import search_one, track
from wheresplat.localize.query import Image, Upload
from wheresplat.localize.result import Localized, Result
from wheresplat.localize.rig import Shot, solve_rig
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.warm_up import checked_fast_path, warm_up
from wheresplat.maps.map import Map
from wheresplat.maps.renderer import Renderer


class Localizer:
    """Localizes photos in one map. It keeps no state between queries, and is thread-safe."""

    def __init__(
        self, site: Map, *, device: str = "auto", options: LocalizeOptions | None = None
    ) -> None:
        self.map, self.device = site, choose_device(device)
        self.engine = Engine(site, self.device, options or LocalizeOptions())

    @property
    def search_backend(self) -> str:
        """`faiss-cpu`, `faiss-gpu` or `torch`."""
        return self.engine.site.index.whole.backend

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it and its map hold, once its keyframe cache is full."""
        site = self.map
        arrays = [
            *vars(site.gaussians).values(),
            *vars(site.observations).values(),
            *site.weights.values(),
        ]
        # Each of these is held again in another form: an index, offsets, a fused network.
        derived = 2 * sum(array.nbytes for array in [*arrays, *vars(site.landmarks).values()])
        cached = self.engine.keyframes.nbytes + indexes_nbytes(site)
        return int(derived + cached) + sum(len(keyframe.jpeg) for keyframe in site.keyframes)

    @torch.inference_mode()
    def localize(
        self,
        image: Image,
        camera: Camera | str | None = None,
        *,
        prior: Numbers | None = None,
        gravity: Numbers | None = None,
        mask: Image | Mask | None = None,
        previous: Previous | Localized | Pose | None = None,
    ) -> Result:
        """Localize an encoded photo, a file, or an RGB or grey array. Bad input raises InputError.

        camera: estimated from the photo if not given.
        prior: x, y, z and a radius, in the map's units, within which the camera is known to be.
        gravity: the direction of down in the camera's frame, which saves searching for the roll.
        mask: of the photo's shape, at any size; what is black or False in it is ignored.
        previous: the last frame's result or cam_from_world, to track from.
        """
        watch, ball = Stopwatch(), None if prior is None else read_prior(prior)
        upload = Upload.read(image, camera, gravity, mask, self.engine.scale.area)
        query = self.engine.query(upload)
        watch.lap("decode")
        if previous is not None:
            result = decide(
                self.map, track(self.engine, query, _as_previous(previous), watch), ball
            )
            if isinstance(result, Localized):
                return replace(result, tracked=True, timings_ms=watch.read_ms())
        result = decide(self.map, search_one(self.engine, upload, query, watch), ball)
        return replace(result, timings_ms=watch.read_ms())

    @torch.inference_mode()
    def localize_rig(self, shots: Sequence[Shot], *, prior: Numbers | None = None) -> Result:
        """Localize photos with known relative poses as one. The answer is the first one's pose."""
        if self.map.units != "metres":
            raise InputError("a rig needs a map in metres; give this one a scale with `align`")
        if not shots:
            raise InputError("a rig needs at least one photo")
        watch, ball = Stopwatch(), None if prior is None else read_prior(prior)
        return replace(solve_rig(self.engine, shots, ball, watch), timings_ms=watch.read_ms())

    def render(self, camera: Camera | str, cam_from_world: Pose) -> Pixels:
        """The map as RGB, from a pose in the user's frame, without the camera's distortion."""
        on_device = replace(self.map, gaussians=self.engine.splat.culler.gaussians)
        renderer = Renderer(on_device, device=str(self.device))
        return renderer.colour(as_camera(camera).without_distortion(), cam_from_world)

    @torch.inference_mode()
    def lift(self, camera: Camera | str, cam_from_world: Pose, pixels: ArrayLike) -> Floats:
        """(N, 2) pixels as (N, 3) points in the user's frame; NaN where the map has no surface."""
        gaussians, focal = self.engine.splat.culler.gaussians, self.engine.scale.focal
        rays = as_camera(camera).unproject(np.asarray(pixels, float).reshape(-1, 2))
        return self.map.world_from_map.apply(
            lift_pixels(gaussians, self.map.to_map(cam_from_world), rays, focal)
        )

    def without(self, keyframes: Sequence[int]) -> "Localizer":
        """A localizer that uses neither these keyframes nor landmarks that depend on them."""
        seen = self.map.observations
        kept = ~np.isin(seen.keyframes, keyframes)
        kept &= np.bincount(seen.landmarks, kept)[seen.landmarks] >= 2
        other = copy.copy(self)
        other.map = replace(
            self.map, observations=type(seen)(*(a[kept] for a in vars(seen).values()))
        )
        other.engine = self.engine.over(other.map)
        return other

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Decode keyframes, build indexes, compile kernels and, on CUDA, capture the graphs."""
        self.engine.keyframes.fill()
        for index in self.engine.splat_indexes.values():
            index.build()
        warm_up(self.engine)
        if self.device.type == "cuda" and self.engine.fast is None:
            self.engine = self.engine.through(checked_fast_path(self.engine, self.device))


def _as_previous(previous: Previous | Localized | Pose) -> Previous:
    if isinstance(previous, Localized):
        return Previous(previous.cam_from_world, previous.camera)
    return Previous(previous) if isinstance(previous, Pose) else previous
