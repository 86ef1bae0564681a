import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from wheresplat.errors import InputError
from wheresplat.geometry import Pose, Similarity

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def vectors(limit):
    return st.tuples(*[st.floats(-limit, limit)] * 3).map(np.array)


poses = st.builds(lambda r, t: Pose(Rotation.from_rotvec(r).as_matrix(), t), vectors(4), vectors(9))
similarities = st.builds(Similarity, st.floats(0.01, 100), poses)


@quick
@given(poses, poses, vectors(9))
def test_poses_compose_and_invert_as_their_matrices_do(a, b, point):
    assert_allclose((a @ b).matrix, a.matrix @ b.matrix, atol=1e-12)
    assert_allclose(a.inverse().matrix, np.linalg.inv(a.matrix), atol=1e-12)
    assert_allclose(a.apply(point), (a.matrix @ [*point, 1])[:3], atol=1e-12)
    assert_allclose(a.apply(a.centre), 0, atol=1e-12)


@quick
@given(poses, st.sampled_from([1, -1, 3]))
def test_any_multiple_of_its_quaternion_gives_the_pose_back(pose, factor):
    again = Pose.from_quaternion(factor * pose.quaternion, pose.translation)
    assert pose.quaternion[0] >= 0
    assert_allclose(again.matrix, pose.matrix, atol=1e-12)


def test_quaternions_are_scalar_first():
    quarter_turn_about_z = Pose.from_quaternion([1, 0, 0, 1], [0, 0, 5])
    assert_allclose(quarter_turn_about_z.apply(np.array([1.0, 0, 0])), [0, 1, 5], atol=1e-12)


@pytest.mark.parametrize("values", [[0] * 7, [np.nan] + [0] * 6, [1, 0, 0, 0, np.inf, 0, 0]])
def test_a_zero_quaternion_or_a_value_that_is_not_finite_is_refused(values):
    with pytest.raises(InputError):
        Pose.from_quaternion(values[:4], values[4:])


@quick
@given(poses, st.floats(0, 179), vectors(9))
def test_the_angle_and_distance_between_poses_are_those_of_the_move(pose, degrees, shift):
    turn = Pose(Rotation.from_euler("y", degrees, degrees=True).as_matrix(), shift)
    assert pose.degrees_to(turn @ pose) == pytest.approx(degrees, abs=1e-9)
    assert pose.distance_to(turn @ pose) == pytest.approx(np.linalg.norm(shift), abs=1e-9)


@quick
@given(similarities, poses, vectors(9))
def test_a_moved_camera_sees_moved_points_in_the_same_direction(b_from_a, cam_from_a, point):
    moved = b_from_a.apply(point)
    seen = b_from_a.move_camera(cam_from_a).apply(moved)
    assert_allclose(seen, b_from_a.scale * cam_from_a.apply(point), atol=1e-9)
    assert_allclose(b_from_a.inverse().apply(moved), point, atol=1e-9)


@quick
@given(similarities, vectors(1), vectors(1))
def test_a_covariance_moves_with_the_errors_that_it_describes(b_from_a, shift, turn):
    error = np.r_[shift, turn]
    moved = np.r_[b_from_a.apply(shift) - b_from_a.apply(0 * shift), b_from_a.rigid.rotation @ turn]
    covariance = b_from_a.move_covariance(np.outer(error, error))
    assert_allclose(covariance, np.outer(moved, moved), atol=1e-8)
