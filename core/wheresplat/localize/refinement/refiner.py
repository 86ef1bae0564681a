"""Warp refinement: patches of keyframes and of a render are aligned with the photo, coarse to fine,
and the pose is fitted to both at once."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry.picture import reduce
from wheresplat.localize.pose.fit import Estimate, Fit, Measurements, fit_pose
from wheresplat.localize.pose.ransac import Hypothesis, ransac
from wheresplat.localize.query import Query
from wheresplat.localize.refinement.landmark_patches import LandmarkPatches
from wheresplat.localize.refinement.observations import SightingFinder, Sightings
from wheresplat.localize.refinement.render_patches import SplatView
from wheresplat.maps.map import Map
from wheresplat.patches.align import SIZE, cornerness
from wheresplat.splats.culling import Culler

LANDMARK_PATCHES = 1000
RENDER_PATCHES = 400
MIN_PATCHES = 12
RENDER_WEIGHT = 0.25  # a render's errors are more alike than those of separate photos
HOLD_OUT_EVERY = 8
SIDING_NOISE, SIDING_PX = 3.0, 0.2  # the patches of one side fit within the sum; noise is the map's
SIDING_ITERATIONS = 500
SIDING_GAIN = 0.8  # of the median miss, that a side must come under
OFFSET_REACH = 0.07  # of the focal length: how far a landmark's offset speaks for the surface

SCOUTS = 200  # patches aligned on the reduced photo, where they reach further
COARSE, MEDIUM = 4, 2  # reductions
SCOUT_NOISE = 0.4  # px for each step of reduction: keeps a fit open to a dissenting minority
MAX_COARSE_PASSES = 4
IN_PLACE_SAMPLES = 1.5
SETTLED_PX = 2.0
MIN_SCOUT_SHARE = 0.06  # that must agree with the pose; chance gives a little less
LARGE_STEP_PX = 12.0  # after which other landmarks may be in view, so they are chosen again


@dataclass(frozen=True, eq=False)
class Refinement:
    fit: Fit
    render_agreement: float  # the share of the render's patches that were found in place
    # For each landmark that should be visible:
    points: Floats  # (N, 3)
    found: Floats  # (N, 2) px; NaN where its patch was not found
    cornerness: Floats  # (N,) from 0 for an edge, which would match anywhere along it, to 1
    held_out: Mask  # (N,) not used by the fit


@dataclass(frozen=True, eq=False)
class _Target:
    pyramid: dict[int, Tensor]  # the photo at each reduction
    interior: Mask
    free_camera: bool


class Refiner:
    def __init__(self, site: Map, device: torch.device) -> None:
        self._map, self._device = site, device
        self.culler = Culler(site.gaussians, device)
        self.gaussians = self.culler.gaussians
        self.field = None if site.field is None else site.field.to(device)
        self.finder = SightingFinder(site)
        self._patches = LandmarkPatches(site, self.finder.viewpoints, device)

    def refine(self, query: Query, hypothesis: Hypothesis) -> Refinement | None:
        """None if the photo does not look like the map from there."""
        pixels = query.picture.pixels
        target = _Target(
            {r: torch.from_numpy(reduce(pixels, r)).to(self._device) for r in (1, MEDIUM, COARSE)},
            query.picture.interior(SIZE // 2 + 2),
            free_camera=not query.calibrated,
        )
        first = hypothesis.estimate
        sightings = self._sight(target, first, hypothesis.landmarks)
        scouts = sightings[~_held_out(sightings)][:SCOUTS]
        if (estimate := self._approach(target, first, scouts)) is None:
            return None
        if estimate.step_px(first, self._map.points[sightings.landmarks]) > LARGE_STEP_PX:
            sightings = self._sight(target, estimate, hypothesis.landmarks)
        return self._finish(target, estimate, sightings)

    def _sight(self, target: _Target, estimate: Estimate, inliers: Ints) -> Sightings:
        return self.finder.find(estimate, inliers, target.interior, LANDMARK_PATCHES)

    def _approach(self, target: _Target, estimate: Estimate, scouts: Sightings) -> Estimate | None:
        """Bring the estimate to within a pixel or so, from as far as twenty."""
        if len(scouts.landmarks) < MIN_PATCHES:
            return None
        for reduction, passes in ((COARSE, MAX_COARSE_PASSES), (MEDIUM, 1)):
            patches = self._patches.cut(scouts, estimate, reduction)
            for _ in range(passes):
                measured = patches.measure(target.pyramid, estimate, SCOUT_NOISE * (reduction - 1))
                fit = fit_pose(estimate, [measured], free_camera=target.free_camera, steps=3)
                if fit is None:
                    return None
                before, estimate = estimate, fit.estimate
                agree = (
                    estimate.errors(patches.points, measured.pixels) < IN_PLACE_SAMPLES * reduction
                )
                if agree.mean() < MIN_SCOUT_SHARE:
                    return None
                if estimate.step_px(before, patches.points) < SETTLED_PX:
                    break
        return estimate

    def _finish(
        self, target: _Target, estimate: Estimate, sightings: Sightings
    ) -> Refinement | None:
        points = self._map.points[sightings.landmarks]
        gaussians = self.culler.visible(estimate.camera, estimate.cam_from_map, points)
        view = SplatView(gaussians, estimate, MEDIUM)
        sightings = sightings[~view.hides(points)]
        if len(sightings.landmarks) < MIN_PATCHES:
            return None
        patches = self._patches.cut(sightings, estimate, 1)
        pixels = estimate.project(patches.points)
        offsets = pixels - estimate.project(patches.points - sightings.offsets)
        real = patches.measure(target.pyramid, estimate)
        drawn = view.cut(
            self._map.background, target.pyramid[MEDIUM], target.interior, RENDER_PATCHES
        )
        rendered = drawn.measure(target.pyramid, estimate)
        rendered = _shifted(rendered, pixels, offsets, OFFSET_REACH * estimate.camera.focal.mean())
        held_out = _held_out(sightings)
        sources = [real[~held_out], replace(rendered, weight=RENDER_WEIGHT)]
        fit = fit_pose(estimate, sources, free_camera=target.free_camera)
        if fit and not fit.as_sharp_as(self.finder.noise_px):
            fit = self._take_sides(fit, sources)
        if fit is None:
            return None
        corners = cornerness(patches.templates).cpu().numpy()
        agree = fit.estimate.errors(drawn.points, rendered.pixels) < IN_PLACE_SAMPLES * MEDIUM
        share = (agree.sum() + 1) / (len(agree) + 1)  # a render with no edges is no objection
        return Refinement(fit, share, patches.points, real.pixels, corners, held_out)

    def _take_sides(self, fit: Fit, sources: list[Measurements]) -> Fit:
        """Something may have moved a little, and left the pose half way between it and the rest."""
        found, camera = sources[0].pixels, fit.estimate.camera
        usable = np.flatnonzero(np.isfinite(found[:, 0]))[
            :SCOUTS
        ]  # a side wins by area, not detail
        pinhole = camera.without_distortion()
        pixels = pinhole.project(camera.unproject(found[usable]))
        threshold = SIDING_NOISE * self.finder.noise_px + SIDING_PX
        points = sources[0].points[usable]
        if (side := ransac(pixels, points, pinhole, threshold, SIDING_ITERATIONS)) is None:
            return fit
        start = replace(fit.estimate, cam_from_map=side.cam_from_map)
        agreeing = [s[start.errors(s.points, s.pixels) < 2 * threshold] for s in sources]
        if (other := fit_pose(start, agreeing, free_camera=fit.free_camera)) is None:
            return fit
        # Both are judged on all the patches, and the dissenters still widen the covariance.
        ours, theirs = (np.median(f.estimate.errors(points, found[usable])) for f in (fit, other))
        if theirs > SIDING_GAIN * ours:
            return fit
        return replace(other, noise_px=np.maximum(other.noise_px, theirs))


def _held_out(sightings: Sightings) -> Mask:
    held: Mask = sightings.landmarks % HOLD_OUT_EVERY == 0
    return held


def _shifted(rendered: Measurements, pixels: Floats, offsets: Floats, reach: float) -> Measurements:
    """The splat is a mean over all keyframes. Give it the local offsets of the landmarks nearby."""
    places, landmarks, shifts = (
        torch.from_numpy(a).float() for a in (rendered.pixels, pixels, offsets)
    )
    nearness = (-0.5 * (torch.cdist(places, landmarks) / reach).square().clamp_max(60)).exp()
    local = nearness @ shifts / (nearness.sum(1, keepdim=True) + 1e-3)
    return replace(rendered, pixels=rendered.pixels - local.numpy())
