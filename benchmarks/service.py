"""Measures `wheresplat serve` as a real process on loopback.

    python benchmarks/service.py MAPS SCENES [--only overhead throughput ...]

MAPS holds NAME.wsmap for each SCENES/NAME/queries. The maps are copied, never changed.
"""

import argparse
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from wheresplat import Localizer, Map
from wheresplat.evaluation.poses import KnownQuery, read_queries

ADMIN_KEY = "benchmark"
OVERLOAD, OVERLOAD_S = 10, 60
SOAK_REQUESTS, SWAP_PAUSE_S = 5000, 2.0
FLEET_CLIENTS, FLEET_PATIENCE_S = 8, 300
OVERLAPPING = {"fountain", "castle"}  # the fountain stands in the castle's courtyard
CEILING_REQUESTS, CEILING_CLIENTS = 2000, 8
# The command line, with every query answered at once by the first answer: what is left is HTTP's.
STAND_IN = """
from wheresplat import Localizer
from wheresplat_cli.main import main

def first(*arguments, localize=Localizer.localize, **hints):
    result = localize(*arguments, **hints)
    Localizer.localize = lambda *_, **__: result
    return result

Localizer.localize = first
main()
"""

Call = tuple[str, str, bytes | None, dict[str, str]]  # method, path, body, headers
Figures = dict[str, Any]


def get(path: str) -> Call:
    return "GET", path, None, {}


def change(name: str, body: bytes | None) -> Call:
    return "DELETE" if body is None else "PUT", f"/v1/maps/{name}", body, {"X-API-Key": ADMIN_KEY}


def ask(name: str | None, query: KnownQuery, image: bytes | None = None, **fields: str) -> Call:
    """Encoded beforehand, so that the client takes little of the server's processor."""
    files = {"image": query.path.read_bytes() if image is None else image}
    form = httpx.Request("POST", "/", files=files, data={"camera": str(query.camera), **fields})
    path = f"/v1/maps/{name}/localize" if name else "/v1/localize"
    return "POST", path, form.read(), {"Content-Type": form.headers["Content-Type"]}


@dataclass
class Reply:
    status: int
    json: Any
    ms: float


@dataclass
class Server:
    process: psutil.Popen
    port: int
    idle: list[HTTPConnection]
    ready_s: float = 0.0

    def send(self, call: Call) -> Reply:
        try:
            connection = self.idle.pop()
        except IndexError:
            connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        start = time.perf_counter()
        connection.request(*call)
        response = connection.getresponse()
        body, ms = response.read(), 1000 * (time.perf_counter() - start)
        self.idle.append(connection)
        is_json = body and response.headers["Content-Type"] == "application/json"
        return Reply(response.status, json.loads(body) if is_json else None, ms)

    def send_all(self, calls: list[Call], clients: int = 1) -> tuple[list[Reply], float]:
        """The replies, and how many came a second."""
        start = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            replies = list(pool.map(self.send, calls))
        return replies, len(calls) / (time.perf_counter() - start)


@dataclass
class Bench:
    maps: Path
    scenes: Path
    name: str  # the scene of the measurements that take one

    def queries(self, name: str | None = None) -> list[KnownQuery]:
        return read_queries(self.scenes / (name or self.name) / "queries")

    def calls(self) -> list[Call]:
        return [ask(self.name, query) for query in self.queries()]

    def editions(self) -> list[bytes]:
        """The scene's map, and another version of it."""
        path, other = self.maps / f"{self.name}.wsmap", self.maps / "other.tmp"
        replace(Map.load(path), record={"edition": 2}).save(other)
        return [path.read_bytes(), other.read_bytes()]

    @contextmanager
    def serve(self, *options: str, stand_in: bool = False) -> Iterator[Server]:
        program = ["-c", STAND_IN] if stand_in else ["-m", "wheresplat_cli"]
        command = [sys.executable, *program, "serve", self.maps, "--port", "0"]
        path, start = self.maps / "log", time.perf_counter()
        with path.open("w") as log:
            environment = {**os.environ, "WHERESPLAT_ADMIN_KEY": ADMIN_KEY}
            process = psutil.Popen(
                [*command, *options], stdout=sys.stderr, stderr=log, env=environment
            )
        try:
            while '"ready"' not in (text := path.read_text()):
                if process.poll() is not None:
                    sys.exit(text)
                time.sleep(0.02)
            url = next(json.loads(line)["url"] for line in text.splitlines() if '"url"' in line)
            server = Server(process, int(url.rpartition(":")[2]), [])
            assert server.send(get("/readyz")).status == 200
            server.ready_s = time.perf_counter() - start
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
            process.wait()


