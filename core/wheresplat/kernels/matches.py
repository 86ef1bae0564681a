"""From the index's nearest descriptors to matches between the picture and the map."""

import math
from typing import NamedTuple

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.kernels.algebra import dot, minus, vector
from wheresplat.kernels.estimate import is_set
from wheresplat.kernels.landmarks import Scene
from wheresplat.kernels.language import helper, kernel

UNUSABLE = 10.0  # sorts after any keypoint's dissimilarity


class Neighbours(NamedTuple):
    """Keypoints, and the descriptors most like theirs."""

    pixels: Floats  # (N, 2) float32, in the image that the extractor was given
    scores: Floats  # (N,) float32; 0 for no keypoint
    similarities: Floats  # (N, n) float32, the highest first
    rows: Ints  # (N, n) int64; -1 for none
    owners: Ints  # int32, the landmark of each row


class Matches(NamedTuple):
    """The most promising keypoints first."""

    pixels: Floats  # (N, 2)
    landmarks: Ints  # (N, n) int32, the most alike first; -1 for none
    points: Floats  # (N, n, 3)
    sizes: Floats  # (N, n) of a keyframe's pixel at each landmark, in map units


@helper
def _in_picture(warp: Floats, pixels: Floats, i: int) -> tuple[float, float]:
    pixel = float(pixels[i, 0]), float(pixels[i, 1]), 1.0
    return dot(vector(warp, 0), pixel), dot(vector(warp, 1), pixel)


@kernel
def rate_keypoints(i: int, found: Neighbours, warp: Floats, interior: Mask, keys: Floats) -> None:
    """`warp` is the (2, 3) affine map from the extractor's image to the picture."""
    u, v = _in_picture(warp, found.pixels, i)
    usable = found.scores[i] > 0 and is_set(interior, u, v)
    keys[i] = 1e-10 * i - found.similarities[i, 0] if usable else UNUSABLE


@kernel
def gather_matches(
    i: int, found: Neighbours, warp: Floats, keys: Floats, order: Ints, scene: Scene, out: Matches
) -> None:
    keypoint = order[i]
    for n in range(out.landmarks.shape[1]):
        out.landmarks[i, n] = -1
    if keys[keypoint] == UNUSABLE:
        return
    out.pixels[i, 0], out.pixels[i, 1] = _in_picture(warp, found.pixels, keypoint)
    for n in range(found.rows.shape[1]):
        if found.rows[keypoint, n] < 0:
            continue
        landmark = found.owners[found.rows[keypoint, n]]
        if scene.starts[landmark] < scene.starts[landmark + 1]:  # or no keyframe sees it
            point, keyframe = vector(scene.points, landmark), scene.seen_by[scene.starts[landmark]]
            ray = minus(point, vector(scene.centres, keyframe))
            out.landmarks[i, n] = landmark
            out.points[i, n, 0], out.points[i, n, 1], out.points[i, n, 2] = point
            out.sizes[i, n] = math.sqrt(dot(ray, ray)) / scene.focals[keyframe]
