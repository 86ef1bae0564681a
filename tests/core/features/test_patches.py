import numpy as np
import pytest
import torch
from wheresplat.patches import Placement, align, cut_templates, stack_images
from wheresplat.patches.align import cornerness
from wheresplat.patches.sampling import sample, sample_with_torch

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
CENTRES = np.random.default_rng(0).uniform(30, 90, (60, 2))


def waves(warp=((1, 0), (0, 1)), shift=(0, 0), blur=0.0, count=40):
    """An exact picture of a sum of waves, in which a point p lies at warp @ p + shift."""
    rng = np.random.default_rng(1)
    rates, phases = rng.normal(0, 0.35, (count, 2)), rng.uniform(0, 7, count)
    points = (np.stack(np.indices((140, 140))[::-1], -1) + 0.5 - shift) @ np.linalg.inv(warp).T
    heights = 10 * np.exp(-0.5 * blur**2 * (rates**2).sum(1))
    return torch.from_numpy(128 + np.sin(points @ rates.T + phases) @ heights).float()[None]


@pytest.mark.parametrize("device", DEVICES)
def test_a_shift_is_found_under_other_exposure_and_blur(device):
    at, shift = Placement.of(CENTRES, torch.device(device)), np.array([1.3, -0.8])
    image = 0.5 * waves(shift=shift, blur=0.8) + 30
    found = align(cut_templates(waves().to(device), at), image.to(device), at, steps=4)
    misses = np.linalg.norm(found.placement.centres.cpu().numpy() - CENTRES - shift, axis=1)
    assert np.median(misses) < 0.03
    assert found.correlation.median() > 0.99


def test_a_change_of_shape_is_found():
    warp, cpu = np.array([[1.12, 0.06], [-0.05, 0.93]]), torch.device("cpu")
    templates = cut_templates(waves(), Placement.of(CENTRES, cpu))
    found = align(
        templates, waves(warp), Placement.of(CENTRES @ warp.T + 0.5, cpu), 8, reshape=True
    )
    np.testing.assert_allclose(found.placement.axes.median(0).values, warp, atol=0.6)


def test_an_edge_is_certain_only_across_itself_and_an_inverted_patch_fails():
    at = Placement.of(CENTRES, torch.device("cpu"))
    edges, corners = cut_templates(waves(count=1), at), cut_templates(waves(), at)
    variances = torch.linalg.eigvalsh(align(edges, waves(count=1), at, 2).covariance)
    assert (variances[:, 1] > 20 * variances[:, 0]).all()
    assert cornerness(edges).max() < 0.01 < 0.2 < cornerness(corners).median()
    assert (align(corners, 255 - waves(), at, 1).correlation == 0).all()


def test_both_samplers_agree_even_outside_the_pictures():
    rng = np.random.default_rng(2)
    images = [torch.from_numpy(rng.integers(0, 256, s, np.uint8)) for s in [(40, 50), (45, 30)]]
    centres = rng.uniform(-10, 60, (200, 2))
    centres[0], centres[1] = np.nan, 1e20
    at = Placement.of(
        centres, torch.device("cpu"), rng.integers(0, 2, 200), rng.normal(size=(200, 2, 2))
    )
    stack = stack_images(images)
    torch.testing.assert_close(
        sample(stack, at, 7), sample_with_torch(stack, at, 7), atol=0.6, rtol=0
    )
