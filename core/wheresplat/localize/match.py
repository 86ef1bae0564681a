"""Keypoints of the query, each with the landmarks that it looks like."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from wheresplat.arrays import Floats, Ints
from wheresplat.features import Extractor, Features
from wheresplat.features.turning import extract_turned
from wheresplat.localize.sightings import SightingFinder
from wheresplat.maps import Map
from wheresplat.maps.landmark_index import LandmarkIndex
from wheresplat.picture import Picture, lookup, resize

PIXELS_PER_KEYPOINT = 300
MIN_KEYPOINTS = 700
DENSE_RATIO = 4
GLANCE_AREA = 400_000  # px^2, for the turns that are tried in vain on most refused photos
NEIGHBOURS = 3  # beyond the first, they reveal a second place that looks the same
MIN_ASSIGNED = 0.4  # cosine

Effort = Literal["glance", "usual", "dense"]


@dataclass(frozen=True, eq=False)
class Matches:
    """The most promising keypoints first."""

    pixels: Floats  # (N, 2)
    landmarks: Ints  # (N, NEIGHBOURS), the most alike first
    points: Floats  # (N, NEIGHBOURS, 3)
    sizes: Floats  # (N, NEIGHBOURS) of a keyframe's pixel at each landmark, in map units


def detect(
    picture: Picture, extractor: Extractor, degrees: float, effort: Effort = "usual"
) -> Features:
    grey, size = picture.pixels, np.array(picture.pixels.shape[::-1])
    if effort == "glance" and grey.size > GLANCE_AREA:
        grey = resize(grey, tuple((size * math.sqrt(GLANCE_AREA / grey.size)).astype(int)))
    count = max(MIN_KEYPOINTS, grey.size // PIXELS_PER_KEYPOINT)
    count *= DENSE_RATIO if effort == "dense" else 1
    found = extract_turned(extractor, grey, count, degrees)
    return replace(found, pixels=found.pixels * size / grey.shape[::-1])


def match(
    features: Features, picture: Picture, index: LandmarkIndex, site: Map, finder: SightingFinder
) -> Matches:
    similarities, landmarks = index.search(features.descriptors, NEIGHBOURS, finder.covisibility)
    if site.decoder:  # a compact map, whose few landmarks each draw many keypoints
        similarities, landmarks = one_to_one(similarities, landmarks)
    real = landmarks >= 0
    usable = np.flatnonzero(real.any(1) & lookup(picture.valid, features.pixels))
    order = usable[np.argsort(-similarities[usable, 0], kind="stable")]
    landmarks, real = landmarks[order], real[order]
    landmarks = np.where(real, landmarks, np.take_along_axis(landmarks, real.argmax(1)[:, None], 1))
    points = site.points.take(landmarks, 0)
    return Matches(features.pixels[order], landmarks, points, finder.pixel_sizes(landmarks))


def one_to_one(similarities: Floats, landmarks: Ints) -> tuple[Floats, Ints]:
    """SplatLoc's assignment: no two keypoints put the same landmark first. One that gets none
    keeps its neighbours, with no similarity."""
    count = len(landmarks)
    rows, ranks = np.nonzero((landmarks >= 0) & (similarities > MIN_ASSIGNED))
    distinct, columns = np.unique(landmarks[rows, ranks], return_inverse=True)
    # A landmark with two descriptors may be listed twice; its first listing is the better.
    _, once = np.unique(rows * len(distinct) + columns, return_index=True)
    costs = csr_array(
        ((2 - similarities[rows, ranks])[once], (rows[once], columns[once])), (count, len(distinct))
    )
    chosen = min_weight_full_bipartite_matching(hstack([costs, 2 * eye_array(count)], "csr"))[1]
    assigned = landmarks == np.append(distinct, np.full(count, -2))[chosen, None]
    order = np.argsort(~assigned, 1, kind="stable")
    kept = np.take_along_axis(similarities * assigned, order, 1)
    return kept, np.take_along_axis(landmarks, order, 1)
