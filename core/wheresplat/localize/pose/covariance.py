"""How far a fitted pose may be from the truth.

A thousand patches would give a tiny covariance if their errors were independent. They are not, so
it has three parts: independent errors, errors shared by a region of the picture, and errors shared
by the whole picture, which no number of patches averages away.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose
from wheresplat.localize.pose.fit import CENTRE, FOCAL, POSE, Fit

REGIONS = 4  # a side
MAP_NOISE_SHARE = 0.2  # of the map's disagreement with itself, that one view's landmarks share
ALIGNMENT_PX = 0.15  # misses beyond this come from the camera model, such as a rolling shutter


def pose_covariance(fit: Fit, map_noise_px: float) -> Floats:
    """(6, 6) in the map's frame: position, then rotation about its axes."""
    shared_px = np.hypot(MAP_NOISE_SHARE * map_noise_px, max(0, fit.noise_px[0] - ALIGNMENT_PX))
    in_camera = _analyse(fit, shared_px, POSE.stop)[1][POSE, POSE]
    to_map = np.kron(np.eye(2), fit.estimate.cam_from_map.rotation.T)
    covariance: Floats = to_map @ in_camera @ to_map.T
    return covariance


def focal_error(fit: Fit, map_noise_px: float) -> tuple[float, float]:
    """By what log factor the measurements would change the focal length, and its deviation."""
    # The fit's own misses do not count here: a wrong focal length would excuse itself with them.
    change, covariance = _analyse(fit, 2 * MAP_NOISE_SHARE * map_noise_px, FOCAL + 1)
    return 0.0 if fit.free_camera else float(change[FOCAL]), float(
        np.sqrt(covariance[FOCAL, FOCAL])
    )


def difference(a: Pose, b: Pose) -> Floats:
    """From one cam_from_world, b, to another, in a covariance's six coordinates."""
    turn = Rotation.from_matrix(a.rotation.T @ b.rotation).as_rotvec()
    return np.concatenate([a.centre - b.centre, turn])


def _analyse(fit: Fit, shared_px: float, unknowns: int) -> tuple[Floats, Floats]:
    """The next step in the first `unknowns` (all, if the camera is free), and their covariance."""
    unknowns = len(fit.prior) if fit.free_camera else unknowns
    jacobians, prior = fit.jacobians[..., :unknowns], fit.prior[:unknowns, :unknowns]
    normal = jacobians.reshape(-1, unknowns).T @ jacobians.reshape(-1, unknowns)
    inverse = np.linalg.inv(normal + prior + 1e-6 * np.eye(unknowns))

    regions = fit.estimate.regions(fit.pixels, REGIONS)
    pulls = np.einsum("nij,ni->nj", jacobians, fit.residuals)
    sways = (regions == np.arange(REGIONS**2)[:, None]) @ pulls @ inverse

    # The information in a shift of the whole picture by one pixel.
    per_pixel = np.square(fit.jacobians[..., CENTRE]).sum() / 2 / fit.estimate.camera.focal.prod()
    # Such errors pull with all of that weight, so the camera's prior is weighed against them.
    whole = np.linalg.inv(normal / (1 + shared_px**2 * per_pixel) + prior + 1e-6 * np.eye(unknowns))
    return sways.sum(0), whole + sways.T @ sways
