"""A capture's photos at their working size, read when needed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import cv2
import numpy as np

from wheresplat.arrays import Floats, Ints, Mask, Pixels
from wheresplat.features.roll import upright_roll
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.picture import Picture, prepare, resize
from wheresplat.geometry.viewpoints import Viewpoints, unit
from wheresplat.io.photos import photo_turn, read_photo
from wheresplat_mapping.capture.model import PosedPhoto
from wheresplat_mapping.capture.planes import read_valid

CACHED_PIXELS = 150_000_000  # at 4 bytes each
STREAMED_FROM, STREAM_CACHE = 200, 8  # photos; so many are only read in passes, or block by block
FILL_CELLS = 64  # a side, of the fill that replaces what is masked
MIN_COMMON_DOWN = 0.4  # the length of the mean of the photos' own down directions


class Photos:
    """Undistorted RGB pictures of at most `max_area` pixels, before undistortion."""

    def __init__(self, posed: Sequence[PosedPhoto], max_area: int, *, block: bool = False) -> None:
        self.posed = posed
        self.max_area = max_area
        largest = max(photo.camera.width * photo.camera.height for photo in posed)
        streamed = len(posed) >= STREAMED_FROM and not block
        capacity = STREAM_CACHE if streamed else CACHED_PIXELS // min(largest, max_area)
        # Not a method: the cycle through `self` would hold the pictures long after their use.
        self.picture = lru_cache(capacity)(partial(_read, posed, max_area))

    def __len__(self) -> int:
        return len(self.posed)

    def grey(self, index: int) -> Picture:
        picture = self.picture(index)
        pixels: Pixels = np.asarray(cv2.cvtColor(picture.pixels, cv2.COLOR_RGB2GRAY))
        return replace(picture, pixels=pixels)

    @cached_property
    def down(self) -> Floats:
        """The direction in the world that is down in most photos."""
        rotations = np.array([photo.cam_from_world.rotation for photo in self.posed])
        rolls = np.radians([photo_turn(photo.path) for photo in self.posed])[:, None]
        downs = np.cos(rolls) * rotations[:, 1] - np.sin(rolls) * rotations[:, 0]
        down = downs.mean(0)
        if np.linalg.norm(down) < MIN_COMMON_DOWN:  # a drone that looks down and turns: pick one
            down = downs[0]
        return unit(down)

    def upright_rolls(self) -> list[float]:
        """Rolls that bring the photos into one orientation, however each was rolled or stored."""
        # A photo that looks along that direction has no roll to speak of.
        local = [photo.cam_from_world.rotation @ self.down for photo in self.posed]
        return [upright_roll(d) if math.hypot(*d[:2]) > 0.3 else 0.0 for d in local]


def _read(posed: Sequence[PosedPhoto], max_area: int, index: int) -> Picture:
    photo = posed[index]
    stored = read_photo(photo.path, colour=True, min_area=max_area)
    camera = stored.pixel_camera(photo.camera)
    scale = min(1.0, math.sqrt(max_area / (camera.width * camera.height)))
    valid = read_valid(photo, (camera.width, camera.height))
    pixels = stored.pixels if valid is None else _painted_over(stored.pixels, valid)
    return prepare(pixels, camera, scale, valid)


def _painted_over(pixels: Pixels, valid: Mask) -> Pixels:
    """What is masked must reach no descriptor or keyframe. A smooth fill has no corners."""
    height, width = valid.shape
    blanked = np.dstack([pixels * valid[..., None], valid * np.uint8(255)])
    small = resize(blanked, (FILL_CELLS, FILL_CELLS))
    holes = (small[..., 3] < 255).view(np.uint8)
    filled = cv2.inpaint(small[..., :3].copy(), holes, 2, cv2.INPAINT_TELEA)
    return np.where(valid[..., None], pixels, resize(np.asarray(filled), (width, height)))


class Views:
    """The photos, with their working cameras and their poses in the map's frame."""

    def __init__(self, photos: Photos, cameras: list[Camera], world_from_map: Similarity) -> None:
        self.photos, self.cameras, self.world_from_map = photos, cameras, world_from_map
        map_from_world = world_from_map.inverse()
        self.poses: list[Pose] = [
            map_from_world.move_camera(photo.cam_from_world) for photo in photos.posed
        ]
        self.viewpoints = Viewpoints.of(cameras, self.poses)

    def __len__(self) -> int:
        return len(self.photos)

    def select(self, views: Ints) -> "Views":
        posed = [self.photos.posed[view] for view in views]
        photos = Photos(posed, self.photos.max_area, block=True)
        return Views(photos, [self.cameras[view] for view in views], self.world_from_map)
