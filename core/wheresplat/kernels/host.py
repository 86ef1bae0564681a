"""Running kernels on the CPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike
from torch import Tensor

from wheresplat.kernels import jit
from wheresplat.kernels.estimate import STATE
from wheresplat.kernels.language import KERNELS, Kernel, helper, sources_hash
from wheresplat.kernels.queue import Array

BATCH = 8  # neighbouring items go to one thread, so that threads seldom write to one cache line


class HostQueue:
    on_host = True
    partial_sums = 4

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.zeros(shape, dtype)

    def array(self, tensor: Tensor) -> Array:
        return tensor.contiguous().cpu().numpy()

    def launch(self, kernel: Kernel, items: int, *arguments: Any) -> None:
        _loop(kernel)(items, torch.get_num_threads(), arguments)

    def argsort(self, keys: Array, count: int) -> Array:
        return np.argsort(keys)[:count]

    def running(self, estimate: Array) -> bool:
        return bool(estimate[STATE] > 0)

    def filled(self, scores: Array) -> int:
        return int(np.count_nonzero(scores > 0))


HOST = HostQueue()


@helper
def _batches(kernel: Kernel, start: int, stop: int, step: int, size: int, arguments: Any) -> None:
    """As a helper, it counts no references, which would cost more than a small kernel does."""
    for first in range(start, stop, max(step, 1)):
        for item in range(first, min(first + size, stop)):
            kernel(item, *arguments)


@cache
def _loop(kernel: Kernel) -> Callable[[int, int, tuple[Any, ...]], None]:
    sources = sources_hash()

    def alone(items: int, threads: int, arguments: Any) -> int:
        _batches(kernel, 0, items, items, items, arguments)
        return sources

    def together(items: int, threads: int, arguments: Any) -> int:
        shared = _address(arguments)  # a parallel loop cannot capture nested tuples
        batch = BATCH if items >= BATCH * threads else 1
        for thread in prange(threads):
            _batches(kernel, thread * batch, items, threads * batch, batch, shared[0])
        return sources

    loop, compiler = (together, jit.parallel) if KERNELS[kernel] else (alone, jit.kernel)
    loop.__qualname__ = kernel.__name__  # which names its cache file
    compiled: Any = compiler(loop)
    return compiled  # type: ignore[no-any-return]


@intrinsic  # type: ignore[untyped-decorator]
def _address(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.data_model_manager[value].as_data(builder, arguments[0])
        return cgutils.alloca_once_value(builder, data)

    return types.CPointer(value)(value), generate
