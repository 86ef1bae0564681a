"""First poses from the matches, by PnP-RANSAC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import poselib

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry import Camera, Pose
from wheresplat.localize.fit import Estimate, Measurements, fit_pose
from wheresplat.localize.match import Matches
from wheresplat.localize.query import Query

INLIER_PX = 4.0
MIN_INLIERS = 15  # random matches give nearly this many
SAMPLED_MATCHES = 600
MAX_ITERATIONS = 2000
RIVAL_ITERATIONS = 300
MAX_HYPOTHESES = 4
RIVAL_SHARE = 0.3  # of the best hypothesis's inliers
FOCAL_FACTORS = (1.0, 0.7, 1.4, 0.5, 2.0, 3.0)  # of the guess, tried when the camera is unknown
FOCAL_SEARCH_PX = 8.0
FOCAL_PREFERENCE = 1.1  # in inliers, that a later factor needs: on a plane they all fit alike
OTHER_FOCAL_REACH = 0.05  # focal lengths
OTHER_FOCAL = 0.04  # a log ratio


@dataclass(frozen=True, eq=False)
class Hypothesis:
    estimate: Estimate
    landmarks: Ints  # of the inliers, each once


def hypotheses(matches: Matches, query: Query, floor: float) -> Iterator[Hypothesis]:
    """The best pose, then any others that explain many of the matches that it leaves over."""
    unused = np.ones(matches.landmarks.shape, bool)
    needed, iterations = max(floor, MIN_INLIERS), MAX_ITERATIONS
    for _ in range(MAX_HYPOTHESES):
        rows = np.flatnonzero(unused.any(1))[:SAMPLED_MATCHES]
        pixels, points = matches.pixels[rows], matches.points[rows, unused[rows].argmax(1)]
        estimate = (
            ransac(pixels, points, query.picture.camera, INLIER_PX, iterations)
            if query.calibrated
            else _search_focal(pixels, points, query, iterations)
        )
        if estimate is None:
            return
        landmarks = inliers(estimate, matches, unused)
        if len(landmarks) < needed:
            return
        yield Hypothesis(estimate, landmarks)
        unused &= estimate.errors(matches.points, matches.pixels[:, None]) > 3 * INLIER_PX
        needed, iterations = max(needed, RIVAL_SHARE * len(landmarks)), RIVAL_ITERATIONS


def inliers(estimate: Estimate, matches: Matches, among: Mask | bool = True) -> Ints:
    """The landmarks that lie where their keypoints do: one for each keypoint, and each once."""
    fits = (estimate.errors(matches.points, matches.pixels[:, None]) < INLIER_PX) & among
    rows = np.flatnonzero(fits.any(1))
    return np.unique(matches.landmarks[rows, fits[rows].argmax(1)])


def suggests_other_focal(hypothesis: Hypothesis, matches: Matches) -> bool:
    """With a wrong focal length one wall still fits well, but the rest of the matches lie near."""
    camera, rows = hypothesis.estimate.camera, slice(SAMPLED_MATCHES // 2)
    # A free camera is expected to be centred, so the pixels are moved to make it so.
    centred = replace(camera, params=(*camera.focal, camera.width / 2, camera.height / 2))
    pixels = matches.pixels[rows] + centred.principal_point - camera.principal_point
    start, reach = (
        Estimate(hypothesis.estimate.cam_from_map, centred),
        OTHER_FOCAL_REACH * camera.focal[0],
    )
    freed = _fit_camera(start, pixels, matches.points[rows, 0], reach)
    return freed is not None and abs(np.log(freed.camera.focal[0] / camera.focal[0])) > OTHER_FOCAL


def ransac(
    pixels: Floats, points: Floats, camera: Camera, threshold: float, iterations: int
) -> Estimate | None:
    if len(pixels) < MIN_INLIERS:
        return None
    lens = poselib.Camera("PINHOLE", list(camera.params), camera.width, camera.height)
    search = {
        "max_reproj_error": threshold,
        "min_iterations": 30,
        "max_iterations": iterations,
        "progressive_sampling": True,
        "max_prosac_iterations": iterations,
    }
    found, report = poselib.estimate_absolute_pose(
        pixels, points, lens, search, {"max_iterations": 10}
    )
    if report["num_inliers"] < 4 or not np.isfinite(found.Rt).all():
        return None
    return Estimate(Pose(found.R, np.array(found.t)), camera)


def _search_focal(pixels: Floats, points: Floats, query: Query, iterations: int) -> Estimate | None:
    guess, best, support = query.picture.camera, None, MIN_INLIERS - 1.0
    exif_focal = guess.params[0] if query.exif_focal else None
    for factor in FOCAL_FACTORS:
        camera = Camera.pinhole(
            guess.width, guess.height, *guess.focal * factor, *guess.principal_point
        )
        estimate = ransac(pixels, points, camera, FOCAL_SEARCH_PX, iterations // 4)
        if (
            estimate
            and (count := (estimate.errors(points, pixels) < FOCAL_SEARCH_PX).sum()) > support
        ):
            best, support = replace(estimate, exif_focal=exif_focal), FOCAL_PREFERENCE * count
    for threshold in (2 * FOCAL_SEARCH_PX, FOCAL_SEARCH_PX, INLIER_PX):
        best = best and _fit_camera(best, pixels, points, threshold)
    return best


def _fit_camera(
    start: Estimate, pixels: Floats, points: Floats, threshold: float
) -> Estimate | None:
    near = start.errors(points, pixels) < threshold
    if near.sum() < MIN_INLIERS:
        return None
    keypoints = Measurements.of_keypoints(points[near], pixels[near], threshold / 4)
    fit = fit_pose(start, [keypoints], free_camera=True, steps=3)
    return fit.estimate if fit else None