def overhead(bench: Bench) -> Figures:
    """Each photo goes to this process's own Localizer and to the server, in alternate rounds."""
    localizer, calls = Localizer(Map.load(bench.maps / f"{bench.name}.wsmap")), bench.calls()
    photos = [(query.path.read_bytes(), query.camera) for query in bench.queries()]
    local, remote = [], []
    with bench.serve() as server:
        for _ in range(5):  # the first fills caches
            local.append([localizer.localize(*photo).timings_ms["total"] for photo in photos])
            remote.append(server.send_all(calls)[0])
    http = np.array([[reply.ms for reply in replies] for replies in remote[1:]])
    inside = np.array([[r.json["timings_ms"]["total"] for r in replies] for replies in remote[1:]])
    return {
        "in_process_ms": np.median(local[1:]),
        "http_ms": np.median(http),
        "http_minus_in_process_ms": np.median(http - local[1:]),
        "http_minus_its_own_total_ms": np.median(http - inside),
    }


def ceiling(bench: Bench) -> Figures:
    """What HTTP costs, and so the most that one server can answer, if queries cost no processor."""
    calls = list(itertools.islice(itertools.cycle(bench.calls()), CEILING_REQUESTS))
    figures: Figures = {"request_kb": np.mean([len(call[2]) for call in calls]) / 1000}
    with bench.serve(stand_in=True) as server:
        assert all("position" in reply.json for reply in server.send_all(calls[:100])[0])
        for label, clients in {"one_client": 1, "eight_clients": CEILING_CLIENTS}.items():
            before = sum(server.process.cpu_times()[:2])
            replies, figures[f"{label}_per_s"] = server.send_all(calls, clients)
            spent = sum(server.process.cpu_times()[:2]) - before
            figures[f"{label}_median_ms"] = np.median([reply.ms for reply in replies])
            figures[f"{label}_server_cpu_ms"] = 1000 * spent / len(calls)
    return figures


def throughput(bench: Bench) -> Figures:
    rates: dict[int, list[float]] = {1: [], 8: []}
    calls, poses = bench.calls(), set()
    with bench.serve() as server:
        server.send_all(calls)
        for clients in (1, 8, 8, 1) * 3:
            replies, rate = server.send_all(calls, clients)
            rates[clients].append(rate)
            poses.add(str([(r.json.get("position"), r.json.get("orientation")) for r in replies]))
    return {
        "one_client_per_s": np.median(rates[1]),
        "eight_clients_per_s": np.median(rates[8]),
        "same_poses": len(poses) == 1,
    }


def overload(bench: Bench) -> Figures:
    """Requests go out on a clock, whether or not earlier ones have been answered."""
    calls = bench.calls()
    with bench.serve() as server, ThreadPoolExecutor(128) as pool:
        server.send_all(calls)
        capacity = server.send_all(calls)[1]
        rate, start, sent, probes = OVERLOAD * capacity, time.perf_counter(), [], []
        for index in range(int(rate * OVERLOAD_S)):
            time.sleep(max(0, start + index / rate - time.perf_counter()))
            sent.append(pool.submit(server.send, calls[index % len(calls)]))
            if index % OVERLOAD == 0:
                probes.append(pool.submit(server.send, get("/healthz")))
        statuses = Counter(future.result().status for future in sent)
        return {
            "capacity_per_s": capacity,
            "offered_per_s": rate,
            "statuses": statuses,
            "answered_per_s": statuses[200] / (time.perf_counter() - start),
            "healthz_p99_ms": np.percentile([probe.result().ms for probe in probes], 99),
        }


