"""The threads that touch maps, and the bounded queue in front of them.

On a CPU there is one. A query already uses every core, and each further thread that called torch
or FAISS would get an OpenMP team of its own and slow all the others, so maps are loaded and checked
on that thread too. On a GPU several keep the card busy during each other's host work.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from wheresplat_service.errors import unavailable
from wheresplat_service.metrics import Metrics
from wheresplat_service.registry.registry import Registry

T = TypeVar("T")
Job = Callable[[Registry], T]  # it may be sent to another machine, so it holds only plain data


class Worker:
    def __init__(self, registry: Registry, metrics: Metrics, queue_size: int, threads: int) -> None:
        self.thread = ThreadPoolExecutor(threads, "inference")
        self._registry, self._metrics = registry, metrics
        self._size, self._depth = queue_size, 0
        self._threads, self._seats = threads, threading.Semaphore(threads)
        self._door = threading.Lock()
        metrics.queue_depth.set_function(lambda: self._depth)

    @property
    def capacity(self) -> int:
        """Requests, waiting or running."""
        return self._size

    def check_room(self) -> None:
        if self._depth >= self.capacity:
            self._metrics.rejected.inc()
            raise unavailable("the server is busy; try again")

    async def run(self, change: Callable[[], T]) -> T:
        """The service's own work, which is never refused, and has the maps to itself."""

        def alone() -> T:
            with self._seated(self._threads):
                return change()

        return await asyncio.wrap_future(self.thread.submit(alone))

    def submit(self, job: Job[T], name: str | None = None) -> Future[T]:
        """Queue a job. `name` is the map that it needs, if that is known."""
        queued = time.perf_counter()

        def timed() -> T:
            with self._seated(1):
                self._metrics.queue_seconds.observe(time.perf_counter() - queued)
                return job(self._registry)

        return self.thread.submit(timed)

    async def answer(self, request: Request, job: Job[T]) -> T:
        """A client's work, once its body has been read. It is dropped if the client goes."""
        self.check_room()
        future = self.submit(job, request.path_params.get("name"))
        self._depth += 1
        done = asyncio.wrap_future(future)
        gone: asyncio.Future[Any] = asyncio.create_task(_disconnection(request))
        try:
            await asyncio.wait([done, gone], return_when=asyncio.FIRST_COMPLETED)
            if future.cancel():
                self._metrics.dropped.inc()
                raise ClientDisconnect
            return await done
        finally:
            self._depth -= 1
            gone.cancel()
            done.cancel()
            del future, done  # a failure's traceback holds this frame: no cycle may keep the photo

    @contextmanager
    def _seated(self, seats: int) -> Iterator[None]:
        with ExitStack() as taken:
            with self._door:  # nobody passes one who is waiting for all the seats
                for _ in range(seats):
                    taken.enter_context(self._seats)
            yield


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
