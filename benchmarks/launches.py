"""What an easy CUDA query transfers and launches, counted with no card.

    python benchmarks/launches.py MAP QUERY_FOLDER

A stand-in for a CUDA stream records the fast path as a graph would, and replays it on the CPU.
One of torch's operations is one launch here, though a sort or a convolution may take several.
"""

import argparse
import contextlib
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from wheresplat import Localizer, Map
from wheresplat.evaluation.poses import read_queries
from wheresplat.kernels.host import HOST
from wheresplat.kernels.tensors import TensorQueue, map_arrays
from wheresplat.localize.fast_path import Streams
from wheresplat.localize.warm_up import checked_fast_path
from wheresplat.maps.index import ProductIndex

CPU = torch.device("cpu")
# These wait for the card or upload to it, which no graph can hold.
UNCAPTURABLE = ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select", "unique")


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if any(name in str(operation) for name in UNCAPTURABLE):
            raise RuntimeError(f"{operation} cannot be captured")
        call = partial(operation, *args, **kwargs or {})
        results = call()
        # Not by `is_view`, which `to` and `contiguous` claim even when they copy.
        given = {_memory(tensor) for tensor in _tensors(args) if not tensor.is_mkldnn}
        if operation._schema.is_mutable or not given.issuperset(map(_memory, _tensors(results))):
            self.steps.append(("torch operations", partial(_again, call, results)))
        return results


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _memory(tensor):
    return tensor.untyped_storage().data_ptr()


def _again(call, places):
    for result, place in zip(_tensors(call()), _tensors(places), strict=True):
        place.copy_(result)


class StandInQueue(TensorQueue):
    recorder = None

    def launch(self, kernel, items, *arguments):
        with _disable_current_modes():
            arrays = map_arrays(torch.Tensor.numpy, arguments)
        step = partial(HOST.launch, kernel, items, *arrays)
        step()
        if self.recorder:
            self.recorder.steps.append(("kernels", step))


class StandInStream:
    def __init__(self):
        self.queue, self.counts, self._staged = StandInQueue(CPU), Counter(), set()

    def current(self):
        return contextlib.nullcontext()

    def staging(self, size):
        buffer = torch.zeros(size, dtype=torch.uint8)
        self._staged.add(buffer.data_ptr())
        return buffer

    def capture(self, work, sibling):
        with Recorder() as self.queue.recorder:
            work()
        steps, self.queue.recorder = self.queue.recorder.steps, None
        return SimpleNamespace(replay=partial(self._replay, steps))

    def transfer(self, source, target):
        way = "upload" if source.data_ptr() in self._staged else "read-back"
        self.counts.update({f"{way}s": 1, f"{way} kB": source.nbytes // 1000})
        target.copy_(source)

    def wait(self):
        self.counts["waits"] += 1

    def _replay(self, steps):
        self.counts["graph launches"] += 1
        for kind, step in steps:
            self.counts[f"{kind} in them"] += 1
            step()


@torch.inference_mode()
def on_stand_in(site, stream, options=None):
    """A localizer whose fast path runs on this stream."""
    localizer, streams = Localizer(site, device="cpu", options=options), Streams()
    engine = localizer.engine
    engine.site.index.whole = ProductIndex(site.landmarks.descriptors, CPU)
    streams.put(stream)
    localizer.engine = engine.through(checked_fast_path(engine, CPU, lambda _: streams))
    return localizer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("queries", type=Path)
    args, stream = parser.parse_args(), StandInStream()
    localizer, query = on_stand_in(Map.load(args.map), stream), read_queries(args.queries)[0]
    result = None
    for label in ("A whole query", "A tracked frame"):
        stream.counts.clear()
        result = localizer.localize(query.path, query.camera, previous=result)
        print(f"{label}:", ", ".join(f"{name} {n}" for name, n in stream.counts.items()))


if __name__ == "__main__":
    main()
