"""`wheresplat serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wheresplat.errors import InputError
from wheresplat_service.settings import Fleet, Settings


def _option(name: str, text: str) -> Any:
    variable = "WHERESPLAT_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=text)


def serve(
    maps: Annotated[
        list[Path],
        typer.Argument(envvar="WHERESPLAT_MAPS", help="Map files, or folders of them."),
    ],
    host: Annotated[str, _option("host", "Any but loopback needs an API key.")] = Settings.host,
    port: Annotated[int, _option("port", "0 picks a free one.")] = Settings.port,
    device: Annotated[str, _option("device", "auto, cpu, cuda or cuda:N.")] = Settings.device,
    api_key: Annotated[
        str | None, _option("api-key", "What clients must send. Safer in the environment.")
    ] = None,
    admin_key: Annotated[
        str | None, _option("admin-key", "Allows uploading and removing maps.")
    ] = None,
    allow_no_key: Annotated[
        bool, _option("allow-no-key", "Let anyone who can reach the address query it.")
    ] = False,
    cors_origin: Annotated[
        list[str] | None, _option("cors-origin", "A web origin that may call it. Repeatable.")
    ] = None,
    memory_mb: Annotated[
        int, _option("memory-mb", "The budget for loaded maps.")
    ] = Settings.memory_mb,
    queue_size: Annotated[
        int, _option("queue-size", "Requests at once; more are answered 503.")
    ] = Settings.queue_size,
    geoid_height: Annotated[
        float | None,
        _option("geoid-height", "Metres from the ellipsoid up to sea level here, for GeoPose."),
    ] = None,
    ray: Annotated[
        str | None,
        _option("ray", "Run queries on Ray Serve: local, or a cluster's HOST:PORT, or auto."),
    ] = None,
    min_replicas: Annotated[
        int, _option("min-replicas", "With --ray: the replicas that always run.")
    ] = Fleet.min_replicas,
    max_replicas: Annotated[
        int | None, _option("max-replicas", "With --ray: by default, as many as fit the cluster.")
    ] = None,
    replica_cpus: Annotated[
        float, _option("replica-cpus", "With --ray: each replica's cores.")
    ] = Fleet.cpus,
    replica_gpus: Annotated[
        float, _option("replica-gpus", "With --ray, on GPUs: each replica's share of one.")
    ] = Fleet.gpus,
) -> None:
    """Localize photos over HTTP, with a web page at / and the API's reference at /docs."""
    sizes = min_replicas, max_replicas, replica_cpus, replica_gpus
    if ray is None and sizes != (Fleet.min_replicas, None, Fleet.cpus, Fleet.gpus):
        raise InputError("replicas need --ray; `--ray local` runs them on this machine")
    settings = Settings(
        maps=tuple(maps),
        host=host,
        port=port,
        device=device,
        api_key=api_key,
        admin_key=admin_key,
        allow_no_key=allow_no_key,
        cors_origins=tuple(cors_origin or ()),
        memory_mb=memory_mb,
        queue_size=queue_size,
        geoid_height=geoid_height,
        fleet=None if ray is None else Fleet(ray, *sizes),
    )
    from wheresplat_service.server import run

    run(settings)
