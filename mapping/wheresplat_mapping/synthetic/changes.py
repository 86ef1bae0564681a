"""The same room under other light, and with things in the way."""

import cv2
import numpy as np

from wheresplat.arrays import Floats, Pixels
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import pixel_centres
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat_mapping.synthetic.room import Room, look

_SHADOW_CAMERA = Camera.pinhole(400, 400, 130, 130, 200, 200)  # a lamp's cone: 114 degrees
_SHADOW_BIAS = 1.03
_GAMMA = 2.2


def photograph_relit(room: Room, camera: Camera, cam_from_world: Pose, seed: int) -> Pixels:
    """Under three coloured spotlights that cast shadows, over a dim ambient light. Every seed moves
    the lamps, and the exposure follows the light only in part."""
    rng = np.random.default_rng([seed, 2])
    pixels = pixel_centres(camera.width, camera.height)
    local = camera.unproject(pixels) * room.depth(camera, cam_from_world)[..., None]
    points = cam_from_world.inverse().apply(local)
    normals = unit(np.cross(*np.gradient(points, axis=(0, 1))))
    light = rng.uniform(0.1, 0.3) * rng.uniform(0.7, 1.3, 3)
    for _ in range(3):
        centre = rng.uniform([-1.6, -1.2, 1.7], [1.6, 1.2, 2.2])
        lamp_from_world = look(centre, rng.uniform(0, 2 * np.pi), rng.uniform(-0.8, -0.2), 0)
        lit = _lamplight(room, lamp_from_world, points, normals)
        light = light + lit[..., None] * rng.uniform(3, 8) * rng.uniform(0.6, 1.4, 3)
    exposure = rng.uniform(0.5, 1.1) / light.mean() ** 0.7
    photo = room.photograph(camera, cam_from_world) * (exposure * light) ** (1 / _GAMMA)
    return np.asarray(photo.clip(0, 255), np.uint8)


def with_passers_by(photo: Pixels, seed: int) -> Pixels:
    """Up to three patterned figures, each covering about a tenth of the photo."""
    rng, (height, width, _) = np.random.default_rng([seed, 3]), photo.shape
    for _ in range(rng.integers(4)):
        pattern = rng.uniform(30, 220, 3) + rng.normal(0, 35, (24, 32, 1))
        clothes = cv2.resize(pattern.clip(0, 255), (width, height), interpolation=cv2.INTER_NEAREST)
        x, y = rng.uniform([0, 0.55 * height], [width, 0.8 * height]).astype(int).tolist()
        axes = int(width * rng.uniform(0.06, 0.11)), int(height * rng.uniform(0.35, 0.5))
        figure = cv2.ellipse(np.zeros_like(photo), (x, y), axes, 0, 0, 360, (1, 1, 1), -1)
        photo = np.where(figure, clothes.astype(np.uint8), photo)
    return photo


def _lamplight(room: Room, lamp_from_world: Pose, points: Floats, normals: Floats) -> Floats:
    local, way = lamp_from_world.apply(points), lamp_from_world.centre - points
    ahead = local[..., 2] > 0.05
    places = _SHADOW_CAMERA.project(np.where(ahead[..., None], local, 1.0))
    x, y = np.moveaxis(places.clip(0, _SHADOW_CAMERA.width - 1).astype(int), -1, 0)
    nearest = room.depth(_SHADOW_CAMERA, lamp_from_world)[y, x]
    reached = cv2.blur((ahead & (local[..., 2] < _SHADOW_BIAS * nearest)).astype(float), (5, 5))
    cone = ((unit(local)[..., 2] - 0.55) / 0.15).clip(0, 1)
    lit: Floats = reached * cone * np.abs(dot(normals, unit(way))) / (1 + dot(way, way))
    return lit
