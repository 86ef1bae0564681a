"""Where kernels run."""

from typing import Any, Protocol

from numpy.typing import DTypeLike
from torch import Tensor

from wheresplat.kernels.language import Kernel

Array = Any  # in a queue's memory: a NumPy array on the host, a tensor on a card


class Queue(Protocol):
    """On a card, nothing here waits for a result. So a stage never looks at its arrays' values:
    it may only ask the queue, which on a card says that all work is still to be done."""

    on_host: bool
    partial_sums: int  # into which a long sum is split

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def array(self, tensor: Tensor) -> Array:
        """The tensor's values, contiguous."""
        ...

    def launch(self, kernel: Kernel, items: int, *arguments: Any) -> None:
        """`kernel(item, *arguments)` for every item, in any order."""
        ...

    def argsort(self, keys: Array, count: int) -> Array:
        """The int64 rows of the `count` smallest keys, in order. Equal keys come in any order."""
        ...

    def running(self, estimate: Array) -> bool:
        """False if kernels would leave this estimate as it is."""
        ...

    def filled(self, scores: Array) -> int:
        """How many of these scores, which are sorted from the highest, may be positive."""
        ...
