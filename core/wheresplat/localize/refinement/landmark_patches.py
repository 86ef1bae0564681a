"""Templates of the landmarks in view, warped from real photos: sharper than any render."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from wheresplat.geometry.picture import reduce
from wheresplat.geometry.viewpoints import Viewpoints
from wheresplat.io.photos import decode_photo
from wheresplat.localize.pose.fit import Estimate
from wheresplat.localize.refinement.observations import Sightings
from wheresplat.localize.refinement.patch_set import PatchSet
from wheresplat.maps.map import Map
from wheresplat.patches import Placement, cut_templates, stack_images

CACHED_IMAGES = 512


class LandmarkPatches:
    def __init__(self, site: Map, keyframes: Viewpoints, device: torch.device) -> None:
        self._map, self._keyframes, self._device = site, keyframes, device
        self._image = lru_cache(CACHED_IMAGES)(partial(_decode, site, device))

    def cut(self, sightings: Sightings, estimate: Estimate, reduction: int) -> PatchSet:
        site, rows = self._map, sightings.observations.T  # (2, N)
        points = site.points[sightings.landmarks] + sightings.offsets
        normals, keyframes = (
            site.landmarks.normals[sightings.landmarks],
            site.observations.keyframes[rows],
        )
        query = Viewpoints.of([estimate.camera], [estimate.cam_from_map])[0]
        warps = self._keyframes[keyframes].projection_jacobian(points) @ query.surface_jacobian(
            points, normals
        )
        used, slots = np.unique(keyframes.ravel(), return_inverse=True)
        stack = stack_images([self._image(keyframe, reduction) for keyframe in used.tolist()])
        pixels = site.observations.pixels[rows.ravel()] / reduction
        at = Placement.of(pixels, self._device, slots, warps.reshape(-1, 2, 2))
        first, second = cut_templates(stack, at).chunk(2)
        templates = first.lerp(second, first.new_tensor(sightings.shares)[:, None, None])
        rate = query.projection_jacobian(points)
        covariances = rate @ site.landmarks.covariances[sightings.landmarks] @ rate.mT
        return PatchSet(templates, points, covariances, reduction)


def _decode(site: Map, device: torch.device, keyframe: int, reduction: int) -> Tensor:
    photo = decode_photo(site.keyframes[keyframe].jpeg, colour=False)
    return torch.from_numpy(reduce(photo.pixels, reduction)).to(device)
