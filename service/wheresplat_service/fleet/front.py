"""The service's parts as they are when the maps are held by replicas."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import ray
from ray import cloudpickle, serve
from ray.exceptions import ObjectStoreFullError, OutOfMemoryError, RayActorError
from ray.serve.exceptions import RayServeException

from wheresplat import Map
from wheresplat_service.errors import unavailable
from wheresplat_service.fleet.replica import Catalogue, Outcome, Report
from wheresplat_service.logs import log
from wheresplat_service.metrics import Metrics
from wheresplat_service.registry.registry import Entry, Registry
from wheresplat_service.service import Service
from wheresplat_service.settings import Settings
from wheresplat_service.worker import Job, T, Worker

ATTEMPTS = 2  # no more, lest a job that kills its replica go on to kill them all
REPLY_S = 120.0
POLL_S, REPORT_S = 1.0, 10.0
LOST = (RayActorError, RayServeException, OutOfMemoryError, ObjectStoreFullError)


class Replicas:
    """Sends jobs, and knows what the replicas last said of themselves."""

    def __init__(self, metrics: Metrics) -> None:
        self.handle: Any = None
        self.running = 0
        self.slots = 1  # the jobs that each takes at once
        self.reports: list[Report] = []
        self._metrics = metrics
        self._loads: dict[str, float] = {}  # already counted, by replica
        self._published: tuple[Mapping[str, Entry], Catalogue] | None = None
        self._retries = metrics.counter("retries", "Jobs whose replica was lost")
        metrics.gauge("replicas", "Replicas running").set_function(lambda: self.running)
        metrics.loaded_bytes.set_function(lambda: sum(r.loaded_bytes for r in self.reports))

    async def call(self, registry: Registry, job: Job[Any], name: str | None) -> Outcome:
        """Jobs change nothing, so one whose replica is lost is sent again."""
        handle = self.handle.options(multiplexed_model_id=name) if name else self.handle
        pickled = cloudpickle.dumps(job)  # Ray's own serializer would make its arrays read-only
        for _ in range(ATTEMPTS):
            response = handle.work.remote(self._catalogue(registry), pickled)
            try:
                async with asyncio.timeout(REPLY_S):
                    return cast(Outcome, await response)
            except asyncio.CancelledError:
                response.cancel()
                raise
            except TimeoutError:
                response.cancel()
                break
            except LOST as error:
                log("replica lost", logging.WARNING, cause=type(error).__name__)
                self._retries.inc()
        raise unavailable("no replica answered; try again")

    async def poll(self, registry: Registry) -> None:
        status = (await asyncio.to_thread(serve.status)).applications.get(self.handle.app_name)
        states = [d.replica_states for d in status.deployments.values()] if status else []
        if (running := sum(state.get("RUNNING", 0) for state in states)) != self.running:
            log("replicas", running=running)
        self.running = running
        try:
            asked = self.handle.broadcast("report", self._catalogue(registry))
            answers = await asked.results_async(timeout_s=REPORT_S, return_exceptions=True)
        except (*LOST, TimeoutError):
            answers = []
        self.reports = [answer for answer in answers if isinstance(answer, Report)]
        for report in self.reports:
            self._metrics.loads.inc(report.loads - self._loads.get(report.replica, 0))
            self._loads[report.replica] = report.loads
            sys.stderr.writelines(f"{line}\n" for line in report.lines)

    def _catalogue(self, registry: Registry) -> Catalogue:
        serial, entries, published = time.time_ns(), registry.entries, self._published
        if published is None or published[0] is not entries:
            published = self._published = entries, Catalogue(serial, ray.put(entries))
        return published[1]


class FleetRegistry(Registry):
    """Follows the files, and loads none."""

    def __init__(self, settings: Settings, metrics: Metrics, replicas: Replicas) -> None:
        super().__init__(settings, metrics)
        self._replicas = replicas

    def loaded(self) -> set[str]:
        return {name for report in self._replicas.reports for name in report.loaded}

    def warm_up(self) -> None:
        name = next(iter(self.entries))
        self._on_replica(lambda registry: registry.open(name).warm_up(), name)

    def _check(self, site: Map, path: Path) -> None:
        name = site.name

        def prove(registry: Registry) -> None:
            registry.prove(replace(Map.load(path), name=name))

        self._on_replica(prove, name)

    def _on_replica(self, job: Job[None], name: str) -> None:
        asyncio.run(self._replicas.call(self, job, name)).result()
        self.warm = True


class FleetWorker(Worker):
    """Its own thread only changes the registry."""

    def __init__(
        self, registry: Registry, metrics: Metrics, queue_size: int, replicas: Replicas
    ) -> None:
        super().__init__(registry, metrics, queue_size, threads=1)
        self._replicas, self._sent = replicas, 0
        self._line, self._returned = asyncio.Lock(), asyncio.Event()

    @property
    def capacity(self) -> int:
        return super().capacity * self._replicas.running

    def submit(self, job: Job[T], name: str | None = None) -> Future[T]:
        if name is not None:
            self._registry.entry(name)  # no replica is to claim a map that does not exist
        call = self._call_in_turn(job, name)
        return asyncio.run_coroutine_threadsafe(call, asyncio.get_running_loop())

    async def _call_in_turn(self, job: Job[T], name: str | None) -> T:
        """The queue is here: when Ray's router holds many jobs for one map, it starves some."""
        replicas, start = self._replicas, time.perf_counter()
        async with self._line:
            while self._sent >= replicas.slots * max(1, replicas.running):
                self._returned.clear()
                await self._returned.wait()
            self._sent += 1
        try:
            outcome = await replicas.call(self._registry, job, name)
        finally:
            self._sent -= 1
            self._returned.set()
        self._metrics.queue_seconds.observe(time.perf_counter() - start - outcome.seconds)
        return cast(T, outcome.result())


class FleetService(Service):
    def _assemble(self) -> tuple[Registry, Worker]:
        self.replicas = Replicas(self.metrics)
        registry = FleetRegistry(self.settings, self.metrics, self.replicas)
        size = self.settings.queue_size
        return registry, FleetWorker(registry, self.metrics, size, self.replicas)

    @property
    def obstacle(self) -> str | None:
        return super().obstacle if self.replicas.running else "no replica is running"

    @asynccontextmanager
    async def running(self, app: object) -> AsyncIterator[None]:
        await self.replicas.poll(self.registry)
        watching = asyncio.create_task(self._watch())
        async with super().running(app):
            yield
            watching.cancel()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            try:
                await self.replicas.poll(self.registry)
                for name in {name for report in self.replicas.reports for name in report.failed}:
                    await self.worker.run(partial(self.registry.set_aside, name))
            except Exception:  # the replicas serve on while Ray's controller restarts
                log("replicas not polled", logging.ERROR, trace=True)
