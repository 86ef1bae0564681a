"""Every kernel, on the arguments of a real query, as far as CUDA can be checked with no card."""

import copy
import importlib.util
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from wheresplat import Localizer
from wheresplat.kernels.host import HOST, HostQueue
from wheresplat.kernels.language import KERNELS
from wheresplat.kernels.tensors import arrays_in

ITEMS = 70  # of a launch: the simulator is slow
NAMES = sorted(kernel.__name__ for kernel in KERNELS)

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="needs numba-cuda, as .ci/run installs"
)


def changed(before, after):
    pairs = zip(arrays_in(before), arrays_in(after), strict=True)
    return sum(np.count_nonzero((a != b) & ((a == a) | (b == b))) for a, b in pairs)


@pytest.fixture(scope="module")
def recorded(site, queries):
    """By each kernel's name: its first launch that changes anything, and what the CPU leaves."""
    launches, results, launch = {}, {}, HostQueue.launch

    def record(queue, kernel, items, *arguments):
        name = kernel.__name__
        if name not in launches:
            few = items if name in ("claim_cells", "take_turns", "drop_repeats") else ITEMS
            before, after = copy.deepcopy(arguments), copy.deepcopy(arguments)
            launch(queue, kernel, min(items, few, 10 * ITEMS), *after)
            if changed(before, after):
                launches[name], results[name] = (kernel, min(items, few, 10 * ITEMS), before), after
        launch(queue, kernel, items, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HOST, "launch", record.__get__(HOST))
        localizer = Localizer(site, device="cpu")
        localizer.localize(queries[0].path)  # with no camera, which takes the longer branches
        localizer.warm_up()
    return launches, results


@pytest.fixture(scope="module")
def simulated(recorded, tmp_path_factory):
    path = tmp_path_factory.mktemp("simulator") / "launches"
    path.write_bytes(pickle.dumps(recorded[0]))
    subprocess.run([sys.executable, Path(__file__).with_name("simulate.py"), path], check=True)
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_agrees_with_the_cpu_in_the_simulator(recorded, simulated, name):
    before, expected, found = recorded[0][name][2], recorded[1][name], simulated[name][2]
    assert changed(before, found)
    for ours, theirs in zip(arrays_in(found), arrays_in(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_compiles_for_sm_90(recorded, name, monkeypatch):
    from numba import cuda
    from numba.cuda.typing.typeof import typeof

    from wheresplat.kernels.cuda import grid_kernel

    card = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)
    kernel, items, arguments = recorded[0][name]
    signature = typeof(items), typeof(arguments)
    ptx = cuda.compile_ptx(grid_kernel(kernel).py_func, signature, cc=(9, 0), abi="numba")[0]
    atomic = "atom." in ptx or "red." in ptx
    assert ".target sm_90" in ptx and ("st.global" in ptx or atomic)
    assert "NRT_" not in ptx  # no allocation, which a card cannot do in a graph
    assert atomic == (name in ("claim_cells", "fill_pool"))


def test_a_failed_capture_is_ended_and_raises_its_first_error(monkeypatch):
    from wheresplat.kernels.cuda import CudaStream

    graph = Mock(**{"capture_end.side_effect": RuntimeError("a previous error during capture")})
    monkeypatch.setattr("torch.cuda.CUDAGraph", lambda: graph)
    monkeypatch.setattr("torch.cuda.Stream", Mock())
    with pytest.raises(RuntimeError, match="the cause"):
        CudaStream("cuda").capture(Mock(side_effect=RuntimeError("the cause")), None)
    graph.capture_end.assert_called_once()
