import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat import Camera, Pose
from wheresplat.geometry.conventions import Convention

CAMERA = Camera.pinhole(640, 480, 500, 470, 300, 260)
CAM_FROM_WORLD = Pose(Rotation.from_rotvec([0.9, -0.4, 0.3]).as_matrix(), np.array([0.3, -1, 2]))
SEEN = np.array([[0.1, 0.7, 2], [-0.9, 0.2, 3], [0.5, -0.3, 1.5], [1.3, 0.4, 5]])
POINTS = CAM_FROM_WORLD.inverse().apply(SEEN)

# (right, down, forward) from each platform's own camera coordinates, as its manual has them.
PLATFORMS = {
    "opencv": lambda x, y, z: (x, y, z),
    "opengl": lambda x, y, z: (x, -y, -z),
    "unity": lambda x, y, z: (x, -y, z),
    "ros": lambda x, y, z: (-y, -z, x),
}


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_client_projects_points_to_the_same_pixels(name):
    pose = Convention(name).to_client(CAM_FROM_WORLD)
    points = POINTS[:, [0, 2, 1]] if name == "unity" else POINTS
    turn = Rotation.from_quat(np.roll(pose.quaternion, -1))
    seen = np.column_stack(PLATFORMS[name](*turn.inv().apply(points - pose.translation).T))
    assert (seen[:, 2] > 0).all()
    np.testing.assert_allclose(CAMERA.project(seen), CAMERA.project(SEEN), atol=1e-9)
    np.testing.assert_allclose(Convention(name).swap_world(POINTS), points)


@pytest.mark.parametrize("axes", Convention)
def test_a_pose_comes_back_unchanged(axes):
    back = axes.from_client(axes.to_client(CAM_FROM_WORLD))
    np.testing.assert_allclose(back.matrix, CAM_FROM_WORLD.matrix, atol=1e-12)


@pytest.mark.parametrize("axes", Convention)
def test_the_covariance_is_that_of_the_converted_poses(axes):
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6)) / 100
    true, mean, converted = CAM_FROM_WORLD.inverse(), axes.to_client(CAM_FROM_WORLD), []
    for shift, turn in errors.reshape(-1, 2, 3):
        moved = Pose(
            Rotation.from_rotvec(turn).as_matrix() @ true.rotation, true.translation + shift
        )
        pose = axes.to_client(moved.inverse())
        turned = Rotation.from_matrix(pose.rotation @ mean.rotation.T).as_rotvec()
        converted.append([*(pose.translation - mean.translation), *turned])
    expected = np.cov(np.transpose(converted))
    np.testing.assert_allclose(axes.covariance_to_client(np.cov(errors.T)), expected, atol=1e-12)
