"""First poses from the matches, by PnP-RANSAC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import poselib

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry import Camera, Pose
from wheresplat.localize.matching.matches import Matches
from wheresplat.localize.matching.spatial_consistency import by_company
from wheresplat.localize.pose.fit import Estimate, Measurements, fit_pose
from wheresplat.localize.query import Query

INLIER_PX = 4.0
MIN_INLIERS = 15  # random matches give nearly this many
CONSIDERED_MATCHES = 1200
CERTAIN_SHARE = 0.3  # of a sample: with so many inliers, another sample would find no better
POLISH_PX, POLISHED_MATCHES = 8.0, 600
HOPEFUL_SHARE = 0.6  # of the inliers needed, that a pose must have nearly in place to be polished
PLAIN_SHARE = 0.08  # of the matches: a pose with so many inliers is found by a short search
MAX_HYPOTHESES = 4
RIVAL_SHARE = 0.3  # of the best hypothesis's inliers
FOCAL_FACTORS = (1.0, 0.7, 1.4, 0.5, 2.0, 3.0)  # of the guess, tried when the camera is unknown
FOCAL_SEARCH_PX = 8.0
FOCAL_PREFERENCE = 1.1  # in inliers, that a later factor needs: on a plane they all fit alike
OTHER_FOCAL_MATCHES = 300
OTHER_FOCAL_REACH = 0.05  # focal lengths
OTHER_FOCAL = 0.04  # a log ratio


@dataclass(frozen=True)
class _Draw:
    """A sample of the matches for RANSAC: the most alike, or those in the best company."""

    by_company: bool
    matches: int
    iterations: int
    chance_inliers: int = 0  # which this draw finds in a photo of another place


LONG_SEARCH = _Draw(False, 250, 800), _Draw(True, 250, 400, chance_inliers=22)
SHORT_SEARCH = (_Draw(True, 150, 150),)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    estimate: Estimate
    landmarks: Ints  # of the inliers, each once


def hypotheses(matches: Matches, query: Query, floor: float) -> Iterator[Hypothesis]:
    """The best pose, then any others that explain many of the matches that it leaves over."""
    unused = np.ones(matches.landmarks.shape, bool)
    needed = max(floor, MIN_INLIERS)
    for _ in range(MAX_HYPOTHESES):
        rows = np.flatnonzero(unused.any(1))[:CONSIDERED_MATCHES]
        chosen = rows, unused[rows].argmax(1)
        pixels, points, sizes = matches.pixels[rows], matches.points[chosen], matches.sizes[chosen]
        if (estimate := _solve(pixels, points, sizes, query, needed)) is None:
            return
        errors = estimate.errors(matches.points, matches.pixels[:, None])
        landmarks = _landmarks(matches, (errors < INLIER_PX) & unused)
        if len(landmarks) < needed:
            return
        yield Hypothesis(estimate, landmarks)
        unused &= errors > 3 * INLIER_PX
        needed = max(needed, RIVAL_SHARE * len(landmarks))


def inliers(estimate: Estimate, matches: Matches) -> Ints:
    """The landmarks that lie where their keypoints do: one for each keypoint, and each once."""
    return _landmarks(matches, estimate.errors(matches.points, matches.pixels[:, None]) < INLIER_PX)


def suggests_other_focal(hypothesis: Hypothesis, matches: Matches) -> bool:
    """With a wrong focal length one wall still fits well, but the rest of the matches lie near."""
    camera, rows = hypothesis.estimate.camera, slice(OTHER_FOCAL_MATCHES)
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
    search = {
        "max_reproj_error": threshold,
        "min_iterations": 30,
        "max_iterations": iterations,
        "progressive_sampling": True,
        "max_prosac_iterations": iterations,
    }
    found, report = poselib.estimate_absolute_pose(
        pixels, points, _lens(camera), search, {"max_iterations": 10}
    )
    return _estimate(found, camera) if report["num_inliers"] >= 4 else None


def _landmarks(matches: Matches, fits: Mask) -> Ints:
    rows = np.flatnonzero(fits.any(1))
    return np.unique(matches.landmarks[rows, fits[rows].argmax(1)])


def _solve(
    pixels: Floats, points: Floats, sizes: Floats, query: Query, needed: float
) -> Estimate | None:
    """RANSAC on small samples that are rich in right matches, then a fit to all that agree."""
    best, most = None, 0
    for draw in SHORT_SEARCH if needed > PLAIN_SHARE * len(pixels) else LONG_SEARCH:
        order = by_company(pixels, points, sizes) if draw.by_company else np.arange(len(pixels))
        sample = order[: draw.matches]
        if query.calibrated:
            camera = query.picture.camera
            estimate = ransac(pixels[sample], points[sample], camera, INLIER_PX, draw.iterations)
            estimate = estimate and _polish(estimate, pixels, points, HOPEFUL_SHARE * needed)
        else:
            estimate = _search_focal(pixels[sample], points[sample], query, draw.iterations // 2)
            for threshold in (2 * FOCAL_SEARCH_PX, FOCAL_SEARCH_PX, INLIER_PX):
                estimate = estimate and _fit_camera(estimate, pixels, points, threshold)
        if estimate is None:
            continue
        fits = estimate.errors(points, pixels) < INLIER_PX
        if fits.sum() > max(most, draw.chance_inliers):
            best, most = estimate, fits.sum()
            if fits[sample].mean() > CERTAIN_SHARE:
                break
    return best


def _polish(start: Estimate, pixels: Floats, points: Floats, fewest: float) -> Estimate | None:
    near = np.flatnonzero(start.errors(points, pixels) < POLISH_PX)
    if len(near) < fewest:
        return None
    pose, options = poselib.CameraPose(), {"max_iterations": 4, "loss_scale": INLIER_PX / 3}
    pose.Rt, near = start.cam_from_map.matrix[:3], near[:POLISHED_MATCHES]
    pose = poselib.refine_absolute_pose(
        pixels[near], points[near], pose, _lens(start.camera), options
    )[0]
    return _estimate(pose, start.camera)


def _lens(camera: Camera) -> poselib.Camera:
    return poselib.Camera("PINHOLE", list(camera.params), camera.width, camera.height)


def _estimate(pose: poselib.CameraPose, camera: Camera) -> Estimate | None:
    return Estimate(Pose(pose.R, np.array(pose.t)), camera) if np.isfinite(pose.Rt).all() else None


def _search_focal(pixels: Floats, points: Floats, query: Query, iterations: int) -> Estimate | None:
    guess, best, support = query.picture.camera, None, MIN_INLIERS - 1.0
    exif_focal = guess.params[0] if query.exif_focal else None
    for factor in FOCAL_FACTORS:
        camera = Camera.pinhole(
            guess.width, guess.height, *guess.focal * factor, *guess.principal_point
        )
        estimate = ransac(pixels, points, camera, FOCAL_SEARCH_PX, iterations)
        if (
            estimate
            and (count := (estimate.errors(points, pixels) < FOCAL_SEARCH_PX).sum()) > support
        ):
            best, support = replace(estimate, exif_focal=exif_focal), FOCAL_PREFERENCE * count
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
