"""Replaying a function of arrays on a card, with one transfer each way."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import torch

from wheresplat.kernels.queue import Array
from wheresplat.kernels.tensors import TensorQueue, arrays_in, map_arrays

ALIGNMENT = 256  # bytes


class Stream(Protocol):
    """A card's line of work, which one thread at a time may use."""

    queue: TensorQueue

    def current(self) -> AbstractContextManager[Any]: ...

    def staging(self, size: int) -> torch.Tensor:
        """Bytes on the host that the card can copy by itself."""
        ...

    def capture(self, work: Callable[[], None], sibling: Any) -> Any:
        """Something whose `replay()` does the work. It shares its scratch memory with a sibling."""
        ...

    def transfer(self, source: torch.Tensor, target: torch.Tensor) -> None: ...

    def wait(self) -> None: ...


class Graph:
    """It takes and gives tuples of the host's arrays, whose shapes are those of its examples."""

    def __init__(
        self, stream: Stream, function: Callable[..., Any], example: Any, sibling: "Graph | None"
    ) -> None:
        self._stream = stream
        with stream.current():
            self._inputs = _Packed(stream, example)
            self._upload(example)
            # Compiling, and libraries' first allocations, cannot be captured.
            self._outputs = _Packed(stream, function(*self._inputs.on_card))
            stream.wait()

            def work() -> None:
                results = arrays_in(function(*self._inputs.on_card))
                for result, place in zip(results, arrays_in(self._outputs.on_card), strict=True):
                    place.copy_(result)

            self._captured: Any = stream.capture(work, sibling and sibling._captured)

    def __call__(self, *inputs: Any) -> Any:
        with self._stream.current():
            self._upload(inputs)
            self._captured.replay()
            self._stream.transfer(self._outputs.card_bytes, self._outputs.host_bytes)
            self._stream.wait()
        return map_arrays(lambda array: array.copy(), self._outputs.on_host)

    def _upload(self, inputs: Any) -> None:
        for array, place in zip(arrays_in(inputs), arrays_in(self._inputs.on_host), strict=True):
            place[...] = array
        self._stream.transfer(self._inputs.host_bytes, self._inputs.card_bytes)


class _Packed:
    """Arrays like these, as views of one buffer on the host and of one on the card."""

    def __init__(self, stream: Stream, like: Any) -> None:
        size = sum(_room(array) for array in arrays_in(like))
        self.host_bytes, self.card_bytes = stream.staging(size), stream.queue.zeros(size, "uint8")
        self.on_host = map_arrays(torch.Tensor.numpy, _views(self.host_bytes, like))
        self.on_card = _views(self.card_bytes, like)


def _room(array: Array) -> int:
    return math.ceil(array.nbytes / ALIGNMENT) * ALIGNMENT  # type: ignore[no-any-return]


def _views(buffer: torch.Tensor, like: Any) -> Any:
    parts = iter(buffer.split([_room(array) for array in arrays_in(like)]))

    def view(array: Array) -> torch.Tensor:
        dtype = getattr(torch, str(array.dtype).removeprefix("torch."))
        return next(parts)[: array.nbytes].view(dtype).view(array.shape)  # type: ignore[no-any-return]

    return map_arrays(view, like)
