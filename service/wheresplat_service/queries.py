"""A client's question put to the maps, and answered in the client's axes. Runs on the worker."""

from typing import Any

import numpy as np

from wheresplat import InputError, Localized, Localizer, NotLocalized, Pose, Reason, Shot
from wheresplat.arrays import Floats, Pixels
from wheresplat.geometry.conventions import Convention
from wheresplat.localize.atlas import Signature, localize_among
from wheresplat.localize.hints import Prior
from wheresplat.localize.result import Result, placement
from wheresplat_service.coverage import Fix
from wheresplat_service.forms import AnyMapForm, OneMapForm, PhotoForm, QueryForm, RigForm, ViewForm
from wheresplat_service.pictures import preview
from wheresplat_service.registry import Registry
from wheresplat_service.settings import MAX_RENDER_SIDE

Answer = tuple[Result, dict[str, Any]]
NO_MAP = NotLocalized(Reason.UNKNOWN_PLACE, "No map covers this place.", timings_ms={"total": 0.0})


def localize_in(registry: Registry, name: str, form: OneMapForm) -> Answer:
    localizer = registry.open(name)
    if form.tracking_pose:
        _require_metres(localizer, "a tracking pose")
    prior = _prior(form.prior, form.convention)
    result = localizer.localize(
        form.image, form.camera, prior=prior, gravity=_gravity(form), mask=form.mask
    )
    return result, _photo_reply(registry, result, form)


def localize_anywhere(registry: Registry, form: AnyMapForm) -> Answer:
    result: Result = NO_MAP
    if signatures := maps_near(registry, form.gps):
        result = localize_among(
            signatures,
            registry.open,
            form.image,
            form.camera,
            gravity=_gravity(form),
            mask=form.mask,
        )
    return result, _photo_reply(registry, result, form)


def localize_rig(registry: Registry, name: str, form: RigForm) -> Answer:
    count = len(form.image)
    if len(form.rig_pose) != count or len(form.camera) not in (1, count):
        raise InputError(
            f"{count} images need {count} of `rig_pose`, and one `camera` each or one for all; "
            f"got {len(form.rig_pose)} and {len(form.camera)}"
        )
    localizer = registry.open(name)
    _require_metres(localizer, "a rig")
    cameras = form.camera * (count // len(form.camera))
    poses = map(form.convention.from_client, form.rig_pose)
    shots = [Shot(*parts) for parts in zip(form.image, cameras, poses, strict=True)]
    result = localizer.localize_rig(shots, prior=_prior(form.prior, form.convention))
    reply = _reply(result, form)
    if isinstance(result, Localized):
        reply["map_from_rig"] = _map_from_own(result, form.rig_pose[0], form.convention)
    return result, reply


def render_view(registry: Registry, name: str, form: ViewForm) -> Pixels:
    if max(form.camera.width, form.camera.height) > MAX_RENDER_SIDE:
        raise InputError(f"a render has at most {MAX_RENDER_SIDE} pixels a side")
    return registry.open(name).render(form.camera, form.convention.from_client(form.pose))


def maps_near(registry: Registry, fix: Fix | None) -> dict[str, Signature]:
    """A map that is not georeferenced could be anywhere, so no fix rules it out."""
    return {
        name: entry.signature
        for name, entry in registry.loaded_first()
        if fix is None or entry.coverage is None or entry.coverage.admits(fix)
    }


def _reply(result: Result, form: QueryForm) -> dict[str, Any]:
    reply, axes = result.to_dict(), form.convention
    if isinstance(result, Localized):
        reply |= placement(axes.to_client(result.cam_from_world))
        reply["covariance"] = axes.covariance_to_client(result.covariance).tolist()
        reply["convention"] = axes.value
    elif result.candidates:
        reply["candidates"] = [placement(axes.to_client(pose)) for pose in result.candidates]
    if form.timestamp is not None:
        reply["timestamp"] = form.timestamp
    return reply


def _photo_reply(registry: Registry, result: Result, form: PhotoForm) -> dict[str, Any]:
    reply, axes = _reply(result, form), form.convention
    if not isinstance(result, Localized):
        return reply
    localizer = registry.open(result.map.name)
    if form.tracking_pose:
        _require_metres(localizer, "a tracking pose")
        reply["map_from_tracking"] = _map_from_own(result, form.tracking_pose, axes)
    if form.pixels is not None:
        points = axes.swap_world(localizer.lift(result.camera, result.cam_from_world, form.pixels))
        reply["points"] = [_vector(point) if np.isfinite(point).all() else None for point in points]
    if form.details:
        reply["details"] = {
            "match_pixels": result.match_pixels.round(2).tolist(),
            "match_points": axes.swap_world(result.match_points).tolist(),
            **preview(form.image),
        }
    return reply


def _map_from_own(result: Localized, own_from_cam: Pose, axes: Convention) -> dict[str, Any]:
    return placement(axes.to_client(result.cam_from_world) @ own_from_cam.inverse())


def _require_metres(localizer: Localizer, what: str) -> None:
    if localizer.map.units != "metres":
        raise InputError(
            f"{what} needs a metric map, and the units of {localizer.map.name!r} are arbitrary"
        )


def _prior(prior: Prior | None, axes: Convention) -> Floats | None:
    return None if prior is None else np.append(axes.swap_world(prior.centre), prior.radius)


def _gravity(form: PhotoForm) -> Floats | None:
    return None if form.gravity is None else form.convention.opencv_from_camera @ form.gravity


def _vector(point: Floats) -> dict[str, float]:
    return dict(zip("xyz", point.tolist(), strict=True))
