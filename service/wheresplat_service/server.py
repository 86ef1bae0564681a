"""Running the service under uvicorn."""

import gc
import signal
import socket

import uvicorn

from wheresplat.errors import InputError
from wheresplat_service.app import create_app
from wheresplat_service.logs import configure_logging, log
from wheresplat_service.settings import DRAIN_S, Settings

KEEP_ALIVE_S = 75  # longer than a proxy's usual 60, so that it is the proxy that hangs up


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in progress."""
    with _bind(settings.host, settings.port) as listener:
        configure_logging()
        gc.freeze()  # collections then skip the libraries' own objects, and stall nothing
        config = uvicorn.Config(
            create_app(settings),
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=DRAIN_S,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has drained, which would look like a crash.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        host, port = listener.getsockname()[:2]
        log("listening", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")
        server.run([listener])


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {host!r}, port {port}: {error}") from None
    # Connections inherit it. Without it a reply's body waits 40 ms for its header's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
