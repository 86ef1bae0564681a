from dataclasses import replace
from types import SimpleNamespace

import pytest

from wheresplat import Localizer, Pose, doctor
from wheresplat.doctor import diagnose
from wheresplat.localize.stages import Refine

TURN = Pose.from_quaternion([1, 0, 0.02, 0], [0, 0, 0])


@pytest.fixture
def fast(monkeypatch):
    """A stand-in for a card's fast path, which leaves all work to the plain one."""
    fast = SimpleNamespace(failure=None, matches=True, run=lambda stage, inputs: None)

    def warm_up(self):
        self.engine = self.engine.through(fast)

    monkeypatch.setattr(Localizer, "warm_up", warm_up)
    monkeypatch.setattr(doctor, "RUNS", 1)
    return fast


def failed(found):
    return {check for check, problem in found.problems.items() if problem}


def test_a_map_far_from_the_origin_passes(far_site):
    found = diagnose(far_site, "cpu")
    assert found.problems == {"warm_up": None, "query": None, "tracking": None}
    assert found.median_ms.keys() == {"query", "tracking"}


def test_a_wrong_pose_fails_and_is_not_timed(site, monkeypatch):
    localize = Localizer.localize

    def turned(*arguments, **hints):
        result = localize(*arguments, **hints)
        return replace(result, cam_from_world=TURN @ result.cam_from_world)

    monkeypatch.setattr(Localizer, "localize", turned)
    found = diagnose(site, "cpu")
    assert "is off by" in found.problems["query"]
    assert not found.passed and not found.median_ms


def test_a_card_that_agrees_passes(site, fast):
    found = diagnose(site, "cpu")
    assert found.passed and found.problems.keys() > {"gpu_pose", "gpu_render", "cuda_graphs"}
    assert found.backends["kernels"].name == "CUDA graphs"


def test_graphs_that_were_given_up_fail_with_the_reason(site, fast):
    fast.failure = "No module named 'numba_cuda'"
    found = diagnose(site, "cpu")
    assert failed(found) == {"cuda_graphs"}
    assert "plain path" in found.backends["kernels"].name
    assert found.backends["kernels"].why == fast.failure


def test_a_card_that_draws_another_picture_fails(site, fast, monkeypatch):
    render = Localizer.render
    monkeypatch.setattr(
        Localizer, "render", lambda self, *view: render(self, *view) // (1 + bool(self.engine.fast))
    )
    assert failed(diagnose(site, "cpu")) == {"gpu_render"}


def test_a_card_that_raises_fails_the_checks_that_meet_it(site, fast):
    def run(stage, inputs):
        if isinstance(stage, Refine):
            raise RuntimeError("an illegal memory access")

    fast.run = run
    found = diagnose(site, "cpu")
    assert failed(found) == {"query", "tracking", "gpu_pose"}
    assert found.problems["gpu_pose"] == "RuntimeError: an illegal memory access"


@pytest.mark.cuda
def test_a_real_card_passes(site):
    found = diagnose(site, "cuda")
    assert not failed(found), found.problems
    assert found.backends["kernels"].name == "CUDA graphs"
