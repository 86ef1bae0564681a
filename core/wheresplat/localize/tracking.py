"""Following one moving camera from frame to frame."""

import warnings
from collections.abc import Iterator
from typing import Unpack

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.camera import as_camera
from wheresplat.io.video import Video, VideoFrame
from wheresplat.localize.hints import Hints, Previous
from wheresplat.localize.localizer import Localizer
from wheresplat.localize.query import Image
from wheresplat.localize.result import Localized, Result

MAX_STEPS = 4.0  # of the last step between frames: how far a prediction reaches into a gap
# A step larger than either is a cut, and says nothing of the next one.
CUT_DEGREES = 20.0
CUT_SHIFT = 0.2  # of the distance to what the camera sees


class TruncatedVideo(InputError):
    """Raised after the frames that are there, whose results stand."""


class Tracker:
    """Starts each frame from where the last two predict it. One for each camera and thread."""

    def __init__(self, localizer: Localizer) -> None:
        self._localizer = localizer
        self._recent: list[tuple[float | None, Localized]] = []  # up to two, with their times

    def localize(
        self,
        image: Image,
        camera: Camera | str | None = None,
        *,
        time: float | None = None,
        **hints: Unpack[Hints],
    ) -> Result:
        """As `Localizer.localize`. Without a `time`, frames are taken to be evenly spaced."""
        result = self._localizer.localize(image, camera, previous=self._predict(time), **hints)
        if not isinstance(result, Localized):
            self._recent = []
        elif self._recent and not _is_cut(self._recent[-1][1], result):
            self._recent = [self._recent[-1], (time, result)]
        else:
            self._recent = [(time, result)]
        return result

    def _predict(self, time: float | None) -> Previous | None:
        if not self._recent:
            return None
        (before_time, before), (last_time, last) = self._recent[0], self._recent[-1]
        steps = 1.0
        if time is not None and last_time is not None and before_time is not None:
            steps = (time - last_time) / (last_time - before_time) if before_time < last_time else 0
        pose = extrapolate(
            before.cam_from_world, last.cam_from_world, min(max(steps, 0), MAX_STEPS)
        )
        return Previous(pose, last.camera)


def track_video(
    localizer: Localizer, video: Video, camera: Camera | str | None = None, **hints: Unpack[Hints]
) -> Iterator[tuple[VideoFrame, Result]]:
    """Each frame, in grey, with its result.

    After the last, a file that is cut short raises InputError, and other lost frames are warned of.
    """
    camera = None if camera is None else video.fit(as_camera(camera))
    tracker = Tracker(localizer)
    for frame in video.frames(colour=False):
        yield frame, tracker.localize(frame.pixels, camera, time=frame.time, **hints)
    if video.truncated:
        raise TruncatedVideo(f"{video.path}: {video.loss}")
    if video.loss:
        warnings.warn(f"{video.path}: {video.loss}", stacklevel=2)


def extrapolate(before: Pose, last: Pose, steps: float) -> Pose:
    """The cam_from_world that lies `steps` such steps after `last`, at constant velocity."""
    step = Rotation.from_matrix(last.rotation @ before.rotation.T).as_rotvec()
    rotation = Rotation.from_rotvec(steps * step).as_matrix() @ last.rotation
    return Pose(rotation, -rotation @ (last.centre + steps * (last.centre - before.centre)))


def _is_cut(last: Localized, now: Localized) -> bool:
    if now.tracked:
        return False
    pose = now.cam_from_world
    distances = np.linalg.norm(now.match_points - pose.centre, axis=1)
    far = pose.distance_to(last.cam_from_world) > CUT_SHIFT * distances
    return 2 * int(far.sum()) > len(far) or pose.degrees_to(last.cam_from_world) > CUT_DEGREES
