"""Triangulated points and their observations."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wheresplat.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Tracks:
    points: Floats  # (T, 3)
    normals: Floats  # (T, 3), facing the cameras
    covariances: Floats  # (T, 3, 3)
    anchors: Ints  # (T,) the view whose keypoint defines the point
    # One row for each observation:
    tracks: Ints  # (O,)
    views: Ints  # (O,)
    pixels: Floats  # (O, 2)
    keypoints: Ints  # (O,) the view's keypoint there, or -1 if none was detected

    def __len__(self) -> int:
        return len(self.points)

    @staticmethod
    def join(parts: list[Tracks]) -> Tracks:
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        parts = [replace(part, tracks=part.tracks + starts[i]) for i, part in enumerate(parts)]
        return Tracks(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def select(self, rows: Ints) -> Tracks:
        renumbered = np.full(len(self), -1, np.int32)
        renumbered[rows] = np.arange(len(rows))
        kept = renumbered[self.tracks] >= 0
        return Tracks(
            self.points[rows],
            self.normals[rows],
            self.covariances[rows],
            self.anchors[rows],
            renumbered[self.tracks][kept],
            self.views[kept],
            self.pixels[kept],
            self.keypoints[kept],
        )

    def within(self, views: Ints, observations: Ints) -> tuple[Tracks, Ints]:
        """The tracks as only these views (in rising order) observe them; and their rows here."""
        rows, first, tracks = np.unique(
            self.tracks[observations], return_index=True, return_inverse=True
        )
        seen_by, anchors = np.searchsorted(views, self.views[observations]), self.anchors[rows]
        anchors = np.where(np.isin(anchors, views), np.searchsorted(views, anchors), seen_by[first])
        per_track = self.points[rows], self.normals[rows], self.covariances[rows], anchors
        pixels, keypoints = self.pixels[observations], self.keypoints[observations]
        return Tracks(*per_track, tracks, seen_by, pixels, keypoints), rows

    def scaled(self, factor: float) -> Tracks:
        return replace(self, points=self.points * factor, covariances=self.covariances * factor**2)

    def rows_by_view(self, view_count: int) -> list[Ints]:
        """The observations of each view."""
        order = np.argsort(self.views, kind="stable")
        return np.split(order, np.searchsorted(self.views[order], np.arange(1, view_count)))