def soak(bench: Bench) -> Figures:
    name, query, editions = bench.name, bench.queries()[0], bench.editions()
    photo = query.path.read_bytes()
    bad = [
        *(ask(name, query, image) for image in (b"", b"junk" * 9999, photo[: len(photo) // 2])),
        ask(name, query, camera="PINHOLE 640 480 nan 1 1 1"),
        ask(name, query, camera="PINHOLE 100 900 500 500 50 450"),
        ask(name, query, tracking_pose="1 2 3"),
        ask("nowhere", query),
        ("POST", "/geopose", b"{", {}),
        ("POST", "/v1/localize", b"--", {"Content-Type": "multipart/form-data; boundary=b"}),
    ]
    changes = [
        (change(name, editions[1]), 200),
        (change(name, editions[0][:-9]), 400),
        (change("spare", editions[0]), 201),
        (change(name, editions[0]), 200),
        (change("spare", None), 204),
    ]
    with bench.serve() as server, ThreadPoolExecutor(4) as pool:
        good = [call for call in bench.calls() if "position" in server.send(call).json]
        calls = [random.Random(i).choice(bad if i % 2 else good) for i in range(SOAK_REQUESTS)]
        sent, memory, wrong = [pool.submit(server.send, call) for call in calls], [], 0
        for call, status in itertools.cycle(changes):
            wrong += server.send(call).status != status
            time.sleep(SWAP_PAUSE_S)
            memory.append(server.process.memory_info().rss / 1e6)
            if sent[-1].done() and status == 204:
                break
        replies = [future.result() for future in sent]
    peaks = np.reshape(memory, (-1, len(changes))).max(1)[1:]  # the first cycle is the warm-up
    return {
        "statuses": Counter(reply.status for reply in replies),
        "failed_good_requests": sum("position" not in reply.json for reply in replies[::2]),
        "map_changes": len(memory),
        "wrongly_answered_changes": wrong,
        "memory_mb_by_cycle": peaks.round().tolist(),
        "memory_growth_percent": 100 * (peaks.max() / peaks[0] - 1),
    }


def schemathesis(bench: Bench) -> Figures:
    """Once with a real map's name, to get past the 404; then with any name and method."""
    (bench.maps / "named.toml").write_text(f'[parameters]\n"path.name" = "{bench.name}"\n')
    runs = {
        "real_map": ["--config-file", "named.toml", "run", "--exclude-method", "DELETE"],
        "any_name": ["run"],
    }
    options = ["--checks", "not_a_server_error", "-n", "50", "-H", f"X-API-Key: {ADMIN_KEY}"]
    figures, backup = {}, {path: path.read_bytes() for path in bench.maps.glob("*.wsmap")}
    with bench.serve() as server:
        for label, run in runs.items():
            url = f"http://127.0.0.1:{server.port}/openapi.json"
            command = [Path(sys.executable).with_name("schemathesis"), *run, url, *options]
            done = subprocess.run(command, cwd=bench.maps, stdout=sys.stderr)
            figures[f"{label}_exit_code"] = done.returncode
    for path, content in backup.items():
        path.write_bytes(content)
    events = map(json.loads, (bench.maps / "log").read_text().splitlines())
    return {**figures, "statuses": Counter(e["status"] for e in events if "status" in e)}


def kill(bench: Bench) -> Figures:
    """kill -9 in the middle of the body, and at several times after its end."""
    editions, path, found = bench.editions(), bench.maps / f"{bench.name}.wsmap", []
    hidden = set(bench.maps.glob(".*"))  # schemathesis leaves its caches here
    for share, delay_s in [(0.5, 0.1), (1, 0.0), (1, 0.1), (1, 0.3), (1, 2.0)]:
        with bench.serve() as server:
            method, route, _, headers = change(bench.name, b"")
            headers["Content-Length"] = str(len(editions[1]))
            server.idle[0].request(
                method, route, editions[1][: int(share * len(editions[1]))], headers
            )
            time.sleep(delay_s)
            server.process.kill()
        with bench.serve() as server:
            answers = "position" in server.send(bench.calls()[0]).json
        state = dict(zip(editions, ("old", "new"), strict=True)).get(path.read_bytes(), "damaged")
        found.append(state if answers and set(bench.maps.glob(".*")) == hidden else "unusable")
        path.write_bytes(editions[0])
    return {"map_after_restart": found}


def start(bench: Bench) -> Figures:
    seconds = []
    for _ in range(4):
        with bench.serve() as server:
            seconds.append(server.ready_s)
    return {"start_to_ready_s": max(seconds[1:])}


def atlas(bench: Bench) -> Figures:
    """Every query of every scene, with its map named and then with none."""
    figures = {}
    with bench.serve() as server:
        names = [entry["name"] for entry in server.send(get("/v1/maps")).json["maps"]]
        for name in names:
            server.send(ask(name, bench.queries(name)[0]))
        for name in names:
            named, unnamed = (
                server.send_all([ask(route, query) for query in bench.queries(name)])[0]
                for route in (name, None)
            )
            chosen = [r.json.get("reason") or r.json["map"]["name"] for r in unnamed]
            allowed = OVERLAPPING if name in OVERLAPPING else {name}
            figures[name] = {
                "answers": Counter(chosen),
                "wrong_map": sum(c in names and c not in allowed for c in chosen),
                "localized_when_named": sum("position" in reply.json for reply in named),
                "time_ratio": round(
                    np.median([r.ms for r in unnamed]) / np.median([r.ms for r in named]), 2
                ),
            }
    return figures


def fleet(bench: Bench) -> Figures:
    """On Ray, with half the cores for a replica: load adds a second, and then one is killed."""
    calls, cores = bench.calls(), max(1, len(psutil.Process().cpu_affinity()) // 2)
    options = f"--ray local --max-replicas 2 --replica-cpus {cores}".split()
    with bench.serve(*options) as server:

        def wait_for_replicas(*counts: int) -> float:
            start, deadline = time.perf_counter(), time.perf_counter() + FLEET_PATIENCE_S
            for count in counts:
                while re.findall(r'"running": (\d+)', log.read_text())[-1] != str(count):
                    if time.perf_counter() > deadline:
                        sys.exit(f"the fleet never came to {count} replicas")
                    time.sleep(0.1)
            return time.perf_counter() - start

        log, front = bench.maps / "log", server.process
        server.send_all(calls)
        alone = server.send_all(calls)[0]
        figures = {
            "cores_a_replica": cores,
            "start_to_ready_s": server.ready_s,
            "one_client_ms": np.median([reply.ms for reply in alone]),
            "http_minus_its_own_total_ms": np.median(
                [reply.ms - reply.json["timings_ms"]["total"] for reply in alone]
            ),
            "one_replica_per_s": server.send_all(calls, 2)[1],  # too few clients to add one
        }
        with under_load(server, calls):
            figures["load_to_second_replica_s"] = wait_for_replicas(2)
        server.send_all(calls, FLEET_CLIENTS)
        before = sum(front.cpu_times()[:2])
        figures["two_replicas_per_s"] = server.send_all(calls * 2, FLEET_CLIENTS)[1]
        figures["front_cpu_ms_a_query"] = 500 * (sum(front.cpu_times()[:2]) - before) / len(calls)
        ray = front.children(recursive=True)
        replicas = [child for child in ray if "ServeReplica" in " ".join(child.cmdline())]
        groups = {"front": [front], "replica": replicas[:1], "ray": set(ray) - set(replicas)}
        for label, group in groups.items():
            figures[f"{label}_mb"] = round(sum(p.memory_full_info().pss for p in group) / 1e6)
        with under_load(server, calls) as replies:
            time.sleep(2)
            replicas[0].kill()
            figures["kill_to_replacement_s"] = wait_for_replicas(1, 2)
    return figures | {
        "statuses_round_the_kill": Counter(reply.status for reply in replies),
        "sent_again": log.read_text().count('"replica lost"'),
        "median_ms_round_the_kill": np.median([reply.ms for reply in replies]),
        "longest_ms_round_the_kill": max(reply.ms for reply in replies),
    }


@contextmanager
def under_load(server: Server, calls: list[Call]) -> Iterator[list[Reply]]:
    replies, stop, turns = [], threading.Event(), itertools.cycle(calls)

    def keep_asking() -> None:
        while not stop.is_set():
            replies.append(server.send(next(turns)))

    with ThreadPoolExecutor(FLEET_CLIENTS) as pool:
        clients = [pool.submit(keep_asking) for _ in range(FLEET_CLIENTS)]
        try:
            yield replies
        finally:
            stop.set()
    for client in clients:
        client.result()


MEASUREMENTS: dict[str, Callable[[Bench], Figures]] = {
    measure.__name__: measure
    for measure in (
        overhead,
        ceiling,
        throughput,
        overload,
        soak,
        schemathesis,
        kill,
        start,
        atlas,
        fleet,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--scene", default="kitchen", help="one with 640x480 queries")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.maps.glob("*.wsmap"):
            if (arguments.scenes / path.stem).is_dir():
                shutil.copy(path, folder)
        bench = Bench(Path(folder), arguments.scenes, arguments.scene)
        print("| measurement | figure | value |\n| --- | --- | --- |")
        for name in arguments.only:
            for label, value in MEASUREMENTS[name](bench).items():
                shown = f"{value:.2f}" if isinstance(value, float) else json.dumps(value)
                print(f"| {name} | {label} | {shown} |", flush=True)


if __name__ == "__main__":
    main()
