"""What the stages of a query read of a map, in a queue's memory."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from wheresplat.arrays import Floats, Ints
from wheresplat.features import Extractor
from wheresplat.geometry.viewpoints import Viewpoints
from wheresplat.kernels.landmarks import Scene
from wheresplat.kernels.queue import Array
from wheresplat.localize.keyframes import Keyframes
from wheresplat.maps.covisibility import Covisibility
from wheresplat.maps.landmark_index import LandmarkIndex
from wheresplat.maps.map import Map

SCENE_TYPES = "f8", "f4", "f4", "i4", "i4", "f4", "f4", "i4", "i4", "f8", "f8", "f8", "f8"


@dataclass(frozen=True, eq=False)
class Resident:
    extractor: Extractor
    index: LandmarkIndex
    owners: Array  # the index's
    covisibility: Covisibility  # always on the host
    scene: Scene
    keyframes: Keyframes

    @property
    def most_seen(self) -> int:
        return int(self.covisibility.landmarks.lengths.max())

    def to(self, device: torch.device, keyframes: Keyframes) -> "Resident":
        """From the host to a card."""
        arrays: list[Array] = [torch.tensor(a, device=device) for a in (self.owners, *self.scene)]
        return replace(self, owners=arrays[0], scene=Scene(*arrays[1:]), keyframes=keyframes)


def scene_of(site: Map, covisibility: Covisibility) -> Scene:
    landmarks, seen, lists = site.landmarks, site.observations, covisibility.landmarks
    observations = covisibility.keyframes.starts, seen.keyframes, seen.pixels, _cut_at(site)
    surfaces = site.points, landmarks.normals, landmarks.covariances
    return typed_scene(*surfaces, *observations, lists.starts, lists.values, views=site.viewpoints)


def _cut_at(site: Map) -> Floats:
    """A render shows a landmark where it projects, and its observation is where the photo showed
    that very patch. So the render's own error cancels."""
    seen = site.observations
    rows = np.flatnonzero(np.array([not k.jpeg for k in site.keyframes])[seen.keyframes])
    if not len(rows):
        return seen.pixels
    pixels = seen.pixels.copy()
    pixels[rows] = site.viewpoints[seen.keyframes[rows]].project(site.points[seen.landmarks[rows]])[
        0
    ]
    return pixels


def typed_scene(*arrays: Floats | Ints, views: Viewpoints) -> Scene:
    """From a `Scene`'s first arrays. Types are the same for all, so that kernels compile once."""
    arrays += views.centres, views.projections, views.unprojections, views.focals
    typed = zip(arrays, SCENE_TYPES, strict=True)
    return Scene(*(np.require(array, dtype, ["C", "A", "W"]) for array, dtype in typed))
