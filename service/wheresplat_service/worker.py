"""The one thread that touches maps, and the bounded queue in front of it.

A query already uses every core. Each further thread that called torch or FAISS would get an OpenMP
team of its own and slow all the others, so maps are loaded and checked on this thread too.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from wheresplat_service.errors import unavailable
from wheresplat_service.metrics import Metrics

T = TypeVar("T")


class Worker:
    def __init__(self, queue_size: int, metrics: Metrics) -> None:
        self.thread = ThreadPoolExecutor(1, "inference")
        self._size, self._depth, self._metrics = queue_size, 0, metrics
        metrics.queue_depth.set_function(lambda: self._depth)

    def check_room(self) -> None:
        if self._depth >= self._size:
            self._metrics.rejected.inc()
            raise unavailable("the server is busy; try again")

    async def run(self, job: Callable[[], T]) -> T:
        """The service's own work, which is never refused."""
        return await asyncio.wrap_future(self.thread.submit(job))

    async def answer(self, request: Request, job: Callable[[], T]) -> T:
        """A client's work, once its body has been read. It is dropped if the client goes."""
        self.check_room()
        queued = time.perf_counter()

        def timed() -> T:
            self._metrics.queue_seconds.observe(time.perf_counter() - queued)
            return job()

        self._depth += 1
        future = self.thread.submit(timed)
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


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
