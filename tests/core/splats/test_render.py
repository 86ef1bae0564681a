"""Each back end against a plain PyTorch renderer, and against the other."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from kornia.geometry.conversions import quaternion_to_rotation_matrix
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from wheresplat.geometry import Camera, Pose
from wheresplat.splats import Gaussians, render, render_surface
from wheresplat.splats.harmonics import shade

CAMERA = Camera.pinhole(53, 37, 50, 46, 25, 20)
POSE = Pose.from_quaternion([1, 0.05, -0.1, 0.2], [0.1, -0.2, 2])
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def random_gaussians(count, seed, degree=3):
    """Some are behind the camera, some outside the picture, some opaque enough to end a pixel."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(count, *shape, generator=generator)

    return Gaussians(
        means=normal(3),
        quaternions=normal(4),
        log_scales=0.6 * normal(3) - 2.2,
        opacity_logits=4 * normal() + 1,
        harmonics=0.6 * normal((degree + 1) ** 2, 3),
        marker_logits=normal(),
    )


def reference(gaussians, view, extra):
    """Every Gaussian at every pixel, in float64."""
    g, view = gaussians.apply(torch.Tensor.double), view.double()
    points = g.means @ view[:3, :3].T + view[:3, 3]
    order = points[:, 2].argsort()
    order = order[points[order, 2] > 0.01]
    g, points, extra = g[order], points[order], extra[order]
    focal, centre = torch.tensor(CAMERA.focal), torch.tensor(CAMERA.principal_point)
    size = torch.tensor([CAMERA.width, CAMERA.height])
    z, slopes = points[:, 2:], points[:, :2] / points[:, 2:]
    held = slopes.clamp((-0.15 * size - centre) / focal, (1.15 * size - centre) / focal)
    jacobian = torch.cat([torch.eye(2).expand(len(z), 2, 2), -held[..., None]], 2)
    axes = quaternion_to_rotation_matrix(g.quaternions) * g.log_scales.exp()[:, None]
    spread = (focal / z)[..., None] * jacobian @ view[:3, :3] @ axes
    conics = torch.linalg.inv(spread @ spread.mT + 0.3 * torch.eye(2))
    grid = torch.meshgrid(torch.arange(CAMERA.width), torch.arange(CAMERA.height), indexing="xy")
    offsets = torch.stack(grid, -1)[:, :, None] + 0.5 - (slopes * focal + centre)
    power = 0.5 * torch.einsum("hwni,nij,hwnj->hwn", offsets, conics, offsets)
    alpha = (g.opacity_logits.sigmoid() * (-power).exp()).clamp_max(0.999)
    alpha = alpha * (alpha >= 1 / 255)
    after = (1 - alpha).cumprod(2)
    weights = alpha * after / (1 - alpha) * (after > 1e-4)
    colours = shade(g.harmonics, g.means + view[:3, 3] @ view[:3, :3])
    total = weights.sum(2, keepdim=True)
    depth = weights @ z / total.clamp_min(1e-10)
    return torch.cat([weights @ colours, depth, total, weights @ extra.double()], 2).permute(
        2, 0, 1
    )


def ours(gaussians, view, extra):
    drawn = render(gaussians, CAMERA, view, extra)
    return torch.cat([drawn.colour, drawn.depth[None], drawn.alpha[None], drawn.extra])


def image_and_gradients(renderer, gaussians, device):
    gaussians = gaussians.apply(lambda t: t.detach().to(device).requires_grad_())
    view = torch.tensor(POSE.matrix, dtype=torch.float32, device=device, requires_grad=True)
    markers = gaussians.marker_logits
    image = renderer(gaussians, view, torch.stack([markers, markers.square()], 1))
    probe = torch.randn(image.shape, generator=torch.Generator().manual_seed(0))
    (image * probe.to(device)).sum().backward()
    gradients = {name: tensor.grad.cpu() for name, tensor in gaussians.tensors().items()}
    # Only rigid motions count: renderers differ in how they treat a matrix that is not one.
    motion = view.grad.cpu()[:3] @ view.detach().cpu().T
    motion[:, :3] -= motion[:, :3].T.clone()
    return {"image": image.detach().float().cpu(), "view": motion, **gradients}


def assert_agree(found, expected):
    for name, value in expected.items():
        assert value.norm() > 0
        assert (found[name] - value).norm() < 2e-3 * value.norm(), name


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("count", "seed", "degree"), [(40, 0, 0), (300, 1, 1), (900, 2, 3)])
def test_values_and_gradients_match_plain_pytorch(device, count, seed, degree):
    gaussians = random_gaussians(count, seed, degree)
    expected = image_and_gradients(reference, gaussians, "cpu")
    assert_agree(image_and_gradients(ours, gaussians, device), expected)


