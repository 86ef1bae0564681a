"""What every request passes before its body is read: keys and limits. Also the access log."""

import asyncio
import contextlib
import logging
import secrets
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wheresplat.io.network import names_loopback
from wheresplat_service.errors import error_reply, unavailable
from wheresplat_service.logs import log
from wheresplat_service.service import Service
from wheresplat_service.settings import LINGER_S, MAX_MAP_BYTES, Settings

PROBES = ("/healthz", "/readyz")
PUBLIC = (*PROBES, "/", "/docs", "/openapi.json")  # and /page/: none reveals anything of a map
CHANGES = ("PUT", "DELETE")


class AccessMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, settings = time.perf_counter(), 0, self._service.settings
        upload = scope["method"] == "PUT"  # a map, which goes to disk as it arrives
        limit = MAX_MAP_BYTES if upload else settings.max_body_bytes
        received, held, more = 0, 0, True

        async def receive_limited() -> Message:
            nonlocal received, held, more
            try:
                async with asyncio.timeout(settings.body_pause_s if more else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the body stopped arriving") from None
            size, more = len(message.get("body", b"")), message.get("more_body", False)
            received += size
            _check_size(received, limit)
            if size and not upload:
                if self._held_bytes + size > settings.max_held_bytes:
                    self._service.metrics.rejected.inc()
                    raise unavailable("the server is receiving too much at once; try again")
                held += size
                self._held_bytes += size
            return message

        async def send_noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cache-Control"] = "no-store"
            elif more and status >= 400 and _closes(scope):
                # Closing on an unread body resets the connection, and the reply is lost.
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(LINGER_S):
                        while (await receive()).get("more_body"):
                            pass
                message = {"type": "http.response.body"}
            await send(message)

        try:
            headers = Headers(scope=scope)
            _authorize(scope, headers, settings)
            _check_size(int(headers.get("content-length", 0)), limit)
            if scope["method"] == "POST":
                self._service.worker.check_room()
            await self._app(scope, receive_limited, send_noting)
        except Exception as error:
            if not isinstance(error, HTTPException):
                log("request failed", logging.ERROR, trace=True)
            if not status:
                await error_reply(error)(scope, receive, send_noting)
        finally:
            self._held_bytes -= held
            self._record(scope, status, time.perf_counter() - start)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, since a path or a query string may hold anything, a key included.
        route = getattr(scope.get("route"), "path", "none")
        self._service.metrics.requests.labels(route, status).inc()
        self._service.metrics.request_seconds.labels(route).observe(seconds)
        if route not in (*PROBES, "/metrics"):
            fields = {"method": scope["method"], "route": route, "status": status}
            log("request", ms=round(1000 * seconds, 1), **fields, **scope.get("logged", {}))


def _closes(scope: Scope) -> bool:
    asked = Headers(scope=scope).get("connection", "").lower()
    return scope["http_version"] == "1.0" or asked == "close"


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the body is too large: the limit is {limit // 10**6} MB")


def _authorize(scope: Scope, headers: Headers, settings: Settings) -> None:
    method, path = scope["method"], scope["path"]
    if method in ("GET", "HEAD") and (path in PUBLIC or path.startswith("/page/")):
        return
    scheme, _, token = headers.get("authorization", "").partition(" ")
    sent = (token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")).encode()
    is_client, is_admin = (
        key is not None and secrets.compare_digest(sent, key.encode())
        for key in (settings.api_key, settings.admin_key)
    )
    if is_admin:
        return
    if method in CHANGES:
        if settings.admin_key is None:
            raise HTTPException(403, "maps cannot be changed: the server has no admin key")
        if is_client:
            raise HTTPException(403, "changing maps takes the admin key, not the API key")
        raise _needs("the admin key")
    if settings.api_key is not None:
        if not is_client:
            raise _needs("the API key")
    elif not settings.allow_no_key and not names_loopback(headers.get("host", "localhost")):
        # Otherwise any web site could read the maps, by pointing its own name at 127.0.0.1.
        raise HTTPException(
            403, "with no API key, the server answers only as localhost: set one, or --allow-no-key"
        )


def _needs(what: str) -> HTTPException:
    message = f"send {what} as 'Authorization: Bearer KEY'"
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
