"""Several inference threads, as on a GPU."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from wheresplat_service import worker
from wheresplat_service.metrics import Metrics


def test_queries_run_together_and_a_change_runs_alone(until):
    pool, events = worker.Worker(None, Metrics(), queue_size=8, threads=4), []
    together = threading.Barrier(3, timeout=60)

    def query(_):
        together.wait()
        events.append("query")

    async def change_then_query():
        change = asyncio.create_task(pool.run(lambda: events.append("change")))
        await asyncio.to_thread(until, lambda: together.n_waiting == 2 and pool._door.locked())
        late = pool.submit(lambda _: events.append("late query"))
        together.wait()
        await change
        late.result()

    pool.submit(query), pool.submit(query)
    until(lambda: together.n_waiting == 2)
    asyncio.run(change_then_query())
    assert events == ["query", "query", "change", "late query"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_concurrent_queries_get_their_own_poses_from_one_load(serve, map_path, queries, device):
    client = serve(map_path, device=device, threads=4)
    with ThreadPoolExecutor(len(queries)) as pool:
        replies = [reply.json() for reply in pool.map(client.localize, queries)]
    for query, reply in zip(queries, replies, strict=True):
        position = list(reply["position"].values())
        assert position == pytest.approx(query.cam_from_world.centre, abs=0.03)
    assert client.metric("map_loads_total") == 1
