"""The covariance of where `extend` put a later visit, which all poses in that part share."""

from collections.abc import Sequence

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose
from wheresplat.localize.pose.covariance import difference
from wheresplat.maps.map import Map
from wheresplat.maps.record import VisitPlacement

NEIGHBOURS = 3  # keyframes that tell on which visits a pose rests


def visit_placement(
    placed: Sequence[Pose], found: Sequence[Pose], covariances: Sequence[Floats]
) -> VisitPlacement:
    """From where the fit puts a visit's photos and where the map found them, in the map's frame."""
    centre = np.mean([pose.centre for pose in found], axis=0)
    residuals = np.array([*map(difference, placed, found)])
    disagreement = residuals.T @ residuals / len(residuals)
    effects = np.array([_effect(pose.centre - centre) for pose in found])
    # The photos share the map's errors, so their information is averaged rather than summed.
    information = effects.mT @ np.linalg.solve(np.array(covariances) + disagreement, effects)
    return {"centre": centre.tolist(), "covariance": np.linalg.inv(information.mean(0)).tolist()}


def visits_covariance(site: Map, cam_from_map: Pose) -> Floats:
    """(6, 6), to add to that of a pose."""
    total = np.zeros((6, 6))
    if not (visits := site.record.get("visits")):
        return total
    views = site.viewpoints
    unlike = np.hstack(
        [views.centres - cam_from_map.centre, views.forward - cam_from_map.rotation[2]]
    )
    nearest = np.argsort(np.linalg.norm(unlike, axis=1))[:NEIGHBOURS]
    for visit in visits:
        start, stop = visit["keyframes"]
        effect = _effect(cam_from_map.centre - visit["centre"])
        share = np.mean((start <= nearest) & (nearest < stop))
        total += share * effect @ np.array(visit["covariance"]) @ effect.T
    return total


def _effect(offset: Floats) -> Floats:
    """(6, 7): how a shift, a rotation and a scaling move a camera this far from their centre."""
    effect = np.eye(6, 7)
    effect[:3, 3:6], effect[:3, 6] = np.cross(offset, np.eye(3)), offset
    return effect
