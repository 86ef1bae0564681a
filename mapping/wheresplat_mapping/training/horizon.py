"""Which way is up in a capture, and whether the place is too tall to be a room."""

from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats
from wheresplat_mapping.frames.levelling import level
from wheresplat_mapping.triangulation.geometry import Geometry

STRAY_SHARE = 0.01  # of the observations, above the top or below the ground
# The top's height over the cameras, by theirs over the ground. A room's is about 1.
MAX_HEADROOM = 2.0


@dataclass(frozen=True, eq=False)
class Horizon:
    up: Floats  # (3,) of unit length, in the map's frame
    drop: float  # map units from the cameras down to the lowest tracks, which may be on the ground
    tall: bool


def find_horizon(geometry: Geometry) -> Horizon:
    views, tracks = geometry.views, geometry.tracks
    up = level(views.photos.posed, tracks.points).rigid.rotation[2]
    heights = (tracks.points @ up)[tracks.tracks] - (views.viewpoints.centres @ up)[tracks.views]
    ground, top = np.quantile(heights, [STRAY_SHARE, 1 - STRAY_SHARE])
    return Horizon(up, float(-ground), bool(top > -MAX_HEADROOM * ground))
