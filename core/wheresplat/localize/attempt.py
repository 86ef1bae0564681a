"""Running one attempt: match, solve, refine, verify. Nothing here keeps or changes any state."""

import math
from dataclasses import replace

import numpy as np

from wheresplat.features.dense import DenseMap
from wheresplat.geometry import Pose
from wheresplat.kernels.matches import Matches
from wheresplat.kernels.ransac import RIVAL_SHARE
from wheresplat.localize.engine import Engine
from wheresplat.localize.findings import Attempt, Findings
from wheresplat.localize.matching.matches import View, view_of
from wheresplat.localize.pose import ransac
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.refinement import field
from wheresplat.localize.refinement.landmark_patches import Measured
from wheresplat.localize.refinement.refinement import Refinement, refitted, with_render
from wheresplat.localize.stages import Proposal
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.candidate import Candidate, could_pass, verify

MIN_KEYPOINTS = 700  # at full size
SAME_START_PX = 3.0  # a pose this near to one that was examined would come to the same
ANYWHERE = Pose(np.eye(3), np.zeros(3))


def run(engine: Engine, attempt: Attempt, found: Findings, watch: Stopwatch) -> Findings:
    """The findings, with what this attempt adds to them."""
    query, floor = found.query, max((RIVAL_SHARE * c.inliers for c in found.candidates), default=0)
    attempted = replace(attempt, floor=max(attempt.floor, floor))
    matches, poses, measured = propose(engine, query, attempted, watch)
    hypotheses = ransac.hypotheses(poses)
    inlier_px, most = _inlier_px(attempt), max((each.inliers for each in hypotheses), default=0)
    found = replace(found, latest_inliers=most)
    if most > found.most_inliers:
        best, lead = hypotheses[0].estimate, found.lead if found.candidates else attempt
        other = ransac.other_focal(best, matches, inlier_px) if query.calibrated else None
        found = replace(found, lead=lead, most_inliers=most, freed=other)
    watch.lap("solve")
    dense = None
    if attempt.on_field and hypotheses:
        degrees = query.upright_degrees + attempt.roll
        dense = DenseMap.of(engine.site.extractor, query.picture.pixels, degrees)
    for hypothesis in hypotheses:
        first, ready, measured = hypothesis.estimate, measured, None
        if _is_known(engine, hypothesis, found):
            continue
        if dense:
            candidate = _examine_on_field(engine, query, dense, hypothesis, matches)
        else:
            ready = ready or engine.refine(query, hypothesis)
            candidate = _examine(engine, query, hypothesis, ready)
        ends = [first, candidate.estimate] if candidate else [first]
        found = replace(found, examined=(*found.examined, *ends))
        if candidate:
            inliers = ransac.count_inliers(candidate.estimate, matches, inlier_px)
            found = found.adding(replace(candidate, inliers=inliers), attempt)
    watch.lap("refine")
    return found


def propose(engine: Engine, query: Query, attempt: Attempt, watch: Stopwatch) -> Proposal:
    start = ransac.search_row(query.estimate(ANYWHERE), _inlier_px(attempt), attempt.floor)
    return engine.propose(query, *view_for(engine, query, attempt), start, watch)


def view_for(engine: Engine, query: Query, attempt: Attempt) -> tuple[View, int]:
    """What the extractor is to see, and how many keypoints it is to find there."""
    pixels, invariant = query.picture.pixels, engine.site.extractor.rotation_invariant
    degrees = 0 if invariant else (query.upright_degrees + attempt.roll) % 360
    usual = max(MIN_KEYPOINTS, pixels.size / engine.options.matching.pixels_per_keypoint)
    count = round(usual * attempt.scale * attempt.share)
    return view_of(pixels, attempt.scale, degrees, attempt.share), count


def sketch(engine: Engine, query: Query, estimate: Estimate) -> Candidate | None:
    """As `confirm`, but on the keyframes alone."""
    start = Hypothesis(estimate, engine.in_view(query, estimate))
    refinement = Refinement.of(engine.refine(query, start))
    return None if refinement is None else verify(start, refinement, engine.noise_px)


def confirm(engine: Engine, query: Query, estimate: Estimate) -> Candidate | None:
    """Refine and verify a pose that came from elsewhere, with no keypoints at all."""
    hypothesis = Hypothesis(estimate, engine.in_view(query, estimate))
    return _examine(engine, query, hypothesis, engine.refine(query, hypothesis))


def _inlier_px(attempt: Attempt) -> float:
    return ransac.INLIER_PX / math.sqrt(attempt.scale)


def _is_known(engine: Engine, hypothesis: Hypothesis, found: Findings) -> bool:
    if not found.examined:
        return False
    estimate, landmarks = hypothesis.estimate, hypothesis.landmarks
    points = engine.map.points[landmarks[landmarks >= 0]]
    return any(c.clear and c.same_place(estimate) for c in found.candidates) or any(
        estimate.step_px(other, points, share=0.9) < SAME_START_PX for other in found.examined
    )


def _examine(
    engine: Engine, query: Query, start: Hypothesis, measured: Measured
) -> Candidate | None:
    """The splat is rendered only if the keyframes leave doubt, where it can change the answer."""
    options, noise_px = engine.options.refinement, engine.noise_px
    if (refinement := Refinement.of(measured)) is None:
        return None
    candidate = verify(start, refinement, noise_px)
    if (candidate and candidate.good and candidate.well_determined) or not could_pass(refinement):
        return candidate
    if options.render:
        refinement = with_render(
            refinement, engine.map, engine.culler, query, options.min_correlation
        )
    return verify(start, refitted(refinement, noise_px), noise_px) if refinement else None


def _examine_on_field(
    engine: Engine, query: Query, dense: DenseMap, start: Hypothesis, matches: Matches
) -> Candidate | None:
    assert engine.field is not None
    first, culler, seen = start.estimate, engine.culler, engine.in_view(query, start.estimate)
    rows = culler.rows(first.camera, first.cam_from_map, engine.map.points[seen[seen >= 0]])
    drawn = culler.gaussians[rows], engine.field[rows]
    refinement = field.refine_on_field(*drawn, query, dense, first, matches)
    noise_px = math.hypot(field.NOISE_PX, engine.noise_px)
    candidate = None if refinement is None else verify(start, refinement, noise_px)
    if candidate is None or candidate.agreement < field.MIN_AGREEMENT:
        return None
    return replace(candidate, as_sharp_as_map=False)  # so that it is challenged in every way
