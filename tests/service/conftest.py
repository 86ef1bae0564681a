"""Real uvicorn servers on loopback, each on a thread of the test process."""

import shutil
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import httpx
import numpy as np
import pytest
import uvicorn
from scipy.spatial.transform import Rotation

from wheresplat import Pose
from wheresplat.geometry import Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat_service.http.app import create_app
from wheresplat_service.service import Service
from wheresplat_service.settings import Settings


def _until(condition):
    deadline = time.monotonic() + 180  # a first run compiles kernels
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Client(httpx.Client):
    def localize(self, query, path="/v1/maps/room/localize", image=None, **fields):
        files = {"image": query.path.read_bytes() if image is None else image}
        return self.post(path, files=files, data={"camera": str(query.camera), **fields})

    def maps(self):
        return {entry["name"]: entry for entry in self.get("/v1/maps").json()["maps"]}

    def metric(self, name, **labels):
        return self.service.metrics.registry.get_sample_value(f"wheresplat_{name}", labels)

    def open_socket(self, request):
        connection = socket.create_connection(("127.0.0.1", self.base_url.port), timeout=60)
        connection.sendall(request)
        return connection

    @contextmanager
    def worker_held(self):
        release = threading.Event()
        self.service.worker.thread.submit(release.wait)
        try:
            yield
        finally:
            release.set()


@contextmanager
def _serving(*maps, **settings):
    app = create_app(Service(Settings(maps, **settings)))
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, access_log=False))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        _until(lambda: server.started)
        port = server.servers[0].sockets[0].getsockname()[1]
        with Client(base_url=f"http://127.0.0.1:{port}", timeout=180, trust_env=False) as client:
            client.service = app.state.service
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def until():
    return _until


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *maps, **settings: stack.enter_context(_serving(*maps, **settings))


@pytest.fixture
def folder(map_path, tmp_path):
    """A folder of one's own, holding room.wsmap."""
    (tmp_path / "maps").mkdir()
    shutil.copy(map_path, tmp_path / "maps")
    return tmp_path / "maps"


@pytest.fixture(scope="session")
def earth():
    """The room's x axis points 30 degrees north of east."""
    turn = Pose(Rotation.from_euler("z", 30, degrees=True).as_matrix(), np.array([5.0, -2, 1]))
    return Georeference((-33.86, -70.65, 520.0), Similarity(1.0, turn), "ellipsoid", 0.25)


@pytest.fixture(scope="package")
def client(site, earth, tmp_path_factory):
    """Serves `room`, which is georeferenced. Tests that use it change nothing."""
    path = tmp_path_factory.mktemp("served") / "room.wsmap"
    replace(site, earth=earth).save(path)
    with _serving(path) as client:
        yield client


@pytest.fixture(scope="session")
def query(queries):
    return queries[0]
