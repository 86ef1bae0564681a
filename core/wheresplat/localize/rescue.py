"""Putting the splat to work on a pose that the keyframes do not bear out as it stands."""

from wheresplat.kernels.host import HOST
from wheresplat.kernels.matches import Matches
from wheresplat.localize.engine import Engine
from wheresplat.localize.examine import Verdict, examine, examine_on_render
from wheresplat.localize.matching.matches import view_of
from wheresplat.localize.matching.splat_matches import (
    Keypoints,
    find_keypoints,
    match_field_view,
    match_render,
)
from wheresplat.localize.pose import ransac
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.render_patches import view_at
from wheresplat.localize.rendered_keyframe import RenderedKeyframe
from wheresplat.maps.splat_view import SplatView

FIELD_REDUCTION = 8
INLIER_PX = 7.0  # of a match with the splat
PROMISING_INLIERS = 30  # which earn a render in colour; other places seldom have so many
SAME_START_PX = 3.0  # a pose this near to one that was examined would come to the same


def rescue(
    engine: Engine, query: Query, rough: Hypothesis, keypoints: Keypoints, scale: float, degrees: float
) -> Verdict:
    """`keypoints` are the photo's at this scale, turned by `degrees`."""
    best, verdict, options = rough, Verdict(), engine.options
    if engine.uses_field:
        view = _view(engine, best, round(FIELD_REDUCTION / scale))
        matches = match_field_view(keypoints, view, best.estimate)
        best, verdict = _again(engine, query, best, verdict, matches)
    if verdict.candidate or best.inliers < PROMISING_INLIERS or not options.refinement.render:
        return verdict
    view, count = _view(engine, best, 1), len(keypoints.pixels)
    rendered = find_keypoints(engine.site.extractor, view_of(view.grey, scale, degrees, 1), count)
    matches = match_render(keypoints, rendered, view, best.estimate)
    best, verdict = _again(engine, query, best, verdict, matches)
    if verdict.candidate:
        return verdict
    keyframe = RenderedKeyframe(view, options.refinement, engine.noise_px)
    return examine_on_render(engine, keyframe, query, best).or_else(verdict)


def _view(engine: Engine, start: Hypothesis, reduction: int) -> SplatView:
    return view_at(engine.splat, start.estimate, engine.points_of(start), reduction)


def _again(
    engine: Engine, query: Query, rough: Hypothesis, verdict: Verdict, matches: Matches
) -> tuple[Hypothesis, Verdict]:
    """With the pose of these matches, if they are more than the rough one had."""
    start = ransac.search_row(query.estimate(rough.estimate.cam_from_map), INLIER_PX, rough.inliers)
    for found in ransac.hypotheses(ransac.find_poses(HOST, start, matches, rounds=1)):
        found = engine.among_landmarks(found, matches)
        points = engine.points_of(found)
        if found.estimate.step_px(rough.estimate, points, share=0.9) < SAME_START_PX:
            return found, verdict
        return found, (examine(engine, query, found, None, thorough=True) or Verdict()).or_else(
            verdict
        )
    return rough, verdict
