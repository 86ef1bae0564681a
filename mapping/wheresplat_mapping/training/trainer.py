"""The training loop: coarse to fine, on crops of a fixed area so that each step costs the same."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wheresplat.maps.container import Container
from wheresplat.splats import Gaussians, render
from wheresplat_mapping.options import TrainingOptions
from wheresplat_mapping.presets import Preset, budget
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.training.appearance import LIGHTS, Appearance, light_variation
from wheresplat_mapping.training.densification import DensificationStrategy
from wheresplat_mapping.training.floaters import find_floaters
from wheresplat_mapping.training.guides import make_guides
from wheresplat_mapping.training.losses import normal_loss, view_loss
from wheresplat_mapping.training.multi_view import MultiViewLoss
from wheresplat_mapping.training.seeding import seed
from wheresplat_mapping.training.targets import random_window
from wheresplat_mapping.training.trust import gaussian_trust
from wheresplat_mapping.triangulation.depth_priors import DepthPriors
from wheresplat_mapping.triangulation.geometry import Geometry

# When things happen, as shares of the training.
FULL_SIZE_FROM = 0.35
DENSIFY_AT = (0.1, 0.2, 0.3, 0.42, 0.54, 0.66)
RESET_AT = 0.11
SEED_SHARE = 0.6  # of the budget
SHARPEN_FROM = 1000  # steps: by then the photos know edges better than depth between tracks does
MIN_TRUST = 0.05  # under it no photo draws a Gaussian, or just one does, at a guessed depth
DAMPING = 0.1  # of the learning rate, for view-dependent colour


@dataclass(frozen=True, eq=False)
class Trained:
    gaussians: Gaussians  # row i is the key Gaussian of track i
    trust: Tensor  # (N,) in [0, 1]: how well the photos fix each Gaussian
    background: Tensor | None = None  # (9, 3) harmonics of the sky

    def pack(self) -> Container:
        arrays = {name: tensor.numpy() for name, tensor in self.gaussians.tensors().items()}
        sky = None if self.background is None else self.background.tolist()
        return Container({"background": sky}, {**arrays, "trust": self.trust.numpy()})

    @staticmethod
    def unpack(packed: Container) -> "Trained":
        tensors = {name: torch.from_numpy(array) for name, array in packed.arrays.items()}
        trust, sky = tensors.pop("trust"), packed.header.get("background")
        return Trained(Gaussians(**tensors), trust, None if sky is None else torch.tensor(sky))


def train(
    geometry: Geometry,
    priors: DepthPriors,
    preset: Preset,
    options: TrainingOptions,
    random_seed: int,
    device: torch.device,
    progress: Progress,
) -> Trained:
    views = geometry.views
    rng, generator = np.random.default_rng(random_seed), torch.Generator().manual_seed(random_seed)
    lights = LIGHTS if light_variation(geometry) > options.varied_light else 0
    guides = list(make_guides(geometry, priors, options.stereo and preset.stereo, progress))
    limit = budget(preset.gaussians, len(views))
    gaussians = seed(geometry, guides, int(SEED_SHARE * limit), device)
    gaussians = gaussians.with_harmonics((preset.harmonic_degree + 1) ** 2).with_lights(lights)
    strategy = DensificationStrategy(gaussians, keys=len(geometry.tracks))
    sky_shares = torch.stack([guide.sky.float().mean() for guide in guides])
    appearance = Appearance(sky_shares, gaussians, generator)
    multi_view_loss = MultiViewLoss(geometry, options, device)

    area = sum(camera.width * camera.height for camera in views.cameras)
    steps = max(preset.min_steps, round(preset.passes * area / preset.step_area))
    densify_steps = {round(share * steps) for share in DENSIFY_AT}
    order = _shuffled_forever(len(views), rng)
    for step in reported(range(steps), "Training Gaussians", progress):
        view, done = next(order), step / steps
        reduction, pose = 2 if done < FULL_SIZE_FROM else 1, views.poses[view]
        picture, gaussians = views.photos.picture(view), _damped(strategy.gaussians)
        target = random_window(picture, guides[view], reduction, preset.step_area, rng, device)
        if sharpening := step >= SHARPEN_FROM:
            target = replace(target, certainty=target.certainty.square())
        extra = torch.cat([gaussians.marker_logits.sigmoid()[:, None], gaussians.lights], 1)
        drawn = render(gaussians, target.camera, pose, extra, planes=True)
        drawn.projected.centres.retain_grad()
        colour = appearance.colour(view, drawn, target, pose)
        lasting = appearance.without_transients(colour, target)
        loss = view_loss(drawn, colour, lasting, options.depth_weight)
        if reduction == 1:
            loss = loss + normal_loss(drawn, target.camera, sharpening, options.normal_weight)
            loss = loss + multi_view_loss(view, drawn, target.camera, rng)
        loss.backward()
        strategy.step(drawn.projected, done)
        appearance.step()
        if step in densify_steps:
            strategy.remove(find_floaters(strategy.gaussians.means, views, guides))
            strategy.densify(limit, generator)
        if step == round(RESET_AT * steps):
            strategy.reset_opacity()
    strategy.remove(find_floaters(strategy.gaussians.means, views, guides))
    gaussians = _damped(strategy.finished())
    gaussians = replace(gaussians, harmonics=appearance.exposed(gaussians.harmonics))
    trust = gaussian_trust(gaussians, geometry, device, guides)
    kept = (trust > MIN_TRUST) | (torch.arange(len(trust)) < len(geometry.tracks))
    return Trained(gaussians[kept], trust[kept], appearance.background())


def _damped(gaussians: Gaussians) -> Gaussians:
    """View-dependent colour is learned slowly, or it would explain away each photo's errors."""
    if (count := gaussians.harmonics.shape[1]) == 1:
        return gaussians
    rates = gaussians.harmonics.new_tensor([1, *[DAMPING] * (count - 1)])
    return replace(gaussians, harmonics=gaussians.harmonics * rates[:, None].repeat(1, 3))


def _shuffled_forever(count: int, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(count).tolist()
