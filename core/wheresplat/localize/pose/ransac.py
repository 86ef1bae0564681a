"""First poses from the matches, by PnP-RANSAC."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Pose
from wheresplat.kernels import estimate as at
from wheresplat.kernels import fit, ransac
from wheresplat.kernels.host import HOST
from wheresplat.kernels.matches import Matches
from wheresplat.kernels.queue import Array, Queue
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.fit import improve, measurements

MIN_INLIERS = 15  # random matches give nearly this many
POOLED_MATCHES = 1200
SEARCHES = 256, 1536  # draws so far, after the short search and after the long one
GATES = 3, 3, 2, 2, 1, 1  # inlier thresholds, for each step of the fit to a hypothesis's inliers
MAX_HYPOTHESES = 4
OTHER_FOCAL_MATCHES = 300
OTHER_FOCAL_REACH = 0.05  # focal lengths
OTHER_FOCAL = 0.04  # a log ratio
ANYWHERE = Pose(np.eye(3), np.zeros(3))  # a search starts from only a camera


class Poses(NamedTuple):
    """The best, then any others that explain many of the matches that it leaves over."""

    estimates: Array  # (rounds + 1, LENGTH); those that failed come last
    inliers: Array  # (rounds, N) int32: the landmarks of each, once each, among -1s


@dataclass(frozen=True, eq=False)
class Hypothesis:
    estimate: Estimate
    landmarks: Ints  # in view, among -1s
    inliers: int = 0


def search_row(camera: Estimate, inlier_px: float, floor: float = MIN_INLIERS) -> Floats:
    """What a search starts from. A pose needs at least `floor` inliers."""
    row = camera.row()
    row[at.INLIER_PX], row[at.NEEDED] = inlier_px, floor
    return row


def find_poses(queue: Queue, start: Array, matches: Matches, rounds: int = MAX_HYPOTHESES) -> Poses:
    count, size = len(matches.pixels), min(len(matches.pixels), POOLED_MATCHES)
    poses = Poses(queue.zeros((rounds + 1, at.LENGTH), float), queue.zeros((rounds, count), "i"))
    retired, marked = queue.zeros(matches.landmarks.shape, bool), queue.zeros(count, "i")
    columns = queue.zeros((ransac.POOL_ROWS, size), np.float32)
    table = queue.zeros((size, fit.COLUMNS), float)
    pool = ransac.Pool(columns, table, queue.zeros(1, np.int64), queue.zeros(size, float))
    hypotheses = queue.zeros((SEARCHES[-1], ransac.HYPOTHESIS), float)
    queue.launch(at.copy, at.LENGTH, start, poses.estimates[0])
    for n in range(rounds if size else 0):
        estimate, rival = poses.estimates[n], poses.estimates[n + 1]
        if not queue.running(estimate):
            break
        queue.launch(at.copy, at.LENGTH, start, rival)
        queue.launch(ransac.fill_pool, size, estimate, matches, retired, pool)
        _search(queue, estimate, pool, hypotheses)
        improve(queue, estimate, pool.table, GATES)
        queue.launch(ransac.mark_inliers, count, estimate, matches, retired, marked)
        queue.launch(ransac.drop_repeats, count, marked, poses.inliers[n])
        queue.launch(ransac.count_inliers, 1, estimate, poses.inliers[n], rival)
    return poses


def hypotheses(poses: Poses) -> list[Hypothesis]:
    """Of poses in the host's memory."""
    return [
        Hypothesis(estimate, landmarks, int(row[at.INLIERS]))
        for row, landmarks in zip(poses.estimates, poses.inliers, strict=False)
        if row[at.INLIERS] and (estimate := Estimate.of(row))
    ]


def consensus(
    near: Estimate, table: Floats, inlier_px: float, floor: float = MIN_INLIERS
) -> Estimate | None:
    """The pose of this camera that most measurements agree on. The likeliest come first."""
    camera, count = near.camera, len(table)
    pinhole = Estimate(near.cam_from_map, camera.without_distortion())
    matches = Matches(
        pixels=pinhole.camera.project(camera.unproject(table[:, fit.U : fit.V + 1])),
        landmarks=np.arange(count, dtype=np.int32)[:, None].copy(),
        points=table[:, None, :3].copy(),
        sizes=np.zeros((count, 1)),
    )
    found = hypotheses(find_poses(HOST, search_row(pinhole, inlier_px, floor), matches, rounds=1))
    return replace(near, cam_from_map=found[0].estimate.cam_from_map) if found else None


def polished(start: Estimate, table: Floats, inlier_px: float) -> Estimate | None:
    """Fitted to the measurements that lie near it."""
    row = search_row(start, inlier_px)
    improve(HOST, row, table, GATES)
    return Estimate.of(row)


def count_inliers(estimate: Estimate, matches: Matches, inlier_px: float) -> int:
    """The landmarks that lie where their keypoints do."""
    count, retired = len(matches.pixels), np.zeros(matches.landmarks.shape, bool)
    marked, distinct = np.empty((2, count), np.int32)
    row = search_row(estimate, inlier_px)
    HOST.launch(ransac.mark_inliers, count, row, matches, retired, marked)
    HOST.launch(ransac.drop_repeats, count, marked, distinct)
    return int(np.count_nonzero(distinct >= 0))


def other_focal(estimate: Estimate, matches: Matches, inlier_px: float) -> Estimate | None:
    """With a wrong focal length one wall still fits well, but the rest of the matches lie near."""
    rows = np.flatnonzero(matches.landmarks[:OTHER_FOCAL_MATCHES, 0] >= 0)
    focal, row = estimate.camera.params[0], search_row(estimate.freed(), inlier_px)
    table = measurements(matches.points[rows, 0], matches.pixels[rows], 0)
    improve(HOST, row, table, [OTHER_FOCAL_REACH * focal / inlier_px] * 3)
    return Estimate.of(row) if abs(np.log(row[at.FX] / focal)) > OTHER_FOCAL else None


def _search(queue: Queue, estimate: Array, pool: ransac.Pool, hypotheses: Array) -> None:
    """Leave the best hypothesis in the estimate."""
    size = len(pool.inconsistency)
    queue.launch(ransac.rate_consistency, size, estimate, pool)
    consistent, first = queue.argsort(pool.inconsistency, size), 0
    for draws in SEARCHES:
        if queue.running(estimate):
            drawing = estimate, pool, consistent, first, hypotheses
            queue.launch(ransac.hypothesize, draws - first, *drawing)
            last, first = draws == SEARCHES[-1], draws
            queue.launch(ransac.choose_hypothesis, 1, estimate, pool, hypotheses[:draws], last)
    queue.launch(at.resume, 1, estimate)
