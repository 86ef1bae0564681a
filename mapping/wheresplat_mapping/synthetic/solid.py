"""The one shape that rooms are made of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats, Pixels
from wheresplat.geometry import Pose

Paint = Callable[[int, int], Pixels]  # (height, width) to an RGB texture
Profile = tuple[float, float, float]  # (a, b, c) of the surface x^2 + y^2 = a + b z + c z^2

CYLINDER, BALL, BARREL, CONE = (1.0, 0.0, 0.0), (1.0, 0.0, -1.0), (1, 0, -0.7), (0.64, -0.32, 0.04)
FRONT, BOTTOM, TOP = 2, 4, 5

# Each face's outward normal, then the directions of its texture's columns and rows.
_X, _Y, _Z = np.eye(3)
_FACE_AXES = np.array(
    [[-_X, -_Y, -_Z], [_X, _Y, -_Z], [-_Y, _X, -_Z], [_Y, -_X, -_Z], [-_Z, _X, -_Y], [_Z, _X, -_Y]]
)


@dataclass(frozen=True, eq=False)
class Solid:
    """The cube [-1, 1]^3, or a surface of revolution inside it, stretched and put in the world.

    Faces are numbered -x, +x, -y, +y, -z, +z. A round solid's whole side is face 0.
    """

    world_from_solid: Pose
    half: Floats  # (3,) metres
    paint: Paint
    front: Paint | None = None
    profile: Profile | None = None
    glows: bool = False
    piece: int | None = None  # the free-standing piece of furniture that it is part of

    @property
    def density(self) -> float:
        """Texels per metre: finer on small things, which have the lettering."""
        return 200.0 if self.half.max() > 0.9 else 360.0

    @property
    def faces(self) -> list[int]:
        return [0, BOTTOM, TOP] if self.profile else list(range(6))

    def extent(self, face: int) -> tuple[float, float]:
        """A face's height and width, in metres."""
        if self.profile and face == 0:
            return 2 * self.half[2], np.pi * (self.half[0] + self.half[1])
        _, width, height = 2 * np.abs(_FACE_AXES[face]) @ self.half
        return height, width

    def surface(self, face: int, rows: int, columns: int) -> Floats:
        """(rows, columns, 2, 3) world points and normals at the centres of a face's cells."""
        v = (np.arange(1, 2 * rows, 2) / rows - 1)[:, None, None]
        u = (np.arange(1, 2 * columns, 2) / columns - 1)[:, None]
        normals, right, down = _FACE_AXES[face]
        points = normals + u * right + v * down
        if self.profile and face == 0:
            a, b, c = self.profile
            side = np.sqrt(a - b * v + c * v * v) * (
                np.cos(np.pi * u) * _X + np.sin(np.pi * u) * _Y
            )
            points, normals = side - v * _Z, (side + (c * v - b / 2) * _Z) / self.half
            normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        surface = np.empty((rows, columns, 2, 3))
        surface[:, :, 0] = self.world_from_solid.apply(points * self.half)
        surface[:, :, 1] = normals @ self.world_from_solid.rotation.T
        return surface

    def distance(self, points: Floats) -> Floats:
        """The signed distance from (..., 3) points to the solid's box; too small near its edges."""
        outside: Floats = np.abs(self.world_from_solid.inverse().apply(points)) - self.half
        return np.maximum(np.maximum(outside[..., 0], outside[..., 1]), outside[..., 2])
