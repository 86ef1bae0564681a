"""How Numba kernels are compiled and launched."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import torch
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Not "nnan" or "ninf": a kernel's guards against NaN must survive optimization.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "nogil": True}
# A parallel kernel takes every core anyway, and Numba's fallback thread pool aborts the process
# when two threads enter it.
_launch_lock = threading.Lock()


def inline(function: Function) -> Function:
    """A helper of kernels."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def parallel(function: Function) -> Function:
    """A kernel whose `prange` loop runs on torch's number of threads."""
    compiled = numba.njit(cache=True, parallel=True, **_OPTIONS)(function)

    @functools.wraps(function)
    def launch(*arguments: Any) -> Any:
        with _launch_lock:
            threads = torch.get_num_threads()
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            torch.set_num_threads(threads)  # Numba's first launch resets OpenMP's count
            return compiled(*arguments)

    return cast(Function, launch)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def stack_floats(_: Any, count: Any) -> Any:
    """A pointer to float32s on the stack, which LLVM knows alias nothing, and so vectorizes."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(numba.float32)
        return cgutils.alloca_once(builder, element, size=count.literal_value)

    return numba.types.CPointer(numba.float32)(count), generate
