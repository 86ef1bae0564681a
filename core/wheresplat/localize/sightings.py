"""Which landmarks an estimate has in view, and which keyframes saw each of them most alike.

Given poses and calibrations are never quite consistent, and their errors vary smoothly with the
viewpoint. So a landmark is placed where the keyframes near the query saw it, not at its mean.
"""

import math
from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry.viewpoints import Viewpoints, dot, unit
from wheresplat.jit import kernel
from wheresplat.localize.fit import Estimate
from wheresplat.maps import Map
from wheresplat.picture import lookup, take_turns

KEYFRAMES = 6  # that one query takes templates from
PROBES = 100  # inliers that choose those keyframes
MIN_RAY_COSINE = math.cos(math.radians(45))
MAX_LOG_STRETCH = math.log(2.5)  # of a patch's side, from a keyframe to the query
MIN_FACING_COSINE = 0.1
SPREAD_CELL = 32  # px
# An observation weighs (unlikeness + NEAR) ^ -LOCALITY, with unlikeness in radians.
NEAR, LOCALITY = 0.02, 6


@dataclass(frozen=True, eq=False)
class Sightings:
    """Any first n landmarks are well spread over the query."""

    landmarks: Ints  # (N,)
    offsets: Floats  # (N, 3) from each landmark to where nearby keyframes saw it
    observations: Ints  # (N, 2) the two most alike, or the same one twice
    shares: Floats  # (N,) the second one's weight against the first's, from 0 to 0.5

    def __getitem__(self, rows: slice | Mask) -> "Sightings":
        return Sightings(*(array[rows] for array in vars(self).values()))


