"""Health, metrics and the web page."""

from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from wheresplat_service.errors import JsonResponse, unavailable
from wheresplat_service.http.schemas import Health
from wheresplat_service.service import Service

PAGE = Path(__file__).parents[2] / "page"
POLICY = "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'"

router = APIRouter(tags=["operation"])


@router.get("/healthz", response_model=Health)
async def health() -> JsonResponse:
    """The process is alive."""
    return JsonResponse({"status": "ok"})


@router.get("/readyz", response_model=Health)
async def readiness(request: Request) -> JsonResponse:
    """There is a map, and a real query has been answered."""
    if obstacle := Service.of(request).obstacle:
        raise unavailable(obstacle)
    return JsonResponse({"status": "ready"})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> PlainTextResponse:
    """In Prometheus's text format."""
    text = generate_latest(Service.of(request).metrics.registry)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
async def page() -> HTMLResponse:
    text = (PAGE / "index.html").read_bytes()
    return HTMLResponse(text, headers={"Content-Security-Policy": POLICY})
