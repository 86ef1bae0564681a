"""Listing, viewing and changing maps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from wheresplat import InputError
from wheresplat_service.errors import JsonResponse
from wheresplat_service.http.forms import ViewForm
from wheresplat_service.http.openapi import BINARY, body
from wheresplat_service.http.pictures import encode
from wheresplat_service.http.plan import draw_plan
from wheresplat_service.http.queries import render_view
from wheresplat_service.http.schemas import MapInfo, MapList, Plan
from wheresplat_service.registry import store
from wheresplat_service.service import Service

router = APIRouter(tags=["maps"])


@router.get("/v1/maps", response_model=MapList)
async def list_maps(request: Request) -> JsonResponse:
    registry = Service.of(request).registry
    return JsonResponse({"maps": [registry.describe(entry) for entry in registry.entries.values()]})


@router.get("/v1/maps/{name}", response_model=MapInfo)
async def describe_map(request: Request, name: str) -> JsonResponse:
    registry = Service.of(request).registry
    return JsonResponse(registry.describe(registry.entry(name)))


@router.put(
    "/v1/maps/{name}",
    response_model=MapInfo,
    responses={201: {"model": MapInfo}},
    openapi_extra=body({"application/octet-stream": BINARY}),
)
async def upload_map(request: Request, name: str) -> JsonResponse:
    """Add or replace a map, with the admin key. The old one serves until the new one is proven."""
    service = Service.of(request)
    registry = service.registry
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InputError("send the map as the body itself, not in a form: curl -T FILE")
    old = registry.entries.get(name)
    path = old.file.path if old else store.new_path(service.settings.maps, name)
    with _changing_files():
        async with store.receiving(request.stream(), path) as upload:
            entry = await service.worker.run(lambda: registry.install(name, upload, path))
    return JsonResponse(registry.describe(entry), 200 if old else 201)


@router.delete("/v1/maps/{name}", status_code=204)
async def remove_map(request: Request, name: str) -> None:
    """Stop serving a map and delete its file, with the admin key."""
    service = Service.of(request)
    with _changing_files():
        await service.worker.run(lambda: service.registry.remove(name))


@router.get(
    "/v1/maps/{name}/render",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": BINARY}}},
)
async def render_map(request: Request, name: str, view: Annotated[ViewForm, Query()]) -> Response:
    """The map from any pose, without the camera's distortion."""
    service = Service.of(request)
    picture = await service.worker.answer(
        request, lambda registry: encode(render_view(registry, name, view))
    )
    return Response(picture, media_type="image/jpeg")


@router.get("/v1/maps/{name}/plan", response_model=Plan)
async def plan_of_map(request: Request, name: str) -> JsonResponse:
    """The map from above, and where a position falls on that picture."""
    service = Service.of(request)
    return JsonResponse(
        await service.worker.answer(request, lambda registry: draw_plan(registry.open(name).map))
    )


@contextmanager
def _changing_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HTTPException(507, f"the map's file cannot be changed: {error.strerror}") from None
