import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat.geometry.viewpoints import unit
from wheresplat.kernels.p3p import SOLUTIONS, solve_p3p

TRIANGLE = np.array([[-1, 0.2, 4], [1, 0.1, 5], [0.3, -1, 3]])


def solved(points, rays):
    """(count, 3, 4) poses."""
    poses = np.full(12 * SOLUTIONS, np.nan)
    with np.errstate(all="ignore"):
        count = solve_p3p(tuple(map(tuple, points)), tuple(map(tuple, rays)), poses)
    return poses.reshape(-1, 3, 4)[:count]


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
@pytest.mark.parametrize("half_view", [0.1, 0.6, 2])
def test_the_true_pose_is_among_solutions_that_all_fit(scale, half_view):
    rng, errors, misses = np.random.default_rng(0), [], []
    for rotation in Rotation.random(300, random_state=0).as_matrix():
        rays = unit(np.column_stack([rng.uniform(-half_view, half_view, (3, 2)), np.ones(3)]))
        shift = scale * rng.normal(0, 3, 3)
        points = (rays * scale * rng.uniform(1, 5, (3, 1)) - shift) @ rotation
        poses = solved(points, rays)
        differences = (poses - np.column_stack([rotation, shift])) / [1, 1, 1, scale]
        errors.append(np.abs(differences).max((1, 2)).min(initial=np.inf))
        for pose in poses:
            np.testing.assert_allclose(pose[:, :3] @ pose[:, :3].T, np.eye(3), atol=1e-9)
            assert np.linalg.det(pose[:, :3]) > 0
            misses.append(np.abs(unit(points @ pose[:, :3].T + pose[:, 3]) - rays).max())
    # The quartic loses digits near a double root, and RANSAC loses only that draw.
    assert np.median(errors) < 1e-9
    assert np.mean(np.less(errors, 1e-4)) > 0.98
    assert np.mean(np.less(misses, 1e-4)) > 0.98


@pytest.mark.parametrize(
    "points",
    [
        TRIANGLE[[0, 0, 1]],
        TRIANGLE[[0, 1, 0]],
        TRIANGLE[[1, 0, 0]],
        TRIANGLE[[0, 0, 0]],
        np.outer([0, 1, 3], [1.0, 2, 0.5]) + TRIANGLE[0],
        TRIANGLE * [[1], [np.nan], [1]],
        TRIANGLE * [[1], [np.inf], [1]],
    ],
)
def test_points_that_span_no_triangle_give_no_pose(points):
    assert len(solved(TRIANGLE, unit(TRIANGLE))) > 0
    assert len(solved(points, unit(TRIANGLE))) == 0


def test_a_ray_that_is_not_a_number_gives_no_pose():
    assert len(solved(TRIANGLE, unit(TRIANGLE) * [[1], [np.nan], [1]])) == 0


def test_two_points_on_one_ray_are_solved():
    points = np.array([TRIANGLE[0], 2 * TRIANGLE[0], TRIANGLE[2]])
    assert np.abs(solved(points, unit(points)) - np.eye(3, 4)).max((1, 2)).min() < 1e-5
