"""A map: its parts, and what follows from them."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from wheresplat.arrays import Floats, Pixels
from wheresplat.errors import InputError
from wheresplat.geometry import Pose
from wheresplat.geometry.viewpoints import Viewpoints
from wheresplat.io.photos import decode_photo
from wheresplat.maps.file import read_map, write_map
from wheresplat.maps.info import MapInfo
from wheresplat.maps.parts import MapParts
from wheresplat.maps.splat_view import Splat, SplatView


@dataclass(frozen=True, eq=False)
class Map(MapParts):
    @staticmethod
    def load(path: str | PathLike[str]) -> "Map":
        return Map(**vars(read_map(Path(path))))

    def save(self, path: str | PathLike[str]) -> None:
        write_map(self, Path(path))

    @cached_property
    def points(self) -> Floats:
        """(L, 3) the landmarks' positions."""
        return self.gaussians.means.numpy()[self.landmarks.gaussians].astype(float)

    @cached_property
    def viewpoints(self) -> Viewpoints:
        """The keyframes' cameras and poses."""
        keyframes = self.keyframes
        return Viewpoints.of([k.camera for k in keyframes], [k.cam_from_map for k in keyframes])

    def picture(self, keyframe: int) -> Pixels:
        """A keyframe's, in grey: its photo or, failing that, the splat as it saw it."""
        stored = self.keyframes[keyframe]
        if not stored.jpeg:
            seen = self.points[self.observations.landmarks[self.observations.keyframes == keyframe]]
            with torch.no_grad():
                return SplatView(self._splat, stored.camera, stored.cam_from_map, seen).grey
        pixels = decode_photo(stored.jpeg, colour=False).pixels
        if pixels.shape != (stored.camera.height, stored.camera.width):  # which kernels go by
            raise InputError(f"the map is damaged: keyframe {stored.name} is not its camera's size")
        return pixels

    @cached_property
    def _splat(self) -> Splat:
        """On the host, so that a keyframe's render is the same whichever device asks."""
        return Splat(self, torch.device("cpu"))

    def to_map(self, cam_from_world: Pose) -> Pose:
        return self.world_from_map.inverse().move_camera(cam_from_world)

    def to_world(self, cam_from_map: Pose) -> Pose:
        return self.world_from_map.move_camera(cam_from_map)

    def info(self) -> MapInfo:
        centres = self.world_from_map.apply([k.cam_from_map.centre for k in self.keyframes])
        facts = self.name, self.version, self.units, self.earth, self.features
        counts = len(self.gaussians), len(self.points)
        return MapInfo(*facts, *counts, centres, self.record, {k.source for k in self.keyframes})

    def describe(self) -> dict[str, Any]:
        """A summary in plain values, with positions in the user's frame."""
        return self.info().describe()
