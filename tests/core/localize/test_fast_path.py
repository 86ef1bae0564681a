"""The CUDA graphs' path, on a stand-in stream that records them and replays them on the CPU."""

import copy
import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from wheresplat import Localizer, Map
from wheresplat.io.photos import read_photo
from wheresplat.kernels.estimate import POSE
from wheresplat.kernels.fit import take_step
from wheresplat.localize.fast_path import USES_TO_CAPTURE
from wheresplat.localize.options import LocalizeOptions, MatchingOptions

ROOT = Path(__file__).parents[3]
launches = runpy.run_path(str(ROOT / "benchmarks/launches.py"))
StandInStream, on_stand_in = launches["StandInStream"], launches["on_stand_in"]
ONE_OF_EACH = {"uploads": 1, "graph launches": 1, "read-backs": 1, "waits": 1}


@pytest.fixture(scope="module")
def stream():
    return StandInStream()


@pytest.fixture(scope="module")
def fast(site, stream):
    return on_stand_in(site, stream)


def plain(localizer):
    other = copy.copy(localizer)
    other.engine = localizer.engine.through(None)
    return other


def counted(stream, call, *arguments, **keywords):
    stream.counts.clear()
    return call(*arguments, **keywords), {name: stream.counts[name] for name in ONE_OF_EACH}


def assert_same(result, expected):
    matrices = result.cam_from_world.matrix, expected.cam_from_world.matrix
    np.testing.assert_allclose(*matrices, atol=1e-5)
    assert (result.inliers, result.tracked) == (expected.inliers, expected.tracked)


def assert_right(localizer, query):
    result = localizer.localize(query.path, query.camera)
    assert result.cam_from_world.distance_to(query.cam_from_world) < 0.005


def replays(localizer, stream, photos):
    """For each photo, whose pose must be the plain path's. Each is one transfer each way."""
    for photo in photos:
        result, counts = counted(stream, localizer.localize, *photo)
        assert_same(result, plain(localizer).localize(*photo))
        assert counts == dict.fromkeys(ONE_OF_EACH, counts["graph launches"])
        yield counts["graph launches"]


def test_an_easy_query_is_one_replay_that_gives_the_plain_pose(fast, stream, queries):
    assert set(replays(fast, stream, [(query.path,) for query in queries])) == {1}


def test_a_given_camera_takes_another_only_if_keypoints_doubt_it(fast, stream, queries):
    counts = list(replays(fast, stream, [(query.path, query.camera) for query in queries]))
    assert set(counts) <= {1, 2} and counts.count(1) >= len(queries) / 2


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_tracked_frame_is_one_replay(fast, stream, queries, calibrated):
    for query in queries[:3]:
        photo, previous = (query.path, query.camera if calibrated else None), query.cam_from_world
        result, counts = counted(stream, fast.localize, *photo, previous=previous)
        assert result.tracked and counts == ONE_OF_EACH
        assert_same(result, plain(fast).localize(*photo, previous=previous))


def test_a_replay_keeps_nothing_of_the_photo_before(fast, stream, queries):
    query = queries[0]
    before = fast.localize(query.path, query.camera)
    noise = np.random.default_rng(0).integers(0, 256, (360, 480), np.uint8)
    refusal, counts = counted(stream, fast.localize, noise, query.camera)
    assert refusal.reason == "unknown_place" and counts["graph launches"] >= 1
    assert_same(fast.localize(query.path, query.camera), before)


def test_another_shape_earns_a_graph_once_it_has_been_seen_often(fast, stream, queries):
    photo = read_photo(queries[0].path, colour=False).pixels[:330]
    locate = partial(fast.localize, photo)
    results, counts = zip(*(counted(stream, locate) for _ in range(USES_TO_CAPTURE)), strict=True)
    assert [each["graph launches"] for each in counts] == [0] * (USES_TO_CAPTURE - 1) + [1]
    assert_same(results[-1], results[0])


