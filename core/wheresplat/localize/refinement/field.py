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
from wheresplat.features.base import CELL
from wheresplat.features.dense import DenseMap
from wheresplat.geometry.picture import lookup
from wheresplat.localize.matching.matches import Matches
from wheresplat.localize.pose.fit import Estimate, Measurements, fit_pose
from wheresplat.localize.pose.ransac import INLIER_PX, Hypothesis
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.refiner import HOLD_OUT_EVERY, MIN_PATCHES, Refinement, Refiner
from wheresplat.localize.refinement.render_patches import MIN_ALPHA
from wheresplat.localize.verification.candidate import Candidate, verify
from wheresplat.maps.map import Map
from wheresplat.splats import Gaussians, render
from wheresplat.splats.field import REDUCTION, render_field

SAMPLES = 1200
REACHES_PX = (24.0, 8.0)  # of each pass: how far from its expected place a match is believed
NOISE_PX = 2.0  # stands for the map's own, in verification and the covariance
SHARED_NOISE = 0.6  # of the keypoints' misses
MIN_AGREEMENT = 0.2  # of the samples; a wrong pose scores under 0.15, a symmetric mirror image more
FIELD_WEIGHT = 0.1  # against a keypoint: neighbouring samples overlap, and share their errors
SHARP_FALL = 0.2  # of similarity, one cell from a peak: such a match is good to about a pixel


def examine_on_field(
    refiner: Refiner,
    site: Map,
    query: Query,
    dense: DenseMap,
    hypothesis: Hypothesis,
    matches: Matches,
) -> Candidate | None:
    """None if the photo does not look like the map from there."""
    assert refiner.field is not None
    first = hypothesis.estimate
    seen = site.points[refiner.finder.expected(first, query.picture.valid)]
    rows = refiner.culler.rows(first.camera, first.cam_from_map, seen)
    refinement = _refine(refiner.gaussians[rows], refiner.field[rows], query, dense, first, matches)
    noise_px = math.hypot(NOISE_PX, refiner.finder.noise_px)
    candidate = verify(hypothesis, refinement, matches, noise_px) if refinement else None
    if candidate is None or candidate.agreement < MIN_AGREEMENT:
        return None
    return replace(candidate, as_sharp_as_map=False)  # so that it is challenged in every way


def _refine(
    gaussians: Gaussians,
    field: Tensor,
    query: Query,
    dense: DenseMap,
    estimate: Estimate,
    matches: Matches,
) -> Refinement | None:
    interior = query.picture.interior(CELL)
    for reach in REACHES_PX:
        points, descriptors = _draw(gaussians, field, estimate, interior)
        if len(points) < MIN_PATCHES:
            return None
        pixels, falls = dense.find(descriptors)
        sharpness = (falls / SHARP_FALL).clip(0.01, 1)
        axes = dense.roll.rotation
        measured = Measurements(points, pixels, axes.T / sharpness[:, None] @ axes)
        held_out = np.arange(len(points)) % HOLD_OUT_EVERY == 0
        near = (estimate.errors(points, pixels) < reach) & ~held_out
        fits = estimate.errors(matches.points[:, 0], matches.pixels) < INLIER_PX
        keypoints = Measurements.of_keypoints(matches.points[fits, 0], matches.pixels[fits], 0.5)
        sources = [keypoints, replace(measured[near], weight=FIELD_WEIGHT)]
        fit = fit_pose(estimate, sources, free_camera=not query.calibrated)
        if fit is None:
            return None
        estimate = fit.estimate
    assert fit
    # Unlike a patch's, a descriptor's misses are mostly its own, and not the camera model's.
    fit = replace(fit, noise_px=SHARED_NOISE * fit.noise_px)
    return Refinement(fit, 1.0, points, pixels, sharpness.min(1), held_out)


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
