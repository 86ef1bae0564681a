"""A small map, after SplatLoc: the most salient landmarks, the keyframes that cover them, and a
decoder in place of the descriptor field."""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry.picture import encode_jpeg
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.io.photos import decode_photo
from wheresplat.maps.map import Map
from wheresplat.maps.parts import Landmarks, Observations
from wheresplat.splats.decoder import SHAPES, Decoder, describe_points, grid_corners, run_decoder
from wheresplat.splats.field import decode, encode
from wheresplat_mapping.options import CompactionOptions
from wheresplat_mapping.presets import budget
from wheresplat_mapping.progress import Progress, reported

KEYFRAME_QUALITY = 60
MIN_OBSERVATIONS = 2  # in the kept keyframes
WIDE_VIEW = 0.5  # radians between a landmark's rays, beyond which more adds no saliency
FIRST_RADIUS, LAST_RADIUS, SHRINK = 0.1, 1e-5, 0.7  # map units between landmarks, and a factor
BATCH = 2048
RATE = 1e-2


def compacted(
    site: Map, options: CompactionOptions, seed: int, device: torch.device, progress: Progress
) -> Map:
    photos, seen = len(site.keyframes), site.observations
    keyframes = [replace(k, jpeg=_recompressed(k.jpeg)) for k in site.keyframes]
    sizes = np.array([len(keyframe.jpeg) for keyframe in keyframes])
    covering = _covering_keyframes(site, sizes, budget(options.keyframe_bytes, photos))
    kept = np.isin(seen.keyframes, covering)
    usable = np.flatnonzero(np.bincount(seen.landmarks, kept, len(site.points)) >= MIN_OBSERVATIONS)
    if options.by_saliency:
        usable = usable[np.argsort(-_saliency(site)[usable], kind="stable")]
    rows = np.sort(usable[_spread(site.points[usable], budget(options.landmarks, photos))])
    kept &= np.isin(seen.landmarks, rows)
    old, described = site.landmarks, np.isin(site.landmarks.owners, rows)
    site = replace(
        site,
        landmarks=Landmarks(
            old.gaussians[rows],
            old.normals[rows],
            old.covariances[rows],
            old.descriptors[described],
            np.searchsorted(rows, old.owners[described]),
        ),
        observations=Observations(
            np.searchsorted(rows, seen.landmarks[kept]),
            np.searchsorted(covering, seen.keyframes[kept]),
            seen.pixels[kept],
        ),
        keyframes=tuple(keyframes[k] for k in covering),
    )
    if site.field is None:
        return site
    means, steps = site.gaussians.means, budget(options.decoder_steps, photos)
    decoder = _fit_decoder(means.to(device), decode(site.field).to(device), steps, seed, progress)
    return replace(site, decoder=decoder, field=encode(describe_points(decoder, means)))


def _recompressed(jpeg: bytes) -> bytes:
    return encode_jpeg(decode_photo(jpeg, colour=False).pixels, KEYFRAME_QUALITY)


def _covering_keyframes(site: Map, sizes: Ints, limit: int) -> Ints:
    """Greedily, those that see most of the landmarks that the others have seen least."""
    seen, shape = site.observations, (len(sizes), len(site.points))
    sees = csr_array((np.ones(len(seen.landmarks)), (seen.keyframes, seen.landmarks)), shape)
    chosen, counts = np.zeros(len(sizes), bool), np.zeros(shape[1])
    while not chosen.all():
        wanted = 1 / (1 + (counts - MIN_OBSERVATIONS + 1).clip(0)) ** 2
        best = np.where(chosen, -1, sees @ wanted).argmax()
        if sizes[chosen].sum() + sizes[best] > limit and (counts >= MIN_OBSERVATIONS).any():
            break
        chosen[best] = True
        counts[sees[[best]].indices] += 1
    return np.flatnonzero(chosen)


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
