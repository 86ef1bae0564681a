import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from wheresplat.batching import MAX_BATCH, Batcher
from wheresplat.features import make_extractor
from wheresplat.features.weights import load_weights
from wheresplat.io.photos import read_photo


class Held:
    """A network whose first run lasts until all the other callers are in line."""

    def __init__(self, network):
        self.network, self.sizes, self.release = network, [], threading.Event()
        self.batcher = Batcher(self.run)

    def run(self, batch):
        self.release.wait()
        self.sizes.append(len(batch))
        return self.network(batch)

    def call_together(self, function, inputs):
        with ThreadPoolExecutor(len(inputs)) as pool:
            futures = []
            for given in inputs:
                futures.append(pool.submit(function, given))
                while len(self.batcher._waiting) < len(futures) and not futures[-1].done():
                    time.sleep(0.001)
            self.release.set()
        return futures


def double(batch):
    return 2 * batch, batch.sum(1)


def test_a_lone_caller_is_run_at_once():
    given = torch.ones(1, 3)
    assert Batcher(lambda batch: [batch])(given)[0] is given


def test_waiting_callers_of_one_shape_share_a_run_and_get_their_own_rows():
    held, widths = Held(double), [3, 3, 5, 3, 5, *[3] * MAX_BATCH]
    inputs = [torch.full((1, width), float(index)) for index, width in enumerate(widths)]
    for given, future in zip(inputs, held.call_together(held.batcher, inputs), strict=True):
        torch.testing.assert_close(tuple(future.result()), double(given))
    assert held.sizes == [1, MAX_BATCH, 2, 2]


def test_a_batch_that_does_not_fit_in_memory_fails_nobody():
    def narrow(batch):
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return double(batch)

    held = Held(narrow)
    futures = held.call_together(held.batcher, torch.arange(4.0).reshape(4, 1, 1))
    assert [future.result()[0].item() for future in futures] == [0, 2, 4, 6]


def test_a_failure_is_raised_once_and_the_others_are_served():
    def flaky(batch):
        if len(held.sizes) == 2:
            raise RuntimeError("the second run")
        return double(batch)

    held = Held(flaky)
    futures = held.call_together(held.batcher, torch.arange(4.0).reshape(4, 1, 1))
    assert "second run" in str(futures.pop(1).exception())
    assert [future.result()[0].item() for future in futures] == [0, 4, 6]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_features_do_not_depend_on_batch_mates(queries, device):
    first, second = (read_photo(q.path, colour=False).pixels[:160, :224] for q in queries[:2])
    greys = [first.copy(), first // 4, second.copy(), 255 - second // 2, first.copy()]
    xfeat = make_extractor("xfeat", load_weights(), torch.device(device))
    assert isinstance(xfeat._network, Batcher) == (device == "cuda")
    alone = [xfeat(grey, 100) for grey in greys]

    held = Held(xfeat._network._network if device == "cuda" else xfeat._network)
    xfeat._network = held.batcher
    together = [f.result() for f in held.call_together(lambda grey: xfeat(grey, 100), greys)]
    assert held.sizes == [1, 4]
    for one, batched in zip(alone, together, strict=True):
        # A library may choose its kernels by the batch's size, which changes the rounding.
        distances, nearest = KDTree(one.pixels).query(batched.pixels)
        assert np.mean(distances < 0.05) > 0.95
        assert (one.descriptors[nearest] * batched.descriptors).sum(1).median() > 0.999
