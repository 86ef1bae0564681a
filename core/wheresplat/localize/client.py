"""A client's own axes and frame. The CLI, HTTP and Python all word their replies through this."""

from typing import Any

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Pose
from wheresplat.geometry.conventions import Convention
from wheresplat.localize.hints import (
    Numbers,
    read_anchors,
    read_gravity,
    read_placement,
    read_prior,
)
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
        if convention not in list(Convention):
            raise InputError(f"the convention is one of {', '.join(Convention)}")
        if anchors is not None and tracking_pose is None:
            raise InputError("anchors are given back in the tracking frame: send a tracking pose")
        if tracking_pose is not None and not isinstance(tracking_pose, Pose):
            tracking_pose = read_placement(tracking_pose)
        self.axes, self._tracking_from_cam = Convention(convention), tracking_pose
        self._anchors = None if anchors is None else read_anchors(anchors)

    def prior(self, value: Numbers | None) -> Floats | None:
        """As `Localizer.localize` takes it."""
        if value is None:
            return None
        ball = read_prior(value)
        return np.append(self.axes.swap_world(ball.centre), ball.radius)

    def gravity(self, value: Numbers | None) -> Floats | None:
        """As `Localizer.localize` takes it."""
        return None if value is None else self.axes.opencv_from_camera @ read_gravity(value)

    def check_units(self, name: str, units: str) -> None:
        if self._tracking_from_cam and units != "metres":
            raise InputError(
                f"a tracking or rig pose needs a metric map, and the units of {name!r} are "
                "arbitrary: give it a scale with `align`, or build it with --units metres"
            )

    def reply(self, result: Result) -> dict[str, Any]:
        reply, axes = result.to_dict(), self.axes
        if not isinstance(result, Localized):
            if result.candidates:
                reply["candidates"] = [placement(axes.to_client(p)) for p in result.candidates]
            return reply
        map_from_cam = axes.to_client(result.cam_from_world)
        reply |= placement(map_from_cam)
        reply["covariance"] = axes.covariance_to_client(result.covariance).tolist()
        reply["convention"] = axes.value
        if self._tracking_from_cam:
            self.check_units(result.map.name, result.map.units)
            map_from_tracking = map_from_cam @ self._tracking_from_cam.inverse()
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
    lever = np.eye(6)
    lever[:3, 3:] = np.cross(origin - result.cam_from_world.centre, np.eye(3))
    moved: Floats = lever @ result.covariance @ lever.T
    return (moved + moved.T) / 2
