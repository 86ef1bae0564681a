import numpy as np
import pytest

from wheresplat_mapping.training.sky import find_sky

BLUE, OVERCAST, SUNSET, WHITE = (0.5, 0.7, 0.9), (0.9, 0.9, 0.93), (0.95, 0.75, 0.5), (1, 1, 1)
RISE = np.linspace(0.5, -0.3, 90)[:, None].repeat(120, 1)  # the horizon is on row 56


def picture(colour, plain):
    """A textured and measured wall, but for the `plain` cells."""
    colours = np.random.default_rng(0).uniform(0.1, 0.6, (90, 120, 3))
    measured = np.ones((90, 120), bool)
    colours[plain], measured[plain] = colour, False
    return colours, measured


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize(
    ("colour", "tall", "is_sky"),
    [
        (BLUE, True, True),
        (BLUE, False, True),
        (OVERCAST, True, True),
        (SUNSET, True, True),
        (OVERCAST, False, False),
        (WHITE, False, False),
        ((0.5, 0.5, 0.5), True, False),
    ],
)
def test_sky_is_blue_or_outshines_a_tall_place(colour, tall, is_sky, turns):
    planes = (np.rot90(a, turns) for a in (*picture(colour, np.s_[:40]), RISE))
    sky = np.rot90(find_sky(*planes, tall), -turns)
    assert not sky[40:].any()
    assert sky[:40].all() if is_sky else not sky.any()


def test_a_white_wall_that_stands_on_the_ground_is_not_sky():
    assert not find_sky(*picture(WHITE, np.s_[:80, :50]), RISE, True).any()


def test_a_white_expanse_that_has_a_depth_is_not_sky():
    colours, measured = picture(WHITE, np.s_[:40])
    assert not find_sky(colours, np.ones_like(measured), RISE, True).any()
