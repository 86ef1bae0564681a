"""What differs between photos of one place: exposure and, if the light varies, lights, the sky's
colours and passers-by. After Splatfacto-W."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import map_coordinates
from torch import Tensor

from wheresplat.geometry import Pose
from wheresplat.geometry.picture import reduce
from wheresplat.splats import Gaussians, Rendering
from wheresplat.splats.harmonics import brightened, shade
from wheresplat.splats.lighting import draw_sky
from wheresplat_mapping.training.guides import MEASURED
from wheresplat_mapping.training.targets import Target
from wheresplat_mapping.triangulation.geometry import Geometry

LIGHTS = 8
RATE = 1e-2
SKY_RATE = 8e-2
FIRST_CODE = 0.3  # a deviation: at zero, neither a code nor a Gaussian's lights would learn
PROBE_CELL = 8  # px, over which a track's brightness is taken
TRANSIENT_CELL = 8  # px
TRANSIENT_ERROR = 3.0  # times the capture's usual error
MAX_TRANSIENT_SHARE = 0.4


def light_variation(geometry: Geometry) -> float:
    """By what median share a track's brightness changes between photos, beyond their exposure."""
    tracks, photos = geometry.tracks, geometry.views.photos
    logs = np.empty(len(tracks.tracks))
    rows_by_view = tracks.rows_by_view(len(photos))
    for view, rows in enumerate(rows_by_view):
        grey = reduce(photos.grey(view).pixels, PROBE_CELL)
        places = tracks.pixels[rows, ::-1].T / PROBE_CELL - 0.5
        logs[rows] = np.log(map_coordinates(grey, places, float, 1, "nearest") + 10)
    exposures, counts = np.zeros(len(photos)), np.bincount(tracks.tracks)
    for _ in range(5):
        levelled = logs - exposures[tracks.views]
        changes = levelled - (np.bincount(tracks.tracks, levelled) / counts)[tracks.tracks]
        exposures += [np.median(changes[rows]) if len(rows) else 0 for rows in rows_by_view]
    # A short track's mean follows its own observations, which hides part of the change.
    lengths = counts[tracks.tracks]  # at a block's border, some are 1
    changes = np.abs(changes) * np.sqrt(lengths / (lengths - 1).clip(1))
    return float(np.median(changes[lengths > 1])) if (lengths > 1).any() else 0.0


class Appearance:
    """Each view's gain and bias, its code for the Gaussians' `lights`, and its sky."""

    def __init__(self, sky_shares: Tensor, seeds: Gaussians, generator: torch.Generator) -> None:
        """`sky_shares` is the share of each view that is sky."""
        views, self._sky_shares = len(sky_shares), sky_shares
        device, lights = seeds.means.device, seeds.lights.shape[1]
        codes = FIRST_CODE * torch.randn(views, 1, lights, generator=generator)
        looks = F.pad(codes.expand(-1, 3, -1), (2, 0))
        self._looks = [look.to(device, copy=True).requires_grad_() for look in looks]
        # Over black, dark detail would be drawn with holes.
        self._backdrop = seeds.harmonics[:, :1].detach().mean(0)
        plain = F.pad(self._backdrop, (0, 0, 0, 8))
        skies = [plain.clone().requires_grad_() for _ in range(views if lights else 1)]
        self._skies = skies if lights else skies * views  # steady light has one sky
        self._has_sky = bool(sky_shares.any())
        self._optimizer = torch.optim.Adam(self._looks, RATE, (0.5, 0.99), fused=True)
        self._optimizer.add_param_group({"params": skies, "lr": SKY_RATE if lights else RATE})
        self._varied, self._usual_error = lights > 0, torch.ones((), device=device)

    def colour(self, view: int, drawn: Rendering, target: Target, pose: Pose) -> Tensor:
        """The render as this view would have seen it. Its lights follow the marker in `extra`."""
        look = self._looks[view]
        gain, bias = 1 + look[:, 0, None, None], look[:, 1, None, None]
        if not self._varied:
            behind = shade(self._backdrop[None], self._backdrop).view(3, 1, 1)
            if self._has_sky:
                behind = draw_sky(self._skies[view], target.camera, pose)
            return torch.addcmul(bias, drawn.colour.addcmul(behind, 1 - drawn.alpha), gain)
        code = look[:, 2:] - self._mean_look()[:, 2:]  # so that no code is the mean appearance
        gain = gain + torch.tensordot(code, drawn.extra[1:], 1)
        sky = draw_sky(self._skies[view], target.camera, pose)
        return torch.lerp(sky, bias, drawn.alpha).addcmul(drawn.colour, gain)

    @torch.no_grad()
    def without_transients(self, colour: Tensor, target: Target) -> Target:
        """Ignore the regions that fit far worse than is usual: people, cars, scaffolding."""
        if not self._varied:
            return target
        planes = torch.stack([(colour - target.photo).abs().mean(0) * target.valid, target.sky])
        planes = F.avg_pool2d(planes[None], TRANSIENT_CELL, ceil_mode=True)
        errors, sky = F.avg_pool2d(planes, 3, 1, 1, count_include_pad=False).split(1, 1)
        usual = errors.where(sky < 0.1, torch.nan).nanmedian()
        self._usual_error.lerp_(usual.where(usual > 0, self._usual_error), 0.05)
        limit = errors.quantile(1 - MAX_TRANSIENT_SHARE)
        kept = errors <= limit.maximum(TRANSIENT_ERROR * self._usual_error)
        kept = F.interpolate(kept.float(), target.valid.shape, mode="bilinear")[0, 0]
        lasting = target.sky.maximum(target.certainty > MEASURED)  # other photos saw it too
        return replace(target, valid=target.valid * kept.maximum(lasting))

    def step(self) -> None:
        self._optimizer.step()
        self._optimizer.zero_grad()

    def exposed(self, harmonics: Tensor) -> Tensor:
        """Only the photos' exposures relative to each other are learned; take on their mean."""
        gain, bias = self._mean_look().cpu().T[:2]
        return brightened(harmonics, 1 + gain[None], bias)

    def background(self) -> Tensor:
        """The mean sky of the views, by the share of each that is sky; else one plain colour."""
        if not self._has_sky:
            return F.pad(self.exposed(self._backdrop[None].cpu())[0], (0, 0, 0, 8))
        skies = torch.stack(self._skies).detach().cpu()
        if not self._varied:
            return self.exposed(skies[:1])[0]
        return (skies * self._sky_shares[:, None, None]).sum(0) / self._sky_shares.sum()

    def _mean_look(self) -> Tensor:
        return torch.stack([look.detach() for look in self._looks]).mean(0)
