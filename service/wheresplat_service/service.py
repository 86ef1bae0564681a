"""The parts of one running service, and its life from start to stop."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import Request

from wheresplat.devices import choose_device
from wheresplat.errors import InputError
from wheresplat_service.logs import log
from wheresplat_service.metrics import Metrics
from wheresplat_service.registry.registry import Registry
from wheresplat_service.registry.store import SUFFIX, check_sources, clear_uploads
from wheresplat_service.settings import Settings
from wheresplat_service.worker import Worker


class Service:
    def __init__(self, settings: Settings) -> None:
        """Reads every map once, so that a mistake ends the command before anything is served."""
        self.settings, self.metrics = settings, Metrics()
        self.registry, self.worker = self._assemble()
        check_sources(settings.maps)
        errors = self.worker.thread.submit(self.registry.refresh, starting=True).result()
        if not self.registry.entries and settings.admin_key is None:
            folders = ", ".join(map(str, settings.maps))
            raise errors[0] if errors else InputError(f"there is no {SUFFIX} file in {folders}")
        _report(errors)
        if settings.admin_key is not None:
            clear_uploads(settings.maps)

    @staticmethod
    def of(request: Request) -> "Service":
        service: Service = request.app.state.service
        return service

    @property
    def obstacle(self) -> str | None:
        """Why it is not ready."""
        if not self.registry.entries:
            return "there is no map yet"
        return None if self.registry.warm else "warming up"

    @asynccontextmanager
    async def running(self, app: object) -> AsyncIterator[None]:
        upkeep = asyncio.create_task(self._keep_up())
        yield
        upkeep.cancel()
        self.worker.thread.shutdown(cancel_futures=True)
        log("stopped")

    def _assemble(self) -> tuple[Registry, Worker]:
        registry = Registry(self.settings, self.metrics)
        threads = self.settings.threads_on(choose_device(self.settings.device).type)
        return registry, Worker(registry, self.metrics, self.settings.queue_size, threads)

    async def _keep_up(self) -> None:
        """Follow the files, so that a map built into a folder is served, and warm up."""
        while True:
            try:
                if await asyncio.to_thread(self.registry.is_stale):
                    _report(await self.worker.run(self.registry.refresh))
                if self.registry.entries and not self.registry.warm:
                    await self.worker.run(self.registry.warm_up)
                    log("ready")
            except Exception:
                log("maps not refreshed", logging.ERROR, trace=True)
            await asyncio.sleep(self.settings.rescan_s)


def _report(errors: list[InputError]) -> None:
    for error in errors:
        log("map skipped", logging.ERROR, cause=str(error))
