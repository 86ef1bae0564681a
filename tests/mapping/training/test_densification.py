import pytest
import torch

from wheresplat import Camera, Pose
from wheresplat.splats import Gaussians, render
from wheresplat_mapping.training.densification import RESET_OPACITY, DensificationStrategy
from wheresplat_mapping.training.losses import ssim

KEYS = 10


@pytest.fixture
def population():
    """Small Gaussians, then 20 large and 10 transparent ones, after one step of training."""
    generator = torch.Generator().manual_seed(0)
    scales, opacities = torch.full((100, 3), -4.0), torch.ones(100)
    scales[70:90], opacities[90:], opacities[0] = -1.5, -9, -9
    means = torch.rand(100, 3, generator=generator) - 0.5
    colours = torch.randn(100, 1, 3, generator=generator)
    gaussians = Gaussians(
        means,
        torch.randn(100, 4, generator=generator),
        scales,
        opacities,
        colours,
        torch.zeros(100),
    )
    population = DensificationStrategy(gaussians.apply(torch.clone), KEYS)
    pose = Pose.from_quaternion([1, 0, 0, 0], [0, 0, 2])
    drawn = render(population.gaussians, Camera.pinhole(64, 64, 60, 60, 32, 32), pose)
    drawn.projected.centres.retain_grad()
    (drawn.colour - 0.5).square().sum().backward()
    population.step(drawn.projected, 0)
    assert torch.equal(population.gaussians.means[:KEYS], means[:KEYS])
    assert not torch.equal(population.gaussians.means[KEYS:], means[KEYS:])
    return population


@pytest.mark.parametrize(("budget", "expected"), [(50, 90), (105, 105), (1000, 130)])
def test_densifying_prunes_then_grows_to_the_budget(population, budget, expected):
    keys = population.gaussians.means[:KEYS].clone()
    population.densify(budget, torch.Generator().manual_seed(0))
    assert len(population.gaussians) == expected
    assert torch.equal(population.gaussians.means[:KEYS], keys)
    assert (population.gaussians.opacity_logits[KEYS:] > -4).all()


def test_large_gaussians_are_split_and_small_ones_cloned(population):
    population.densify(1000, torch.Generator().manual_seed(0))
    added = population.gaussians.log_scales[90:].mean(1)
    cloned, split = (added + 4).abs() < 0.05, (added + 1.84).abs() < 0.05
    assert cloned.any()
    assert split.any()
    assert (cloned | split).all()


def test_a_reset_caps_opacity(population):
    population.reset_opacity()
    assert population.gaussians.opacity_logits.sigmoid().max().item() == pytest.approx(
        RESET_OPACITY
    )


def test_ssim_is_one_for_a_copy_and_falls_with_noise():
    image, noise = torch.rand(2, 3, 30, 41, generator=torch.Generator().manual_seed(0))
    assert ssim(image, image) == pytest.approx(1, abs=1e-5)
    assert 0.99 > ssim(image, image + 0.2 * (noise - 0.5)) > 0.9 > 0.1 > ssim(image, noise)
