"""Running one attempt: match, solve, refine, verify."""

import math
from dataclasses import replace
from functools import partial

from wheresplat.arrays import Floats
from wheresplat.kernels.host import HOST
from wheresplat.kernels.ransac import RIVAL_SHARE
from wheresplat.localize.engine import Engine
from wheresplat.localize.examine import Verdict, examine
from wheresplat.localize.findings import Attempt, Findings
from wheresplat.localize.matching.matches import View, view_of
from wheresplat.localize.matching.splat_matches import Keypoints, find_keypoints
from wheresplat.localize.options import Source
from wheresplat.localize.pose import ransac
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.rescue import INLIER_PX, SAME_START_PX, rescue
from wheresplat.localize.stages import Proposal
from wheresplat.localize.stopwatch import Stopwatch

MIN_KEYPOINTS = 700  # at full size
SPLAT_KEYPOINTS = 2  # times as many, since such a photo may show little of the map
RESCUED_INLIERS, RESCUED_SHARE = 20, 0.7  # at least; and of the most that any pose has had


def run(engine: Engine, attempt: Attempt, found: Findings, watch: Stopwatch) -> Findings:
    """The findings, with what this attempt adds to them."""
    query, floor = found.query, max((RIVAL_SHARE * c.inliers for c in found.candidates), default=0)
    attempted = replace(attempt, floor=max(attempt.floor, floor))
    keypoints = partial(keypoints_for, engine, query, attempt)
    if attempt.source != Source.PHOTOS:
        index, measured = engine.splat_indexes[attempt.source], None
        matches = index.match(keypoints(), engine.scale.focal)
        watch.lap("match")
        poses = ransac.find_poses(HOST, _start(engine, query, attempted), matches)
        hypotheses = [engine.among_landmarks(each, matches) for each in ransac.hypotheses(poses)]
    else:
        matches, poses, measured = propose(engine, query, attempted, watch)
        hypotheses = ransac.hypotheses(poses)
    inlier_px = _inlier_px(engine, attempt)
    most = max((each.inliers for each in hypotheses), default=0)
    found = replace(found, latest_inliers=most)
    if most > found.most_inliers:
        best, lead = hypotheses[0].estimate, found.lead if found.candidates else attempt
        other = ransac.other_focal(best, matches, inlier_px) if query.calibrated else None
        found = replace(found, lead=lead, most_inliers=most, freed=other)
    watch.lap("solve")
    for hypothesis in hypotheses:
        first, ready, measured = hypothesis.estimate, measured, None
        if _is_known(engine, hypothesis, found):
            continue
        verdict = examine(engine, query, hypothesis, ready, thorough=attempt.thorough)
        if verdict and attempt.thorough and _is_worth_rescue(hypothesis, verdict, found):
            verdict = rescue(engine, query, hypothesis, verdict, keypoints)
        if verdict is None:
            continue
        candidate = verdict.candidate
        found = replace(
            found,
            examined=(*found.examined, first, *([candidate.estimate] if candidate else [])),
            doubtful=(*found.doubtful, *filter(None, [verdict.doubtful])),
        )
        if candidate:
            inliers = ransac.count_inliers(candidate.estimate, matches, inlier_px)
            found = found.adding(replace(candidate, inliers=inliers), attempt)
    watch.lap("refine")
    return found


def propose(engine: Engine, query: Query, attempt: Attempt, watch: Stopwatch) -> Proposal:
    start = _start(engine, query, attempt)
    return engine.propose(query, *view_for(engine, query, attempt), start, watch)


def view_for(engine: Engine, query: Query, attempt: Attempt) -> tuple[View, int]:
    """What the extractor is to see, and how many keypoints it is to find there."""
    view = view_of(
        query.picture.pixels, attempt.scale, _degrees(engine, query, attempt), attempt.share
    )
    return view, _count(engine, query, attempt)


def keypoints_for(engine: Engine, query: Query, attempt: Attempt) -> Keypoints:
    count = SPLAT_KEYPOINTS * _count(engine, query, attempt)
    how = attempt.scale, _degrees(engine, query, attempt), count
    if how not in query.keypoints:
        query.keypoints[how] = find_keypoints(
            engine.site.extractor, query.picture.pixels, query.interior, *how
        )
    keypoints: Keypoints = query.keypoints[how]
    return keypoints


def _count(engine: Engine, query: Query, attempt: Attempt) -> int:
    area = query.picture.pixels.size
    usual = max(MIN_KEYPOINTS, area / engine.options.matching.pixels_per_keypoint)
    # An upright photo is likelier, so it gets more keypoints than its reduced area would.
    return round(usual * attempt.share * attempt.scale ** (2 if attempt.roll else 1))


def _degrees(engine: Engine, query: Query, attempt: Attempt) -> float:
    invariant = engine.site.extractor.rotation_invariant
    return 0 if invariant else (query.upright_degrees + attempt.roll) % 360


def _start(engine: Engine, query: Query, attempt: Attempt) -> Floats:
    return ransac.search_row(
        query.estimate(ransac.ANYWHERE), _inlier_px(engine, attempt), attempt.floor
    )


def _inlier_px(engine: Engine, attempt: Attempt) -> float:
    if attempt.source != Source.PHOTOS:
        return INLIER_PX
    return engine.options.pose.inlier_px / math.sqrt(attempt.scale)


def _is_worth_rescue(hypothesis: Hypothesis, verdict: Verdict, found: Findings) -> bool:
    """A render costs as much as several attempts, so only the likeliest poses get one."""
    likely = hypothesis.inliers >= max(RESCUED_INLIERS, RESCUED_SHARE * found.most_inliers)
    return likely or bool(verdict.candidate or verdict.doubtful)


def _is_known(engine: Engine, hypothesis: Hypothesis, found: Findings) -> bool:
    if not found.examined:
        return False
    estimate, points = hypothesis.estimate, engine.points_of(hypothesis)
    return any(c.clear and c.same_place(estimate) for c in found.candidates) or any(
        estimate.step_px(other, points, share=0.9) < SAME_START_PX for other in found.examined
    )
