"""A render of the splat that stands in for a keyframe, where none saw the place alike."""

import math

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.geometry.viewpoints import Viewpoints, unit
from wheresplat.kernels.host import HOST
from wheresplat.kernels.landmarks import Scene
from wheresplat.localize.keyframes import DecodedKeyframes
from wheresplat.localize.options import RefinementOptions
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.landmark_patches import (
    Measured,
    Search,
    align_landmarks,
    search_landmarks,
    target_of,
)
from wheresplat.localize.refinement.render_patches import CELLS, strong_edges
from wheresplat.localize.resident import typed_scene
from wheresplat.maps.splat_view import SplatView

NOISE_PX = 0.7  # by which the splat misplaces an edge, far from where it was trained


class RenderedKeyframe:
    """Its landmarks are the trusted edges of the render. It offers what an `Engine` does to examine
    a pose, on the host."""

    def __init__(self, view: SplatView, options: RefinementOptions, map_noise_px: float) -> None:
        self.noise_px, self._options = math.hypot(NOISE_PX, map_noise_px), options
        pixels = strong_edges(view.grey, view.depths > 0, CELLS)
        points, smooth = view.lift(pixels)
        pixels, points = pixels[smooth], points[smooth]
        self.most_seen = count = len(points)
        self.keyframes = DecodedKeyframes([view.camera], lambda _: view.grey)
        views, rows = Viewpoints.of([view.camera], [view.pose]), np.arange(count + 1)
        normals, exact = unit(views.centres - points), np.zeros((count, 3, 3))
        observations = rows, np.zeros(count), pixels, np.array([0, count]), rows[:-1]
        self.scene: Scene = typed_scene(points, normals, exact, *observations, views=views)
        self._seeds = np.arange(count, dtype=np.int32)

    def refine(self, query: Query, start: Hypothesis) -> Measured:
        inputs = target_of(query), start.estimate.row(), self._seeds
        return align_landmarks(HOST, self, self._options, *inputs)

    def seek(self, query: Query, start: Hypothesis, search: Search) -> Floats:
        inputs = target_of(query), start.estimate.row(), self._seeds
        return search_landmarks(HOST, self, search, *inputs)
