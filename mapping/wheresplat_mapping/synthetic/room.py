"""A generated room, and the walks that photograph it."""

from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats, Pixels
from wheresplat.geometry import Camera, Pose
from wheresplat_mapping.synthetic.baking import bake, paint
from wheresplat_mapping.synthetic.furniture import furnish
from wheresplat_mapping.synthetic.raycast import cast, shade
from wheresplat_mapping.synthetic.rearranging import rearrange

_OFF_PATH = 0.3  # metres between a query and the mapping walk, at least
_ELBOW_ROOM = 0.4  # metres between a query and anything solid, at least


class Room:
    """A furnished room about 6 x 5 x 2.8 m, z-up, with the origin in the middle of its floor.

    Every seed gives another room. If `moved`, it is the same room with much of its furniture
    shifted, turned or taken out. It is safe to photograph from several threads.
    """

    def __init__(self, seed: int = 0, *, moved: bool = False) -> None:
        rng = np.random.default_rng(seed)
        self._seed = seed
        self.size = rng.uniform([5.7, 4.9, 2.7], [6.4, 5.4, 2.9])  # metres, wall to wall
        self._start = rng.integers(4) * np.pi / 2  # radians; a quarter sweep then faces a corner
        self._solids = furnish(rng, self.size)
        textures = paint(self._solids, self.size)
        if moved:
            kept = rearrange(np.random.default_rng([seed, 4]), self._solids, self.size)
            self._solids, textures = list(kept.values()), [textures[i] for i in kept]
        self._texels, self._mips = bake(self._solids, textures, self.size)
        self._cube_from_world = np.array(
            [s.world_from_solid.inverse().matrix[:3] / s.half[:, None] for s in self._solids]
        )
        self._looks = np.array([[[*(s.profile or (0, 0, 0)), s.density]] for s in self._solids])

    def photograph(self, camera: Camera, cam_from_world: Pose) -> Pixels:
        """An anti-aliased (H, W, 3) RGB photo, black where the camera has no ray."""
        rays, solids = _rays(camera, corners=True), self._seen_from(cam_from_world)
        photo = np.zeros((camera.height, camera.width, 3), np.uint8)
        shade(rays, cast(rays, solids)[1], solids, self._texels, self._mips, photo)
        return photo

    def depth(self, camera: Camera, cam_from_world: Pose) -> Floats:
        """The (H, W) z depth at the pixels' centres, infinite where the camera has no ray."""
        return cast(_rays(camera, corners=False), self._seen_from(cam_from_world))[0]

    def mapping_poses(self, count: int, sweep: float = 1.0) -> list[Pose]:
        """The `cam_from_world`s of a walk `sweep` of the way round the room, facing across it."""
        angles = self._start + 2 * np.pi * sweep * (np.arange(count) + 0.5) / count
        return [
            look(
                self._walk(a),
                a + 0.1 * np.sin(5 * a),
                -0.17 + 0.1 * np.sin(2.4 * k),
                0.02 * np.sin(k),
            )
            for k, a in enumerate(angles)
        ]

    def query_poses(self, count: int, seed: int = 0, sweep: float = 1.0) -> list[Pose]:
        """Random `cam_from_world`s, off the walk, that look at what the same `sweep` maps."""
        rng = np.random.default_rng([self._seed, seed, 1])
        walk = np.array([self._walk(angle) for angle in np.linspace(0, 2 * np.pi, 360)])
        poses: list[Pose] = []
        while len(poses) < count:
            angle = self._start + 2 * np.pi * sweep * rng.random()
            centre = self._walk(angle + rng.uniform(-0.4, 0.4)) * rng.uniform(0.15, 1.2)
            centre[2] = rng.uniform(1.05, 1.85)
            if np.linalg.norm(walk - centre, axis=1).min() < _OFF_PATH:
                continue
            if min(float(solid.distance(centre)) for solid in self._solids) > _ELBOW_ROOM:
                pitch = (0.95 - centre[2]) / 3.5 + rng.uniform(-0.07, 0.07)
                poses.append(look(centre, angle, pitch, rng.uniform(-0.08, 0.08)))
        return poses

    def _walk(self, angle: float) -> Floats:
        """Where the mapper stands to face along `angle`; it weaves, for parallax on every axis."""
        x, y = (self.size[:2] / 2 - 1.35) * (1 + 0.1 * np.sin(4 * angle + 1))
        return np.array([-x * np.cos(angle), -y * np.sin(angle), 1.48 + 0.17 * np.sin(7 * angle)])

    def _seen_from(self, cam_from_world: Pose) -> Floats:
        return np.hstack([self._cube_from_world @ cam_from_world.inverse().matrix, self._looks])


def look(centre: Floats, heading: float, pitch: float, roll: float) -> Pose:
    """The `cam_from_world` at these angles in radians; a heading of 0 faces along x."""
    world_from_cam = Rotation.from_euler("ZXZ", [heading - np.pi / 2, pitch - np.pi / 2, roll])
    return Pose(world_from_cam.as_matrix(), centre).inverse()


@lru_cache(maxsize=4)  # undistorting every pixel can take longer than the photo itself
def _rays(camera: Camera, *, corners: bool) -> Floats:
    x, y = (
        np.arange(n + 1.0) if corners else np.arange(n) + 0.5 for n in (camera.width, camera.height)
    )
    return np.array(camera.unproject(np.stack(np.meshgrid(x, y), -1))[..., :2], float, order="C")
