"""What a kernel is written in, beyond Numba's Python. `cuda.py` gives CUDA's side of it."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, overload, register_jitable, type_callable
from numba.np.arrayobj import populate_array

from wheresplat.arrays import Floats, Ints
from wheresplat.kernels.jit import FAST_MATH, Function

Kernel = Callable[..., None]

KERNELS: dict[Kernel, bool] = {}  # and whether each is worth more than one thread of a CPU
_OPTIONS: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy", "_nrt": False}


def helper(function: Function) -> Function:
    """A function that kernels call."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """One that a CPU runs on a single thread, so it alone may use `raise_to`."""
    KERNELS[function] = False
    return helper(function)


def threaded_kernel(function: Function) -> Function:
    KERNELS[function] = True
    return helper(function)


def floats(count: int) -> Floats:
    """Uninitialized scratch memory of a constant size. It lasts until the caller returns."""
    return np.empty(count, np.float32)


def doubles(count: int) -> Floats:
    return np.empty(count, np.float64)


def raise_to(array: Ints, index: int, value: int) -> None:
    """Make `array[index]` at least `value`, though other items may be doing so too."""
    array[index] = max(array[index], value)


@cache
def sources_hash() -> int:
    """For a launcher's closure: Numba's cache notices a change there, but not in a callee."""
    text = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return int.from_bytes(hashlib.sha256(text).digest()[:7])


def _put_on_stack(function: Callable[[int], Floats], element: Any) -> None:
    """LLVM knows that the stack aliases nothing, and so vectorizes loops over it."""
    array_type = types.Array(element, 1, "C")

    def typer(count: Any) -> Any:
        return array_type if isinstance(count, types.IntegerLiteral) else None

    def lower(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        count, data_type = signature.args[0].literal_value, context.get_data_type(element)
        size = context.get_constant(types.intp, context.get_abi_sizeof(data_type))
        array = context.make_array(array_type)(context, builder)
        data = cgutils.alloca_once(builder, data_type, size=count)
        shape = [context.get_constant(types.intp, count)]
        return populate_array(array, data, shape, [size], size, None)._getvalue()

    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.IntegerLiteral)(lower)


_put_on_stack(floats, types.float32)
_put_on_stack(doubles, types.float64)
overload(raise_to, target="cpu", strict=False)(lambda array, index, value: raise_to)
