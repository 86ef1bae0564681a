"""How like a photo the splat's render is: PSNR and SSIM, where the mapping photos saw."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import torch
from skimage.metrics import structural_similarity
from torch import Tensor

from wheresplat.arrays import Floats, Mask
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import lookup, prepare
from wheresplat.io.photos import read_photo
from wheresplat.maps.map import Map
from wheresplat.splats import Rendering, render
from wheresplat.splats.lighting import fit_appearance, over_background

CELL = 4  # px, within which visibility is taken to be the same
HIDDEN_RATIO = 1.1  # a point this far behind a keyframe's surface is hidden from it
FAR = 1e4  # map units: the depth of what has no surface
NEAREST_KEYFRAMES = 150
MIN_CONTRAST = 0.01  # of the full range: fitting exposure would match a blank photo perfectly


@dataclass(frozen=True)
class Fidelity:
    psnr_db: float
    ssim: float
    seen_share: float  # of the photo's pixels, which are those scored


def mean_fidelity(views: list[Fidelity | None]) -> dict[str, float | None]:
    """A blank view, or one of nothing mapped, lowers the share, and has no PSNR or SSIM."""
    seen = [view for view in views if view]
    return {
        "psnr_db": fmean(view.psnr_db for view in seen) if seen else None,
        "ssim": fmean(view.ssim for view in seen) if seen else None,
        "seen_share": sum(view.seen_share for view in seen) / max(len(views), 1),
    }


class ImageMetrics:
    def __init__(self, site: Map, device: torch.device) -> None:
        self._map, self._gaussians = site, site.gaussians.to(device)
        cameras = [keyframe.camera for keyframe in site.keyframes]
        self._views = site.viewpoints
        self._area = max(camera.width * camera.height for camera in cameras)
        self._keyframe_depths = lru_cache(2 * NEAREST_KEYFRAMES)(self._draw_keyframe_depths)

    @torch.inference_mode()
    def compare(
        self, path: Path, camera: Camera, cam_from_world: Pose, *, split: bool = False
    ) -> Fidelity | None:
        """After fitting exposure, and light if the map has any; None if nothing can be scored.

        The photo is undistorted, and no larger than a keyframe. With `split`, the fit uses all
        of its left half and the score all of its right, so that any map gets the same pixels.
        """
        photo = read_photo(path, colour=True, min_area=self._area)
        stored = photo.pixel_camera(camera.fitted_to(photo.width, photo.height))
        scale = min(1.0, np.sqrt(self._area / (stored.width * stored.height)))
        picture = prepare(photo.pixels, stored, scale)
        pose = self._map.to_map(cam_from_world)
        drawn = render(self._gaussians, picture.camera, pose, self._gaussians.lights, planes=True)
        seen = picture.valid & (split or self._seen(drawn, picture.camera, pose))
        left = np.arange(picture.camera.width) < picture.camera.width / 2
        fitted, scored = (seen & left, seen & ~left) if split else (seen, seen)
        truth = picture.pixels.astype(np.float32) / 255
        if not scored.any() or truth[scored].std(0).max() < MIN_CONTRAST:
            return None
        goal, weights = (drawn.alpha.new_tensor(a) for a in (truth.transpose(2, 0, 1), fitted))
        colour = over_background(drawn, self._map.background, picture.camera, pose)
        colour = fit_appearance(colour, drawn.alpha, drawn.extra, goal, weights)
        image = colour.clamp(0, 1).permute(1, 2, 0).cpu().numpy()
        psnr = -10 * np.log10(np.square(image - truth)[scored].mean() + 1e-10)
        share = seen.sum() / picture.valid.sum()
        return Fidelity(float(psnr), float(_ssim(image, truth)[scored].mean()), float(share))

    def _seen(self, drawn: Rendering, camera: Camera, pose: Pose) -> Mask:
        """The pixels whose surface, or sky, some keyframe has in plain view."""
        depths = _depths(drawn)[::CELL, ::CELL]
        pixels = CELL * np.indices(depths.shape)[::-1].reshape(2, -1).T + 0.5
        points = pose.inverse().apply(camera.unproject(pixels) * depths.reshape(-1, 1))
        unseen = np.arange(len(points))
        distances = np.linalg.norm(self._views.centres - pose.centre, axis=1)
        for keyframe in np.argsort(distances)[:NEAREST_KEYFRAMES].tolist():
            places, away = self._views[keyframe].project(points[unseen])
            own = self._map.keyframes[keyframe].camera
            inside = (away > 0) & lookup(np.broadcast_to(True, (own.height, own.width)), places)
            if inside.any():
                surface = self._keyframe_depths(keyframe)
                x, y = (places[inside] / (own.width, own.height) * surface.shape[::-1]).T
                inside[inside] = away[inside] < HIDDEN_RATIO * surface[y.astype(int), x.astype(int)]
                unseen = unseen[~inside]
        seen = ~np.isin(np.arange(len(points)), unseen).reshape(depths.shape)
        return seen.repeat(CELL, 0).repeat(CELL, 1)[: camera.height, : camera.width]

    def _draw_keyframe_depths(self, index: int) -> Floats:
        """The farthest round each cell, so that an edge hides nothing beside it."""
        keyframe = self._map.keyframes[index]
        size = max(1, keyframe.camera.width // CELL), max(1, keyframe.camera.height // CELL)
        camera = keyframe.camera.resized(*size)
        drawn = render(self._gaussians, camera, keyframe.cam_from_map, planes=True)
        return np.asarray(cv2.dilate(_depths(drawn), np.ones((3, 3), np.uint8)))


def _depths(drawn: Rendering) -> Floats:
    depths: Tensor = torch.where(drawn.alpha > 0.1, drawn.depth, FAR)
    return depths.cpu().numpy()


def _ssim(a: Floats, b: Floats) -> Floats:
    """At each pixel, in Wang et al.'s Gaussian window."""
    window = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    similarity: Floats = structural_similarity(a, b, data_range=1, full=True, **window)[1]
    return similarity
