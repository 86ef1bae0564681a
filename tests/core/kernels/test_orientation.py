import cv2
import numpy as np
import pytest

from wheresplat.kernels.orientation import REACH, search
from wheresplat.kernels.patches import UPRIGHT

SOURCE = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 200, (60, 60)), (0, 0), 1.3)


def image(pixels):
    return pixels.clip(0, 255).astype(np.uint8).ravel(), 0, 60, 60


def sought(target):
    middle = np.float32(30.5)
    return search(image(SOURCE), middle, middle, UPRIGHT, image(target), middle, middle)


def moved(x, y):
    return cv2.warpAffine(
        SOURCE, np.array([[1.0, 0, x], [0, 1, y]]), (60, 60), flags=cv2.INTER_CUBIC
    )


@pytest.mark.parametrize("light", [lambda v: v, lambda v: 255 - v, lambda v: 40 + v * v / 500])
def test_a_shift_is_found_under_any_light(light):
    u, v, (xx, xy, yy), score, roundness = sought(light(moved(2.3, -1.6)))
    assert (u, v) == pytest.approx((32.8, 28.9), abs=0.25)
    assert score > 0.5 and roundness > 0.5 and xx * yy > xy * xy


def test_a_patch_beyond_reach_or_on_a_blank_scores_little():
    assert sought(moved(REACH + 6, 0))[3] < 0.35
    assert sought(np.full((60, 60), 99.0))[3] == 0
