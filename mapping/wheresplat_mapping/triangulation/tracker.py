"""Grow tracks from each view in turn.

A matched keypoint that no track has claimed anchors a new one. Its patch is aligned in the views
that matched it, which fixes a point and a plane, and then in every view that should see those.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from wheresplat.arrays import Floats, Ints, Mask, Pixels
from wheresplat.features import Features
from wheresplat.features.patches import align_patches
from wheresplat.geometry.picture import lookup
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.kernels.patches import SIZE
from wheresplat_mapping.capture.views import Views
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.triangulation.matching import Matches
from wheresplat_mapping.triangulation.tracks import Tracks
from wheresplat_mapping.triangulation.triangulation import (
    consensus_points,
    fit_normals,
    triangulate,
)

MAX_TARGETS = 32  # views into which one anchor view's points are tracked
MAX_RAY_DEGREES = 50
MAX_STRETCH = 2.0  # of a patch's side, from the anchor view to another
MIN_CORRELATION = 0.85
MAX_DEPTH_DEVIATION = 0.03  # of the depth
CLAIM_PX = 2.5


@dataclass(frozen=True, eq=False)
class _Growing:
    """One anchor view's tracks, with their observations in the other views."""

    anchor: int
    keypoints: Ints  # (T,)
    points: Floats
    normals: Floats
    covariances: Floats
    tracks: Ints  # (O,)
    views: Ints
    pixels: Floats

    def observed(self, rows: Mask) -> "_Growing":
        """Keep these observations, and the tracks that still have one."""
        kept, tracks = np.unique(self.tracks[rows], return_inverse=True)
        per_track = (
            self.keypoints[kept],
            self.points[kept],
            self.normals[kept],
            self.covariances[kept],
        )
        return _Growing(self.anchor, *per_track, tracks, self.views[rows], self.pixels[rows])


def track_views(
    views: Views,
    features: list[Features],
    matches: Matches,
    progress: Progress,
) -> Tracks | None:
    """None if nothing can be triangulated."""
    tracker = _Tracker(views, features, matches)
    parts = [
        tracker.grow(anchor) for anchor in reported(range(len(views)), "Triangulating", progress)
    ]
    grown = [part for part in parts if part]
    return Tracks.join(grown) if grown else None


