import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from wheresplat import Camera, Pose
from wheresplat.splats import Gaussians, culling, render

CAMERA = Camera.pinhole(80, 60, 70, 60, 30, 35)


@pytest.fixture(scope="module")
def cloud():
    generator, count = torch.Generator().manual_seed(0), 20_000
    log_scales = torch.randn(count, 3, generator=generator) / 2 - 2.5
    log_scales[::5000] += 2.5  # a few reach into the view from far outside it
    return Gaussians(
        means=40 * torch.rand(count, 3, generator=generator) - 20,
        quaternions=torch.randn(count, 4, generator=generator),
        log_scales=log_scales,
        opacity_logits=torch.randn(count, generator=generator),
        harmonics=torch.randn(count, 1, 3, generator=generator),
        marker_logits=torch.zeros(count),
    )


@pytest.fixture
def culler(cloud):
    return culling.Culler(cloud, torch.device("cpu"), all_up_to=1000)


@pytest.mark.parametrize("seed", range(4))
def test_what_is_culled_would_not_have_been_drawn(cloud, culler, seed):
    pose = Pose(Rotation.random(random_state=seed).as_matrix(), np.array([3.0, -2, seed]))
    picked = culler.gaussians[culler.rows(CAMERA, pose, None)]
    assert len(picked) < len(cloud) / 2
    whole, part = render(cloud, CAMERA, pose), render(picked, CAMERA, pose)
    assert whole.alpha.mean() > 0.1
    torch.testing.assert_close(part.colour, whole.colour, atol=1e-4, rtol=0)


def test_what_is_far_behind_the_seen_surfaces_is_left_out(cloud, culler):
    pose = Pose(np.eye(3), np.array([0, 0, 19.0]))
    wall = np.tile([0, 0, -13.0], (200, 1))
    wall[0, 2] = 15  # a wrong point
    picked = culler.gaussians[culler.rows(CAMERA, pose, wall)]
    assert len(picked) < len(culler.gaussians[culler.rows(CAMERA, pose, None)]) / 4
    near = cloud[cloud.means[:, 2] < -13]
    drawn = near.means[render(near, CAMERA, pose).projected.ids]
    assert len(drawn) > 10
    assert torch.isin(drawn[:, 0], picked.means[:, 0]).all()
