"""The training loop: coarse to fine, on crops of a fixed area so that each step costs the same."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.geometry import Camera
from wheresplat.picture import Picture
from wheresplat.splats import Gaussians, render
from wheresplat.splats.harmonics import constant_harmonics
from wheresplat_mapping.geometry import Geometry
from wheresplat_mapping.presets import Preset, budget
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.survey import Survey
from wheresplat_mapping.training.losses import total_loss
from wheresplat_mapping.training.population import Population
from wheresplat_mapping.training.seeding import seed
from wheresplat_mapping.training.targets import GUIDE_CELL, make_guide

# When things happen, as shares of the training.
FULL_SIZE_FROM = 0.35
DENSIFY_AT = (0.1, 0.2, 0.3, 0.42, 0.54, 0.66)
RESET_AT = 0.11
SEED_SHARE = 0.6  # of the budget
EXPOSURE_RATE = 1e-2


def train(
    geometry: Geometry,
    survey: Survey,
    preset: Preset,
    random_seed: int,
    device: torch.device,
    progress: Progress,
) -> Gaussians:
    """Row i of the result is the key Gaussian of track i."""
    views = geometry.views
    observations = geometry.tracks.rows_by_view(len(views))
    guides = [
        make_guide(geometry, view, observations[view], survey)
        for view in reported(range(len(views)), "Interpolating depth", progress)
    ]
    limit = budget(preset.gaussians, len(views))
    gaussians = seed(geometry, guides, int(SEED_SHARE * limit), device)
    gaussians = gaussians.with_harmonics((preset.harmonic_degree + 1) ** 2)
    population = Population(gaussians, keys=len(geometry.tracks))
    exposures = [torch.zeros(2, 3, 1, 1, device=device, requires_grad=True) for _ in guides]
    exposure_optimizer = torch.optim.Adam(exposures, EXPOSURE_RATE, (0.5, 0.99), fused=True)

    area = sum(camera.width * camera.height for camera in views.cameras)
    steps = max(preset.min_steps, round(preset.passes * area / preset.step_area))
    densify_steps = {round(share * steps) for share in DENSIFY_AT}
    rng, generator = np.random.default_rng(random_seed), torch.Generator().manual_seed(random_seed)
    order = _shuffled_forever(len(views), rng)
    for step in reported(range(steps), "Training Gaussians", progress):
        view, done = next(order), step / steps
        reduction = 2 if done < FULL_SIZE_FROM else 1
        picture = views.photos.picture(view)
        camera, target = _crop(picture, guides[view], reduction, preset.step_area, rng, device)
        gaussians = population.gaussians
        markers = gaussians.marker_logits.sigmoid()[:, None]
        drawn = render(gaussians, camera, views.poses[view], markers)
        drawn.footprints.centres.retain_grad()
        total_loss(drawn, exposures[view], target).backward()
        population.step(drawn.footprints, done)
        exposure_optimizer.step()
        exposure_optimizer.zero_grad()
        if step in densify_steps:
            population.densify(limit, generator)
        if step == round(RESET_AT * steps):
            population.reset_opacity()
    return _exposed(population.finished(), torch.stack(exposures).detach().mean(0).cpu())


def _exposed(gaussians: Gaussians, exposure: Tensor) -> Gaussians:
    """Only the photos' exposures relative to each other are learned; take on their mean."""
    gain, bias = 1 + exposure[0].flatten(), exposure[1].flatten()
    harmonics = gaussians.harmonics * gain
    harmonics[:, :1] += constant_harmonics((gain / 2 + bias)[None])
    return replace(gaussians, harmonics=harmonics)


def _shuffled_forever(count: int, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(count).tolist()


def _crop(
    picture: Picture,
    guide: Tensor,
    reduction: int,
    area: int,
    rng: np.random.Generator,
    device: torch.device,
) -> tuple[Camera, Tensor]:
    """A random window of whole guide cells: its camera, and its target planes for the loss."""
    cells = np.array(guide.shape[:0:-1])
    share = min(1.0, reduction * math.sqrt(area / picture.valid.size))
    span = np.rint(cells * share).astype(int)
    # Windows may hang over the edge and be pushed back, or edges would hardly be trained.
    first = rng.integers(-span // 2, cells - span // 2 + 1).clip(0, cells - span)
    (left, top), (right, bottom) = first * GUIDE_CELL, (first + span) * GUIDE_CELL
    window = np.s_[top:bottom, left:right]
    colour = torch.from_numpy(picture.pixels[window]).to(device).permute(2, 0, 1).contiguous() / 255
    planes = torch.cat([colour, torch.from_numpy(picture.valid[window]).to(device)[None]])
    planes = F.avg_pool2d(planes, reduction) if reduction > 1 else planes
    cut = guide[:, first[1] : first[1] + span[1], first[0] : first[0] + span[0]]
    spread = F.interpolate(cut.to(device).float()[None], planes.shape[1:], mode="bilinear")[0]
    focal, centre = picture.camera.focal, picture.camera.principal_point - (left, top)
    camera = Camera.pinhole(
        planes.shape[2], planes.shape[1], *focal / reduction, *centre / reduction
    )
    return camera, torch.cat([planes, spread])
