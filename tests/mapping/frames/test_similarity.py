import numpy as np
import pytest

from wheresplat.errors import InputError
from wheresplat.geometry import Pose, Similarity
from wheresplat_mapping.frames.similarity import fit_similarity


@pytest.mark.parametrize("flat", [False, True])
def test_the_fit_survives_half_the_points_being_wrong_far_from_the_origin(flat):
    rng = np.random.default_rng(0)
    truth = Similarity(37.0, Pose.from_quaternion([1, -2, 3, 1], [5e5, 4e6, 100]))
    source = rng.normal(size=(60, 3)) * (1, 1, not flat)
    target = truth.apply(source) + rng.normal(0, 0.01, (60, 3))
    target[:30] += rng.normal(0, 20, (30, 3))
    fit, inliers = fit_similarity(source, target, 0.1)
    assert inliers.tolist() == [False] * 30 + [True] * 30
    assert np.abs(fit.apply(source) - truth.apply(source)).max() < 0.02


@pytest.mark.parametrize(
    ("points", "cause"), [(np.eye(3)[:2], "3 points"), (np.ones((5, 3)), "one")]
)
def test_too_little_to_fit_is_refused(points, cause):
    with pytest.raises(InputError, match=cause):
        fit_similarity(points, points, 1.0)
