"""How much of a query the mapping photos saw, and from how different a viewpoint."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wheresplat import Camera, Pose
from wheresplat.geometry.picture import pixel_centres
from wheresplat.geometry.viewpoints import dot, unit

MIN_VIEWS = 2  # mapping photos that see a point, for it to count as mapped
MIN_OVERLAP = 1 / 3
SAMPLES_A_SIDE = 40


@dataclass(frozen=True, eq=False)
class DepthView:
    camera: Camera  # a pinhole
    cam_from_world: Pose
    depth: np.ndarray  # (H, W), 0 where there is no surface

    def samples(self):
        """(N, 3) points and normals in the world, on a grid of the pixels that have a surface."""
        step = max(1, max(self.depth.shape) // SAMPLES_A_SIDE)
        grid = np.s_[step // 2 :: step, step // 2 :: step]
        rays = self.camera.unproject(pixel_centres(self.camera.width, self.camera.height))
        points = self.cam_from_world.inverse().apply(rays * self.depth[..., None])
        normals = np.cross(*np.gradient(points, axis=(0, 1)))
        return points[grid][self.depth[grid] > 0], normals[grid][self.depth[grid] > 0]

    def sees(self, points, tolerance):
        local = self.cam_from_world.apply(points)
        pixels, depth = self.camera.project(local), local[:, 2]
        inside = (depth > 0) & ((pixels >= 0) & (pixels < self.depth.shape[::-1])).all(1)
        x, y = np.where(inside[:, None], pixels, 0).astype(int).T
        return inside & (np.abs(self.depth[y, x] - depth) < tolerance * depth)


class Novelty(NamedTuple):
    """The last two are medians over the mapped pixels of the least change from any view."""

    overlap: float  # the share of the query's surface pixels that are mapped
    degrees: float  # between the query's ray and a mapping ray
    scale: float  # the ratio of their distances, the longer over the shorter


class Covisibility:
    """One query against several views. `tolerance` is the share by which two depths may differ."""

    def __init__(self, query, views, tolerance):
        points, normals = query.samples()
        rays = points - np.array([view.cam_from_world.centre for view in views])[:, None]
        own = points - query.cam_from_world.centre
        self._seen = np.array([view.sees(points, tolerance) for view in views])  # (V, N)
        # The back of a thin thing passes the depth test.
        self._seen &= dot(rays, normals) * dot(own, normals) > 0
        angles = np.arccos(dot(unit(rays), unit(own)).clip(-1, 1))
        log_scales = np.abs(np.log(dot(rays, rays) / dot(own, own))) / 2
        self._changes = np.where(self._seen, [angles, log_scales], np.inf).astype(np.float32)

    def novelty(self, mapping=slice(None)):
        """If the views at these indices were the map."""
        mapped = self._seen[mapping].sum(0) >= MIN_VIEWS
        if not mapped.any():
            return Novelty(0.0, np.nan, np.nan)
        angle, log_scale = np.median(self._changes[:, mapping].min(1)[:, mapped], axis=1)
        return Novelty(mapped.mean(), np.degrees(angle), np.exp(log_scale))
