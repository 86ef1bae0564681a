"""Pictures of a map, from poses in the user's frame and through any lens."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Pixels
from wheresplat.devices import choose_device
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.camera import as_camera
from wheresplat.geometry.picture import pixel_centres
from wheresplat.io.photos import MAX_SIDE
from wheresplat.maps.map import Map
from wheresplat.splats import render, render_surface
from wheresplat.splats.lighting import over_background

MAX_PIXELS = 25_000_000
MAX_SLOPE = 3.0  # of a bent ray from the optical axis, along x or y: about 72 degrees
MAX_CANVAS_RATIO = 4.0  # of the area of the pinhole render to that of the distorted picture


@dataclass(frozen=True, eq=False)
class Surface:
    """What each pixel sees, as float32. Depth and normals are 0 where there is no surface."""

    depth: Floats  # (H, W) along the optical axis, in the user's units
    normals: Floats  # (H, W, 3) of unit length, in the camera's frame and facing it
    markers: Floats  # (H, W) in [0, 1]: how likely a keypoint is to be detected


class Renderer:
    """Draws one map. It is thread-safe."""

    def __init__(self, site: Map, *, device: str = "auto") -> None:
        self.map, self._gaussians = site, site.gaussians.to(choose_device(device))

    @torch.inference_mode()
    def colour(self, camera: Camera | str, cam_from_world: Pose) -> Pixels:
        """(H, W, 3) RGB."""
        canvas = _canvas(as_camera(camera))
        pose = self.map.to_map(cam_from_world)
        drawn = render(self._gaussians, canvas.pinhole, pose)
        colour = over_background(drawn, self.map.background, canvas.pinhole, pose)
        return eight_bit(canvas.picture(colour, "bilinear"))

    @torch.inference_mode()
    def surface(self, camera: Camera | str, cam_from_world: Pose) -> Surface:
        canvas = _canvas(as_camera(camera))
        markers = self._gaussians.marker_logits.sigmoid()[:, None]
        pose = self.map.to_map(cam_from_world)
        drawn = render_surface(self._gaussians, canvas.pinhole, pose, markers)
        depth = drawn.depth[None] * self.map.world_from_map.scale
        # The nearest sample, since a blend of two surfaces lies on neither.
        return Surface(
            canvas.picture(depth, "nearest")[..., 0],
            canvas.picture(drawn.normals * (depth > 0), "nearest"),
            canvas.picture(drawn.extra, "bilinear")[..., 0].clip(0, 1),
        )


def eight_bit(shares: Floats) -> Pixels:
    return np.asarray((255 * shares.clip(0, 1)).round(), np.uint8)


def check_size(camera: Camera) -> None:
    if camera.width * camera.height > MAX_PIXELS or max(camera.width, camera.height) > MAX_SIDE:
        raise InputError(
            f"cannot render {camera.width}x{camera.height} pixels: the limits are "
            f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE} pixels a side"
        )


@dataclass(frozen=True, eq=False)
class _Canvas:
    """The pinhole render that stands for a camera."""

    pinhole: Camera
    grid: Tensor | None = None  # (1, H, W, 2) where each pixel of a distorted camera is, in [-1, 1]

    def picture(self, layers: Tensor, mode: str) -> Floats:
        """The pinhole's (C, h, w) layers as the camera's (H, W, C); 0 where it has no ray."""
        if self.grid is not None:
            grid = self.grid.to(layers.device)
            layers = torch.nn.functional.grid_sample(layers[None], grid, mode, align_corners=False)
            layers = layers[0]
        return layers.permute(1, 2, 0).contiguous().cpu().numpy()


@lru_cache(maxsize=2)
def _canvas(camera: Camera) -> _Canvas:
    if not camera.distorted:
        return _Canvas(camera.without_distortion())
    check_size(camera)
    pixels = pixel_centres(camera.width, camera.height)
    rays = camera.unproject(pixels)[..., :2]
    drawn = np.abs(rays).max(-1, keepdims=True) < MAX_SLOPE
    low, high = (end(rays, (0, 1), where=drawn, initial=0) for end in (np.min, np.max))
    budget = min(MAX_CANVAS_RATIO * drawn.size, MAX_PIXELS)
    focal = camera.focal / max(1, np.sqrt(np.prod((high - low) * camera.focal) / budget))
    size, centre = ((high - low) * focal).astype(int) + 3, 1 - low * focal  # a pixel of margin
    grid = np.where(drawn, 2 * (rays * focal + centre) / size - 1, -2)
    width, height = size.tolist()
    pinhole = Camera.pinhole(width, height, *focal, *centre)
    return _Canvas(pinhole, torch.from_numpy(grid).float()[None])
