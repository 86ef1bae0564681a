"""Running the inputs of concurrent callers through a network together."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

MAX_BATCH = 8

Network = Callable[[Tensor], Sequence[Tensor]]


@dataclass(eq=False)
class _Call:
    given: Tensor
    outputs: Sequence[Tensor] | None = None


class Batcher:
    """Wraps a network that treats each row of a batch alone, as XFeat does, normalization included.

    A caller that finds the network free runs it at once, and takes along those who are waiting
    with inputs of its shape. So nobody waits for a batch to fill, and there is no thread to own.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._waiting: list[_Call] = []  # the oldest first
        self._busy = False
        self._changed = threading.Condition()

    def __call__(self, given: Tensor) -> Sequence[Tensor]:
        """The network's outputs for a batch of one."""
        call = _Call(given)
        batch = self._wait_for_turn(call)
        if call.outputs is not None:
            return call.outputs
        try:
            return self._run(batch)
        finally:
            with self._changed:
                self._busy = False
                self._waiting = [c for c in self._waiting if c is not call and c.outputs is None]
                self._changed.notify_all()

    def _wait_for_turn(self, call: _Call) -> list[_Call]:
        """The calls that this one is to run, itself first; none if another has run it."""
        with self._changed:
            self._waiting.append(call)
            try:
                while call.outputs is None and (self._busy or self._waiting[0] is not call):
                    self._changed.wait()
            except BaseException:  # such as Ctrl-C: those behind must not wait for this one
                self._waiting = [c for c in self._waiting if c is not call]
                self._changed.notify_all()
                raise
            if call.outputs is not None:
                return []
            self._busy = True
            return [c for c in self._waiting if c.given.shape == call.given.shape][:MAX_BATCH]

    def _run(self, batch: list[_Call]) -> Sequence[Tensor]:
        """The first call's outputs. If it fails, the others stay in line for their own turns."""
        if len(batch) > 1:
            try:
                outputs = self._network(torch.cat([call.given for call in batch]))
            except torch.OutOfMemoryError:
                pass  # one alone may fit
            else:
                rows = list(zip(*(output.split(1) for output in outputs), strict=True))
                with self._changed:
                    for call, row in zip(batch[1:], rows[1:], strict=True):
                        call.outputs = row
                return rows[0]
        return self._network(batch[0].given)
