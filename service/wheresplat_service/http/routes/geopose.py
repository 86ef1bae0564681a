"""The route that OSCP and OpenVPS clients call."""

from codecs import BOM_UTF8

from fastapi import APIRouter, Request

from wheresplat_service.errors import EXPECTED, JsonResponse, error_reply
from wheresplat_service.http import geopose
from wheresplat_service.http.geopose import GeoPoseRequest, GeoPoseResponse
from wheresplat_service.http.openapi import json_body
from wheresplat_service.http.routes.localize import record
from wheresplat_service.service import Service

router = APIRouter(tags=["localize"])


@router.post("/localize/geopose", include_in_schema=False)
@router.post("/geopose", response_model=GeoPoseResponse, openapi_extra=json_body(GeoPoseRequest))
async def localize_on_earth(request: Request) -> JsonResponse:
    """The OSCP GeoPose protocol, version 2, over the georeferenced maps. No pose is a 404."""
    service, body = Service.of(request), (await request.body()).removeprefix(BOM_UTF8)
    echo = geopose.read_echo(body)
    try:
        geopose.check_version(request.headers.get("accept", ""))
        sent = GeoPoseRequest.model_validate_json(body)
        offset = service.settings.geoid_height
        reply, found = await service.worker.answer(
            request, lambda registry: geopose.locate(registry, sent, offset)
        )
    except EXPECTED as error:
        return error_reply(error, echo)
    record(request, reply)
    return JsonResponse({**echo, **(found or reply)}, 200 if found else 404)