def test_threads_that_share_a_stream_each_get_their_own_pose(fast, stream, queries):
    paths = [query.path for query in queries]
    with ThreadPoolExecutor(3) as pool:
        results, counts = counted(stream, lambda: list(pool.map(fast.localize, paths)))
    assert counts["graph launches"] == len(paths)
    for result, path in zip(results, paths, strict=True):
        assert_same(result, plain(fast).localize(path))


def broken(*_):
    raise RuntimeError("the card fell off the bus")


@pytest.mark.parametrize("part", ["current", "capture", "wait"])
def test_a_stream_that_raises_is_given_up(site, queries, caplog, part):
    setattr(stream := StandInStream(), part, broken)
    localizer = on_stand_in(site, stream)
    assert caplog.text.count("RuntimeError: the card fell off the bus") == 1
    assert_right(localizer, queries[0])


def test_so_is_one_that_raises_later(site, queries, caplog):
    localizer = on_stand_in(site, stream := StandInStream())
    assert not localizer.engine.fast.failure
    stream.wait = broken
    assert_right(localizer, queries[0])
    assert "the card fell off the bus" in caplog.text
    assert counted(stream, assert_right, localizer, queries[1])[1]["uploads"] == 0


@pytest.mark.parametrize("error", [0.002, np.nan])
def test_a_stream_whose_results_differ_is_given_up(site, queries, caplog, error):
    stream = StandInStream()
    launch = stream.queue.launch

    def askew(kernel, items, *arguments):
        launch(kernel, items, *arguments)
        if kernel is take_step:
            arguments[0][POSE + 3].add_(error)

    stream.queue.launch = askew
    localizer = on_stand_in(site, stream)
    assert "the fast one differs in" in caplog.text
    assert counted(stream, assert_right, localizer, queries[0])[1]["uploads"] == 0


def test_a_capture_that_holds_on_to_its_first_photo_is_given_up(site, queries, caplog):
    stream = StandInStream()
    stream.queue.array = lambda tensor: stale(tensor.contiguous())
    localizer = on_stand_in(site, stream)
    assert "the fast one differs in" in caplog.text
    assert_right(localizer, queries[0])


def stale(tensor):
    """A copy that no replay makes again, as when work is launched outside the captured stream."""
    with launches["_disable_current_modes"]():
        return tensor.clone()


def assert_only_refines(localizer, stream, photos):
    for _ in range(USES_TO_CAPTURE):
        localizer.localize(*photos[0])
    assert min(replays(localizer, stream, photos)) >= 1
    assert not localizer.engine.fast.matches


def test_a_sift_map_only_refines_on_it():
    stream, fixtures = StandInStream(), ROOT / "tests/fixtures"
    localizer = on_stand_in(Map.load(fixtures / "format-1.wsmap"), stream)
    photo = read_photo(fixtures / "format-1.jpg", colour=False).pixels
    camera = "PINHOLE 320 240 270 270 160 120"
    assert_only_refines(localizer, stream, [(photo, camera), (photo // 4 * 3, camera)])


def test_a_map_that_votes_only_refines_on_it(site, queries):
    stream, options = StandInStream(), LocalizeOptions(matching=MatchingOptions(direct_up_to=0))
    photos = [(query.path, query.camera) for query in queries[:3]]
    assert_only_refines(on_stand_in(site, stream, options), stream, photos)


@pytest.mark.cuda
def test_a_card_takes_the_fast_path_after_warm_up(site, queries, monkeypatch):
    localizer = Localizer(site, device="cuda")
    localizer.warm_up()
    path, results = localizer.engine.fast, []
    assert path.failure is None
    run = path.run
    monkeypatch.setattr(path, "run", lambda *given: results.append(run(*given)) or results[-1])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(partial(assert_right, localizer), queries))
    assert path.failure is None
    assert sum(result is not None for result in results) >= len(queries)
