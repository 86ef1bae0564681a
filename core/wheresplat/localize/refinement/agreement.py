"""What share of the patches that were sought by their orientations bear a pose out.

Each patch either shows its landmark, and lies within its covariance of where the pose puts it, or
lands anywhere in its window. The share of the first kind is inferred from that likelihood ratio. A
landmark whose depth is uncertain, or that no keyframe saw alike, thus says little either way.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import erf

from wheresplat.arrays import Floats
from wheresplat.kernels.fit import CORNERNESS, LIKENESS, XX, YY, U, V
from wheresplat.kernels.orientation import REACH
from wheresplat.localize.pose.estimate import Estimate

NOISE_SAMPLES = 0.6  # besides a patch's own covariance
FOUND_BY_CHANCE = 0.6  # of the patches that show nothing: the others peak on the window's rim
INDEPENDENT_SHARE = 0.3  # of the patches, since neighbours overlap
SHARES = np.linspace(0.1, 0.99, 32)[:, None] ** 2  # those that are weighed, densest near 0


class Agreement(NamedTuple):
    share: float
    in_place: Floats  # (N,) the probability that each patch shows its landmark


def agreement_of(estimate: Estimate, table: Floats, reduction: int) -> Agreement:
    x, y = (table[:, U : V + 1] - estimate.project(table[:, :3])).T
    noise, reach = (NOISE_SAMPLES * reduction) ** 2, (REACH - 0.5) * reduction
    xx, xy, yy = (table[:, XX : YY + 1] + [noise, 0, noise]).T
    determinant = (xx * yy - xy * xy).clip(noise**2)
    deviations = (yy * x * x - 2 * xy * x * y + xx * y * y) / determinant
    density = np.nan_to_num(np.exp(-deviations.clip(0, 100) / 2)) / (
        2 * np.pi * np.sqrt(determinant)
    )
    ratios = table[:, LIKENESS] * density * (2 * reach) ** 2 / FOUND_BY_CHANCE
    longest = (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)
    findable = table[:, LIKENESS] * erf(reach / np.sqrt(2 * longest))
    logs = np.log1p(SHARES * (ratios - findable)) @ table[:, CORNERNESS]
    posterior = np.exp(INDEPENDENT_SHARE * (logs - logs.max())) * np.sqrt(SHARES[:, 0])
    share = float(posterior @ SHARES[:, 0] / posterior.sum())
    return Agreement(share, share * ratios / (1 + share * (ratios - findable)))
