"""One robust, uncertainty-weighted fit of a pose, and if need be a camera, to measurements."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wheresplat.arrays import Floats
from wheresplat.kernels import fit
from wheresplat.kernels.estimate import NOISE
from wheresplat.kernels.host import HOST
from wheresplat.kernels.queue import Array, Queue
from wheresplat.localize.pose.estimate import Estimate

NOISE_RATIO, NOISE_MARGIN_PX = 3.0, 0.15
STEPS = 8


@dataclass(frozen=True, eq=False)
class Fit:
    estimate: Estimate
    row: Floats  # the same, with each source's noise
    table: Floats  # the measurements
    noise_px: float  # that the first source's share

    @staticmethod
    def of(row: Floats, table: Floats) -> "Fit | None":
        """None if the measurements did not determine a pose."""
        estimate = Estimate.of(row)
        return Fit(estimate, row, table, float(np.sqrt(row[NOISE]))) if estimate else None

    def as_sharp_as(self, map_noise_px: float) -> bool:
        """Whether the first source fits about as well as the map fits itself."""
        return self.noise_px < NOISE_RATIO * map_noise_px + NOISE_MARGIN_PX


def improve(queue: Queue, estimate: Array, table: Array, gates: Sequence[float]) -> None:
    """A step of Gauss-Newton with Cauchy weights for each gate. A gate of 0 admits everything."""
    parts, sums = queue.zeros((queue.partial_sums, fit.SUMS), float), queue.zeros(fit.SUMS, float)
    for gate in gates:
        if not queue.running(estimate):
            return
        queue.launch(fit.accumulate, len(parts), estimate, table, float(gate), parts)
        queue.launch(fit.add_parts, len(sums), estimate, parts, sums)
        queue.launch(fit.take_step, 1, estimate, sums)


def fit_pose(start: Estimate, table: Floats, steps: int = STEPS) -> Fit | None:
    row = start.row()
    improve(HOST, row, table, [0] * steps)
    return Fit.of(row, table)


def measurements(
    points: Floats, pixels: Floats, covariances: ArrayLike, weight: float = 1, source: int = 0
) -> Floats:
    """A table of them. Covariances are xx, xy and yy in px^2, for all or for each."""
    table = np.zeros((len(points), fit.COLUMNS))
    table[:, :3], table[:, fit.U : fit.V + 1] = points, pixels
    table[:, fit.XX : fit.YY + 1] = covariances
    table[:, fit.WEIGHT], table[:, fit.SOURCE], table[:, fit.LANDMARK] = weight, source, -1
    return table


def residuals(estimate: Estimate, table: Floats) -> Floats:
    """In px; NaN for a point that was not found."""
    return estimate.residuals(table[:, :3], table[:, fit.U : fit.V + 1])
