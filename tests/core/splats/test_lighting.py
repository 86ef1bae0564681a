import numpy as np
import torch

from wheresplat import Camera, Pose
from wheresplat.splats.harmonics import constant_harmonics
from wheresplat.splats.lighting import draw_sky, fit_appearance


def planes(count, seed):
    return torch.rand(count, 60, 80, generator=torch.Generator().manual_seed(seed))


def test_light_fitted_on_the_left_explains_the_right_despite_a_passer_by():
    colour, lights, alpha = planes(3, 0), planes(4, 1), torch.ones(60, 80)
    lit = colour * (0.7 + 0.5 * lights[1] - 0.3 * lights[3]) + 0.05
    photo, left = lit.clone(), (torch.arange(80) < 40).float().expand(60, -1)
    photo[:, 10:30, 10:20] = 1
    fitted = fit_appearance(colour, alpha, lights, photo, left)
    exposed = fit_appearance(colour, alpha, lights[:0], photo, left)
    assert (fitted - lit).abs().mean() < 0.01 < 0.05 < (exposed - lit).abs().mean()


def test_without_lights_only_gain_and_bias_are_fitted():
    colour, alpha = planes(3, 0), planes(1, 1)[0]
    photo = colour * torch.tensor([0.5, 1, 1.5])[:, None, None] + 0.1
    torch.testing.assert_close(fit_appearance(colour, alpha, colour[:0], photo, alpha), photo)
    assert torch.equal(fit_appearance(colour, alpha, colour[:0], photo, 0 * alpha), colour)


def test_the_sky_stays_with_the_world_as_the_camera_turns():
    background = torch.cat([constant_harmonics(torch.full((1, 3), 0.5))[0], torch.zeros(8, 3)])
    background[2] = 0.5  # brighter towards +z
    camera, about = Camera.pinhole(40, 30, 80, 80, 20, 15), Pose(np.diag([-1.0, 1, -1]), np.ones(3))
    assert draw_sky(background, camera, Pose(np.eye(3), np.zeros(3))).min() > 0.7
    assert draw_sky(background, camera, about).max() < 0.3
