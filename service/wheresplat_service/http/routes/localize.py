"""Photos in, poses out."""

from typing import Any

from fastapi import APIRouter, Request

from wheresplat_service.errors import Reply
from wheresplat_service.http import queries
from wheresplat_service.http.forms import AnyMapForm, OneMapForm, RigForm, read_form
from wheresplat_service.http.openapi import form_body
from wheresplat_service.http.schemas import Localized, NotLocalized
from wheresplat_service.service import Service
from wheresplat_service.worker import Job

ANSWER = Localized | NotLocalized
router = APIRouter(tags=["localize"])


@router.post(
    "/v1/maps/{name}/localize", response_model=ANSWER, openapi_extra=form_body(OneMapForm, raw=True)
)
async def localize(request: Request, name: str) -> Reply:
    """The pose of a photo in this map. "Not localized" is an answer, and is also 200."""
    Service.of(request).registry.entry(name)
    form = await read_form(request, OneMapForm)
    return Reply(await ask(request, lambda registry: queries.localize_in(registry, name, form)))


@router.post("/v1/localize", response_model=ANSWER, openapi_extra=form_body(AnyMapForm, raw=True))
async def localize_anywhere(request: Request) -> Reply:
    """Which map a photo is in, and its pose there."""
    form = await read_form(request, AnyMapForm)
    return Reply(await ask(request, lambda registry: queries.localize_anywhere(registry, form)))


@router.post(
    "/v1/maps/{name}/localize-rig", response_model=ANSWER, openapi_extra=form_body(RigForm)
)
async def localize_rig(request: Request, name: str) -> Reply:
    """A rig's photos, or one camera's tracked frames, solved as one. The pose is the first's."""
    Service.of(request).registry.entry(name)
    form = await read_form(request, RigForm)
    return Reply(await ask(request, lambda registry: queries.localize_rig(registry, name, form)))


async def ask(request: Request, query: Job[queries.Answer]) -> dict[str, Any]:
    """Queue a query, and note its outcome in the metrics and the log."""
    service = Service.of(request)
    result, reply = await service.worker.answer(request, query)
    service.metrics.record(result)
    site = getattr(result, "map", None)
    request.scope["logged"] = {
        "outcome": getattr(result, "reason", "localized"),
        "map": site.name if site else request.path_params.get("name"),
    }
    return reply
