"""Other explanations of a photo: another camera, or a mirror."""

from dataclasses import replace

import numpy as np

from wheresplat.localize.attempt import run
from wheresplat.localize.engine import Engine
from wheresplat.localize.examine import sketch
from wheresplat.localize.findings import Attempt, Findings
from wheresplat.localize.pose.ransac import MIN_INLIERS, OTHER_FOCAL
from wheresplat.localize.query import Upload
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.candidate import FOCAL_TOLERANCE, Candidate, same_focal

RECALIBRATION_RATIO = 1.35  # in support or residuals: an estimated camera overrules the given one
PROMISING_RATIO = 1.1  # likewise: it is worth seeking one from the start
GROSS_FOCAL = 0.12  # a log ratio; beyond it, a well-determined estimate need only fit better
RECALIBRATION_INLIERS = 30  # so many that lead to no pose cast doubt on the given camera
MIRROR_RATIO = 1.1  # a mirror image that agrees this much better shows the photo to be mirrored
FAINT_MIRROR_RATIO = 0.8  # faint evidence can barely tell: it must clearly prefer the photo
MIRROR_INLIER_SHARE = 0.2  # the real view may be far from any keyframe, and its mirror image near


def challenge(engine: Engine, upload: Upload, found: Findings, watch: Stopwatch) -> Findings:
    """Each of these does nothing if the best candidate is beyond doubt."""
    found = _try_another_camera(engine, upload, found, watch)
    return _try_the_mirror(engine, found, watch)


def _try_another_camera(
    engine: Engine, upload: Upload, found: Findings, watch: Stopwatch
) -> Findings:
    if not doubts_camera(engine, found):
        return found
    unknown = Findings(engine.query(replace(upload, camera=None)))
    # At full size, since there are more unknowns; but a close-up matches only when reduced.
    close_up = found.lead.scale < engine.options.policy.first_scale
    attempt = found.lead if close_up else replace(found.lead, scale=1, share=1, thorough=True)
    refound = run(engine, attempt, unknown, watch)
    if refound.candidates and not refound.candidates[0].marginal and _fits_better(refound, found):
        return refound
    if not found.candidates:
        return found
    best, other = found.candidates[0], next((c.estimate for c in refound.candidates), None)
    # A good pose is here because another focal length fitted better.
    doubted = best.good or not best.focal_fits
    miscalibrated = not (best.focal_fits or other)
    return replace(found, miscalibrated=miscalibrated, recalibrated=other if doubted else None)


def _try_the_mirror(engine: Engine, found: Findings, watch: Stopwatch) -> Findings:
    """Descriptors barely notice a mirror, and buildings are symmetric."""
    if not found.candidates or found.candidates[0].clear:
        return found
    best, same, flipped = found.candidates[0], -found.lead.roll, Findings(found.query.mirrored())
    floor = max(MIN_INLIERS, MIRROR_INLIER_SHARE * best.inliers)
    rolls = (
        [same] if best.good or engine.site.extractor.rotation_invariant else [same, 0, same + 180]
    )
    attempts = [replace(found.lead, roll=same % 360, floor=floor)]
    attempts += [Attempt(roll=r % 360, source=found.lead.source, floor=floor) for r in rolls]
    for attempt in dict.fromkeys(attempts):
        flipped = run(engine, attempt, flipped, watch)
        if flipped.good or (best.good and not flipped.most_inliers):
            break
    ratio = flipped.candidates[0].against(best) if flipped.candidates else 0
    alike = (ratio > FAINT_MIRROR_RATIO and not best.good) or (best.marginal and flipped.doubtful)
    if alike and ratio <= MIRROR_RATIO:
        return replace(found, candidates=(), doubtful=(best.estimate,))
    return replace(found, mirrored=ratio > MIRROR_RATIO)


def doubts_camera(engine: Engine, found: Findings) -> bool:
    if not found.query.calibrated:
        return False
    if not found.candidates:
        hopeful = found.freed if found.most_inliers >= RECALIBRATION_INLIERS else None
        return hopeful is not None and sketch(engine, found.query, hopeful) is not None
    best = found.candidates[0]
    if not (best.good and best.focal_fits):
        return True
    # Keypoints and patches often suggest another focal length by chance, so it is tried quickly.
    if not found.freed and abs(best.focal_change) < FOCAL_TOLERANCE:
        return False
    other = sketch(engine, found.query, found.freed or best.estimate.freed())
    if other is None or not _beats(other, best, PROMISING_RATIO):
        return False
    return bool(
        abs(np.log(other.estimate.camera.focal / best.estimate.camera.focal)[0]) > OTHER_FOCAL
    )


def _beats(one: Candidate, other: Candidate, ratio: float) -> bool:
    tighter = ratio * one.residual_px < other.residual_px and not (one.rendered or other.rendered)
    return tighter or one.against(other) > ratio


def _fits_better(refound: Findings, given: Findings) -> bool:
    """Four more unknowns always fit a little better, so the given camera yields only to much."""
    best = refound.candidates[0]
    focal = refound.query.sent_camera(best.estimate.camera).focal.mean()
    change = np.log(focal / given.query.camera.focal.mean())
    certain = not same_focal(change, best.focal_deviation)
    if abs(change) < OTHER_FOCAL and not certain:
        return False
    gross = certain and best.well_determined and abs(change) > GROSS_FOCAL
    if gross and given.candidates and given.candidates[0].marginal:
        return True
    ratio = 1 if gross else RECALIBRATION_RATIO
    return all(_beats(best, other, ratio) for other in given.candidates[:1])
