"""A map's parts. All are in the map's own frame, where the median depth seen is 1."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat.geometry.viewpoints import Viewpoints
from wheresplat.maps.outline import Outline

if TYPE_CHECKING:  # `info` imports this package, and has no time for torch
    from torch import Tensor

    from wheresplat.splats import Gaussians


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A mapping photo, undistorted and in grey."""

    name: str
    camera: Camera  # PINHOLE
    cam_from_map: Pose
    jpeg: bytes
    source: Camera  # of the original photo, as stored


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Key Gaussians, pinned to triangulated points."""

    gaussians: Ints  # (L,) rows of the map's Gaussians
    normals: Floats  # (L, 3) of the surface
    covariances: Floats  # (L, 3, 3) of the position
    descriptors: Floats  # (D, size), of unit length; a landmark has one or more
    owners: Ints  # (D,) the landmark of each descriptor


@dataclass(frozen=True, eq=False)
class Observations:
    """Where landmarks appear in keyframes, to a fraction of a pixel. Sorted by landmark."""

    landmarks: Ints  # (O,)
    keyframes: Ints  # (O,)
    pixels: Floats  # (O, 2)


@dataclass(frozen=True, eq=False)
class Map:
    gaussians: Gaussians
    landmarks: Landmarks
    observations: Observations
    keyframes: tuple[Keyframe, ...]
    features: str  # the extractor: "xfeat" or "sift"
    weights: dict[str, Tensor]  # the extractor's
    world_from_map: Similarity  # to the frame of the user's capture
    units: str  # the world's: "metres" or "arbitrary"
    earth: Georeference | None = None  # where the world is on the Earth, if that is known
    record: dict[str, Any] = dataclasses.field(default_factory=dict)  # what the build found
    name: str = ""  # the file's stem, once loaded
    version: str = ""  # a hash of the file's content, once loaded
    background: Tensor | None = None  # (9, 3) harmonics of what shows through the splat
    field: Tensor | None = None  # (N, 32) a coded descriptor for each Gaussian; not with SIFT
    decoder: dict[str, Tensor] | None = None  # that gives `field`, and is stored in its place

    @staticmethod
    def load(path: str | PathLike[str]) -> Map:
        from wheresplat.maps.file import read_map

        return read_map(Path(path))

    def save(self, path: str | PathLike[str]) -> None:
        from wheresplat.maps.file import write_map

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

    def to_map(self, cam_from_world: Pose) -> Pose:
        return self.world_from_map.inverse().move_camera(cam_from_world)

    def to_world(self, cam_from_map: Pose) -> Pose:
        return self.world_from_map.move_camera(cam_from_map)

    def outline(self) -> Outline:
        centres = self.world_from_map.apply([k.cam_from_map.centre for k in self.keyframes])
        facts = self.name, self.version, self.units, self.earth, self.features
        counts = len(self.gaussians), len(self.points)
        return Outline(*facts, *counts, centres, self.record, {k.source for k in self.keyframes})

    def describe(self) -> dict[str, Any]:
        """A summary in plain values, with positions in the user's frame."""
        return self.outline().describe()
