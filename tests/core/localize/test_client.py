from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat import Client, Pose
from wheresplat.geometry.conventions import Convention


def as_pose(entry):
    return Rotation.from_quat([*entry["orientation"].values()]), [*entry["position"].values()]


@pytest.mark.parametrize("axes", Convention)
def test_the_tracking_frames_covariance_is_how_it_moves_with_the_camera(localizer, queries, axes):
    result = localizer.localize(queries[0].path, queries[0].camera)
    error, pose = 1e-5 * np.array([1, -2, 3, 2, 1, -3]), result.cam_from_world
    turn = Rotation.from_rotvec(error[3:]).as_matrix()
    moved = Pose(turn @ pose.rotation.T, pose.centre + error[:3]).inverse()
    client = Client(axes, tracking_pose="4 -2 7 0.5 0.5 -0.5 0.5")
    before = client.reply(replace(result, covariance=np.outer(error, error)))["map_from_tracking"]
    after = client.reply(replace(result, cam_from_world=moved))["map_from_tracking"]
    (turn_0, place_0), (turn_1, place_1) = as_pose(before), as_pose(after)
    change = np.append(np.subtract(place_1, place_0), (turn_1 * turn_0.inv()).as_rotvec())
    np.testing.assert_allclose(before["covariance"], np.outer(change, change), atol=1e-10)
