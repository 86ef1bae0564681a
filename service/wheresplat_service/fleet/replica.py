"""One process of the fleet. It holds maps, and runs the jobs that the front sends."""

import asyncio
import logging
import pickle
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any

from ray import serve
from starlette.exceptions import HTTPException

from wheresplat import InputError, Map
from wheresplat.devices import choose_device
from wheresplat_service.fleet.cluster import keep_replica_to_loopback
from wheresplat_service.logs import JsonFormatter
from wheresplat_service.metrics import Metrics
from wheresplat_service.registry.registry import Entry, Registry
from wheresplat_service.registry.store import check_sources, find_maps
from wheresplat_service.settings import Settings
from wheresplat_service.worker import Worker

TYPICAL_MAP_MB = 100  # once loaded. The router is told of as many maps as would fit the budget


@dataclass(frozen=True)
class Catalogue:
    """The maps that the front serves. Each job brings it, so no replica is ever behind."""

    serial: int  # rises with each change
    entries: Any  # a reference to them, fetched once for each serial


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    error: HTTPException | InputError | None = None  # raised, Ray would log and wrap it
    seconds: float = 0.0  # of work, without the wait

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


@dataclass(frozen=True)
class Report:
    replica: str
    loaded: set[str]
    loaded_bytes: float
    loads: float  # since it started
    failed: set[str]  # maps that would not load, since the last report
    lines: list[str]  # of its log, likewise


class Replica:
    def __init__(self, settings: Settings) -> None:
        """It is given no job until this returns."""
        keep_replica_to_loopback()
        check_sources(settings.maps)
        self._id, self._metrics = secrets.token_hex(8), Metrics()
        self._registry = Registry(settings, self._metrics)
        threads = settings.threads_on(choose_device(settings.device).type)
        self._worker = Worker(self._registry, self._metrics, settings.queue_size, threads)
        self._serial, self._following = 0, asyncio.Lock()
        self._entries: Mapping[str, Entry] = {}
        self._records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        self._failed: set[str] = set()
        handler = QueueHandler(self._records)
        handler.setFormatter(JsonFormatter())
        handler.setLevel(logging.WARNING)
        logging.getLogger("wheresplat").addHandler(handler)
        most = max(1, settings.memory_mb // TYPICAL_MAP_MB)
        self._claim = serve.multiplexed(_claim, max_num_models_per_replica=most)
        self._worker.submit(lambda registry: _compile_kernels(registry, settings)).result()

    async def work(self, catalogue: Catalogue, job: bytes) -> Outcome:
        def attempt(registry: Registry) -> Outcome:
            start, known = time.perf_counter(), registry.entries
            try:
                return Outcome(pickle.loads(job)(registry), seconds=time.perf_counter() - start)
            except (HTTPException, InputError) as error:
                self._failed |= known.keys() - registry.entries.keys()
                return Outcome(error=error, seconds=time.perf_counter() - start)

        if name := serve.get_multiplexed_model_id():
            await self._claim(name)
        await self._follow(catalogue)
        return await asyncio.wrap_future(self._worker.submit(attempt))

    async def report(self, catalogue: Catalogue) -> Report:
        await self._follow(catalogue)  # so that an idle replica lets go of a deleted map
        read = self._metrics.read
        lines = [self._records.get().getMessage() for _ in range(self._records.qsize())]
        failed, self._failed = self._failed, set()
        figures = read("maps_loaded_bytes"), read("map_loads_total")
        return Report(self._id, self._registry.loaded(), *figures, failed, lines)

    async def _follow(self, catalogue: Catalogue) -> None:
        async with self._following:
            if catalogue.serial > self._serial:
                self._entries, self._serial = await catalogue.entries, catalogue.serial
            if self._registry.entries is not self._entries:  # also after a load that failed
                await self._worker.run(lambda: self._registry.follow(self._entries))


async def _claim(name: str) -> None:
    """Draws this map's jobs to this replica. Its registry does the loading and keeps the budget."""


def _compile_kernels(registry: Registry, settings: Settings) -> None:
    for file in find_maps(settings.maps).values():
        with suppress(InputError):  # the front reports a bad file
            registry.prove(Map.load(file.path))
            return
