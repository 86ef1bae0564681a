"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles

from wheresplat_service import errors
from wheresplat_service.http.middleware import AccessMiddleware
from wheresplat_service.http.openapi import complete
from wheresplat_service.http.routes import geopose, localize, maps, operation
from wheresplat_service.service import Service


def create_app(service: Service) -> FastAPI:
    settings = service.settings
    app = FastAPI(
        title="wheresplat",
        summary="A photo in, its camera's pose out.",
        version=version("wheresplat"),
        lifespan=service.running,
        redoc_url=None,
        redirect_slashes=False,
        default_response_class=errors.JsonResponse,
        exception_handlers=dict.fromkeys(errors.EXPECTED, errors.handle),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for routes in (localize, maps, geopose, operation):
        app.include_router(routes.router)
    app.mount("/page", StaticFiles(directory=operation.PAGE))
    complete(app.openapi())
    app.add_middleware(AccessMiddleware, service=service)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-API-Key", "Content-Type"],
            expose_headers=["Retry-After"],
        )
    return app
