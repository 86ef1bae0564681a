"""How far a fitted pose may be from the truth.

A thousand patches would give a tiny covariance if their errors were independent. They are not, so
it has three parts: independent errors, errors shared by a region of the picture, and errors shared
by the whole picture, which no number of patches averages away.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry import Pose
from wheresplat.kernels.estimate import FX, FY
from wheresplat.kernels.fit import (
    POSE_UNKNOWNS,
    SUMS,
    TERMS,
    UNKNOWNS,
    accumulate_by_region,
    camera_prior,
)
from wheresplat.kernels.host import HOST
from wheresplat.localize.pose.fit import Fit

REGIONS = 4  # a side
MAP_NOISE_SHARE = 0.2  # of the map's disagreement with itself, that one view's landmarks share
ALIGNMENT_PX = 0.15  # residuals beyond this come from the camera model, such as a rolling shutter
FOCAL, CENTRE = POSE_UNKNOWNS, slice(POSE_UNKNOWNS + 1, POSE_UNKNOWNS + 3)  # among the unknowns

_UNPACKED = np.zeros((TERMS, TERMS), int)
_UNPACKED[np.tril_indices(TERMS)] = np.arange(TERMS * (TERMS + 1) // 2)
_UNPACKED = np.maximum(_UNPACKED, _UNPACKED.T)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    covariance: Floats  # (6, 6) in the map's frame: position, then rotation about its axes
    focal_change: float  # the log factor by which the measurements would change a given one
    focal_deviation: float


def uncertainty(fit: Fit, map_noise_px: float) -> Uncertainty:
    sums = np.zeros((REGIONS**2, SUMS))
    HOST.launch(accumulate_by_region, 1, fit.row, fit.table, sums.reshape(REGIONS, REGIONS, SUMS))
    normal, gradients = sums.sum(0)[_UNPACKED[1:, 1:]], sums[:, _UNPACKED[0, 1:]]
    prior = np.diag(np.add([0] * POSE_UNKNOWNS + [*camera_prior(fit.row)], 1e-6))
    # The information in a shift of the whole picture by one pixel.
    per_pixel = normal.diagonal()[CENTRE].mean() / (fit.row[FX] * fit.row[FY])

    def analyse(shared_px: float, unknowns: int) -> tuple[Floats, Floats]:
        """The next step in the first few unknowns, and their covariance."""
        used = slice(UNKNOWNS if fit.estimate.free_camera else unknowns)
        # Shared errors pull with all of that weight, so the camera's prior is weighed against them.
        both = np.array([normal, normal / (1 + shared_px**2 * per_pixel)]) + prior
        inverse, whole = np.linalg.inv(both[:, used, used])
        steps = gradients[:, used] @ inverse
        return steps.sum(0), whole + steps.T @ steps

    shared_px = np.hypot(MAP_NOISE_SHARE * map_noise_px, max(0, fit.noise_px - ALIGNMENT_PX))
    in_camera = analyse(shared_px, POSE_UNKNOWNS)[1][:POSE_UNKNOWNS, :POSE_UNKNOWNS]
    to_map = np.zeros((6, 6))
    to_map[:3, :3] = to_map[3:, 3:] = fit.estimate.cam_from_map.rotation.T
    # The fit's own residuals do not count here: a wrong focal length would excuse itself with them.
    change, covariance = analyse(2 * MAP_NOISE_SHARE * map_noise_px, FOCAL + 1)
    return Uncertainty(
        to_map @ in_camera @ to_map.T,
        0.0 if fit.estimate.free_camera else float(change[FOCAL]),
        float(np.sqrt(covariance[FOCAL, FOCAL])),
    )


def difference(a: Pose, b: Pose) -> Floats:
    """From one cam_from_world, b, to another, in a covariance's six coordinates."""
    rotation = Rotation.from_matrix(a.rotation.T @ b.rotation).as_rotvec()
    return np.concatenate([a.centre - b.centre, rotation])
