"""What refinement found, and the further steps that only a doubtful pose is worth."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from wheresplat.arrays import Floats
from wheresplat.kernels.fit import LANDMARK, WEIGHT, U, V
from wheresplat.kernels.measure import IN_PLACE_SAMPLES, MIN_PATCHES
from wheresplat.localize.pose.estimate import quantile
from wheresplat.localize.pose.fit import Fit, fit_pose, residuals
from wheresplat.localize.pose.ransac import consensus
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.landmark_patches import Measured
from wheresplat.localize.refinement.render_patches import REDUCTION, measure_render, view_at
from wheresplat.maps.map import Map
from wheresplat.maps.splat_view import Splat

REFIT_PATCHES = 200  # which are spread evenly, so that a side wins by area and not by detail
REFIT_NOISE, REFIT_PX = 3.0, 0.2  # the patches of one side fit within the sum; noise is the map's
REFIT_GAIN = 0.8  # of the median residual, that a side must come under
MIN_RENDER_SHARE = 0.08  # of a render's patches, in place, or it is ignored
OFFSET_REACH = 0.07  # of the focal length: how far a landmark's offset speaks for the surface


@dataclass(frozen=True, eq=False)
class Refinement:
    fit: Fit
    expected: Floats  # the table of what should be visible; the fit held out rows of no weight

    @staticmethod
    def of(measured: Measured) -> "Refinement | None":
        """None if the photo does not look like the map from there."""
        table = measured.table[measured.table[:, LANDMARK] >= 0]
        fit = Fit.of(measured.estimate, table) if len(table) >= MIN_PATCHES else None
        return Refinement(fit, table) if fit else None


def with_render(
    refinement: Refinement, site: Map, splat: Splat, query: Query, min_correlation: float
) -> Refinement | None:
    """Without the landmarks that the splat hides, and fitted to patches of its render too."""
    estimate, table = refinement.fit.estimate, refinement.expected
    view = view_at(splat, estimate, table[:, :3], REDUCTION)
    table = table[~view.hides(table[:, :3])]
    if len(table) < MIN_PATCHES:
        return None
    rendered = measure_render(view, query, estimate, min_correlation)
    # The splat is a mean over all keyframes. Give it the local offsets of the landmarks nearby.
    pixels = estimate.project(table[:, :3])
    offsets = pixels - estimate.project(site.points[table[:, LANDMARK].astype(int)])
    reach = OFFSET_REACH * estimate.camera.focal.mean()
    rendered[:, U : V + 1] -= _local_means(offsets, pixels, rendered[:, U : V + 1], reach)
    if (fit := fit_pose(estimate, np.vstack([table, rendered]))) is None:
        return None
    agree = residuals(fit.estimate, rendered) < IN_PLACE_SAMPLES * REDUCTION
    share = (agree.sum() + 1) / (len(agree) + 1)  # a render with no edges is no objection
    return Refinement(fit, table) if share >= MIN_RENDER_SHARE else None


def refitted(refinement: Refinement, map_noise_px: float) -> Refinement:
    """By RANSAC, if the fit is blunt: something may have moved a little, and left the pose half
    way between it and the rest."""
    fit, table = refinement.fit, refinement.expected
    if fit.as_sharp_as(map_noise_px):
        return refinement
    table = table[np.isfinite(table[:, U]) & (table[:, WEIGHT] > 0)][:REFIT_PATCHES]
    threshold = REFIT_NOISE * map_noise_px + REFIT_PX
    if (start := consensus(fit.estimate, table, threshold)) is None:
        return refinement
    if (other := fit_pose(start, fit.table[residuals(start, fit.table) < 2 * threshold])) is None:
        return refinement
    # Both are judged on all the patches, and the dissenters still widen the covariance.
    ours, theirs = (quantile(residuals(f.estimate, table)) for f in (fit, other))
    if theirs > REFIT_GAIN * ours:
        return refinement
    return replace(refinement, fit=replace(other, noise_px=max(other.noise_px, theirs)))


def _local_means(values: Floats, pixels: Floats, places: Floats, reach: float) -> Floats:
    """At each of the places, of the values at the pixels round it."""
    values_, pixels_, places_ = (torch.from_numpy(a).float() for a in (values, pixels, places))
    nearness = (-0.5 * (torch.cdist(places_, pixels_) / reach).square().clamp_max(60)).exp()
    return (nearness @ values_ / (nearness.sum(1, keepdim=True) + 1e-3)).numpy()
