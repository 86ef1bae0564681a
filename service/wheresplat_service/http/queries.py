"""A client's question put to the maps, and answered in the client's axes. Runs on the worker."""

from wheresplat import InputError, Localized, Localizer, NotLocalized, Reason
from wheresplat.arrays import Pixels
from wheresplat.localize.atlas import Signature, localize_among
from wheresplat.localize.reply import Reply
from wheresplat.localize.result import Result
from wheresplat_service.http.forms import AnyMapForm, OneMapForm, RigForm, ViewForm
from wheresplat_service.http.pictures import preview
from wheresplat_service.registry.coverage import Fix
from wheresplat_service.registry.registry import Registry
from wheresplat_service.settings import MAX_RENDER_SIDE

NO_MAP = NotLocalized(Reason.UNKNOWN_PLACE, "No map covers this place.", timings_ms={"total": 0.0})


def localize_in(registry: Registry, name: str, form: OneMapForm) -> Reply:
    localizer = registry.open(name)
    return _photo_reply(localizer, form.localize(localizer, form.image), form)


def localize_anywhere(registry: Registry, form: AnyMapForm) -> Reply:
    result: Result = NO_MAP
    gravity = form.client.gravity(form.gravity)
    if signatures := maps_near(registry, form.gps):
        result = localize_among(
            signatures, registry.open, form.image, form.camera, gravity=gravity, mask=form.mask
        )
    if not isinstance(result, Localized):
        return form.reply(result)
    return _photo_reply(registry.open(result.map.name), result, form)


def localize_rig(registry: Registry, name: str, form: RigForm) -> Reply:
    return form.reply(form.localize(registry.open(name), form.image))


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


def _photo_reply(localizer: Localizer, result: Result, form: OneMapForm | AnyMapForm) -> Reply:
    reply = form.reply_in(localizer, result)
    if form.details and isinstance(result, Localized):
        assert reply["status"] == "localized"
        photo, upright_degrees = preview(form.image)
        reply["details"] = {
            "match_pixels": result.match_pixels.round(2).tolist(),
            "match_points": form.convention.swap_world(result.match_points).tolist(),
            "photo": photo,
            "upright_degrees": upright_degrees,
        }
    return reply
