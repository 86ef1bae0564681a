"""What the stages of a query read of a map, in a queue's memory."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from wheresplat.features import Extractor
from wheresplat.kernels.landmarks import Scene
from wheresplat.kernels.queue import Array
from wheresplat.localize.keyframes import Keyframes
from wheresplat.maps.covisibility import Covisibility
from wheresplat.maps.landmark_index import LandmarkIndex
from wheresplat.maps.map import Map


@dataclass(frozen=True, eq=False)
class Resident:
    extractor: Extractor
    index: LandmarkIndex
    owners: Array  # the index's
    covisibility: Covisibility  # always on the host
    scene: Scene
    keyframes: Keyframes

    def to(self, device: torch.device, keyframes: Keyframes) -> "Resident":
        """From the host to a card."""
        arrays: list[Array] = [torch.tensor(a, device=device) for a in (self.owners, *self.scene)]
        return replace(self, owners=arrays[0], scene=Scene(*arrays[1:]), keyframes=keyframes)


def scene_of(site: Map, covisibility: Covisibility) -> Scene:
    """With the same types for every map, so that kernels are compiled once."""
    landmarks, views, lists = site.landmarks, site.viewpoints, covisibility.landmarks
    typed = [
        (site.points, float),
        (landmarks.normals, np.float32),
        (landmarks.covariances, np.float32),
        (covisibility.keyframes.starts, np.int32),
        (site.observations.keyframes, np.int32),
        (site.observations.pixels, np.float32),
        (lists.starts, np.int32),
        (lists.values, np.int32),
        *(
            (a, float)
            for a in (views.centres, views.projections, views.unprojections, views.focals)
        ),
    ]
    return Scene(*(np.require(array, dtype, ["C", "A", "W"]) for array, dtype in typed))
