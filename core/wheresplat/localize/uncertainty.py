"""How far a fitted pose may be from the truth."""

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose
from wheresplat.localize.fit import FOCAL, POSE, Fit

REGIONS = 4  # a side: errors within one region of the picture may be alike
INFLATION = 2.0
OFFSET_SHARE = 0.1


def pose_covariance(fit: Fit, offset_px: float, reported: Pose) -> Floats:
    """(6, 6) in the map's frame: position, then rotation about its axes.

    It covers the way from the fitted pose to the `reported` one, if they differ.
    """
    fitted = fit.estimate.cam_from_map
    way = difference(reported, fitted)
    in_camera = _covariance(fit, offset_px, 10 if fit.free_camera else 6)[POSE, POSE]
    to_map = np.kron(np.eye(2), fitted.rotation.T)
    covariance: Floats = to_map @ in_camera @ to_map.T + np.outer(way, way)
    return covariance


def difference(a: Pose, b: Pose) -> Floats:
    """From one cam_from_world, b, to another, in a covariance's six coordinates."""
    return np.concatenate(
        [a.centre - b.centre, Rotation.from_matrix(a.rotation.T @ b.rotation).as_rotvec()]
    )


def focal_error(fit: Fit, offset_px: float) -> tuple[float, float]:
    """By what log factor the measurements would change the focal length, and its deviation."""
    unknowns = FOCAL + 1
    jacobians = fit.jacobians[..., :unknowns].reshape(-1, unknowns)
    change = _inverse(fit, unknowns) @ (jacobians.T @ fit.residuals.ravel())
    return float(change[FOCAL]), float(np.sqrt(_covariance(fit, offset_px, unknowns)[FOCAL, FOCAL]))


def _inverse(fit: Fit, unknowns: int) -> Floats:
    jacobians = fit.jacobians[..., :unknowns].reshape(-1, unknowns)
    normal = jacobians.T @ jacobians + fit.prior[:unknowns, :unknowns]
    return np.linalg.inv(normal + 1e-6 * np.eye(unknowns))


def _parts(fit: Fit, unknowns: int) -> tuple[Floats, Floats, Floats]:
    inverse, camera = _inverse(fit, unknowns), fit.estimate.camera
    pulls = np.zeros((REGIONS**2, unknowns))
    np.add.at(
        pulls,
        fit.estimate.regions(fit.pixels, REGIONS),
        np.einsum("nij,ni->nj", fit.jacobians[..., :unknowns], fit.residuals),
    )
    sways = pulls @ inverse
    # The information of one pixel of error in every measurement at once.
    per_pixel = np.square(fit.jacobians[..., 7:9]).sum() / 2 / camera.focal.prod()
    return inverse, sways.T @ sways, inverse * per_pixel


def _covariance(fit: Fit, offset_px: float, unknowns: int) -> Floats:
    independent, regional, common = _parts(fit, unknowns)
    return INFLATION * (independent + regional) + (OFFSET_SHARE * offset_px) ** 2 * common
