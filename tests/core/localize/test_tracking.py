"""What a Tracker predicts. tests/cli/test_locate_video.py follows a real video."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat import Client, NotLocalized, Pose, Reason, Tracker
from wheresplat.geometry.conventions import Convention


class Script:
    """A localizer whose images are its answers."""

    def localize(self, result, camera, *, previous):
        self.previous = previous
        return result


@pytest.fixture(scope="module")
def found(localizer, queries):
    return localizer.localize(queries[0].path, queries[0].camera)


@pytest.fixture
def at(found):
    """The result at a time, of a camera that moves and turns steadily."""

    def at(time):
        start = found.cam_from_world
        turn = Rotation.from_rotvec(time * np.array([0.01, 0.03, -0.02])).as_matrix()
        centre = start.centre + time * np.array([0.02, -0.01, 0.03])
        return replace(found, cam_from_world=Pose((turn @ start.rotation).T, centre).inverse())

    return at


def predicted(frames, time=None):
    tracker = Tracker(script := Script())
    for then, result in [*frames, (time, None)]:
        tracker.localize(result, time=then)
    return script.previous


def assert_at(previous, result):
    np.testing.assert_allclose(
        previous.cam_from_world.matrix, result.cam_from_world.matrix, atol=1e-9
    )


def test_the_prediction_keeps_the_velocity_at_any_frame_rate(at, found):
    assert predicted([]) is None
    assert_at(predicted([(0, at(0))], 1), at(0))
    assert_at(predicted([(None, at(0)), (None, at(1)), (None, at(2))]), at(3))
    assert_at(predicted([(0, at(0)), (1, at(1))], 3.5), at(3.5))
    assert predicted([(0, at(0))], 1).camera == found.camera


def test_a_pause_or_a_repeated_time_throws_no_prediction_far(at):
    assert_at(predicted([(0, at(0)), (1, at(1))], 1000), at(5))
    assert_at(predicted([(1, at(0)), (1, at(1))], 2), at(1))
    assert_at(predicted([(0, at(0)), (1, at(1))], -7), at(1))


def test_a_cut_is_no_velocity_and_a_refusal_starts_afresh(at):
    assert_at(predicted([(0, at(0)), (1, at(1)), (2, at(30))], 3), at(30))
    assert predicted([(0, at(0)), (1, NotLocalized(Reason.POOR_IMAGE, ""))], 2) is None


@pytest.mark.parametrize("axes", Convention)
def test_a_client_turns_its_reply_back_into_the_previous_pose(found, axes):
    client = Client(axes)
    reply = client.reply(found)
    pose = [*reply["position"].values(), *reply["orientation"].values()]
    previous = client.previous(pose, str(found.camera))
    assert_at(previous, found)
    assert previous.camera == found.camera
