"""Predictions of how points of the map look in the query, and measuring where they really are."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats
from wheresplat.localize.pose.fit import Estimate, Measurements
from wheresplat.patches import Placement, Templates, align

MIN_CORRELATION = 0.8
STEPS = 3


@dataclass(frozen=True, eq=False)
class PatchSet:
    templates: Templates  # warped into the query's view
    points: Floats  # (N, 3)
    covariances: Floats  # (N, 2, 2) px^2, from doubt about the points
    reduction: int = 1  # pixels for each sample of a template

    def measure(
        self, pyramid: dict[int, Tensor], estimate: Estimate, noise_px: float = 0
    ) -> Measurements:
        """Align each template with the photo, starting from where the estimate expects it."""
        image = pyramid[self.reduction]
        start = Placement.of(estimate.project(self.points) / self.reduction, image.device)
        found = align(self.templates, image[None], start, STEPS)
        rows = [found.placement.centres, found.covariance.flatten(1), found.correlation[:, None]]
        pixels, spread, correlation = np.split(torch.cat(rows, 1).cpu().numpy(), [2, 6], axis=1)
        pixels = np.where(correlation > MIN_CORRELATION, pixels * self.reduction, np.nan)
        spread = spread.reshape(-1, 2, 2) * self.reduction**2 + noise_px**2 * np.eye(2)
        return Measurements(self.points, pixels, self.covariances + spread)
