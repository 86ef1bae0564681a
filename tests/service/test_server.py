"""`wheresplat serve`, as a process of its own."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from wheresplat import InputError
from wheresplat_service.server import run
from wheresplat_service.settings import Settings

EXAMPLES = Path(__file__).parents[2] / "examples"
KEYS = {"WHERESPLAT_API_KEY": "user-secret", "WHERESPLAT_ADMIN_KEY": "admin-secret"}


@contextmanager
def started(folder):
    command = [
        sys.executable,
        "-c",
        "from wheresplat_cli.main import main; main()",
        "serve",
        folder,
    ]
    environment = {**os.environ, **KEYS, "WHERESPLAT_PORT": "0"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            events = map(json.loads, process.stderr)
            yield process, httpx.URL(next(e["url"] for e in events if e["event"] == "listening"))
        finally:
            process.kill()


def half_sent(url, line, body):
    connection = socket.create_connection((url.host, url.port), timeout=180)
    head = f"{line} HTTP/1.1\r\nHost: x\r\nX-API-Key: admin-secret\r\nExpect: 100-continue\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    connection.sendall(body[: len(body) // 2])
    return connection


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex((url.host, url.port)) == 0


def test_a_kill_during_an_upload_loses_nothing_and_sigterm_drains(folder, site, query, until):
    old, photo = (folder / "room.wsmap").read_bytes(), query.path.read_bytes()
    with started(folder) as (process, url), half_sent(url, "PUT /v1/maps/room", old):
        assert url.host == "127.0.0.1"
        until(lambda: any(path.stat().st_size for path in folder.glob(".*")))
        process.kill()

    with started(folder) as (process, url):
        assert [path.read_bytes() for path in folder.iterdir()] == [old]
        assert httpx.get(url.join("/v1/user-secret?key=user-secret")).status_code == 401
        with half_sent(url, "POST /v1/maps/room/localize", photo) as connection:
            process.terminate()
            until(lambda: not is_listening(url))
            connection.sendall(photo[len(photo) // 2 :])
            reply = json.loads(connection.makefile().read().splitlines()[-1])
        log = process.stderr.read()
        assert process.wait() == 0
    assert reply["map"]["version"] == site.version
    assert "secret" not in log
    assert "localized" in [json.loads(line).get("outcome") for line in log.splitlines()]


def test_a_port_in_use_is_one_message(map_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="listen"):
        run(Settings((map_path,), port=taken.getsockname()[1]))


@pytest.mark.parametrize("example", [("sh", "localize.sh"), (sys.executable, "localize.py")])
def test_the_example_clients_get_a_pose(serve, map_path, query, example):
    server = str(serve(map_path, api_key="user-secret").base_url)
    command = [example[0], EXAMPLES / example[1], server, "room", query.path, str(query.camera)]
    reply = json.loads(subprocess.check_output(command, env={**os.environ, **KEYS}))
    position = list(reply["position"].values())
    assert position == pytest.approx(query.cam_from_world.centre, abs=0.03)
