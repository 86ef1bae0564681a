"""Running kernels on an NVIDIA card, through numba-cuda. Only the `cuda` extra can import this."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import cuda
from numba.cuda.extending import overload

from wheresplat.kernels.language import Kernel, doubles, floats, raise_to, sources_hash
from wheresplat.kernels.tensors import TensorQueue, map_arrays

THREADS = 32  # in a block: items are few and long, so small blocks reach more multiprocessors
_capturing = threading.Lock()


def _local_array(element: Any) -> Callable[[Any], Any]:
    def specialize(count: Any) -> Any:
        size = getattr(count, "literal_value", None)
        return None if size is None else lambda count: cuda.local.array(size, element)

    return specialize


def _atomic_raise(array: Any, index: Any, value: Any) -> Any:
    def implementation(array: Any, index: Any, value: Any) -> None:
        cuda.atomic.max(array, index, value)

    return implementation


_ON_CUDA = {"inline": "always", "target": "cuda", "prefer_literal": True, "strict": False}
overload(floats, **_ON_CUDA)(_local_array(np.float32))
overload(doubles, **_ON_CUDA)(_local_array(np.float64))
overload(raise_to, **_ON_CUDA)(_atomic_raise)
cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # some kernels have one item, by design


@cache
def grid_kernel(kernel: Kernel) -> Any:
    sources = sources_hash()

    def each(items: int, arguments: Any) -> None:
        item = np.int64(cuda.grid(1))
        if item < items and sources:
            kernel(item, *arguments)

    each.__qualname__ = kernel.__name__  # which names its cache file
    return cuda.jit(cache=True)(each)


class CudaQueue(TensorQueue):
    """On torch's current stream."""

    def launch(self, kernel: Kernel, items: int, *arguments: Any) -> None:
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        arrays = map_arrays(lambda tensor: cuda.as_cuda_array(tensor, sync=False), arguments)
        grid_kernel(kernel)[max(1, math.ceil(items / THREADS)), THREADS, stream](items, arrays)


class CudaStream:
    def __init__(self, device: torch.device) -> None:
        self.queue: TensorQueue = CudaQueue(device)
        self._stream = torch.cuda.Stream(device)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        with torch.cuda.stream(self._stream), cuda.gpus[self._stream.device_index]:
            yield

    def staging(self, size: int) -> torch.Tensor:
        return torch.zeros(size, dtype=torch.uint8, pin_memory=True)

    def capture(self, work: Callable[[], None], sibling: Any) -> Any:
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which would wait for every other worker's stream.
        with _capturing:
            graph.capture_begin(sibling and sibling.pool(), capture_error_mode="thread_local")
            try:
                work()
            except BaseException:
                with contextlib.suppress(RuntimeError):  # which only says that something failed
                    graph.capture_end()
                raise
            graph.capture_end()
        return graph

    def transfer(self, source: torch.Tensor, target: torch.Tensor) -> None:
        target.copy_(source, non_blocking=True)

    def wait(self) -> None:
        self._stream.synchronize()
