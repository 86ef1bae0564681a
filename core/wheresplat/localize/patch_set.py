"""Predictions of how points of the map look in the query, and measuring where they really are."""

from dataclasses import dataclass

from torch import Tensor

from wheresplat.arrays import Floats
from wheresplat.localize.fit import Estimate, Measurements
from wheresplat.patches import Placement, Templates, align

MIN_CORRELATION = 0.8
STEPS = 3


@dataclass(frozen=True, eq=False)
class PatchSet:
    templates: Templates  # warped into the query's view
    points: Floats  # (N, 3)
    covariances: Tensor  # (N, 2, 2) px^2, from doubt about the points
    reduction: int = 1  # pixels for each sample of a template

    def measure(
        self, pyramid: dict[int, Tensor], estimate: Estimate, noise_px: float = 0
    ) -> Measurements:
        """Align each template with the photo, starting from where the estimate expects it."""
        image = pyramid[self.reduction]
        start = Placement.of(estimate.project(self.points) / self.reduction, image.device)
        found = align(self.templates, image[None], start, STEPS)
        floor = noise_px**2 * start.axes
        return Measurements(
            self.templates.new_tensor(self.points),
            found.placement.centres * self.reduction,
            self.covariances + found.covariance * self.reduction**2 + floor,
            (found.correlation > MIN_CORRELATION).float(),
        )
