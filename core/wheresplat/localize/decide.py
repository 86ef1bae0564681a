"""From the poses that a photo bears out, to one answer or one reason."""

from scipy.spatial.distance import pdist

from wheresplat.geometry import Pose
from wheresplat.localize.findings import Findings
from wheresplat.localize.hints import Prior
from wheresplat.localize.matching.matches import NEIGHBOURS
from wheresplat.localize.pose.visits import visits_covariance
from wheresplat.localize.query import Query
from wheresplat.localize.result import Localized, MapIdentity, NotLocalized, Reason, Result
from wheresplat.localize.verification.candidate import CONFIRMED_PX, Candidate
from wheresplat.localize.verification.quality import flaw
from wheresplat.maps.map import Map

RIVAL_RATIO = 0.5  # of the best candidate's support: a rival with more makes the photo ambiguous
SHARED_RATIO = 0.75  # likewise, for a rival whose landmarks are where the best one expects them
PRIOR_RATIO = 0.7  # a prior may choose among candidates this near to the best, but no worse one


def decide(site: Map, findings: Findings, prior: Prior | None = None) -> Result:
    query, candidates = findings.query, list(findings.candidates)
    if not candidates:
        if problem := flaw(query.picture):
            return NotLocalized(Reason.POOR_IMAGE, problem)
        if findings.doubtful:
            message = "The place looks mapped, but too little of the photo bears a pose out."
            return NotLocalized(Reason.WEAK_GEOMETRY, message)
        return NotLocalized(Reason.UNKNOWN_PLACE, "The photo shows no place that is mapped.")
    if findings.mirrored:
        message = "The photo fits the map better when flipped. Send it unmirrored."
        return NotLocalized(Reason.UNKNOWN_PLACE, message)
    if prior:
        inside = [c for c in candidates if prior.holds(_in_world(site, c).centre)]
        if not inside or inside[0].support < PRIOR_RATIO * candidates[0].support:
            message = "The photo shows a place outside the prior's radius."
            return NotLocalized(Reason.UNKNOWN_PLACE, message)
        candidates = inside if _can_choose(site, candidates, prior) else candidates
    best = candidates[0]
    close = [_in_world(site, c) for c in candidates if c is best or _rivals(c, best)]
    if best.marginal:
        others = [
            site.to_world(e.cam_from_map) for e in findings.doubtful if not best.same_place(e)
        ]
        close += [pose for pose in others if prior is None or prior.holds(pose.centre)]
    if len(close) > 1:
        message = "The photo fits several places. Send a tight position prior, or another view."
        return NotLocalized(Reason.AMBIGUOUS, message, tuple(close))
    if findings.miscalibrated:
        message = "The camera's focal length does not fit the photo. Check the calibration."
        return NotLocalized(Reason.WEAK_GEOMETRY, message)
    if not best.well_determined:
        message = "What was recognized is too small, flat or distant to fix a pose. "
        advice = "Show more of the place" + ("." if query.calibrated else ", or send the camera.")
        return NotLocalized(Reason.WEAK_GEOMETRY, message + advice)
    # A rolling shutter feigns another focal length, so that doubt widens the answer but no more.
    if findings.recalibrated and best is findings.candidates[0]:
        best = best.covering(findings.recalibrated)
    return _localized(site, query, best)


def _rivals(other: Candidate, best: Candidate) -> bool:
    """A pose that fits only a table top, which the best pose fits too, is not another place."""
    points = other.points[other.confirmed]  # a rig's first photo may have none
    shared = len(points) > 0 and other.estimate.step_px(best.estimate, points) < CONFIRMED_PX
    by_support = other.support > (SHARED_RATIO if shared else RIVAL_RATIO) * best.support
    return by_support or other.against(best) > SHARED_RATIO


def _can_choose(site: Map, candidates: list[Candidate], prior: Prior) -> bool:
    """Among many look-alikes some go unfound, so the prior must be too small to hold two."""
    alike = [c for c in candidates if c.support > RIVAL_RATIO * candidates[0].support]
    if len(alike) < NEIGHBOURS:
        return True
    return bool(2 * prior.radius < pdist([_in_world(site, c).centre for c in alike]).min())


def _localized(site: Map, query: Query, best: Candidate) -> Localized:
    points = best.points.compress(best.confirmed, axis=0)
    camera = query.camera if query.calibrated else query.sent_camera(best.estimate.camera)
    covariance = best.covariance + visits_covariance(site, best.estimate.cam_from_map)
    return Localized(
        map=MapIdentity(site.name, site.version, site.units),
        cam_from_world=_in_world(site, best),
        covariance=site.world_from_map.move_covariance(covariance),
        inliers=best.inliers,
        refined=best.refined,
        confidence=best.confidence,
        camera=camera,
        camera_source="request" if query.calibrated else "estimated",
        unrefined_cam_from_world=site.to_world(best.first.cam_from_map),
        match_pixels=camera.project(best.estimate.cam_from_map.apply(points)),
        match_points=site.world_from_map.apply(points),
        earth=site.earth,
    )


def _in_world(site: Map, candidate: Candidate) -> Pose:
    return site.to_world(candidate.estimate.cam_from_map)
