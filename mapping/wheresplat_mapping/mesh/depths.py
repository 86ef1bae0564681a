"""Each keyframe's depth: the splat's, corrected wherever two photos' stereo agrees on another."""

import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from wheresplat.geometry.viewpoints import dot
from wheresplat.maps.renderer import Renderer
from wheresplat_mapping.stereo import DepthMap, Stereo, StereoOptions
from wheresplat_mapping.stereo.depth_map import AGREEMENT, lattice, pixel_rays

MIN_FACING = 0.1  # the cosine of a rendered normal with its ray, at least
SPLAT_TRUST = 0.05  # beside 1 for a confirmed depth
# Of a view. With less, its photo is blurred or its pose is off, and stereo is mostly noise.
MIN_CONFIRMED = 0.6
# The splat is left out where stereo contradicts it at this share of the pixels around.
MAX_CONTRADICTED, AROUND_PX = 0.1, 8.0


class DepthMaps:
    """A splat rounds off corners and fills recesses that the photos show clearly."""

    def __init__(self, renderer: Renderer, scratch: Path, area: int) -> None:
        self._renderer, self._site, self._area = renderer, renderer.map, area
        keyframes, seen = renderer.map.keyframes, renderer.map.observations
        self._has_photos = any(k.jpeg for k in keyframes)  # renders would confirm the splat
        self._stereo = Stereo(
            [keyframe.camera for keyframe in keyframes],
            [keyframe.cam_from_map for keyframe in keyframes],
            renderer.map.picture,
            (seen.landmarks, seen.keyframes),
            scratch,
            StereoOptions(),
        )

    def rendered(self, view: int) -> DepthMap:
        """The splat's own."""
        keyframe = self._site.keyframes[view]
        camera, pose = lattice(keyframe.camera, self._step(view)), keyframe.cam_from_map
        frame = self._site.world_from_map
        surface = self._renderer.surface(camera, frame.move_camera(pose))
        inverse = frame.scale / np.where(surface.depth > 0, surface.depth, np.inf)
        facing = dot(surface.normals, pixel_rays(camera)).clip(max=-MIN_FACING)
        slopes = surface.normals[..., :2] / camera.focal * (inverse / facing)[..., None]
        return DepthMap(camera, pose, np.dstack([inverse, slopes]), np.ones_like(inverse))

    def match(self, view: int) -> None:
        if self._has_photos:
            self._stereo.match(view, self.rendered(view).planes, self._step(view))

    def corrected(self, view: int) -> DepthMap:
        """Once every view is matched."""
        if not self._has_photos:
            return self.rendered(view)
        splat, stereo = self.rendered(view), self._stereo.checked(view)
        confirmed = stereo.trust > 0
        if confirmed.sum() < MIN_CONFIRMED * np.count_nonzero(splat.depth):
            return replace(splat, trust=SPLAT_TRUST * splat.trust)
        differs = np.abs(stereo.depth - splat.depth) > AGREEMENT * stereo.depth
        contradicted = cv2.GaussianBlur((confirmed & differs).astype(np.float32), (0, 0), AROUND_PX)
        trust = np.where(confirmed, 1, SPLAT_TRUST * (contradicted <= MAX_CONTRADICTED))
        planes = np.where(confirmed[..., None], stereo.planes, splat.planes)
        return DepthMap(splat.camera, splat.cam_from_map, planes, trust)

    def _step(self, view: int) -> int:
        camera = self._site.keyframes[view].camera
        return max(1, round(math.sqrt(camera.width * camera.height / self._area)))
