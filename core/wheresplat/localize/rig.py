"""Several photos with known relative poses, solved as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry import Camera, Pose
from wheresplat.localize.decide import decide
from wheresplat.localize.engine import Engine
from wheresplat.localize.examine import confirm
from wheresplat.localize.findings import Findings
from wheresplat.localize.hints import Prior
from wheresplat.localize.policy import search_one
from wheresplat.localize.pose.covariance import difference
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.query import Image, Upload
from wheresplat.localize.result import NotLocalized, Reason, Result
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.candidate import Candidate

# How far a photo may be from where the others place it before the relative poses count as wrong.
MAX_DEGREES = 2.0
MAX_SHIFT = 0.04  # of the distance to what it sees


@dataclass(frozen=True, eq=False)
class Shot:
    image: Image
    camera: Camera | str | None
    cam_from_rig: Pose  # in metres


def solve_rig(
    engine: Engine, shots: Sequence[Shot], prior: Prior | None, watch: Stopwatch
) -> Result:
    """Every place that any photo suggests is put to all of them. The answer is the first's pose."""
    site, scale = engine.map, engine.map.world_from_map.scale
    uploads = [Upload.read(s.image, s.camera, None, None, engine.scale.area) for s in shots]
    found = [search_one(engine, upload, engine.query(upload), watch) for upload in uploads]
    if faulty := next((f for f in found if f.mirrored or f.miscalibrated), None):
        return decide(site, faulty)
    offsets = [shot.cam_from_rig @ shots[0].cam_from_rig.inverse() for shot in shots]
    offsets = [Pose(offset.rotation, offset.translation / scale) for offset in offsets]

    places: list[dict[int, Candidate]] = []
    for shot, findings in enumerate(found):
        for candidate in findings.candidates:
            if not any(place.get(shot) is candidate for place in places):
                first_from_map = offsets[shot].inverse() @ candidate.estimate.cam_from_map
                places.append(
                    _gather(engine, found, [offset @ first_from_map for offset in offsets])
                )
    watch.lap("refine")
    # A photo that is sure of being somewhere else rules a place out.
    places = [p for p in places if p and all(i in p or not f.good for i, f in enumerate(found))]
    if not places and any(findings.candidates for findings in found):
        message = "The photos' own poses disagree with their relative poses. Check those."
        return NotLocalized(Reason.WEAK_GEOMETRY, message)
    query, distinct = found[0].query, list[Candidate]()
    camera = query.picture.camera
    for fused in sorted((_fuse(p, offsets, camera) for p in places), key=lambda c: -c.support):
        if not any(_near(better, fused.estimate.cam_from_map) for better in distinct):
            distinct.append(fused)
    if distinct and not query.calibrated and not any(0 in place for place in places):
        message = "The first photo was not recognized, so its camera is unknown. Send the camera."
        return NotLocalized(Reason.WEAK_GEOMETRY, message)
    doubtful = () if distinct else tuple(pose for each in found for pose in each.doubtful)
    return decide(site, Findings(query, tuple(distinct), doubtful=doubtful), prior)


def _gather(engine: Engine, found: list[Findings], poses: list[Pose]) -> dict[int, Candidate]:
    """The photos that bear these poses out, by their keypoints or failing that by their patches.

    None, if one shows the place to be a look-alike.
    """
    place = {}
    for shot, (findings, pose) in enumerate(zip(found, poses, strict=True)):
        own = next((c for c in findings.candidates if _near(c, pose)), None)
        if own is None and findings.query.calibrated:
            verdict = confirm(engine, findings.query, findings.query.estimate(pose))
            if verdict.contradicted and not verdict.doubtful:
                return {}
            own = verdict.candidate
        if own and _near(own, pose):
            place[shot] = own
    return place


def _near(candidate: Candidate, cam_from_map: Pose) -> bool:
    own = candidate.estimate.cam_from_map
    shift = own.distance_to(cam_from_map) / candidate.distance
    return shift < MAX_SHIFT and own.degrees_to(cam_from_map) < MAX_DEGREES


def _fuse(place: dict[int, Candidate], offsets: list[Pose], camera: Camera) -> Candidate:
    """The first camera's pose that fits all photos best, each weighted by its information."""
    lead = min(place)
    start = offsets[lead].inverse() @ place[lead].estimate.cam_from_map
    informations, residuals = [], []
    for shot, candidate in place.items():
        own = candidate.estimate.cam_from_map
        first = offsets[shot].inverse() @ own
        lever = np.eye(6)
        lever[:3, 3:] = np.cross(first.centre - own.centre, np.eye(3))
        informations.append(np.linalg.inv(lever @ candidate.covariance @ lever.T))
        residuals.append(difference(first, start))
    covariance = np.linalg.inv(np.sum(informations, axis=0))
    change: Floats = covariance @ np.einsum("nij,nj->i", informations, residuals)
    # The photos share the map's errors, so their information is averaged rather than summed.
    # Relative poses from a tracker have errors of their own, which show as disagreement.
    spread = np.array(residuals) - change
    covariance = len(place) * covariance + spread.T @ spread / len(place)
    rotation = start.rotation @ Rotation.from_rotvec(-change[3:]).as_matrix()
    pose = Pose(rotation, -rotation @ (start.centre + change[:3]))
    base = place[lead]
    return replace(
        base,
        first=replace(base.first, cam_from_map=offsets[lead].inverse() @ base.first.cam_from_map),
        estimate=Estimate(pose, base.estimate.camera if lead == 0 else camera),
        covariance=covariance,
        inliers=sum(candidate.inliers for candidate in place.values()),
        confirmed=base.confirmed & (lead == 0),
        confidence=max(candidate.confidence for candidate in place.values()),
        rendered=False,  # so that places are compared by their summed support
        support=sum(candidate.support for candidate in place.values()),
    )
