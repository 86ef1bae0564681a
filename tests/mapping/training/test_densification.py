import pytest
import torch

from wheresplat import Camera, Pose
from wheresplat.splats import Gaussians, render
from wheresplat_mapping.training.densification import RESET_OPACITY, DensificationStrategy
from wheresplat_mapping.training.losses import ssim

KEYS = 10


@pytest.fixture
def strategy():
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
    strategy = DensificationStrategy(gaussians.apply(torch.clone), KEYS)
    pose = Pose.from_quaternion([1, 0, 0, 0], [0, 0, 2])
    drawn = render(strategy.gaussians, Camera.pinhole(64, 64, 60, 60, 32, 32), pose)
    drawn.projected.centres.retain_grad()
    (drawn.colour - 0.5).square().sum().backward()
    strategy.step(drawn.projected, 0)
    assert torch.equal(strategy.gaussians.means[:KEYS], means[:KEYS])
    assert not torch.equal(strategy.gaussians.means[KEYS:], means[KEYS:])
    return strategy


@pytest.mark.parametrize(("budget", "expected"), [(50, 90), (105, 105), (1000, 130)])
def test_densifying_prunes_then_grows_to_the_budget(strategy, budget, expected):
    keys = strategy.gaussians.means[:KEYS].clone()
    strategy.densify(budget, torch.Generator().manual_seed(0))
    assert len(strategy.gaussians) == expected
    assert torch.equal(strategy.gaussians.means[:KEYS], keys)
    assert (strategy.gaussians.opacity_logits[KEYS:] > -4).all()


def test_large_gaussians_are_split_and_small_ones_cloned(strategy):
    strategy.densify(1000, torch.Generator().manual_seed(0))
    added = strategy.gaussians.log_scales[90:].mean(1)
    cloned, split = (added + 4).abs() < 0.05, (added + 1.84).abs() < 0.05
    assert cloned.any()
    assert split.any()
    assert (cloned | split).all()


def test_a_reset_caps_opacity(strategy):
    strategy.reset_opacity()
    assert strategy.gaussians.opacity_logits.sigmoid().max().item() == pytest.approx(RESET_OPACITY)


def test_ssim_is_one_for_a_copy_and_falls_with_noise():
    image, noise = torch.rand(2, 3, 30, 41, generator=torch.Generator().manual_seed(0))
    assert ssim(image, image) == pytest.approx(1, abs=1e-5)
    assert 0.99 > ssim(image, image + 0.2 * (noise - 0.5)) > 0.9 > 0.1 > ssim(image, noise)
