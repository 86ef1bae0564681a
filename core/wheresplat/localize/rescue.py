"""Putting the splat to work on a pose that the keyframes do not bear out as it stands."""

from collections.abc import Callable

import numpy as np

from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.kernels.host import HOST
from wheresplat.kernels.matches import Matches
from wheresplat.localize.engine import Engine
from wheresplat.localize.examine import Verdict, examine, examine_with_render
from wheresplat.localize.matching.splat_matches import Keypoints, match_render
from wheresplat.localize.options import Source
from wheresplat.localize.pose import ransac
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.render_patches import view_at
from wheresplat.localize.rendered_keyframe import RenderedKeyframe

INLIER_PX = 7.0  # of a match with the splat
PROMISING_INLIERS = 30  # which earn a render in colour; other places seldom have so many
RENDERS, FAR_PX = 3, 12.0  # a pose that moves so far from its render gets another
MIN_RENDER_SHARE = 0.15  # of the matches with a render, that a pose must explain
UNLIKE_DEGREES = 25.0  # from any keyframe: nearer, its templates are better than a render's
SAME_START_PX = 3.0  # a pose this near to one that was examined would come to the same


def rescue(
    engine: Engine, query: Query, rough: Hypothesis, verdict: Verdict, seen: Callable[[], Keypoints]
) -> Verdict:
    """`verdict` is the keyframes' on the pose, and `seen` gives the photo's keypoints."""
    best, field = rough, engine.splat_indexes.get(Source.FIELD)
    if field and not (verdict.candidate or verdict.contradicted):
        matches = field.match_in_view(
            seen(), rough.estimate, query.interior, engine.points_of(rough)
        )
        best = _solved(engine, query, matches) or rough
        if _moved(engine, rough.estimate, best, SAME_START_PX):
            verdict = verdict.merged(examine(engine, query, best, None, thorough=True) or Verdict())
    if not (engine.options.refinement.render and _needs_render(engine, rough, verdict)):
        return verdict
    for _ in range(RENDERS):
        before = best.estimate
        view = view_at(engine.splat, before, engine.points_of(best), 1)
        matches = match_render(engine.site.extractor, seen(), view, before)
        found = _solved(engine, query, matches)
        if found is None or found.inliers <= MIN_RENDER_SHARE * len(matches.pixels):
            return verdict
        if not _moved(engine, before, best := found, FAR_PX):
            break
    # Templates from far aside pull a pose towards their keyframes, and a render does not.
    if (old := verdict.candidate) and old.marginal and _moved(engine, old.estimate, best, FAR_PX):
        verdict = Verdict(doubtful=old.estimate)
    return verdict.merged(examine_with_render(engine, query, best, RenderedKeyframe(view)))


def _needs_render(engine: Engine, rough: Hypothesis, verdict: Verdict) -> bool:
    if found := verdict.candidate:
        return found.marginal or (not found.good and _degrees_aside(engine, rough) > UNLIKE_DEGREES)
    return verdict.doubtful is not None or rough.inliers >= PROMISING_INLIERS


def _degrees_aside(engine: Engine, start: Hypothesis) -> float:
    """From the nearest keyframe's view of the median landmark."""
    site, landmarks = engine.map, start.landmarks[start.landmarks >= 0]
    places, rows = engine.site.covisibility.keyframes.locate(landmarks)
    points, cosines = site.points[landmarks[places]], np.full(len(landmarks), -1.0)
    theirs = points - site.viewpoints.centres[site.observations.keyframes[rows]]
    ours = points - start.estimate.cam_from_map.centre
    np.maximum.at(cosines, places, dot(unit(ours), unit(theirs)))
    return float(np.degrees(np.arccos(np.median(cosines).clip(-1, 1))))


def _solved(engine: Engine, query: Query, matches: Matches) -> Hypothesis | None:
    start = ransac.search_row(query.estimate(ransac.ANYWHERE), INLIER_PX)
    found = ransac.hypotheses(ransac.find_poses(HOST, start, matches, rounds=1))
    return engine.among_landmarks(found[0], matches) if found else None


def _moved(engine: Engine, before: Estimate, after: Hypothesis, px: float) -> bool:
    return after.estimate.step_px(before, engine.points_of(after), share=0.9) > px
