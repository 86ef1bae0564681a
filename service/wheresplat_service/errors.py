"""Every failure is answered with {"status": "error", "message": ...}."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from wheresplat.errors import InputError
from wheresplat.localize.reply import ErrorReply
from wheresplat.localize.request import first_mistake

CLIENT_GONE = 499  # for logs and metrics; nobody is there to read it
RETRY_AFTER_S = 1
EXPECTED = (HTTPException, InputError, ValidationError, RequestValidationError, ClientDisconnect)


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        # Escaped to ASCII, since a client's text need not be valid Unicode.
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


def unavailable(message: str) -> HTTPException:
    return HTTPException(503, message, {"Retry-After": str(RETRY_AFTER_S)})


def error_reply(error: Exception, extra: Mapping[str, Any] | None = None) -> JsonResponse:
    status, headers = 400, None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, ValidationError | RequestValidationError):
        message = first_mistake(error.errors())
    elif isinstance(error, ClientDisconnect):
        status, message = CLIENT_GONE, "the client has gone"
    elif isinstance(error, InputError):
        message = str(error)
    else:
        status, message = 500, "the server failed; its log has the cause"
    reply: ErrorReply = {"status": "error", "message": message}
    return JsonResponse({**reply, **(extra or {})}, status, headers)


async def handle(_: Request, error: Exception) -> JsonResponse:
    return error_reply(error)
