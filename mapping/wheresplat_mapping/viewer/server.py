"""A viser server that keeps the map private."""

import contextlib
import io
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
from websockets.asyncio import server as websockets
from websockets.http11 import Request, Response

from wheresplat.io.network import is_loopback, listen, listener_url, names_loopback


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any client may ask for this, and viser would open a tunnel to the internet."""


def start_server(host: str, port: int, label: str) -> tuple[viser.ViserServer, str]:
    """Also gives its URL.

    viser lets any web page connect, and hangs on an address that it cannot bind. It has no hook
    for either, so its call to `websockets` gets our socket and our check.
    """
    listener, serve = listen(host, port), websockets.serve

    def guarded(handler: Any, *_: Any, process_request: Callable[..., Any], **options: Any) -> Any:
        def check(connection: websockets.ServerConnection, request: Request) -> Response | None:
            if not _is_own_page(request, is_loopback(host)):
                return connection.respond(HTTPStatus.FORBIDDEN, "Open the viewer's own address.\n")
            response: Response | None = process_request(connection, request)
            return response

        return serve(handler, sock=listener, process_request=check, **options)

    with patch.object(websockets, "serve", guarded), contextlib.redirect_stdout(io.StringIO()):
        server = _Server(host=host, port=port, label=label, verbose=False)
    server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
    return server, listener_url(listener)


def _is_own_page(request: Request, local: bool) -> bool:
    """A hostile page gives itself away by its origin, or by a host name that it pointed here."""
    host = request.headers.get("Host", "")
    origin = request.headers.get("Origin", f"//{host}")
    return origin.partition("//")[2] == host and (names_loopback(host) or not local)
