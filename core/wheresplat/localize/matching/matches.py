"""Keypoints of the query, each with the landmarks that it looks like."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.features import Extractor, Features
from wheresplat.features.roll import extract_rolled
from wheresplat.geometry.picture import Picture, lookup, resize
from wheresplat.localize.refinement.observations import SightingFinder
from wheresplat.maps.landmark_index import LandmarkIndex
from wheresplat.maps.map import Map

PIXELS_PER_KEYPOINT = 300
MIN_KEYPOINTS = 700
DENSE_RATIO = 4
GLANCE_AREA = 400_000  # px^2, for the turns that are tried in vain on most refused photos
NEIGHBOURS = 3  # beyond the first, they reveal a second place that looks the same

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
    found = extract_rolled(extractor, grey, count, degrees)
    return replace(found, pixels=found.pixels * size / grey.shape[::-1])


def match(
    features: Features, picture: Picture, index: LandmarkIndex, site: Map, finder: SightingFinder
) -> Matches:
    similarities, landmarks = index.search(features.descriptors, NEIGHBOURS, finder.covisibility)
    real = landmarks >= 0
    usable = np.flatnonzero(real.any(1) & lookup(picture.valid, features.pixels))
    order = usable[np.argsort(-similarities[usable, 0], kind="stable")]
    landmarks, real = landmarks[order], real[order]
    landmarks = np.where(real, landmarks, np.take_along_axis(landmarks, real.argmax(1)[:, None], 1))
    points = site.points.take(landmarks, 0)
    return Matches(features.pixels[order], landmarks, points, finder.pixel_sizes(landmarks))
