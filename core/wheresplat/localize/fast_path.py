"""A query's stages as CUDA graphs. Whatever has no graph takes the plain path, on the host."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from queue import LifoQueue
from typing import Any

import torch

from wheresplat.features.sift import Sift
from wheresplat.kernels.graphs import Graph, Stream
from wheresplat.kernels.tensors import arrays_in
from wheresplat.localize.keyframes import DecodedKeyframes, ResidentKeyframes
from wheresplat.localize.resident import Resident
from wheresplat.localize.stages import Propose, Refine, Seek
from wheresplat.maps.index import ProductIndex

STREAMS = 8  # on each card, shared by all maps; further workers wait for one
USES_TO_CAPTURE = 3  # of a stage and its shapes, before they are worth a graph
MAX_SHAPES = 24  # with graphs, for one map
MAX_COUNTED = 1000

log = logging.getLogger("wheresplat")
Streams = LifoQueue[Stream]  # those that are free, so that a lone worker keeps to one


class FastPath:
    def __init__(
        self, name: str, site: Resident, keyframes: DecodedKeyframes, streams: Callable[[], Streams]
    ) -> None:
        self.failure: str | None = None  # why it has been given up
        self.uses_to_capture = 1
        # With SIFT, or a map so large that keyframes are voted for, it only refines.
        self.matches = isinstance(site.index.whole, ProductIndex) and not (
            site.index.votes or isinstance(site.extractor, Sift)
        )
        self._name, self._lock = name, threading.Lock()
        self._counts: Counter[Hashable] = Counter()
        self._admitted: set[Hashable] = set()
        self._graphs: dict[Stream, dict[Hashable, Graph]] = {}
        with self._guarded():
            self._streams = streams()
            with self._stream() as stream, stream.current():
                device = stream.queue.device
                self._site = site.to(device, ResidentKeyframes(keyframes, device))
                stream.wait()

    def run(self, stage: Propose | Refine | Seek, inputs: tuple[Any, ...]) -> Any:
        """The stage's result in the host's memory, or None if it is left to the plain path."""
        key = stage, *(array.shape for array in arrays_in(inputs))
        if (
            self.failure
            or (isinstance(stage, Propose) and not self.matches)
            or not self._admit(key)
        ):
            return None
        with self._guarded(), self._stream() as stream:
            graphs = self._graphs.setdefault(stream, {})
            if key not in graphs:
                function: Callable[..., Any] = partial(stage, stream.queue, self._site)
                graphs[key] = Graph(stream, function, inputs, next(iter(graphs.values()), None))
            return graphs[key](*inputs)
        return None

    def give_up(self, reason: str) -> None:
        self.failure = reason
        log.warning("Queries of %r take the slower, plain path on this GPU: %s", self._name, reason)

    def _admit(self, key: Hashable) -> bool:
        """Internet photos each have their own size, and a capture costs several queries."""
        with self._lock:
            if key not in self._admitted and len(self._admitted) < MAX_SHAPES:
                if len(self._counts) > MAX_COUNTED:
                    self._counts.clear()
                self._counts[key] += 1
                if self._counts[key] >= self.uses_to_capture:
                    self._admitted.add(key)
            return key in self._admitted

    @contextmanager
    def _stream(self) -> Iterator[Stream]:
        stream = self._streams.get()
        try:
            yield stream
        finally:
            self._streams.put(stream)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the compiler, the driver and torch each have their own kinds
            self.give_up(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


@cache
def streams_of(device: torch.device) -> Streams:
    from wheresplat.kernels.cuda import CudaStream  # numba-cuda is optional

    streams = Streams()
    for _ in range(STREAMS):
        streams.put(CudaStream(device))
    return streams
