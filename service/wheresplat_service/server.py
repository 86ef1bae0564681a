"""Running the service under uvicorn."""

import gc
import signal
from contextlib import ExitStack
from dataclasses import replace

import uvicorn

from wheresplat.io.network import listen, listener_url
from wheresplat_service.fleet.start import fleet_service
from wheresplat_service.http.app import create_app
from wheresplat_service.logs import configure_logging, log
from wheresplat_service.service import Service
from wheresplat_service.settings import DRAIN_S, Settings

KEEP_ALIVE_S = 75  # longer than a proxy's usual 60, so that it is the proxy that hangs up


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in progress."""
    with listen(settings.host, settings.port) as listener, ExitStack() as stack:
        configure_logging()
        settings = replace(settings, port=listener.getsockname()[1])
        gc.freeze()  # collections then skip the libraries' own objects, and stall nothing
        if settings.fleet:
            service = stack.enter_context(fleet_service(settings, settings.fleet))
        else:
            service = Service(settings)
        config = uvicorn.Config(
            create_app(service),
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,  # nothing uses the client's address
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=DRAIN_S,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has drained, which would look like a crash.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        log("listening", url=listener_url(listener))
        server.run([listener])
