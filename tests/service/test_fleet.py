"""`wheresplat serve --ray local`: one real cluster on loopback, which the tests share."""

import asyncio
import ipaddress
import json
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from types import SimpleNamespace

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from wheresplat import InputError, Map
from wheresplat_service.metrics import Metrics
from wheresplat_service.server import run
from wheresplat_service.settings import Fleet, Settings

KEYS = {"WHERESPLAT_API_KEY": "user-secret", "WHERESPLAT_ADMIN_KEY": "admin-secret"}
ADMIN = {"X-API-Key": "admin-secret"}
QUEUE_SIZE = 8
# In every Python process of the cluster: stop, and note, whatever names another host.
GUARD = """
import os, sys
def check(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        with open(os.path.join(os.path.dirname(__file__), "outbound"), "a") as file:
            print(host, sys.argv[0], file=file)
        raise OSError("only loopback is allowed")
sys.addaudithook(check)
"""


class Cluster(httpx.Client):
    def ask(self, name="room", image=None, **fields):
        path = f"/v1/maps/{name}/localize" if name else "/v1/localize"
        files = {"image": image or self.query.path.read_bytes()}
        return self.post(path, files=files, data={"camera": str(self.query.camera), **fields})

    def metric(self, name):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return sum(s.value for f in families for s in f.samples if s.name == f"wheresplat_{name}")

    def loaded(self):
        return {entry["name"] for entry in self.get("/v1/maps").json()["maps"] if entry["loaded"]}

    def processes(self, title=""):
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [child] * (title in " ".join(child.cmdline()))
        return found

    @contextmanager
    def under_load(self, clients):
        replies, stop = [], threading.Event()

        def keep_asking():
            while not stop.is_set():
                replies.append(self.ask())

        with ThreadPoolExecutor(clients) as pool:
            asking = [pool.submit(keep_asking) for _ in range(clients)]
            try:
                yield replies
            finally:
                stop.set()
        for future in asking:
            future.result()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def until(until):
    """Seldom, since each look is a request."""
    return lambda condition: until(lambda: condition() or time.sleep(0.2))


@pytest.fixture(scope="module")
def cluster(map_path, site, query, until, tmp_path_factory):
    home = tmp_path_factory.mktemp("fleet")
    (home / "maps").mkdir()
    for name in ("room", "x", "y"):
        shutil.copy(map_path, home / f"maps/{name}.wsmap")
    replace(site, weights={}).save(home / "maps/a.wsmap")  # the first to be tried, and useless
    (home / "sitecustomize.py").write_text(GUARD)
    paths = os.pathsep.join([str(home), *filter(None, [os.environ.get("PYTHONPATH")])])
    options = f"--port 0 --queue-size {QUEUE_SIZE} --ray local --max-replicas 2 --replica-cpus 0.25"
    command = [sys.executable, "-m", "wheresplat_cli", "serve", "maps", *options.split()]
    environment = {**os.environ, **KEYS, "PYTHONPATH": paths, "WHERESPLAT_DEVICE": "cpu"}
    environment["RAY_worker_niceness"] = "0"  # or replicas starve on a busy test machine
    with (home / "log").open("w") as log:
        process = psutil.Popen(command, cwd=home, env=environment, stderr=log)
    try:
        until(lambda: '"ready"' in (home / "log").read_text() or process.poll() is not None)
        assert process.poll() is None, (home / "log").read_text()
        events = map(json.loads, (home / "log").read_text().splitlines())
        url = next(event["url"] for event in events if event["event"] == "listening")
        key = {"X-API-Key": "user-secret"}
        with Cluster(base_url=url, headers=key, timeout=180, trust_env=False) as cluster:
            cluster.process, cluster.home, cluster.query = process, home, query
            yield cluster
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait()


@pytest.fixture(scope="module")
def grown(cluster, until):
    """Load has added a second replica."""
    assert cluster.metric("replicas") == 1
    with cluster.under_load(QUEUE_SIZE - 1):
        until(lambda: len(cluster.processes("ServeReplica")) == 2)
    until(lambda: cluster.metric("replicas") == 2)
    return cluster


