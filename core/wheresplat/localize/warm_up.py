"""Making an engine ready, and proving its fast path on a keyframe before any query takes it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from wheresplat.geometry import Pose
from wheresplat.kernels.fit import U
from wheresplat.localize.attempt import propose
from wheresplat.localize.engine import Engine
from wheresplat.localize.fast_path import USES_TO_CAPTURE, FastPath, Streams, streams_of
from wheresplat.localize.findings import Attempt
from wheresplat.localize.policy import search_one
from wheresplat.localize.pose.ransac import hypotheses
from wheresplat.localize.query import Query, Upload
from wheresplat.localize.refinement.orientations import refine_by_orientation
from wheresplat.localize.refinement.refinement import Refinement, with_render
from wheresplat.localize.stopwatch import Stopwatch

NUDGE = Pose.from_quaternion([1, 0.002, -0.002, 0.001], [0, 0, 0])  # by a few pixels
SAME_PX = 0.05  # that two paths' poses may move the median landmark
SAME_SHARE = 0.1  # by which their counts of inliers and of patches may differ


def warm_up(engine: Engine) -> None:
    """Launch every kernel that a query may, so that none is compiled during one."""
    upload, query, pose = _keyframe(engine)
    search_one(engine, upload, query, Stopwatch())
    if refinement := _tracked(engine, query, pose):
        with_render(refinement, engine.map, engine.splat, query, 0)
    _sought(engine, query, pose)


def checked_fast_path(
    engine: Engine, device: torch.device, streams: Callable[[torch.device], Streams] = streams_of
) -> FastPath:
    """If it fails, or differs from the plain path, it is given up and says why."""
    fast = FastPath(engine.map.name, engine.site, engine.keyframes, lambda: streams(device))
    if (problem := difference(engine, engine.through(fast))) and not fast.failure:
        fast.give_up(f"on a keyframe, the fast one differs in {problem}")
    fast.uses_to_capture = USES_TO_CAPTURE
    return fast


def difference(reference: Engine, engine: Engine) -> str | None:
    """In what two engines for one map differ on a keyframe, if in anything."""
    (_, query, pose), both = _keyframe(reference), (reference, engine)
    mirrored = query.mirrored()  # a graph must be checked on another picture than it captured
    _matched(engine, mirrored)
    _tracked(engine, mirrored, pose)
    _sought(engine, mirrored, pose)
    (expected, matched), (inliers, found) = (_matched(each, query) for each in both)
    if not _close(expected, inliers):
        return f"its inliers: {inliers}, not {expected}"
    tracked, sought = ([step(each, query, pose) for each in both] for step in (_tracked, _sought))
    return _unlike(matched, found) or _unlike(*tracked) or _unlike(*sought)


def richest_keyframe(engine: Engine) -> int:
    """The one that shows the most landmarks."""
    return int(engine.site.covisibility.landmarks.lengths.argmax())


def _keyframe(engine: Engine) -> tuple[Upload, Query, Pose]:
    keyframe = engine.map.keyframes[row := richest_keyframe(engine)]
    upload = Upload.read(engine.map.picture(row), keyframe.camera, None, None, engine.scale.area)
    return upload, engine.query(upload), keyframe.cam_from_map


def _matched(engine: Engine, query: Query) -> tuple[int, Refinement | None]:
    attempt = Attempt(engine.options.policy.first_scale)
    _, poses, measured = propose(engine, query, attempt, Stopwatch())
    for best in hypotheses(poses):
        return best.inliers, Refinement.of(measured or engine.refine(query, best))
    return 0, None


def _tracked(engine: Engine, query: Query, pose: Pose) -> Refinement | None:
    return Refinement.of(
        engine.refine(query, engine.hypothesis(query, query.estimate(NUDGE @ pose)))
    )


def _sought(engine: Engine, query: Query, pose: Pose) -> Refinement | None:
    start = engine.hypothesis(query, query.estimate(NUDGE @ pose))
    return refine_by_orientation(
        partial(engine.seek, query), start, engine.options.refinement.min_score
    )


def _unlike(expected: Refinement | None, found: Refinement | None) -> str | None:
    if expected is None or found is None:
        return None if expected is found else "whether it finds a pose"
    wanted, got = (int(np.isfinite(each.expected[:, U]).sum()) for each in (expected, found))
    if not _close(wanted, got):
        return f"the patches that it finds: {got}, not {wanted}"
    step = found.fit.estimate.step_px(expected.fit.estimate, expected.expected[:, :3])
    return None if step < SAME_PX else f"its pose, by {step:.2f} px"


def _close(expected: int, found: int) -> bool:
    return abs(found - expected) <= SAME_SHARE * expected + 2
