"""A client's question put to the maps, and answered in the client's axes. Runs on the worker."""

from typing import Any

import numpy as np

from wheresplat import Client, InputError, Localized, NotLocalized, Reason, Shot
from wheresplat.arrays import Floats, Pixels
from wheresplat.localize.atlas import Signature, localize_among
from wheresplat.localize.hints import Prior
from wheresplat.localize.result import Result, vector
from wheresplat_service.http.forms import (
    AnyMapForm,
    OneMapForm,
    PhotoForm,
    QueryForm,
    RigForm,
    ViewForm,
)
from wheresplat_service.http.pictures import preview
from wheresplat_service.registry.coverage import Fix
from wheresplat_service.registry.registry import Registry
from wheresplat_service.settings import MAX_RENDER_SIDE

Answer = tuple[Result, dict[str, Any]]
NO_MAP = NotLocalized(Reason.UNKNOWN_PLACE, "No map covers this place.", timings_ms={"total": 0.0})


def localize_in(registry: Registry, name: str, form: OneMapForm) -> Answer:
    localizer, client = registry.open(name), _client(form)
    client.check_units(name, localizer.map.units)
    prior, gravity = _prior(form.prior, client), client.gravity(form.gravity)
    result = localizer.localize(
        form.image, form.camera, prior=prior, gravity=gravity, mask=form.mask
    )
    return result, _photo_reply(registry, result, form)


def localize_anywhere(registry: Registry, form: AnyMapForm) -> Answer:
    result: Result = NO_MAP
    gravity = _client(form).gravity(form.gravity)
    if signatures := maps_near(registry, form.gps):
        result = localize_among(
            signatures,
            registry.open,
            form.image,
            form.camera,
            gravity=gravity,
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
    client = Client(form.convention, tracking_pose=form.rig_pose[0])
    client.check_units(name, localizer.map.units)
    cameras = form.camera * (count // len(form.camera))
    poses = map(form.convention.from_client, form.rig_pose)
    shots = [Shot(*parts) for parts in zip(form.image, cameras, poses, strict=True)]
    result = localizer.localize_rig(shots, prior=_prior(form.prior, client))
    reply = _reply(result, form, client)
    if isinstance(result, Localized):
        reply["map_from_rig"] = reply.pop("map_from_tracking")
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


def _client(form: PhotoForm) -> Client:
    return Client(form.convention, tracking_pose=form.tracking_pose, anchors=form.anchors)


def _reply(result: Result, form: QueryForm, client: Client) -> dict[str, Any]:
    reply = client.reply(result)
    if form.timestamp is not None:
        reply["timestamp"] = form.timestamp
    return reply


def _photo_reply(registry: Registry, result: Result, form: PhotoForm) -> dict[str, Any]:
    reply, axes = _reply(result, form, _client(form)), form.convention
    if not isinstance(result, Localized):
        return reply
    localizer = registry.open(result.map.name)
    if form.pixels is not None:
        points = axes.swap_world(localizer.lift(result.camera, result.cam_from_world, form.pixels))
        reply["points"] = [vector(point) if np.isfinite(point).all() else None for point in points]
    if form.details:
        reply["details"] = {
            "match_pixels": result.match_pixels.round(2).tolist(),
            "match_points": axes.swap_world(result.match_points).tolist(),
            **preview(form.image),
        }
    return reply


def _prior(prior: Prior | None, client: Client) -> Floats | None:
    return None if prior is None else client.prior([*prior.centre, prior.radius])
