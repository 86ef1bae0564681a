import numpy as np
import pytest

from wheresplat import Camera, Pose
from wheresplat.kernels.host import HOST
from wheresplat.kernels.matches import Matches
from wheresplat.localize.options import PoseOptions
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.ransac import find_poses, hypotheses, search_row

CAMERA = Camera.pinhole(640, 480, 500, 500, 320, 240)
START = Estimate(Pose(np.eye(3), np.ones(3)), CAMERA)
COUNT = 1000


@pytest.fixture
def scene():
    """Wrong matches only, and the points that the keypoints really show from the origin."""
    rng = np.random.default_rng(0)
    pixels, wrong = rng.uniform(0, [640, 480], (COUNT, 2)), rng.uniform(-2, 2, (COUNT, 3, 3))
    depths = 1 + 0.2 * np.sin(pixels / 50).sum(1, keepdims=True)
    right = CAMERA.unproject(pixels + rng.normal(0, 0.5, pixels.shape)) * depths
    landmarks = np.arange(3 * COUNT, dtype=np.int32).reshape(-1, 3)
    return Matches(pixels, landmarks, wrong, np.full((COUNT, 3), 1 / 500)), right


def centres(matches):
    poses = find_poses(HOST, search_row(START, PoseOptions().inlier_px), matches)
    return [found.estimate.cam_from_map.centre for found in hypotheses(poses)]


def test_wrong_matches_lead_to_no_pose(scene):
    assert centres(scene[0]) == []


def test_a_small_overlap_is_found_among_the_least_promising_matches(scene):
    matches, right = scene
    rows = (matches.pixels < [200, 150]).all(1) & (np.arange(COUNT) > 400)
    assert 0.03 < rows.mean() < 0.07
    matches.points[rows, 0] = right[rows]
    np.testing.assert_allclose(centres(matches), [[0, 0, 0]], atol=0.03)


@pytest.mark.parametrize("best", [120, 600])
def test_a_rival_with_half_the_inliers_is_found_in_the_second_neighbours(scene, best):
    matches, right = scene
    matches.points[:best, 0] = right[:best]
    matches.points[:best:2, 1] = right[:best:2] + np.array([9, 0, 0])
    np.testing.assert_allclose(centres(matches), [[0, 0, 0], [9, 0, 0]], atol=0.01)
