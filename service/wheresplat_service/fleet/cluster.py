"""Joining a Ray cluster, or starting one that keeps to this machine.

Left alone, Ray reaches out as it starts, and takes code from whoever can connect to it. Some of the
remedies have no setting and replace a name of Ray's, which is why its version is pinned. If such
a name goes, the start fails rather than going on without the remedy.
"""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from wheresplat.errors import InputError
from wheresplat.io.network import is_loopback
from wheresplat_service.logs import log
from wheresplat_service.settings import LOCAL

CONNECT_S = 10


def isolate(address: str) -> None:
    """Ray reads these as it is imported, and the processes that it starts inherit them."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # On any system: be 127.0.0.1, rather than find an address by the route to a public DNS server.
    # A process that joins a cluster takes its node's address instead.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # How long a job waits for the full replicas that hold its map, before any other will do.
    os.environ.setdefault("RAY_SERVE_MULTIPLEXED_MODEL_ID_MATCHING_TIMEOUT_S", "0.2")
    if address == LOCAL:  # other users of this machine can reach loopback too
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Once in a process's life, and after `isolate`."""
    import ray
    from ray._private import ray_constants

    if ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before it could be kept to this machine")
    for name in ("ray", "ray.serve"):  # into our JSON lines
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.WARNING)
    with ExitStack() as stack:
        options = _local_options(stack) if address == LOCAL else {}
        stack.callback(ray.shutdown)
        try:
            host, _, port = address.rpartition(":")
            if host:  # Ray would keep trying for many minutes
                socket.create_connection((host.strip("[]"), int(port)), CONNECT_S).close()
            ray.init(address, configure_logging=False, log_to_driver=False, **options)
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot use the Ray cluster {address!r}: {error}") from None
        # A thread of Ray's that finds no cluster, as at the end, starts one with Ray's defaults.
        patch.object(ray, "init", side_effect=ConnectionError("the cluster has ended")).start()
        log("cluster", address=ray.get_runtime_context().gcs_address)
        yield


def keep_replica_to_loopback() -> None:
    """Each replica opens a gRPC port on every interface, even on a node that is on loopback."""
    import ray
    from ray.serve._private import replica

    if is_loopback(ray.util.get_node_ip_address()):
        bind = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, _: bind(server, "127.0.0.1:0")


def _local_options(stack: ExitStack) -> dict[str, Any]:
    # Even with no dashboard and no usage statistics, this process asks three clouds' metadata
    # services who they are. Nothing here needs it.
    patch("ray._private.node.Node.start_api_server", autospec=True).start()
    # Private, and short enough for the names of sockets.
    root = os.environ.get("RAY_TMPDIR", "/tmp")
    folder = TemporaryDirectory(prefix="wheresplat-", dir=root, ignore_cleanup_errors=True)
    return {
        "include_dashboard": False,
        "resources": {"TPU": 0},  # a TPU is looked up in Google's metadata service
        "_temp_dir": stack.enter_context(folder),
        "_system_config": {
            "automatic_object_spilling_enabled": False,  # photos stay in memory
            "enable_metrics_collection": False,
            "enable_worker_prestart": False,
            "prestart_worker_first_driver": False,
        },
    }
