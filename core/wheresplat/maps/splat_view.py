"""What a map's splat shows from one pose, and where that can be believed."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Mask, Pixels
from wheresplat.geometry import Camera, Pose
from wheresplat.maps.parts import MapParts
from wheresplat.splats import render
from wheresplat.splats.culling import ALL_UP_TO, Culler
from wheresplat.splats.lighting import fit_appearance, over_background

LUMA = (0.299, 0.587, 0.114)
MIN_ALPHA = 0.8  # of a pixel that has a depth
MIN_TRUST = 0.5  # of one whose depth is believed
HIDDEN_RATIO = 1.15  # a point this far behind the rendered surface is hidden
MAX_DEPTH_SPREAD = 0.1  # round a pixel that lies on one surface, as a share of its depth


def trust_of(site: MapParts) -> Tensor:
    """An older map has no record of it, and all of its Gaussians are believed."""
    return torch.ones(len(site.gaussians)) if site.trust is None else site.trust


class Splat:
    """A map's Gaussians and their trust, on a device."""

    def __init__(self, site: MapParts, device: torch.device, all_up_to: int = ALL_UP_TO) -> None:
        self.culler, self.background = Culler(site.gaussians, device, all_up_to), site.background
        self.trust = trust_of(site).to(device)


class SplatView:
    """`seen` are points in view, as the culler takes them. `reach` is how many px round a pixel
    must lie on one surface with it."""

    def __init__(
        self, splat: Splat, camera: Camera, pose: Pose, seen: Floats | None = None, reach: int = 4
    ) -> None:
        self.camera, self.pose, self._splat = camera, pose, splat
        self._probes = np.array([-reach, 0, reach])
        rows = splat.culler.rows(camera, pose, seen)
        gaussians = splat.culler.gaussians[rows]
        extra = torch.cat([splat.trust[rows][:, None], gaussians.lights], 1)
        self._drawn = drawn = render(gaussians, camera, pose, extra, planes=True)
        solid = drawn.alpha > MIN_ALPHA
        self.depths: Floats = (drawn.depth * solid).cpu().numpy()  # (H, W); 0 for none
        self.trusted: Mask = (solid & (drawn.extra[0] > MIN_TRUST * drawn.alpha)).cpu().numpy()

    @cached_property
    def grey(self) -> Pixels:
        """In the mean light of the mapping photos."""
        return _eight_bit(self._luma())

    def lit_like(self, photo: Pixels, valid: Mask) -> Pixels:
        grey, alpha, lights = self._luma(), self._drawn.alpha, self._drawn.extra[1:]
        if len(lights):
            weights, seen = alpha * grey.new_tensor(valid), grey.new_tensor(photo) / 255
            grey = fit_appearance(grey, alpha, lights, seen[None], weights)
        return _eight_bit(grey)

    def lift(self, pixels: Floats) -> tuple[Floats, Mask]:
        """The points at (N, 2) pixels, and which of them lie on a surface, away from its edge."""
        depths = self._around(self.depths, pixels)
        smooth = np.ptp(depths, axis=1) < MAX_DEPTH_SPREAD * depths.min(1)
        return self.pose.inverse().apply(self.camera.unproject(pixels) * depths[:, 4:5]), smooth

    def hides(self, points: Floats) -> Mask:
        local = self.pose.apply(points)
        surface = self._around(self.depths * self.trusted, self.camera.project(local)).max(1)
        hidden: Mask = (surface > 0) & (local[:, 2] > HIDDEN_RATIO * surface)
        return hidden

    def _luma(self) -> Tensor:
        colour = over_background(self._drawn, self._splat.background, self.camera, self.pose)
        return (colour.new_tensor(LUMA)[:, None, None] * colour).sum(0, keepdim=True)

    def _around(self, depths: Floats, pixels: Floats) -> Floats:
        """(N, 9) depths on a 3x3 grid round each pixel."""
        height, width = self.depths.shape
        x = (pixels[:, 0, None, None].astype(int) + self._probes).clip(0, width - 1)
        y = (pixels[:, 1, None, None].astype(int) + self._probes[:, None]).clip(0, height - 1)
        return np.reshape(depths[y, x], (-1, 9))


def _eight_bit(grey: Tensor) -> Pixels:
    return (255 * grey[0]).clamp(0, 255).round().byte().cpu().numpy()
