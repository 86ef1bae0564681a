"""A queue whose arrays are tensors that the host must not look at."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from wheresplat.kernels.language import Kernel
from wheresplat.kernels.queue import Array


class TensorQueue(ABC):
    on_host = False
    partial_sums = 256

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @abstractmethod
    def launch(self, kernel: Kernel, items: int, *arguments: Any) -> None: ...

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return torch.zeros(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.device)

    def array(self, tensor: Tensor) -> Array:
        return tensor.contiguous()

    def argsort(self, keys: Array, count: int) -> Array:
        return keys.argsort()[:count]

    def running(self, estimate: Array) -> bool:
        return True

    def filled(self, scores: Array) -> int:
        return len(scores)


def map_arrays(function: Callable[[Array], Any], tree: Any) -> Any:
    """Nested tuples, named or not, with the function applied to each array in them."""
    if isinstance(tree, tuple):
        parts = [map_arrays(function, part) for part in tree]
        return tree._make(parts) if hasattr(tree, "_make") else tuple(parts)
    return function(tree) if isinstance(tree, np.ndarray | Tensor) else tree


def arrays_in(tree: Any) -> list[Array]:
    arrays: list[Array] = []
    map_arrays(arrays.append, tree)
    return arrays
