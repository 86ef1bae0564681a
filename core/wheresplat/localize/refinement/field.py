"""Refinement on the descriptor field, for a photo whose colours have changed too much to warp.

A feature map is rendered at the estimate, and each of its descriptors is sought in the whole photo,
so that few are found in place by chance.
"""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Mask
from wheresplat.features.dense import DenseMap
from wheresplat.geometry.picture import lookup
from wheresplat.kernels.fit import CORNERNESS, WEIGHT
from wheresplat.kernels.keypoints import CELL
from wheresplat.kernels.landmarks import HOLD_OUT_EVERY
from wheresplat.kernels.matches import Matches
from wheresplat.kernels.measure import MIN_PATCHES
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.fit import fit_pose, measurements, residuals
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.refinement import Refinement
from wheresplat.localize.refinement.render_patches import MIN_ALPHA
from wheresplat.splats import Gaussians, render
from wheresplat.splats.field import REDUCTION, render_field

SAMPLES = 1200
REACHES_PX = (24.0, 8.0)  # of each pass: how far from its expected place a match is believed
KEYPOINT_PX = 4.0  # likewise, for a keypoint
NOISE_PX = 2.0  # stands for the map's own, in verification and the covariance
SHARED_NOISE = 0.45  # of the keypoints' residuals
MIN_AGREEMENT = 0.2  # of the samples; a wrong pose scores under 0.15, a symmetric mirror image more
FIELD_WEIGHT = 0.1  # against a keypoint: neighbouring samples overlap, and share their errors
SHARP_FALL = 0.2  # of similarity, one cell from a peak: such a match is good to about a pixel


def refine_on_field(
    gaussians: Gaussians,
    field: Tensor,
    query: Query,
    dense: DenseMap,
    estimate: Estimate,
    matches: Matches,
) -> Refinement | None:
    """None if the photo does not look like the map from there."""
    interior, real = query.picture.interior(CELL), matches.landmarks[:, 0] >= 0
    keypoints = measurements(matches.points[real, 0], matches.pixels[real], (0.25, 0, 0.25))
    for reach in REACHES_PX:
        points, descriptors = _draw(gaussians, field, estimate, interior)
        if len(points) < MIN_PATCHES:
            return None
        pixels, falls = dense.find(descriptors)
        sharpness, axes = (falls / SHARP_FALL).clip(0.01, 1), dense.roll.rotation
        covariances = (axes.T / sharpness[:, None] @ axes)[:, [0, 0, 1], [0, 1, 1]]
        table = measurements(points, pixels, covariances, FIELD_WEIGHT, source=1)
        table[::HOLD_OUT_EVERY, WEIGHT], table[:, CORNERNESS] = 0, sharpness.min(1)
        near = [
            t[residuals(estimate, t) < px] for t, px in ((keypoints, KEYPOINT_PX), (table, reach))
        ]
        fit = fit_pose(estimate, np.vstack(near))
        if fit is None:
            return None
        estimate = fit.estimate
    assert fit
    # Unlike a patch's, a descriptor's residuals are mostly its own, and not the camera model's.
    return Refinement(replace(fit, noise_px=SHARED_NOISE * fit.noise_px), table)


def _draw(
    gaussians: Gaussians, field: Tensor, estimate: Estimate, interior: Mask
) -> tuple[Floats, Tensor]:
    """Evenly spread points of the surface in view, and their rendered descriptors."""
    pose, full = estimate.cam_from_map, estimate.camera.without_distortion()
    camera = full.resized(max(1, full.width // REDUCTION), max(1, full.height // REDUCTION))
    drawn = render(gaussians, camera, pose, planes=True)
    depths = (drawn.depth * (drawn.alpha > MIN_ALPHA)).cpu().numpy()
    y, x = np.nonzero(depths > 0)
    points = pose.inverse().apply(camera.unproject(np.stack([x, y], 1) + 0.5) * depths[y, x, None])
    rows = np.flatnonzero(lookup(interior, estimate.project(points)))
    rows = rows[np.argsort(rows * (math.sqrt(5) - 1) / 2 % 1)[:SAMPLES]]
    features = render_field(gaussians, field, camera, pose)
    return points[rows], F.normalize(features[:, torch.tensor(y[rows]), torch.tensor(x[rows])].T)
