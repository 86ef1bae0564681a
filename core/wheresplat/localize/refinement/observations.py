"""Which landmarks an estimate has in view, and which keyframes saw each of them most alike.

Given poses and calibrations are never quite consistent, and their errors vary smoothly with the
viewpoint. So a landmark is placed where the keyframes near the query saw it, not at its mean.
"""

import math
from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry.picture import lookup, rank_in_cell
from wheresplat.geometry.viewpoints import Viewpoints, dot, unit
from wheresplat.kernels.jit import kernel
from wheresplat.localize.pose.fit import Estimate
from wheresplat.maps.covisibility import Covisibility
from wheresplat.maps.map import Map

KEYFRAMES = 6  # that one query takes templates from
PROBES = 100  # inliers that choose those keyframes
NEARBY_KEYFRAMES = 50  # that may share a view with a pose for which there are no inliers
NOISE_SAMPLES = 20_000  # observations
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
        self._map, self.covisibility = site, Covisibility(site)
        self.viewpoints = site.viewpoints
        self.noise_px = _noise_px(site, self.viewpoints)  # how well the map agrees with itself

    def find(self, estimate: Estimate, inliers: Ints, interior: Mask, count: int) -> Sightings:
        keyframes = self._best_keyframes(estimate, inliers)
        landmarks = self._in_view(estimate, keyframes, interior)[:count]
        owners, rows, unlikeness = self._compare(estimate, landmarks)
        seen, views = self._map.observations, self.viewpoints
        seen_by, points = seen.keyframes[rows], self._map.points[landmarks]
        offsets = _offsets(
            points,
            owners,
            seen_by,
            seen.pixels[rows],
            views.centres,
            views.projections,
            views.unprojections,
        )
        weights, at_hand = (unlikeness + NEAR) ** -LOCALITY, np.isin(seen_by, keyframes)
        blended = _blend(len(landmarks), owners, rows, weights, at_hand, offsets)
        sightings = Sightings(landmarks, *blended)
        return sightings[sightings.observations[:, 0] >= 0]

    def expected(self, estimate: Estimate, valid: Mask) -> Ints:
        """The landmarks in view, of those that the keyframes most like the estimate saw."""
        views, pose = self.viewpoints, estimate.cam_from_map
        distances = np.linalg.norm(views.centres - pose.centre, axis=1)
        turns = np.arccos((views.forward @ pose.rotation[2]).clip(-1, 1))
        nearest = np.argsort(distances + turns)[:NEARBY_KEYFRAMES]
        landmarks = self.covisibility.landmarks.union(nearest)
        return landmarks[lookup(valid, estimate.project(self._map.points[landmarks]))]

    def pixel_sizes(self, landmarks: Ints) -> Floats:
        """Of one pixel at each landmark, in map units, in the first keyframe that saw it."""
        keyframes = self._map.observations.keyframes[self.covisibility.keyframes.starts[landmarks]]
        rays = self._map.points.take(landmarks, 0) - self.viewpoints.centres.take(keyframes, 0)
        sizes: Floats = np.sqrt(dot(rays, rays)) / self.viewpoints.focals[keyframes]
        return sizes

    def _best_keyframes(self, estimate: Estimate, inliers: Ints) -> Ints:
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
        return np.array(chosen, int)

    def _in_view(self, estimate: Estimate, keyframes: Ints, interior: Mask) -> Ints:
        landmarks = self.covisibility.landmarks.union(keyframes)
        points, normals = (
            a.take(landmarks, 0) for a in (self._map.points, self._map.landmarks.normals)
        )
        pixels = estimate.project(points)
        facing = dot(normals, unit(estimate.cam_from_map.centre - points)) > MIN_FACING_COSINE
        visible = lookup(interior, pixels) & facing
        landmarks, pixels = landmarks[visible], pixels[visible]
        turns = rank_in_cell(pixels, SPREAD_CELL, self.covisibility.keyframes.lengths[landmarks])
        scattered = landmarks * 0.618034 % 1  # so that part of a turn is spread out too
        return landmarks[np.argsort(turns + scattered)]

    def _compare(self, estimate: Estimate, landmarks: Ints) -> tuple[Ints, Ints, Floats]:
        """For each observation of the landmarks: its landmark's place among them, its row, and
        how unlike the query's view its view is."""
        owners, rows = self.covisibility.keyframes.locate(landmarks)
        views, pose = self.viewpoints, estimate.cam_from_map
        unlikeness = _unlikeness(
            pose.centre,
            pose.rotation[2].copy(),
            estimate.camera.focal.mean(),
            self._map.points[landmarks],
            owners,
            self._map.observations.keyframes[rows],
            views.centres,
            views.projections,
            views.focals,
        )
        return owners, rows, unlikeness


