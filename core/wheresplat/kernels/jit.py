"""How Numba compiles code for the CPU, and shares its threads with torch."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import torch

Function = TypeVar("Function", bound=Callable[..., Any])

# Not "nnan" or "ninf": a kernel's guards against NaN must survive optimization.
FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy", "nogil": True}
# A parallel kernel takes every core anyway, and Numba's fallback thread pool aborts the process
# when two threads enter it.
_launch_lock = threading.Lock()
_this_thread = threading.local()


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
            if getattr(_this_thread, "threads", None) != threads:
                numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
                torch.set_num_threads(threads)  # Numba's first launch resets OpenMP's count
                _this_thread.threads = threads
            return compiled(*arguments)

    return cast(Function, launch)
