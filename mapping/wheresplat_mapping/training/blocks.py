"""Training a large site one block at a time, so that a step costs no more than in one room."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree

from wheresplat.arrays import Floats, Ints
from wheresplat.splats import Gaussians
from wheresplat.splats.harmonics import brightened, shade
from wheresplat_mapping.options import TrainingOptions
from wheresplat_mapping.presets import Preset, budget
from wheresplat_mapping.progress import Progress
from wheresplat_mapping.training.partition import partition
from wheresplat_mapping.training.trainer import Trained, train
from wheresplat_mapping.triangulation.depth_priors import DepthPriors
from wheresplat_mapping.triangulation.geometry import Geometry

MIN_SHARED_KEYS = 100  # from which two blocks' exposures are compared


def train_site(
    geometry: Geometry,
    priors: DepthPriors,
    preset: Preset,
    options: TrainingOptions,
    random_seed: int,
    device: torch.device,
    progress: Progress,
) -> Trained:
    """As `train`, for a site of any size."""
    views, tracks = geometry.views, geometry.tracks
    if len(views) <= options.block_views:
        return train(geometry, priors, preset, options, random_seed, device, progress)
    split = partition(tracks, views.viewpoints.centres, options)
    observations = tracks.rows_by_view(len(views))
    views.photos.picture.cache_clear()  # each block has a cache of its own
    parts, seen = [], []
    for block, members in enumerate(split.views):
        part, rows = geometry.part(members, np.concatenate([observations[v] for v in members]))
        share = max(len(members) / len(views), len(rows) / len(tracks))
        trained = train(
            part,
            priors.around(part),
            _shared_out(preset, share, len(members), len(views)),
            options,
            random_seed,
            device,
            partial(_report, progress, block, len(split.views)),
        )
        # Among this block's own tracks: another's may be nearer, but behind a wall.
        gaussians, keys = trained.gaussians, np.arange(len(rows))
        nearest = KDTree(part.tracks.points).query(gaussians.means[len(rows) :].numpy())[1]
        cover = len(rows) + np.flatnonzero(split.owners[rows[nearest]] == block)
        kept = torch.from_numpy(np.r_[keys, cover])
        parts.append(replace(trained, gaussians=gaussians[kept], trust=trained.trust[kept]))
        seen.append(rows)
    return _joined(parts, seen, split.owners)


def _shared_out(preset: Preset, share: float, views: int, site_views: int) -> Preset:
    """The preset with which a block of so many views gets this share of the site's budgets."""
    gaussians = share * budget(preset.gaussians, site_views)
    return replace(
        preset,
        gaussians=round(preset.gaussians * gaussians / budget(preset.gaussians, views)),
        min_steps=round(preset.min_steps * min(1, gaussians / preset.gaussians)),
    )


def _report(progress: Progress, block: int, blocks: int, stage: str, done: int, total: int) -> None:
    progress(stage, 100 * block + 100 * done // total, 100 * blocks)


def _joined(parts: list[Trained], seen: list[Ints], owners: Ints) -> Trained:
    """Each track's key Gaussian from the block that owns it, then the rest, equally exposed.

    A block's Gaussians start with the keys of the tracks that it has `seen`.
    """
    counts = [len(rows) for rows in seen]
    blocks, tracks = np.repeat(np.arange(len(seen)), counts), np.concatenate(seen)
    owned, drawn = np.flatnonzero(owners[tracks] == blocks), np.empty(len(owners), int)
    drawn[tracks[owned]] = owned
    keys = _concatenated([p.gaussians[:count] for p, count in zip(parts, counts, strict=True)])
    greys = shade(keys.harmonics[:, :1], keys.means).mean(1).numpy()
    gains = _gains(blocks, owners[tracks], greys, greys[drawn[tracks]])
    rest = [p.gaussians[count:] for p, count in zip(parts, counts, strict=True)]
    whole = _concatenated([keys[torch.from_numpy(drawn)], *rest])
    trusts = [p.trust.tensor_split([count]) for p, count in zip(parts, counts, strict=True)]
    key_trusts, rest_trusts = zip(*trusts, strict=True)
    trust = torch.cat([torch.cat(key_trusts)[torch.from_numpy(drawn)], *rest_trusts])
    gains = np.r_[gains[owners], gains.repeat([len(cover) for cover in rest])]
    skies = [part.background for part in parts if part.background is not None]
    harmonics = brightened(whole.harmonics, torch.from_numpy(gains).float()[:, None])
    background = torch.stack(skies).mean(0) if skies else None
    return Trained(replace(whole, harmonics=harmonics), trust, background)


def _gains(blocks: Ints, owners: Ints, greys: Floats, owners_greys: Floats) -> Floats:
    """Each block took on its own photos' mean exposure. These gains, the nearest to 1 that do so,
    make blocks agree on the keys that they share."""
    count = blocks.max() + 1
    pairs, slots, sizes = np.unique(
        blocks * count + owners, return_inverse=True, return_counts=True
    )
    ratios = (np.bincount(slots, owners_greys) + 1) / (np.bincount(slots, greys) + 1)
    weights = np.sqrt(sizes) * (sizes >= MIN_SHARED_KEYS)
    differences = np.eye(count)[pairs // count] - np.eye(count)[pairs % count]
    gains: Floats = np.exp(
        np.linalg.lstsq(weights[:, None] * differences, weights * np.log(ratios))[0]
    )
    return gains


def _concatenated(parts: list[Gaussians]) -> Gaussians:
    """By halves: one at a time would copy the first part once for each of the others."""
    half = len(parts) // 2
    return _concatenated(parts[:half]) + _concatenated(parts[half:]) if half else parts[0]
