"""The viewer's scene. The browser works in float32, so it gets a frame of its own near the map."""

import contextlib
import io
import math
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import viser
from scipy.spatial.transform import Rotation

from wheresplat import Camera, Localized, Map, Pose, Renderer
from wheresplat.arrays import Floats
from wheresplat.geometry import Similarity
from wheresplat.geometry.picture import resize
from wheresplat.geometry.viewpoints import unit
from wheresplat.io.photos import read_photo
from wheresplat.splats import Gaussians
from wheresplat.splats.harmonics import shade
from wheresplat_mapping.capture.formats.splat import MIN_OPACITY_LOGIT
from wheresplat_mapping.frames.gaussians import move_gaussians
from wheresplat_mapping.frames.plane import plan_from_world
from wheresplat_mapping.viewer.server import start_server

# In the viewer's units.
DEPTH = 4.0  # the map's median: it suits viser's flying speed and its float16 covariances
MAX_SIGMA = 200.0  # whose square is still a float16
FRUSTUM, DOT, PIN = 0.12, 0.012, 0.025

PROBE = Camera.pinhole(255, 255, 1000, 1000, 127.5, 127.5)  # its middle pixel is the clicked ray
THUMBNAIL_SIDE = 256  # px
DIGITS = 5  # of a clicked point, counted from the first of the median depth
KEYFRAME_COLOUR, LANDMARK_COLOUR = (90, 170, 255), (80, 230, 140)
QUERY_COLOUR, PIN_COLOUR = (255, 181, 71), (255, 60, 90)
_FRUSTUM_EDGES = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1)]