def test_replies_are_those_of_one_process(cluster, localizer, query):
    assert [cluster.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    reply, own = cluster.ask(pixels="240 180").json(), localizer.localize(query.path, query.camera)
    assert reply["position"] == pytest.approx(own.to_dict()["position"], abs=1e-3)
    assert len(reply["points"]) == 1
    assert cluster.metric("queries_total") == 1
    assert [entry["name"] for entry in cluster.get("/v1/maps").json()["maps"]] == ["room", "x", "y"]
    assert '"map not loaded"' in (cluster.home / "log").read_text()  # a replica's own line
    view = {"camera": "PINHOLE 64 48 50 50 32 24", "pose": "0 0 0 0 0 0 1"}
    assert cluster.get("/v1/maps/room/render", params=view).content.startswith(b"\xff\xd8")
    assert cluster.get("/v1/maps/nowhere/render", params=view).status_code == 404
    refused = cluster.ask(image=b"junk")
    assert (refused.status_code, refused.json()["message"][:12]) == (400, "not an image")
    reading = {"imageFormat": "GRAY8", "size": [1, 1], "imageBytes": "AA=="}
    body = {"id": "a", "timestamp": 1, "sensorReadings": {"cameraReadings": [reading]}}
    geopose = cluster.post("/geopose", json=body)
    assert (geopose.status_code, "georeferenced" in geopose.text) == (404, True)


def test_keys_and_sizes_are_checked_before_a_body_is_read(cluster):
    assert cluster.get("/metrics", headers={"X-API-Key": "wrong"}).status_code == 401
    assert cluster.delete("/v1/maps/room").status_code == 403
    connection = HTTPConnection("127.0.0.1", cluster.base_url.port, timeout=60)
    headers = {**ADMIN, "Content-Length": str(Settings.max_body_bytes + 1)}
    connection.request("POST", "/v1/localize", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


def test_a_full_queue_answers_503(cluster, until):
    [replica], room = cluster.processes("ServeReplica"), QUEUE_SIZE
    with ThreadPoolExecutor(room) as pool:
        replica.suspend()
        try:
            waiting = [pool.submit(cluster.ask) for _ in range(room)]
            until(lambda: cluster.metric("queue_depth") == room)
            refused = cluster.ask()
        finally:
            replica.resume()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert {future.result().json()["status"] for future in waiting} == {"localized"}


def test_a_maps_queries_go_to_the_replica_that_holds_it(grown, localizer, until):
    for name in "xxyyxyyxxyxy":
        assert grown.ask(name).json()["map"]["name"] == name
    until(lambda: grown.loaded() == {"room", "x", "y"})
    assert round(grown.metric("maps_loaded_bytes") / localizer.nbytes) == 3


def test_every_replica_sees_an_upload_and_a_deletion(grown, site, tmp_path, until):
    replace(site, weights={}).save(tmp_path / "useless.wsmap")
    replace(site, record={"edition": 2}).save(tmp_path / "new.wsmap")
    version = Map.load(tmp_path / "new.wsmap").version

    def put(name):
        return grown.put("/v1/maps/room", content=(tmp_path / name).read_bytes(), headers=ADMIN)

    def at_once(name):
        """More than one replica takes."""
        with ThreadPoolExecutor(QUEUE_SIZE) as pool:
            return [reply.json() for reply in pool.map(grown.ask, [name] * QUEUE_SIZE)]

    assert put("useless.wsmap").status_code == 400
    assert {reply["map"]["version"] for reply in at_once("room")} == {site.version}
    assert put("new.wsmap").status_code == 200
    assert {reply["map"]["version"] for reply in at_once("room")} == {version}
    assert grown.delete("/v1/maps/x", headers=ADMIN).status_code == 204
    (grown.home / "maps/y.wsmap").unlink()
    until(lambda: grown.ask("y").status_code == 404)
    assert {reply["map"]["name"] for reply in at_once(None)} == {"room"}


def test_no_query_fails_when_a_replica_is_killed_under_load(grown, until):
    victim, _ = grown.processes("ServeReplica")
    with grown.under_load(QUEUE_SIZE - 1) as replies:
        until(lambda: len(replies) > 5)
        victim.suspend()  # so that it surely dies with jobs in hand
        count = len(replies)
        until(lambda: len(replies) > count + 5)
        victim.kill()
        until(lambda: grown.metric("retries_total") > 0)
        assert grown.get("/readyz").status_code == 200
    assert {reply.json()["status"] for reply in replies} == {"localized"}
    until(lambda: len(set(grown.processes("ServeReplica")) - {victim}) == 2)


def test_the_cluster_keeps_to_loopback(cluster):
    ends = []
    for process in [cluster.process, *cluster.processes()]:
        with suppress(psutil.NoSuchProcess):
            ends += [end for c in process.net_connections() for end in (c.laddr, c.raddr) if end]
    hosts = {end.ip.removeprefix("::ffff:") for end in ends}
    assert len(ends) > 10
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts
    assert not cluster.processes("dashboard/dashboard.py")
    assert not (cluster.home / "outbound").exists()
    assert cluster.processes("gcs_server")[0].environ()["RAY_AUTH_MODE"] == "token"


def test_sigterm_leaves_no_process_and_a_log_of_json(cluster, until):
    processes = cluster.processes()
    cluster.process.terminate()
    assert cluster.process.wait() == 0
    until(lambda: not any(map(is_alive, processes)))
    log = (cluster.home / "log").read_text()
    assert "stopped" in [json.loads(line)["event"] for line in log.splitlines()]
    assert "secret" not in log
    assert not (cluster.home / "outbound").exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Ray's own, as it is imported
def test_jobs_wait_their_turn_at_the_front_and_not_in_rays_router():
    from wheresplat_service.fleet.front import FleetWorker
    from wheresplat_service.fleet.replica import Outcome

    sent, busy, most = [], set(), []

    async def call(_, job, name):
        sent.append(job), busy.add(job), most.append(len(busy))
        await asyncio.sleep(0.001 * (job % 3))
        busy.remove(job)
        return Outcome(job)

    async def submit_all():
        worker = FleetWorker(None, Metrics(), 32, SimpleNamespace(call=call, slots=2, running=2))
        return await asyncio.gather(*map(asyncio.wrap_future, map(worker.submit, range(20))))

    assert asyncio.run(submit_all()) == sent == list(range(20))
    assert max(most) == 4


def test_without_ray_the_message_names_the_extra(map_path, monkeypatch):
    monkeypatch.setattr("wheresplat_service.fleet.start.find_spec", lambda _: None)
    monkeypatch.setattr("wheresplat_service.server.configure_logging", lambda: None)
    with pytest.raises(InputError, match="`ray` extra"):
        run(Settings((map_path,), port=0, fleet=Fleet("local")))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"address": "ray://127.0.0.1:10001"}, "HOST:PORT"),
        ({"min_replicas": 0}, "at least 1"),
        ({"min_replicas": 3, "max_replicas": 2}, "at most"),
        ({"cpus": float("nan")}, "cores"),
        ({"gpus": 2}, "one GPU"),
    ],
)
def test_an_impossible_fleet_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        Fleet(**{"address": "local", **fields})
