"""A client's own axes and frame. The CLI, HTTP and Python all word their replies through this."""

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.camera import as_camera
from wheresplat.localize.hints import (
    Numbers,
    Previous,
    Prior,
    read_anchors,
    read_convention,
    read_gravity,
    read_placement,
    read_prior,
)
from wheresplat.localize.reply import Reply
from wheresplat.localize.result import Localized, Result, placement, vector


class Client:
    """convention: the axes of every pose, point and direction, both ways.
    tracking_pose: the camera in the client's own frame, as x y z qx qy qz qw in metres.
    anchors: x y z of points in the map, to be given back in that frame.
    """

    def __init__(
        self,
        convention: str = "opencv",
        *,
        tracking_pose: Pose | Numbers | None = None,
        anchors: Numbers | None = None,
    ) -> None:
        self.axes = read_convention(convention)
        if anchors is not None and tracking_pose is None:
            raise InputError("anchors are given back in the tracking frame: send a tracking pose")
        self._tracking_from_cam = None if tracking_pose is None else read_placement(tracking_pose)
        self._anchors = None if anchors is None else read_anchors(anchors)

    def prior(self, value: Prior | Numbers | None) -> Floats | None:
        """As `Localizer.localize` takes it."""
        if value is None:
            return None
        ball = read_prior(value)
        return np.append(self.axes.swap_world(ball.centre), ball.radius)

    def gravity(self, value: Numbers | None) -> Floats | None:
        """As `Localizer.localize` takes it."""
        return None if value is None else self.axes.opencv_from_camera @ read_gravity(value)

    def previous(
        self, pose: Pose | Numbers | None, camera: Camera | str | None = None
    ) -> Previous | None:
        """The last reply's x y z qx qy qz qw and its camera, as `Localizer.localize` takes them."""
        if pose is None:
            if camera is not None:
                raise InputError("a previous camera is of no use alone: send the previous pose too")
            return None
        cam_from_world = self.axes.from_client(read_placement(pose))
        return Previous(cam_from_world, None if camera is None else as_camera(camera))

    def check_units(self, name: str, units: str) -> None:
        if self._tracking_from_cam and units != "metres":
            raise InputError(
                f"a tracking or rig pose needs a metric map, and the units of {name!r} are "
                "arbitrary: give it a scale with `align`, or build it with --units metres"
            )

    def reply(self, result: Result) -> Reply:
        axes = self.axes
        if not (isinstance(result, Localized) and self._tracking_from_cam):
            return result.to_dict(axes)
        self.check_units(result.map.name, result.map.units)
        reply = result.to_dict(axes)
        map_from_tracking = (
            axes.to_client(result.cam_from_world) @ self._tracking_from_cam.inverse()
        )
        covariance = _covariance_at(result, axes.swap_world(map_from_tracking.translation))
        reply["map_from_tracking"] = {
            **placement(map_from_tracking),
            "covariance": axes.covariance_to_client(covariance).tolist(),
        }
        if self._anchors is not None:
            reply["anchors"] = [*map(vector, map_from_tracking.inverse().apply(self._anchors))]
        return reply


def _covariance_at(result: Localized, origin: Floats) -> Floats:
    """Of a frame fixed to the camera: the further off its origin, the more a turn moves it."""
    x, y, z = (origin - result.cam_from_world.centre).tolist()
    lever = np.eye(6)
    lever[:3, 3:] = [[0, z, -y], [-z, 0, x], [y, -x, 0]]
    moved: Floats = lever @ result.covariance @ lever.T
    return (moved + moved.T) / 2
