"""Starting the fleet. Ray is optional, and is imported only once it is kept to this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec

from wheresplat.errors import InputError
from wheresplat_service.fleet.cluster import connected, isolate
from wheresplat_service.service import Service
from wheresplat_service.settings import Fleet, Settings


@contextmanager
def fleet_service(settings: Settings, fleet: Fleet) -> Iterator[Service]:
    if find_spec("ray") is None:
        raise InputError("--ray needs Ray: install wheresplat with its `ray` extra")
    isolate(fleet.address)
    try:
        from wheresplat_service.fleet.deployment import deployed
        from wheresplat_service.fleet.front import FleetService
    except ModuleNotFoundError as error:
        raise InputError(
            f"--ray needs Ray Serve, and {error.name} is missing: "
            "install wheresplat with its `ray` extra"
        ) from None

    # A replica has another working directory.
    settings = replace(settings, maps=tuple(path.absolute() for path in settings.maps))
    service = FleetService(settings)  # a mistake in the maps is told before Ray starts
    with connected(fleet.address), deployed(settings, fleet) as (handle, slots):
        service.replicas.handle, service.replicas.slots = handle, slots
        yield service
