"""Refining one pose and judging it, with no more effort than it takes to be sure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from wheresplat.arrays import Floats
from wheresplat.localize.engine import Engine
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.ransac import Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.landmark_patches import Measured, Search
from wheresplat.localize.refinement.orientations import IN_PLACE_PX, refine_by_orientation
from wheresplat.localize.refinement.refinement import Refinement, refitted, with_render
from wheresplat.localize.rendered_keyframe import RenderedKeyframe
from wheresplat.localize.verification.candidate import Candidate, verify
from wheresplat.localize.verification.evidence import DOUBTFUL_CONFIDENCE, Evidence

GREY_SHARE = 0.5  # of the patches that orientations find, that grey levels do where both are few
ALIKE_RATIO = 0.85  # of how well two poses are borne out
SLIDE_PX = 6.0
RESTART_GAIN = 1.2  # in support, that grey levels need from a second start to replace the first


@dataclass(frozen=True, eq=False)
class Verdict:
    candidate: Candidate | None = None
    doubtful: Estimate | None = None  # it is refused, but may well be right there
    contradicted: bool = False  # it is refused as a look-alike

    def merged(self, other: "Verdict") -> "Verdict":
        """Of two examinations from one start: the likelier pose. Another that is far from it stays
        in doubt, or if it is as likely, widens the covariance."""
        ours, theirs = self.candidate, other.candidate
        if ours and theirs:
            best, loser = (theirs, ours) if theirs.against(ours) > 1 else (ours, theirs)
            if best.same_place(loser.estimate):
                return Verdict(best)
            alike = loser.against(best) > ALIKE_RATIO
            return Verdict(best.covering(loser.estimate) if alike else best, loser.estimate)
        if ours or theirs:
            return Verdict(ours or theirs, other.doubtful if ours else self.doubtful)
        return Verdict(
            None, other.doubtful or self.doubtful, self.contradicted or other.contradicted
        )


def examine(
    engine: Engine, query: Query, start: Hypothesis, measured: Measured | None, *, thorough: bool
) -> Verdict | None:
    """Grey levels are the sharper measurement, and orientations the hardier. Unless `thorough`, a
    pose that grey levels do not bear out at all is left unjudged."""
    by_grey = Refinement.of(measured or engine.refine(query, start))
    candidate = verify(start, by_grey, engine.noise_px) if by_grey else None
    if by_grey and candidate and not (candidate.good and candidate.well_determined):
        candidate = _with_render(engine, query, start, by_grey) or candidate
    if candidate and candidate.good and not candidate.may_slide:
        return Verdict(candidate)
    if not (candidate or thorough):
        return None
    verdict = _by_orientation(engine, query, start, candidate, partial(engine.seek, query))
    return Verdict(candidate) if candidate and candidate.good and not verdict.candidate else verdict


def sketch(engine: Engine, query: Query, estimate: Estimate) -> Candidate | None:
    """Refine a pose that came from elsewhere, by grey levels alone. Trust only a good one."""
    start = engine.hypothesis(query, estimate)
    refinement = Refinement.of(engine.refine(query, start))
    return verify(start, refinement, engine.noise_px) if refinement else None


def confirm(engine: Engine, query: Query, estimate: Estimate) -> Verdict:
    """Examine a pose that came from elsewhere, with no keypoints at all."""
    start = engine.hypothesis(query, estimate)
    return examine(engine, query, start, None, thorough=True) or Verdict()


def examine_with_render(
    engine: Engine, query: Query, start: Hypothesis, rendered: RenderedKeyframe
) -> Verdict:
    def seek(start: Hypothesis, search: Search) -> Floats:
        return rendered.seek(query, start, search, engine.seek(query, start, search))

    verdict = _by_orientation(engine, query, start, None, seek)
    return Verdict(replace(verdict.candidate, rendered=True)) if verdict.candidate else verdict


def _by_orientation(
    engine: Engine,
    query: Query,
    start: Hypothesis,
    by_grey: Candidate | None,
    seek: Callable[[Hypothesis, Search], Floats],
) -> Verdict:
    origin = replace(start, estimate=by_grey.estimate) if by_grey else start
    options, min_score = engine.options, engine.options.refinement.min_score
    if (refinement := refine_by_orientation(seek, origin, min_score)) is None:
        return Verdict()
    evidence = Evidence.of(refinement)
    found = refinement.fit.estimate
    if evidence.confidence < options.verification.min_confidence:
        doubtful = found if evidence.confidence > DOUBTFUL_CONFIDENCE else None
        return Verdict(doubtful=doubtful, contradicted=evidence.sharp)
    coarse = verify(start, refinement, engine.noise_px, evidence)
    # Grey levels may have failed only because they started too far off.
    again = Refinement.of(engine.refine(query, replace(start, estimate=found)))
    sharp = verify(start, refitted(again, engine.noise_px), engine.noise_px) if again else None
    # The evidence is for one pose, and says nothing for another that grey levels prefer.
    by_grey, sharp = (
        each if each and _bears_out(each, found, coarse) else None for each in (by_grey, sharp)
    )
    if by_grey and not (sharp and sharp.support > RESTART_GAIN * by_grey.support):
        sharp = by_grey
    outdone = coarse.support * GREY_SHARE if coarse and coarse.well_determined else 0
    if sharp and (sharp.good or sharp.support > outdone):
        confidence = max(sharp.confidence, evidence.confidence)
        return Verdict(replace(sharp, confidence=confidence, share=evidence.share))
    if coarse is None:
        return Verdict(doubtful=found)
    return Verdict(replace(coarse, support=GREY_SHARE * coarse.support, as_sharp_as_map=False))


def _bears_out(by_grey: Candidate, found: Estimate, coarse: Candidate | None) -> bool:
    """In dim light grey levels can slide along a far wall, which only the nearest points show."""
    step = partial(by_grey.estimate.step_px, found, by_grey.points)
    if coarse and coarse.well_determined and coarse.support > by_grey.support:
        return step() < IN_PLACE_PX and step(share=0.98) < SLIDE_PX
    return by_grey.good or step() < IN_PLACE_PX


def _with_render(
    engine: Engine, query: Query, start: Hypothesis, refinement: Refinement
) -> Candidate | None:
    options = engine.options.refinement
    drawn: Refinement | None = refinement
    if options.render:
        drawn = with_render(refinement, engine.map, engine.splat, query, options.min_correlation)
    return verify(start, refitted(drawn, engine.noise_px), engine.noise_px) if drawn else None
