"""Joining a second map onto a first, which stays as it is."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree

from wheresplat.geometry import Similarity
from wheresplat.maps.map import Map
from wheresplat.maps.parts import Landmarks, Observations, RenderedDescriptors
from wheresplat.maps.splat_view import trust_of
from wheresplat.splats import Gaussians
from wheresplat_mapping.frames.gaussians import move_gaussians

SOLID_OPACITY = 0.3
COVER_DEVIATIONS = 2.0  # a new Gaussian this near an old solid one would only blur it
INVISIBLE_LOGIT = -10.0


def merge_maps(old: Map, new: Map, old_from_new: Similarity) -> Map:
    """`old_from_new`, between the maps' own frames, scales and shifts but does not rotate."""
    moved = move_gaussians(new.gaussians, old_from_new)
    # Where the old splat has a surface, only the new key Gaussians stay, and they are not drawn.
    covered = _covered(moved, old.gaussians)
    kept = ~covered
    kept[new.landmarks.gaussians] = True
    moved = replace(
        moved, opacity_logits=moved.opacity_logits.masked_fill(covered, INVISIBLE_LOGIT)
    )
    added = replace(
        new.landmarks,
        gaussians=(kept.cumsum(0) - 1).numpy()[new.landmarks.gaussians] + len(old.gaussians),
        covariances=new.landmarks.covariances * old_from_new.scale**2,
        owners=new.landmarks.owners + len(old.points),
    )
    seen = replace(
        new.observations,
        landmarks=new.observations.landmarks + len(old.points),
        keyframes=new.observations.keyframes + len(old.keyframes),
    )
    prefix = _free_prefix(old, new)
    keyframes = (
        replace(k, name=prefix + k.name, cam_from_map=old_from_new.move_camera(k.cam_from_map))
        for k in new.keyframes
    )
    left_out = {prefix + name: why for name, why in new.record["left_out"].items()}
    size = max(old.gaussians.harmonics.shape[1], moved.harmonics.shape[1])
    # An older map may have no field, and half of one would be no use.
    fields = None if old.field is None or new.field is None else [old.field, new.field[kept]]
    return replace(
        old,
        field=torch.cat(fields) if fields else None,
        trust=torch.cat([trust_of(old), trust_of(new)[kept]]),
        rendered=_joined_renders(old, new),
        decoder=None,
        gaussians=old.gaussians.with_harmonics(size) + moved[kept].with_harmonics(size),
        landmarks=Landmarks(*_joined(old.landmarks, added)),
        observations=Observations(*_joined(old.observations, seen)),
        keyframes=(*old.keyframes, *keyframes),
        record={**old.record, "left_out": {**old.record.get("left_out", {}), **left_out}},
    )


def _covered(new: Gaussians, old: Gaussians) -> torch.Tensor:
    solid = old[old.opacity_logits.sigmoid() > SOLID_OPACITY]
    distances, nearest = KDTree(solid.means.numpy()).query(new.means.numpy())
    sizes = np.append(solid.log_scales.median(1).values.exp().numpy(), 0)  # for "none near"
    own = new.log_scales.median(1).values.exp().numpy()
    return torch.from_numpy(distances < COVER_DEVIATIONS * (sizes[nearest] + own))


def _joined(first: object, second: object) -> list[NDArray[Any]]:
    return [
        np.concatenate(pair)
        for pair in zip(vars(first).values(), vars(second).values(), strict=True)
    ]


def _joined_renders(old: Map, new: Map) -> RenderedDescriptors | None:
    added = new.rendered and replace(new.rendered, owners=new.rendered.owners + len(old.points))
    if old.rendered and added:
        return RenderedDescriptors(*_joined(old.rendered, added))
    return old.rendered or added


def _free_prefix(old: Map, new: Map) -> str:
    """Cameras reuse file names, and a keyframe's name must stay its own."""
    taken = {keyframe.name for keyframe in old.keyframes}
    prefixes = itertools.chain([""], (f"visit-{n}/" for n in itertools.count(2)))
    return next(p for p in prefixes if taken.isdisjoint(p + k.name for k in new.keyframes))
