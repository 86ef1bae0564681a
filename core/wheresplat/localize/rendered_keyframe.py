"""A render of the splat that stands in for a keyframe, where none saw the place alike."""

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.geometry.viewpoints import Viewpoints, dot, unit
from wheresplat.kernels.fit import LANDMARK
from wheresplat.kernels.host import HOST
from wheresplat.kernels.landmarks import Scene
from wheresplat.localize.keyframes import DecodedKeyframes
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.landmark_patches import (
    Search,
    search_landmarks,
    target_of,
)
from wheresplat.localize.refinement.render_patches import CELLS, strong_edges
from wheresplat.localize.resident import typed_scene
from wheresplat.maps.splat_view import SplatView

NOISE_PX = 0.7  # by which the splat misplaces an edge


class RenderedKeyframe:
    """Its landmarks are the trusted edges of the render."""

    def __init__(self, view: SplatView) -> None:
        self._view = view
        pixels = strong_edges(view.grey, view.trusted, CELLS)
        points, smooth = view.lift(pixels)
        pixels, points = pixels[smooth], points[smooth]
        self.most_seen = count = len(points)
        self.keyframes = DecodedKeyframes([view.camera], lambda _: view.grey)
        views, rows = Viewpoints.of([view.camera], [view.pose]), np.arange(count + 1)
        rays = views.centres - points
        variances = (NOISE_PX / views.focals) ** 2 * dot(rays, rays)
        surfaces = points, unit(rays), variances[:, None, None] * np.eye(3)
        observations = rows, np.zeros(count), pixels, pixels, np.array([0, count]), rows[:-1]
        self.scene: Scene = typed_scene(*surfaces, *observations, views=views)

    def seek(self, query: Query, start: Hypothesis, search: Search, table: Floats) -> Floats:
        """The keyframes' table without the landmarks that are hidden, and then the render's own."""
        table = table[table[:, LANDMARK] >= 0]
        table = table[~self._view.hides(table[:, :3])]
        if not self.most_seen:
            return table
        inputs = target_of(query), start.estimate.row(), np.arange(self.most_seen, dtype=np.int32)
        return np.vstack([table, search_landmarks(HOST, self, search, *inputs)])
