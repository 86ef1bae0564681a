import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from pydantic import TypeAdapter

from wheresplat import InputError, Localizer, Map
from wheresplat_service.http import schemas
from wheresplat_service.metrics import Metrics
from wheresplat_service.registry.registry import Registry
from wheresplat_service.settings import Settings

ADMIN = {"Authorization": "Bearer admin"}


@pytest.fixture(scope="module")
def other(site, tmp_path_factory):
    """The same place, in another version."""
    path = tmp_path_factory.mktemp("other") / "other.wsmap"
    replace(site, record={"edition": 2}).save(path)
    return path


def test_a_map_is_added_to_an_empty_server_and_removed(serve, map_path, query, tmp_path):
    client = serve(tmp_path, admin_key="admin")
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    reply = client.put("/v1/maps/Hall 2 (été)", content=map_path.read_bytes(), headers=ADMIN)
    assert reply.status_code == 201
    assert TypeAdapter(schemas.MapInfo).validate_python(reply.json())["name"] == "Hall 2 (été)"
    assert client.get("/readyz").status_code == 200
    assert client.localize(query, "/v1/localize").json()["map"]["name"] == "Hall 2 (été)"
    assert client.delete("/v1/maps/Hall 2 (été)", headers=ADMIN).status_code == 204
    assert client.delete("/v1/maps/Hall 2 (été)", headers=ADMIN).status_code == 404
    assert client.localize(query, "/v1/localize").json()["reason"] == "unknown_place"
    assert not list(tmp_path.iterdir())


def test_no_query_fails_while_its_map_is_replaced(serve, folder, site, other, query):
    client, replaced = serve(folder, admin_key="admin"), threading.Event()
    (folder / "room.wsmap").chmod(0o600)

    def ask():
        versions = []
        while not replaced.is_set():
            versions.append(client.localize(query).json()["map"]["version"])
        return [*versions, client.localize(query).json()["map"]["version"]]

    assert client.localize(query).json()["map"]["version"] == site.version
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        reply = client.put("/v1/maps/room", content=other.read_bytes(), headers=ADMIN)
        replaced.set()
    assert reply.status_code == 200
    assert asking.result()[-1] == reply.json()["version"] == Map.load(other).version
    assert (folder / "room.wsmap").read_bytes() == other.read_bytes()
    assert (folder / "room.wsmap").stat().st_mode & 0o777 == 0o600


def test_a_bad_upload_displaces_nothing(serve, folder, map_path, site, query, tmp_path):
    client, good = serve(folder, admin_key="admin"), map_path.read_bytes()
    replace(site, weights={}).save(tmp_path / "useless.wsmap")  # its checksum is sound
    flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    for bad in (b"", good[:-1], flipped, (tmp_path / "useless.wsmap").read_bytes()):
        reply = client.put("/v1/maps/room", content=bad, headers=ADMIN)
        assert reply.status_code == 400
        assert str(folder) not in reply.text
    for name in ("..%2Fup", "%2E%2E", ".hidden", "a%00b", "a%0Ab", "a%5Cb", "x" * 300):
        assert client.put(f"/v1/maps/{name}", content=b"x", headers=ADMIN).is_client_error
    assert [path.name for path in folder.iterdir()] == ["room.wsmap"]
    assert (folder / "room.wsmap").read_bytes() == good
    assert client.localize(query).json()["map"]["version"] == site.version


def test_an_abandoned_upload_leaves_nothing(serve, folder, until):
    client = serve(folder, admin_key="admin")
    head = b"PUT /v1/maps/room HTTP/1.1\r\nHost: x\r\nX-API-Key: admin\r\nContent-Length: 9\r\n\r\n"
    with client.open_socket(head + b"half"):
        until(lambda: len(list(folder.iterdir())) == 2)
    until(lambda: [path.name for path in folder.iterdir()] == ["room.wsmap"])


def test_maps_are_loaded_on_demand_within_the_budget(serve, folder, localizer, query):
    for name in "ab":
        shutil.copy(folder / "room.wsmap", folder / f"{name}.wsmap")
    budget_mb = round(2.5 * localizer.nbytes / 1e6)
    client = serve(folder, memory_mb=budget_mb)
    for name, loaded in [
        ("a", {"a"}),
        ("b", {"a", "b"}),
        ("a", {"a", "b"}),
        ("room", {"a", "room"}),
    ]:
        assert client.localize(query, f"/v1/maps/{name}/localize").json()["map"]["name"] == name
        assert {name for name, entry in client.maps().items() if entry["loaded"]} == loaded
    assert 0 < client.metric("maps_loaded_bytes") <= budget_mb * 1e6


def test_the_folder_is_followed_and_a_broken_file_skipped(serve, folder, other, query, until):
    (folder / "junk.wsmap").write_bytes(b"junk")
    client = serve(folder, rescan_s=0.02)
    assert client.localize(query).status_code == 200
    (folder / "room.wsmap").write_bytes(b"half a copy")
    shutil.copy(other, folder)
    until(lambda: list(client.maps()) == ["other", "room"])
    assert client.localize(query).json()["status"] == "localized"
    (folder / "other.wsmap").replace(folder / "room.wsmap")
    until(lambda: [m["version"] for m in client.maps().values()] == [Map.load(other).version])
    assert client.localize(query).json()["map"]["version"] == Map.load(other).version


def test_a_map_that_cannot_run_is_dropped_and_the_rest_are_served(
    serve, folder, site, query, until
):
    replace(site, weights={}).save(folder / "a.wsmap")
    client = serve(folder)
    until(lambda: client.get("/readyz").status_code == 200)
    assert list(client.maps()) == ["room"]
    assert client.localize(query, "/v1/localize").json()["map"]["name"] == "room"


def test_a_replaced_map_is_freed(serve, folder, other, query):
    client = serve(folder, admin_key="admin")
    client.localize(query)
    old = weakref.ref(client.service.registry.open("room").map)
    client.put("/v1/maps/room", content=other.read_bytes(), headers=ADMIN)
    assert old() is None


def test_a_mistake_in_the_maps_stops_the_start(serve, folder, map_path, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        serve(tmp_path / "missing")
    with pytest.raises(InputError, match=r"no \.wsmap file"):
        serve(tmp_path)
    with pytest.raises(InputError, match="both be the map 'room'"):
        serve(folder, map_path)
    (tmp_path / "junk.wsmap").write_bytes(b"junk")
    with pytest.raises(InputError, match="not a wheresplat map"):
        serve(folder, tmp_path / "junk.wsmap")


@pytest.mark.parametrize(("device", "expected"), [("cuda", ["room", "a"]), ("cpu", [])])
def test_on_a_gpu_each_map_is_warmed_up_as_it_is_loaded(folder, monkeypatch, device, expected):
    warmed = []

    class StandIn(Localizer):
        def __init__(self, site, device):
            super().__init__(site, device="cpu")
            self.device = torch.device(device)

        def warm_up(self):
            warmed.append(self.map.name)

    monkeypatch.setattr("wheresplat_service.registry.registry.Localizer", StandIn)
    shutil.copy(folder / "room.wsmap", folder / "a.wsmap")
    registry = Registry(Settings((folder,), device=device), Metrics())
    registry.refresh(starting=True)
    for name in ("room", "a", "room"):
        registry.open(name)
    assert warmed == expected
