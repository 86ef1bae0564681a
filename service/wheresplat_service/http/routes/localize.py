"""Photos in, poses out."""

from fastapi import APIRouter, Request

from wheresplat.localize.reply import Reply
from wheresplat_service.errors import JsonResponse
from wheresplat_service.http import queries
from wheresplat_service.http.forms import AnyMapForm, OneMapForm, RigForm, read_form
from wheresplat_service.http.openapi import form_body
from wheresplat_service.service import Service
from wheresplat_service.worker import Job

router = APIRouter(tags=["localize"])


@router.post(
    "/v1/maps/{name}/localize", response_model=Reply, openapi_extra=form_body(OneMapForm, raw=True)
)
async def localize(request: Request, name: str) -> JsonResponse:
    """The pose of a photo in this map. "Not localized" is an answer, and is also 200."""
    Service.of(request).registry.entry(name)
    form = await read_form(request, OneMapForm)
    return await _ask(request, lambda registry: queries.localize_in(registry, name, form))


@router.post("/v1/localize", response_model=Reply, openapi_extra=form_body(AnyMapForm, raw=True))
async def localize_anywhere(request: Request) -> JsonResponse:
    """Which map a photo is in, and its pose there."""
    form = await read_form(request, AnyMapForm)
    return await _ask(request, lambda registry: queries.localize_anywhere(registry, form))


@router.post("/v1/maps/{name}/localize-rig", response_model=Reply, openapi_extra=form_body(RigForm))
async def localize_rig(request: Request, name: str) -> JsonResponse:
    """A rig's photos, or one camera's tracked frames, solved as one. The pose is the first's."""
    Service.of(request).registry.entry(name)
    form = await read_form(request, RigForm)
    return await _ask(request, lambda registry: queries.localize_rig(registry, name, form))


async def _ask(request: Request, query: Job[Reply]) -> JsonResponse:
    reply = await Service.of(request).worker.answer(request, query)
    record(request, reply)
    return JsonResponse(reply)


def record(request: Request, reply: Reply) -> None:
    """Note a query's outcome in the metrics and the log."""
    outcome = "localized" if reply["status"] == "localized" else reply["reason"]
    name = (
        reply["map"]["name"] if reply["status"] == "localized" else request.path_params.get("name")
    )
    Service.of(request).metrics.record(outcome, reply["timings_ms"])
    request.scope["logged"] = {"outcome": outcome, "map": name}