class SightingFinder:
    def __init__(self, site: Map) -> None:
        self._map, seen = site, site.observations
        keyframes = site.keyframes
        self.viewpoints = Viewpoints.of(
            [k.camera for k in keyframes], [k.cam_from_map for k in keyframes]
        )
        self._starts = np.searchsorted(seen.landmarks, np.arange(len(site.points) + 1))
        self.track_lengths = np.diff(self._starts)
        order = np.argsort(seen.keyframes, kind="stable")
        self._seen_by: list[Ints] = []
        self._offsets = np.empty((len(order), 3), np.float32)
        misses = np.empty(len(order))
        ends = np.searchsorted(seen.keyframes[order], np.arange(1, len(keyframes)))
        for keyframe, rows in enumerate(np.split(order, ends)):
            view, points = self.viewpoints[keyframe], site.points[seen.landmarks[rows]]
            pixels, depths = view.project(points)
            misses[rows] = np.abs(pixels - seen.pixels[rows]).mean(1)
            self._offsets[rows] = (
                view.centres + view.rays(seen.pixels[rows]) * depths[:, None] - points
            )
            self._seen_by.append(seen.landmarks[rows])
        self.noise_px = 1.4 * float(
            np.median(misses if len(misses) else 0)
        )  # how well the map agrees with itself

    def find(self, estimate: Estimate, inliers: Ints, interior: Mask, count: int) -> Sightings:
        keyframes = self._best_keyframes(estimate, inliers)
        landmarks = self._in_view(estimate, keyframes, interior)[:count]
        owners, rows, unlikeness = self._compare(estimate, landmarks)
        weights = (unlikeness + NEAR) ** -LOCALITY
        at_hand = np.zeros(len(self._seen_by))
        at_hand[keyframes] = 1
        blended = _blend(
            len(landmarks),
            owners,
            rows,
            weights,
            at_hand[self._map.observations.keyframes[rows]],
            self._offsets,
        )
        sightings = Sightings(landmarks, *blended)
        return sightings[sightings.observations[:, 0] >= 0]

    def _best_keyframes(self, estimate: Estimate, inliers: Ints) -> list[int]:
        """Greedily, those that add most to how alike the inliers are seen."""
        probes = inliers[:: max(1, len(inliers) // PROBES)]
        owners, rows, unlikeness = self._compare(estimate, probes)
        keyframes, slots = np.unique(self._map.observations.keyframes[rows], return_inverse=True)
        likeness = np.zeros((len(keyframes), len(probes)))
        likeness[slots, owners] = 1 / (0.1 + unlikeness)
        chosen, best = [], np.zeros(len(probes))
        for _ in range(min(KEYFRAMES, len(keyframes))):
            slot = np.maximum(likeness - best / 2, 0).sum(1).argmax()
            chosen.append(int(keyframes[slot]))
            best = np.maximum(best, likeness[slot])
            likeness[slot] = 0
        return chosen

    def _in_view(self, estimate: Estimate, keyframes: list[int], interior: Mask) -> Ints:
        candidate = np.zeros(len(self.track_lengths), bool)
        for keyframe in keyframes:
            candidate[self._seen_by[keyframe]] = True
        landmarks = np.flatnonzero(candidate)
        points, normals = (
            a.take(landmarks, 0) for a in (self._map.points, self._map.landmarks.normals)
        )
        pixels = estimate.project(points)
        facing = dot(normals, unit(estimate.cam_from_map.centre - points)) > MIN_FACING_COSINE
        visible = lookup(interior, pixels) & facing
        landmarks, pixels = landmarks[visible], pixels[visible]
        turns = take_turns(pixels, SPREAD_CELL, self.track_lengths[landmarks])
        scattered = landmarks * 0.618034 % 1  # so that part of a turn is spread out too
        return landmarks[np.argsort(turns + scattered)]

    def _compare(self, estimate: Estimate, landmarks: Ints) -> tuple[Ints, Ints, Floats]:
        """For each observation of the landmarks: its landmark's place among them, its row, and
        how unlike the query's view its view is."""
        lengths, views, pose = self.track_lengths[landmarks], self.viewpoints, estimate.cam_from_map
        owners = np.repeat(np.arange(len(landmarks)), lengths)
        rows = np.repeat(self._starts[landmarks] - lengths.cumsum() + lengths, lengths)
        rows += np.arange(len(rows))
        keyframes = self._map.observations.keyframes[rows]
        points, zooms = self._map.points[landmarks], views.focals / estimate.camera.focal.mean()
        unlikeness = _unlikeness(pose.centre, points, owners, keyframes, views.centres, zooms)
        turns = np.arccos((views.forward @ pose.rotation[2]).clip(-1, 1))
        return owners, rows, unlikeness + turns[keyframes]


@kernel
def _unlikeness(
    centre: Floats, points: Floats, owners: Ints, keyframes: Ints, centres: Floats, zooms: Floats
) -> Floats:
    """The angle between the two rays plus half the log change of scale; infinite if too much."""
    unlikeness = np.empty(len(owners))
    for n in range(len(owners)):
        ours = theirs = both = 1e-30
        for axis in range(3):
            a = points[owners[n], axis] - centre[axis]
            b = points[owners[n], axis] - centres[keyframes[n], axis]
            ours, theirs, both = ours + a * a, theirs + b * b, both + a * b
        cosine = min(both / math.sqrt(ours * theirs), 1.0)
        stretch = abs(math.log(zooms[keyframes[n]] * math.sqrt(ours / theirs)))
        usable = cosine > MIN_RAY_COSINE and stretch < MAX_LOG_STRETCH
        unlikeness[n] = math.sqrt(2 - 2 * cosine) + stretch / 2 if usable else np.inf
    return unlikeness


@kernel
def _blend(
    count: int, owners: Ints, rows: Ints, weights: Floats, at_hand: Floats, offsets: Floats
) -> tuple[Floats, Ints, Floats]:
    """Each landmark's mean offset, its two heaviest observations at hand (or -1), and their mix."""
    means, totals = np.zeros((count, 3)), np.full(count, 1e-30)
    best, heaviest = np.full((count, 2), -1), np.zeros((count, 2))
    for n, i in enumerate(owners):
        totals[i] += weights[n]
        for axis in range(3):
            means[i, axis] += weights[n] * offsets[rows[n], axis]
        weight = weights[n] * at_hand[n]
        if weight > heaviest[i, 0]:
            best[i, 1], heaviest[i, 1] = best[i, 0] if best[i, 0] >= 0 else rows[n], heaviest[i, 0]
            best[i, 0], heaviest[i, 0] = rows[n], weight
        elif weight > heaviest[i, 1]:
            best[i, 1], heaviest[i, 1] = rows[n], weight
    shares = np.empty(count)
    for i in range(count):
        shares[i] = heaviest[i, 1] / (heaviest[i, 0] + heaviest[i, 1] + 1e-30)
        for axis in range(3):
            means[i, axis] /= totals[i]
    return means, best, shares
