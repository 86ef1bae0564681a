"""A small map, after SplatLoc: the most salient landmarks, the splat in place of the photos, and a
decoder in place of the descriptor field."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.errors import InputError
from wheresplat.features.patches import align_patches
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.kernels.measure import STEPS
from wheresplat.maps.covisibility import Lists
from wheresplat.maps.map import Map
from wheresplat.maps.parts import Keyframe, Observations
from wheresplat.splats.decoder import SHAPES, Decoder, describe_points, grid_corners, run_decoder
from wheresplat.splats.field import decode, encode
from wheresplat_mapping.landmarks.selection import with_landmarks
from wheresplat_mapping.options import CompactionOptions
from wheresplat_mapping.presets import budget
from wheresplat_mapping.progress import Progress, reported

MIN_CORRELATION, MAX_SHIFT_PX = 0.75, 2.0  # of a render's patch with the photo's
MIN_OBSERVATIONS, MIN_LANDMARKS = 2, 50  # with such patches
WIDE_VIEW = 0.5  # radians between a landmark's rays, beyond which more adds no saliency
FIRST_RADIUS, LAST_RADIUS, SHRINK = 0.1, 1e-5, 0.7  # map units between landmarks, and a factor
BATCH = 2048
RATE = 1e-2


def compacted(
    site: Map, options: CompactionOptions, seed: int, device: torch.device, progress: Progress
) -> Map:
    photos, seen = len(site.keyframes), site.observations
    pixels = _found_from_renders(site, progress)
    kept = np.isfinite(pixels[:, 0])
    usable = np.flatnonzero(np.bincount(seen.landmarks, kept, len(site.points)) >= MIN_OBSERVATIONS)
    if len(usable) < MIN_LANDMARKS:
        raise InputError(
            "the splat is too unlike the photos to replace them; build without --compact"
        )
    if options.by_saliency:
        usable = usable[np.argsort(-_saliency(site)[usable], kind="stable")]
    rows = np.sort(usable[_spread(site.points[usable], budget(options.landmarks, photos))])
    observations = Observations(seen.landmarks[kept], seen.keyframes[kept], pixels[kept])
    site = replace(site, observations=observations, keyframes=_without_photos(site))
    site = with_landmarks(replace(site, rendered=None), rows)
    if site.field is None:
        return site
    means, steps = site.gaussians.means, budget(options.decoder_steps, photos)
    decoder = _fit_decoder(means.to(device), decode(site.field).to(device), steps, seed, progress)
    return replace(site, decoder=decoder, field=encode(describe_points(decoder, means)))


def _without_photos(site: Map) -> tuple[Keyframe, ...]:
    return tuple(replace(keyframe, jpeg=b"") for keyframe in site.keyframes)


def _found_from_renders(site: Map, progress: Progress) -> Floats:
    """For each observation, where the photo shows the patch that the render has round the
    landmark; NaN if they are unlike."""
    seen, drawn = site.observations, replace(site, keyframes=_without_photos(site))
    by_keyframe = Lists.of(seen.keyframes, np.arange(len(seen.keyframes)), len(site.keyframes))
    pixels = np.empty_like(seen.pixels)
    for keyframe in reported(range(len(site.keyframes)), "Replacing photos by renders", progress):
        rows = by_keyframe[keyframe]
        cuts = site.viewpoints[keyframe].project(site.points[seen.landmarks[rows]])[0]
        found = align_patches(
            drawn.picture(keyframe), cuts, [site.picture(keyframe)], seen.pixels[rows], STEPS
        )
        near = np.linalg.norm(found.centres - seen.pixels[rows], axis=1) < MAX_SHIFT_PX
        alike = near & (found.correlations > MIN_CORRELATION)
        pixels[rows] = np.where(alike[:, None], found.centres, np.nan)
    return pixels


def _saliency(site: Map) -> Floats:
    """From its marker, how widely it was seen, and how well those observations agree."""
    seen, count = site.observations, len(site.points)
    views, points = site.viewpoints[seen.keyframes], site.points[seen.landmarks]
    rays, residuals = unit(views.centres - points), views.project(points)[0] - seen.pixels
    counts = np.bincount(seen.landmarks, minlength=count)

    def mean(values: Floats) -> Floats:
        return np.asarray(np.bincount(seen.landmarks, values, count) / counts.clip(1))

    middle = np.stack([mean(part) for part in rays.T], 1)
    width = 2 * np.sqrt((1 - dot(middle, middle)).clip(0))
    rms = np.sqrt(mean(dot(residuals, residuals)))
    markers = site.gaussians.marker_logits[site.landmarks.gaussians].sigmoid().numpy()
    saliency: Floats = 2 * markers + (width / WIDE_VIEW).clip(0, 1) + 1 / (1 + rms / np.median(rms))
    return saliency


def _spread(points: Floats, count: int) -> Ints:
    """The first points that keep their distance from each other, under a shrinking radius."""
    tree, chosen, radius = KDTree(points), np.zeros(len(points), bool), FIRST_RADIUS
    while radius > LAST_RADIUS and (room := min(count, len(points)) - chosen.sum()) > 0:
        free = ~chosen & (KDTree(points[chosen]).query(points)[0] >= radius)
        for row in np.flatnonzero(free):
            if free[row] and room > 0:
                chosen[row], room = True, room - 1
                free[tree.query_ball_point(points[row], radius)] = False
        radius *= SHRINK
    return np.flatnonzero(chosen)


def _fit_decoder(
    points: Tensor, goals: Tensor, steps: int, seed: int, progress: Progress
) -> Decoder:
    generator = torch.Generator().manual_seed(seed)
    decoder = {name: torch.randn(shape, generator=generator) for name, shape in SHAPES.items()}
    for name, weights in decoder.items():
        deviation = 0.01 if name == "grid" else weights.shape[1] ** -0.5
        decoder[name] = (deviation * weights).to(points.device).requires_grad_()
    optimizer = torch.optim.Adam(decoder.values(), RATE, eps=1e-15, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in reported(range(steps), "Fitting the decoder", progress):
        batch = torch.randint(len(points), (BATCH,), generator=generator).to(points.device)
        cosines = (run_decoder(decoder, *grid_corners(points[batch])) * goals[batch]).sum(1)
        optimizer.zero_grad()
        (1 - cosines).mean().backward()
        optimizer.step()
        schedule.step()
    return {name: weights.detach().half().cpu() for name, weights in decoder.items()}