def _noise_px(site: Map, views: Viewpoints) -> float:
    seen, rows = (
        site.observations,
        slice(None, None, 1 + len(site.observations.pixels) // NOISE_SAMPLES),
    )
    pixels = views[seen.keyframes[rows]].project(site.points[seen.landmarks[rows]])[0]
    misses = np.abs(pixels - seen.pixels[rows]).mean(1)
    return 1.4 * float(np.median(misses if len(misses) else 0))


@kernel
def _unlikeness(
    centre: Floats,
    forward: Floats,
    focal: float,
    points: Floats,
    owners: Ints,
    keyframes: Ints,
    centres: Floats,
    projections: Floats,
    focals: Floats,
) -> Floats:
    """The angles between the two rays and between the two optical axes, plus half the log change
    of scale; infinite if too much."""
    unlikeness = np.empty(len(owners))
    for n, keyframe in enumerate(keyframes):
        ours = theirs = both = parallel = 1e-30
        for axis in range(3):
            a = points[owners[n], axis] - centre[axis]
            b = points[owners[n], axis] - centres[keyframe, axis]
            ours, theirs, both = ours + a * a, theirs + b * b, both + a * b
            parallel += forward[axis] * projections[keyframe, 2, axis]
        cosine = min(both / math.sqrt(ours * theirs), 1.0)
        stretch = abs(math.log(focals[keyframe] / focal * math.sqrt(ours / theirs)))
        usable = cosine > MIN_RAY_COSINE and stretch < MAX_LOG_STRETCH
        turn = math.acos(min(max(parallel, -1.0), 1.0))
        unlikeness[n] = math.sqrt(2 - 2 * cosine) + turn + stretch / 2 if usable else np.inf
    return unlikeness


@kernel
def _offsets(
    points: Floats,
    owners: Ints,
    keyframes: Ints,
    pixels: Floats,
    centres: Floats,
    projections: Floats,
    unprojections: Floats,
) -> Floats:
    """From each observation's landmark to its ray, at the same depth."""
    offsets = np.empty((len(owners), 3))
    for n, keyframe in enumerate(keyframes):
        depth = 0.0
        for axis in range(3):
            offsets[n, axis] = centres[keyframe, axis] - points[owners[n], axis]
            depth -= offsets[n, axis] * projections[keyframe, 2, axis]
        for axis in range(3):
            x, y, z = unprojections[keyframe, axis]
            offsets[n, axis] += depth * (x * pixels[n, 0] + y * pixels[n, 1] + z)
    return offsets


@kernel
def _blend(
    count: int, owners: Ints, rows: Ints, weights: Floats, at_hand: Mask, offsets: Floats
) -> tuple[Floats, Ints, Floats]:
    """Each landmark's mean offset, its two heaviest observations at hand (or -1), and their mix."""
    means, totals = np.zeros((count, 3)), np.full(count, 1e-30)
    best, heaviest = np.full((count, 2), -1), np.zeros((count, 2))
    for n, i in enumerate(owners):
        totals[i] += weights[n]
        for axis in range(3):
            means[i, axis] += weights[n] * offsets[n, axis]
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