class _Tracker:
    def __init__(self, views: Views, features: list[Features], matches: Matches) -> None:
        self._views, self._viewpoints = views, views.viewpoints
        self._keypoints = [found.pixels for found in features]
        self._trees = [KDTree(pixels) for pixels in self._keypoints]
        self._claimed = [np.zeros(len(pixels), bool) for pixels in self._keypoints]
        self._matches = matches
        self._image = lru_cache(3 * MAX_TARGETS)(self._read)

    def grow(self, anchor: int) -> Tracks | None:
        stages = (
            lambda growing: self._measure(growing, reshape=True),
            self._spread,
            lambda growing: self._measure(growing, reshape=True),
            lambda growing: self._measure(growing, reshape=False),
            self._well_determined,
        )
        growing = self._seed(anchor)
        for stage in stages:
            if growing is None or len(growing.tracks) == 0:
                return None
            growing = stage(growing)
        return self._claim(growing) if growing else None

    def _read(self, view: int) -> tuple[Pixels, Mask]:
        grey = self._views.photos.grey(view)
        return grey.pixels, grey.interior(SIZE // 2 + 1)

    def _seed(self, anchor: int) -> _Growing | None:
        partners = self._matches.partners[anchor]
        free = ~self._claimed[anchor] & lookup(self._image(anchor)[1], self._keypoints[anchor])
        keypoints = np.flatnonzero(free)
        if not partners or len(keypoints) == 0:
            return None
        matched = np.full((len(keypoints), len(partners), 2), np.nan)
        for column, (other, partner) in enumerate(partners.items()):
            rows = np.flatnonzero(partner[keypoints] >= 0)
            matched[rows, column] = self._keypoints[other][partner[keypoints[rows]]]
        others, viewpoint = np.array(list(partners)), self._viewpoints[anchor]
        points, agree = consensus_points(
            viewpoint, self._keypoints[anchor][keypoints], self._viewpoints[others], matched
        )
        tracks, columns = np.nonzero(agree)
        normals, unknown = unit(viewpoint.centres - points), np.zeros((len(points), 3, 3))
        seeds = _Growing(
            anchor, keypoints, points, normals, unknown, tracks, others[columns], matched[agree]
        )
        return seeds.observed(np.ones(len(tracks), bool))

    def _spread(self, growing: _Growing) -> _Growing:
        """Expect the points in every view that should see them."""
        points, anchor = growing.points, self._viewpoints[growing.anchor]
        candidates = np.union1d(self._matches.overlapping[growing.anchor], growing.views)
        others = self._viewpoints[candidates]
        pixels, depths = others.project(points[:, None])
        sizes = np.array(
            [(c.width, c.height) for c in (self._views.cameras[v] for v in candidates)]
        )
        rays = unit(others.centres - points[:, None])
        cosines = dot(rays, unit(anchor.centres - points)[:, None])
        expected = (depths > 0) & ((pixels > 0) & (pixels < sizes)).all(2)
        expected &= cosines > np.cos(np.radians(MAX_RAY_DEGREES))
        # The views that matched, then others in order of how many of the points they see.
        counts = expected.sum(0) + len(points) * np.isin(candidates, growing.views)
        expected[:, np.argsort(-counts, kind="stable")[MAX_TARGETS:]] = False
        columns = np.searchsorted(candidates, growing.views)
        pixels[growing.tracks, columns] = growing.pixels
        expected[growing.tracks, columns] = True
        tracks, columns = np.nonzero(expected)
        return replace(growing, tracks=tracks, views=candidates[columns], pixels=pixels[expected])

    def _measure(self, growing: _Growing, *, reshape: bool) -> _Growing | None:
        """Align the observations, drop the bad ones, and fit points and planes to the rest."""
        anchor, tracks = self._viewpoints[growing.anchor], growing.tracks
        anchor_pixels = self._keypoints[growing.anchor][growing.keypoints]
        surface = anchor.surface_jacobian(growing.points, growing.normals)
        warps = (
            self._viewpoints[growing.views].projection_jacobian(growing.points[tracks])
            @ surface[tracks]
        )
        used, slots = np.unique(growing.views, return_inverse=True)
        images = [self._image(view) for view in used.tolist()]
        found = align_patches(
            self._image(growing.anchor)[0],
            anchor_pixels[tracks],
            [image for image, _ in images],
            growing.pixels,
            steps=4 if reshape else 2,
            images=slots,
            axes=warps.reshape(-1, 4),
            reshape=reshape,
        )
        pixels, correlation = found.centres.astype(float), found.correlations
        warps = found.axes.astype(float).reshape(-1, 2, 2)
        covariances = found.covariances.astype(float)[:, [[0, 1], [1, 2]]]
        area = warps[:, 0, 0] * warps[:, 1, 1] - warps[:, 0, 1] * warps[:, 1, 0]
        good = (correlation > MIN_CORRELATION) & (area > MAX_STRETCH**-2) & (area < MAX_STRETCH**2)
        for slot, (_, interior) in enumerate(images):
            good[slots == slot] &= lookup(interior, pixels[slots == slot])
        if not good.any():
            return None
        growing = replace(growing, pixels=pixels).observed(good)
        fit = triangulate(
            growing.points,
            anchor,
            self._keypoints[growing.anchor][growing.keypoints],
            growing.tracks,
            self._viewpoints[growing.views],
            growing.pixels,
            covariances[good],
        )
        inliers = fit.inliers & (anchor.project(fit.points)[1] > 0)[growing.tracks]
        growing = replace(growing, points=fit.points, covariances=fit.covariances).observed(inliers)
        if not reshape:
            return growing
        seen_by = self._viewpoints[growing.views]
        normals = fit_normals(growing.points, anchor, growing.tracks, seen_by, warps[good][inliers])
        return replace(growing, normals=normals)

    def _well_determined(self, growing: _Growing) -> _Growing:
        depths = self._viewpoints[growing.anchor].project(growing.points)[1]
        variances = np.trace(growing.covariances, axis1=1, axis2=2)
        return growing.observed((variances < (MAX_DEPTH_DEVIATION * depths) ** 2)[growing.tracks])

    def _claim(self, growing: _Growing) -> Tracks:
        """Add the anchor's own observations, and take the keypoints that lie on the tracks."""
        count = len(growing.points)
        anchors = np.full(count, growing.anchor)
        views = np.concatenate([anchors, growing.views])
        pixels = np.concatenate(
            [self._keypoints[growing.anchor][growing.keypoints], growing.pixels]
        )
        keypoints = np.full(len(views), -1)
        for view in np.unique(views).tolist():
            rows = np.flatnonzero(views == view)
            distances, nearest = self._trees[view].query(
                pixels[rows], distance_upper_bound=CLAIM_PX
            )
            close = np.isfinite(distances)
            keypoints[rows[close]] = nearest[close]
            self._claimed[view][nearest[close]] = True
        tracks = np.concatenate([np.arange(count), growing.tracks])
        per_track = growing.points, growing.normals, growing.covariances, anchors
        # A site has millions of observations.
        tracks, views, keypoints = np.array([tracks, views, keypoints], np.int32)
        return Tracks(*per_track, tracks, views, pixels.astype(np.float32), keypoints)