class Viewer:
    """Serves until it is closed. `clicked` hears each point as `x y z`, in the user's frame."""

    def __init__(
        self,
        site: Map,
        *,
        host: str = "127.0.0.1",
        port: int = 8080,
        clicked: Callable[[str], None] = print,
        device: str = "auto",
    ) -> None:
        self._site, self._renderer, self._clicked = site, Renderer(site, device=device), clicked
        rotation = plan_from_world(site) @ site.world_from_map.rigid.rotation  # which makes z up
        self._view_from_map = Similarity(DEPTH, Pose(rotation, np.zeros(3)))
        self._view_from_world = self._view_from_map @ site.world_from_map.inverse()
        self._server, self.url = start_server(host, port, site.name)
        self._stops = {
            f"Map: {k.name}": self._view_from_map.move_camera(k.cam_from_map)
            for k in site.keyframes
        }
        gui, scene = self._server.gui, self._server.scene
        self._point = gui.add_text(f"Point ({site.units})", "Click a surface", multiline=True)
        self._go_to = gui.add_dropdown("Go to", list(self._stops))
        self._go_to.on_update(self._fly)
        self._add_switch("Splat", self._add_splat(site.gaussians))
        self._add_switch("Cameras", self._add_keyframes())
        self._add_switch("Landmarks", self._add_landmarks())
        self._add_switch("Queries", scene.add_frame("/queries", show_axes=False))
        self._pin = scene.add_icosphere("/pin", PIN, color=PIN_COLOUR, visible=False)
        scene.on_click()(self._pick)
        _stand(self._server.initial_camera, self._stops[self._go_to.value])

    def add_query(self, name: str, result: Localized, photo: str | PathLike[str]) -> None:
        """Show a photo where it was localized."""
        camera, stored = result.camera, read_photo(Path(photo), colour=True, min_area=1)
        shrink = THUMBNAIL_SIDE / max(camera.width, camera.height)
        size = math.ceil(shrink * camera.width), math.ceil(shrink * camera.height)
        pose = self._view_from_world.move_camera(result.cam_from_world)
        node = f"/queries/{len(self._stops)}"  # a name could hold slashes
        self._server.scene.add_camera_frustum(
            node,
            fov=2 * math.atan(camera.height / 2 / camera.focal[1]),
            aspect=camera.width / camera.height,
            scale=FRUSTUM,
            thickness=2,
            thickness_units="screen",
            color=QUERY_COLOUR,
            image=resize(stored.pixels, size)[:, :: -1 if stored.mirrored else 1],
            wxyz=pose.inverse().quaternion,
            position=pose.centre,
        )
        self._server.scene.add_label(f"{node}/name", name)
        self._stops = {f"Query: {name}": pose} | self._stops
        self._go_to.options = list(self._stops)

    def wait(self) -> None:
        """Until Ctrl-C."""
        self._server.sleep_forever()

    def close(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):  # stdout is for results
            self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_splat(self, gaussians: Gaussians) -> viser.SceneNodeHandle:
        drawn = gaussians[gaussians.opacity_logits >= MIN_OPACITY_LOGIT]
        drawn = move_gaussians(drawn, self._view_from_map)
        axes = Rotation.from_quat(drawn.quaternions.numpy()[:, [1, 2, 3, 0]]).as_matrix()
        axes *= drawn.log_scales.exp().clamp_max(MAX_SIGMA).numpy()[:, None]
        return self._server.scene.add_gaussian_splats(
            "/splat",
            centers=drawn.means.numpy(),
            covariances=axes @ axes.swapaxes(1, 2),
            rgbs=shade(drawn.harmonics[:, :1], drawn.means).clamp(0, 1).numpy(),
            opacities=drawn.opacity_logits.sigmoid().numpy()[:, None],
        )

    def _add_keyframes(self) -> viser.SceneNodeHandle:
        """As one node, because a large site has thousands."""
        edges = [
            self._view_from_map.move_camera(k.cam_from_map).inverse().apply(_frustum(k.camera))
            for k in self._site.keyframes
        ]
        return self._server.scene.add_line_segments(
            "/cameras", np.vstack(edges), KEYFRAME_COLOUR, thickness=1.5, thickness_units="screen"
        )

    def _add_landmarks(self) -> viser.SceneNodeHandle:
        points = self._view_from_map.apply(self._site.points)
        return self._server.scene.add_point_cloud(
            "/landmarks", points, LANDMARK_COLOUR, point_size=DOT, precision="float32"
        )

    def _add_switch(self, label: str, node: viser.SceneNodeHandle) -> None:
        switch = self._server.gui.add_checkbox(label, True)
        switch.on_update(lambda _: setattr(node, "visible", switch.value))

    def _fly(self, event: viser.GuiEvent[viser.GuiDropdownHandle[str]]) -> None:
        if event.client:
            _stand(event.client.camera, self._stops[self._go_to.value])

    def _pick(self, event: viser.SceneClickEvent) -> None:
        """Lift the clicked ray, as the axis of a camera."""
        ahead = unit(np.array(event.ray_direction, float))
        across = unit(np.cross(ahead, np.eye(3)[np.abs(ahead).argmin()]))
        axes = np.column_stack([across, np.cross(ahead, across), ahead])
        cam_from_view = Pose(axes, np.array(event.ray_origin, float)).inverse()
        pose = self._view_from_world.inverse().move_camera(cam_from_view)
        depth = self._renderer.surface(PROBE, pose).depth[PROBE.height // 2, PROBE.width // 2]
        text, self._pin.visible = "No surface there", bool(depth > 0)
        if depth > 0:
            point = pose.centre + depth * pose.rotation[2]
            decimals = DIGITS - math.ceil(math.log10(self._site.world_from_map.scale))
            text = " ".join(f"{value:.{max(decimals, 0)}f}" for value in point)
            self._pin.position = self._view_from_world.apply(point)
            self._clicked(text)
        self._point.value = text  # type: ignore[misc]  # mypy misses viser's setter


def _stand(camera: viser.CameraHandle | viser.InitialCameraConfig, cam_from_view: Pose) -> None:
    """A little behind a photo's camera, so that it shows."""
    ahead = cam_from_view.rotation[2]
    camera.position = cam_from_view.centre - 2 * FRUSTUM * ahead
    camera.look_at = cam_from_view.centre + DEPTH / 2 * ahead


def _frustum(camera: Camera) -> Floats:
    """(8, 2, 3) line segments in the camera's frame."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [camera.width, camera.height]
    points = np.vstack([np.zeros(3), FRUSTUM * camera.unproject(corners)])
    return np.asarray(points[np.array(_FRUSTUM_EDGES)], float)
