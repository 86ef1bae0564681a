"""Stereo over a set of views: choosing neighbours, matching, and checking one against another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.viewpoints import Viewpoints, unit
from wheresplat_mapping.stereo.depth_map import DepthMap, lattice
from wheresplat_mapping.stereo.patch_match import WORST_COST, patch_match

CANDIDATES = 24  # views, among which neighbours are chosen
GOOD_PARALLAX = np.radians(18)
PROBE_SPACING = 8  # of the planes whose points choose the neighbours
COVERED = 0.7  # of a point's merit, lost once a chosen neighbour sees it well
CACHED_PHOTOS = 32


@dataclass(frozen=True, kw_only=True)
class StereoOptions:
    neighbours: int = 6
    sweeps: int = 3
    max_cost: float = WORST_COST  # 1 - NCC


class Stereo:
    """Results wait in `scratch`, so that memory does not grow with the views.

    `observations` are the point and the view of each observation of a sparse point.
    """

    def __init__(
        self,
        cameras: Sequence[Camera],
        poses: Sequence[Pose],
        grey: Callable[[int], Pixels],
        observations: tuple[Ints, Ints],
        scratch: Path,
        options: StereoOptions,
    ) -> None:
        self._cameras, self._poses, self._grey = cameras, poses, lru_cache(CACHED_PHOTOS)(grey)
        self._observations, self._scratch, self._options = observations, scratch, options
        self._viewpoints = Viewpoints.of(cameras, poses)
        self._sizes = np.array([(camera.width, camera.height) for camera in cameras])
        self._neighbours: dict[int, Ints] = {}
        self._steps: dict[int, int] = {}

    def match(self, view: int, start: Floats, step: int) -> None:
        """Improve on the (H, W, 3) planes of the view's `lattice`."""
        others = self._choose_neighbours(view, start, step)
        planes = np.zeros_like(start)
        if len(others):
            views = np.r_[view, others]
            greys, sweeps = [self._grey(n) for n in views.tolist()], self._options.sweeps
            planes, costs = patch_match(greys, self._viewpoints[views], start, step, sweeps, view)
            planes[costs >= self._options.max_cost] = 0
        self._neighbours[view], self._steps[view] = others, step
        np.save(self._file(view), planes.astype(np.float32))

    def checked(self, view: int) -> DepthMap:
        """Once every view is matched. Trust is 1 where a neighbour's depth agrees, and else 0."""
        own = self._matched(view)
        points, matched = own.points(), own.planes[..., 0] > 0
        doubted = matched.copy()
        for other in self._neighbours[view].tolist():
            doubted[doubted.copy()] = ~self._matched(other).agrees(points[doubted])
        return replace(own, trust=own.trust * (matched & ~doubted))

    def _choose_neighbours(self, view: int, planes: Floats, step: int) -> Ints:
        """Views that share its points, and between them see all of it from useful angles."""
        (seen, seen_by), own = self._observations, self._viewpoints[view]
        counts = np.bincount(seen_by[np.isin(seen, seen[seen_by == view]) & (seen_by != view)])
        others = np.argsort(-counts)[: min(CANDIDATES, np.count_nonzero(counts))]
        probes = planes[::PROBE_SPACING, ::PROBE_SPACING, 0]
        pixels: Floats = step * PROBE_SPACING * np.argwhere(probes > 0)[:, ::-1].astype(float)
        points = own.centres + own.rays(pixels) / probes[probes > 0, None]
        theirs = self._viewpoints[others[:, None]]
        pixels, depths = theirs.project(points)
        inside = (depths > 0) & ((pixels > 0) & (pixels < self._sizes[others, None])).all(2)
        chords = unit(points - own.centres) - unit(points - theirs.centres)
        angles = np.linalg.norm(chords, axis=2) / GOOD_PARALLAX
        merits = inside * np.minimum(angles, 1 / angles.clip(1))
        chosen: list[int] = []
        while merits.any() and len(chosen) < self._options.neighbours:
            chosen.append(merits.sum(1).argmax())
            merits *= 1 - COVERED * merits[chosen[-1]] / merits.max(0).clip(1e-9)
            merits[chosen[-1]] = 0
        return others[chosen]

    def _matched(self, view: int) -> DepthMap:
        planes, camera = np.load(self._file(view)), lattice(self._cameras[view], self._steps[view])
        return DepthMap(camera, self._poses[view], planes, np.ones(planes.shape[:2]))

    def _file(self, view: int) -> Path:
        return self._scratch / f"{view}.npy"
