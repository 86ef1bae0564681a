"""Each keyframe's depth: the splat's, corrected wherever two photos' stereo agrees on another."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import lookup, pixel_centres
from wheresplat.geometry.viewpoints import dot
from wheresplat.maps.renderer import Renderer
from wheresplat_mapping.mesh.stereo import Stereo

AGREEMENT = 0.01  # between two depths, as a share of them
MIN_FACING = 0.1  # the cosine of a rendered normal with its ray, at least
SPLAT_TRUST = 0.05  # beside 1 for a confirmed depth
# Of a view. With less, its photo is blurred or its pose is off, and stereo is mostly noise.
MIN_CONFIRMED = 0.6
# The splat is left out where stereo contradicts it at this share of the pixels around.
MAX_CONTRADICTED, AROUND_PX = 0.1, 8.0


@dataclass(frozen=True, eq=False)
class DepthMap:
    camera: Camera  # PINHOLE
    cam_from_map: Pose
    planes: Floats  # (H, W, 3): inverse depth in the map's units, or 0, and its slopes per pixel
    trust: Floats  # (H, W)

    @property
    def depth(self) -> Floats:
        """0 where there is none."""
        inverse = self.planes[..., 0]
        return np.where((inverse > 0) & (self.trust > 0), 1 / inverse.clip(1e-9), 0)

    @property
    def cosines(self) -> Floats:
        """Of each pixel's ray with its plane's normal."""
        rays, across = pixel_rays(self.camera), self.planes[..., 1:] * self.camera.focal
        normals = np.dstack([across, self.planes[..., 0] - dot(across, rays[..., :2])])
        lengths = np.sqrt(dot(normals, normals) * dot(rays, rays))
        return np.asarray(self.planes[..., 0] / lengths.clip(1e-9), np.float32)

    def points(self) -> Floats:
        """(H, W, 3) in the map's frame."""
        return self.cam_from_map.inverse().apply(pixel_rays(self.camera) * self.depth[..., None])


class DepthMaps:
    """Stereo's results wait in `scratch`, so that memory does not grow with the keyframes."""

    def __init__(self, renderer: Renderer, scratch: Path, area: int) -> None:
        self._renderer, self._scratch, self._site = renderer, scratch, renderer.map
        self._stereo, self._area = Stereo(renderer.map), area
        self._neighbours: dict[int, Ints] = {}

    def rendered(self, view: int) -> DepthMap:
        """The splat's own."""
        camera, pose = self._lattice(view)[0], self._site.keyframes[view].cam_from_map
        frame = self._site.world_from_map
        surface = self._renderer.surface(camera, frame.move_camera(pose))
        inverse = frame.scale / np.where(surface.depth > 0, surface.depth, np.inf)
        facing = dot(surface.normals, pixel_rays(camera)).clip(max=-MIN_FACING)
        slopes = surface.normals[..., :2] / camera.focal * (inverse / facing)[..., None]
        return DepthMap(camera, pose, np.dstack([inverse, slopes]), np.ones_like(inverse))

    def match(self, view: int) -> None:
        planes, step = self.rendered(view).planes, self._lattice(view)[1]
        self._neighbours[view] = others = self._stereo.neighbours(view, planes, step)
        np.save(self._file(view), self._stereo.match(view, others, planes, step).astype(np.float32))

    def corrected(self, view: int) -> DepthMap:
        """Once every view is matched."""
        splat, stereo = self.rendered(view), self._matched(view)
        points, confirmed = stereo.points(), np.zeros(stereo.trust.shape, bool)
        for other in self._neighbours[view]:
            confirmed |= _agrees(self._matched(other), points) & (stereo.planes[..., 0] > 0)
        if confirmed.sum() < MIN_CONFIRMED * np.count_nonzero(splat.depth):
            return replace(splat, trust=SPLAT_TRUST * splat.trust)
        differs = np.abs(stereo.depth - splat.depth) > AGREEMENT * stereo.depth
        contradicted = cv2.GaussianBlur((confirmed & differs).astype(np.float32), (0, 0), AROUND_PX)
        trust = np.where(confirmed, 1, SPLAT_TRUST * (contradicted <= MAX_CONTRADICTED))
        planes = np.where(confirmed[..., None], stereo.planes, splat.planes)
        return DepthMap(splat.camera, splat.cam_from_map, planes, trust)

    def _matched(self, view: int) -> DepthMap:
        planes, pose = np.load(self._file(view)), self._site.keyframes[view].cam_from_map
        return DepthMap(self._lattice(view)[0], pose, planes, np.ones(planes.shape[:2]))

    def _file(self, view: int) -> Path:
        return self._scratch / f"{view}.npy"

    def _lattice(self, view: int) -> tuple[Camera, int]:
        """The camera of every `step`th pixel of a keyframe, from the one at `step // 2`."""
        camera = self._site.keyframes[view].camera
        step = max(1, round(math.sqrt(camera.width * camera.height / self._area)))
        centre = (camera.principal_point - step // 2 - 0.5) / step + 0.5
        size = camera.width // step, camera.height // step
        return Camera.pinhole(*size, *camera.focal / step, *centre), step


def pixel_rays(camera: Camera) -> Floats:
    return camera.unproject(pixel_centres(camera.width, camera.height))


def _agrees(other: DepthMap, points: Floats) -> Mask:
    local = other.cam_from_map.apply(points)
    pixels = other.camera.project(np.where(local[..., 2:] > 0, local, np.nan))
    agrees = lookup(other.planes[..., 0] > 0, pixels)
    cells = pixels[agrees].astype(int)
    planes = other.planes[cells[:, 1], cells[:, 0]]
    inverse = planes[:, 0] + dot(planes[:, 1:], pixels[agrees] - cells - 0.5)
    agrees[agrees.copy()] = np.abs(inverse * local[agrees, 2] - 1) < AGREEMENT
    return agrees