@pytest.mark.cuda
def test_the_cpu_matches_gsplats_own_pipeline():
    import gsplat

    def theirs(g, view, extra):
        shapes = g.means, g.quaternions, g.log_scales.exp(), g.opacity_logits.sigmoid()
        lens = view[None], view.new_tensor(CAMERA.matrix)[None], CAMERA.width, CAMERA.height
        colour, alpha, _ = gsplat.rasterization(
            *shapes, g.harmonics, *lens, sh_degree=3, render_mode="RGB+ED"
        )
        rest = gsplat.rasterization(*shapes, extra, *lens)[0]
        return torch.cat([colour, alpha, rest], 3)[0].permute(2, 0, 1)

    gaussians = random_gaussians(2000, 3)
    expected = image_and_gradients(theirs, gaussians, "cuda")
    assert_agree(image_and_gradients(ours, gaussians, "cpu"), expected)


def test_harmonics_are_the_real_spherical_harmonics():
    directions = torch.randn(50, 3, generator=torch.Generator().manual_seed(0)).double()
    x, y, z = torch.nn.functional.normalize(directions).numpy().T
    orders = [(n, m) for n in range(4) for m in range(-n, n + 1)]
    for k, (n, m) in enumerate(orders):
        value = sph_harm_y(n, abs(m), np.arccos(z), np.arctan2(y, x)) * (np.sqrt(2) if m else 1)
        harmonics = torch.zeros(50, 16, 3).double()
        harmonics[:, k] = 0.5
        expected = 0.5 + 0.5 * (value.imag if m < 0 else value.real)
        np.testing.assert_allclose(shade(harmonics, directions)[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize("device", DEVICES)
def test_a_view_of_nothing_is_empty_and_still_differentiable(device):
    gaussians = random_gaussians(20, 0).apply(lambda t: t.to(device).requires_grad_())
    drawn = render(gaussians, CAMERA, Pose(np.eye(3), np.array([0, 0, -50.0])))
    drawn.colour.sum().backward()
    assert drawn.alpha.shape == (37, 53)
    assert not drawn.alpha.any()
    assert not gaussians.harmonics.grad.any()
    assert not render(gaussians[torch.arange(0)], CAMERA, POSE).alpha.any()


def test_gaussians_that_are_not_finite_are_not_drawn():
    good, bad = random_gaussians(50, 0), random_gaussians(9, 1)
    bad.means[:3], bad.log_scales[3:6], bad.quaternions[6:] = torch.nan, torch.inf, 0
    bad = replace(bad, opacity_logits=torch.ones(9))
    assert torch.equal(render(good + bad, CAMERA, POSE).alpha, render(good, CAMERA, POSE).alpha)


def test_threads_may_render_at_once():
    gaussians = random_gaussians(500, 0)
    expected = render(gaussians, CAMERA, POSE).colour
    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(lambda _: render(gaussians, CAMERA, POSE).colour, range(16)))
    assert all(torch.equal(image, expected) for image in images)


def wall(normal, centre, reach, device):
    """Flat Gaussians that tile a square of a plane."""
    turn = Rotation.align_vectors([normal], [[0, 0, 1]])[0]
    grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 21)] * 2, 0), -1).reshape(-1, 3)
    parts = (
        turn.apply(grid) + centre,
        np.tile(turn.as_quat(scalar_first=True), (len(grid), 1)),
        np.tile(np.log([reach / 12, reach / 12, 1e-4]), (len(grid), 1)),
        np.full(len(grid), 3),
        np.zeros((len(grid), 1, 3)),
        np.zeros(len(grid)),
    )
    return Gaussians(*(torch.tensor(part, dtype=torch.float32, device=device) for part in parts))


@pytest.mark.parametrize("device", DEVICES)
def test_a_slanted_wall_has_its_planes_depth_and_normal(device):
    normal = np.array([0.6, 0, -0.8])
    slanted = wall(normal, [0, 0, 0], 1, device)
    rays = CAMERA.unproject(np.stack(np.indices((37, 53))[::-1], -1) + 0.5)
    seen = POSE.rotation @ normal
    expected = (seen @ POSE.translation) / (rays @ seen)
    drawn = render_surface(slanted, CAMERA, POSE)
    solid = drawn.alpha.cpu().numpy() > 0.6
    assert solid.mean() > 0.5
    np.testing.assert_allclose(drawn.depth.cpu().numpy()[solid], expected[solid], rtol=1e-3)
    np.testing.assert_allclose(seen @ drawn.normals.cpu().numpy()[:, solid], 1, atol=1e-4)
    centres = render(slanted, CAMERA, POSE).depth.cpu().numpy()
    assert np.median(np.abs(centres / expected - 1)[solid]) > 0.01


@pytest.mark.parametrize("device", DEVICES)
def test_at_an_edge_the_surface_is_the_near_one_or_the_far_one(device):
    both = wall([0, 0, 1], [0, 0, 2], 0.3, device) + wall([0, 0, 1], [0, 0, 4], 1.2, device)
    ahead = Pose(np.eye(3), np.zeros(3))
    assert ((render(both, CAMERA, ahead, planes=True).depth - 3).abs() < 0.8).any()
    depths = render_surface(both, CAMERA, ahead).depth
    assert (2 * (depths / 2).round() - depths).abs().max() < 0.05
    assert (depths / 2).round().unique().tolist() == [0, 1, 2]
    assert not render_surface(both, CAMERA, Pose(np.eye(3), np.array([0, 0, -9.0]))).depth.any()
