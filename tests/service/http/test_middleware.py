import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from wheresplat import InputError, Localizer
from wheresplat_service.settings import Settings

ROUTE = "/v1/maps/room/localize"


def head(length, method="POST", path=ROUTE):
    return (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
    )


def status(client, request):
    with client.open_socket(request) as connection:
        return int(connection.recv(100).split()[1])


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs an API key"),
        ({"host": ""}, "needs an API key"),
        ({"host": "::", "admin_key": "a"}, "needs an API key"),
        ({"api_key": "a", "admin_key": "a"}, "must differ"),
        ({"admin_key": ""}, "not empty"),
        ({"cors_origins": ("https://app.example/",)}, "not an origin"),
        ({"geoid_height": float("nan")}, "geoid"),
    ],
)
def test_unsafe_settings_are_refused(chosen, cause):
    with pytest.raises(InputError, match=cause):
        Settings((), **chosen)


def test_another_address_is_allowed_with_a_key_or_on_request():
    assert "secret" not in repr(Settings((), host="0.0.0.0", api_key="secret"))
    assert Settings((), host="0.0.0.0", allow_no_key=True).api_key is None


def test_each_key_opens_only_its_routes_and_no_body_is_waited_for(serve, folder):
    client = serve(folder, api_key="user", admin_key="admin")
    for path in ("/", "/page/app.js", "/healthz", "/docs", "/openapi.json"):
        assert client.get(path).status_code == 200
    for path in ("/v1/maps", "/v1/maps/room", "/metrics"):
        for key, expected in [(b"", 401), (b"use", 401), (b"\xe9", 401), (b"user", 200)]:
            assert client.get(path, headers={"X-API-Key": key}).status_code == expected
    assert client.get("/v1/maps", headers={"Authorization": "bearer user"}).status_code == 200
    assert client.delete("/v1/maps/room", headers={"X-API-Key": "user"}).status_code == 403
    for method, path in [("POST", ROUTE), ("POST", "/geopose"), ("PUT", "/v1/maps/room")]:
        assert status(client, head(10**6, method, path)) == 401
    assert (folder / "room.wsmap").exists()


def test_a_client_that_closes_still_hears_why_a_large_body_was_refused(serve, folder):
    url = f"{serve(folder, api_key='user').base_url}{ROUTE}"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(url, bytes(12_000_000), timeout=20)


def test_without_an_admin_key_maps_cannot_be_changed(client):
    assert client.delete("/v1/maps/room", headers={"X-API-Key": ""}).status_code == 403
    assert status(client, head(10**6, "PUT", "/v1/maps/room")) == 403


def test_without_a_key_only_loopback_names_are_answered(client):
    for host, expected in [("localhost:1", 200), ("[::1]:1", 200), ("site.example", 403)]:
        assert client.get("/v1/maps", headers={"Host": host}).status_code == expected


def test_cors_is_closed_unless_configured(client, serve, map_path):
    allowed, origin = "access-control-allow-origin", {"Origin": "https://app.example"}
    assert allowed not in client.get("/v1/maps", headers=origin).headers
    opened = serve(map_path, api_key="user", cors_origins=("https://app.example",))
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    assert opened.options(ROUTE, headers=origin | asking).status_code == 200
    assert opened.get("/v1/maps", headers=origin).headers[allowed] == origin["Origin"]
    assert allowed not in opened.get("/v1/maps", headers={"Origin": "https://b.example"}).headers


def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_so(serve, map_path):
    client = serve(map_path, max_body_bytes=1000)
    assert status(client, head(1001)) == 413
    assert client.post(ROUTE, content=iter([bytes(600)] * 2)).status_code == 413
    assert client.post(ROUTE, content=bytes(1000)).status_code == 400


def test_a_stalled_body_is_given_up_and_bodies_share_a_budget(serve, map_path):
    client = serve(map_path, max_held_bytes=1000, body_pause_s=1.0)
    assert client.post(ROUTE, content=bytes(1001)).status_code == 503
    assert [client.post(ROUTE, content=bytes(900)).status_code for _ in range(2)] == [400, 400]
    assert status(client, head(100) + b"half") == 408


def test_a_full_queue_answers_503_and_drops_the_work_of_clients_that_left(
    serve, map_path, query, until
):
    client, photo = serve(map_path, queue_size=2), query.path.read_bytes()
    with ThreadPoolExecutor() as pool, client.worker_held():
        patient = pool.submit(client.localize, query)
        with client.open_socket(head(len(photo)) + photo):
            until(lambda: client.metric("queue_depth") == 2)
            refused = client.localize(query)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert client.get("/healthz").status_code == 200
        until(lambda: client.metric("queue_dropped_total") == 1)
    assert patient.result().json()["status"] == "localized"
    assert client.localize(query).status_code == 200
    assert client.metric("queries_total", outcome="localized") == 2
    assert client.metric("stage_seconds_count", stage="refine") == 2
    assert (client.metric("queue_depth"), client.metric("queue_rejected_total")) == (0, 1)


def test_it_is_ready_only_after_the_warm_up(serve, map_path, until, monkeypatch):
    release, warm_up = threading.Event(), Localizer.warm_up
    monkeypatch.setattr(Localizer, "warm_up", lambda self: (release.wait(), warm_up(self)))
    client = serve(map_path)
    statuses = [client.get(path).status_code for path in ("/healthz", "/readyz")]
    release.set()
    assert statuses == [200, 503]
    until(lambda: client.get("/readyz").status_code == 200)


def test_a_fault_is_a_plain_500_and_the_service_goes_on(client, query, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Localizer, "localize", lambda *_, **__: {}["internal detail"])
        reply = client.localize(query)
    assert (reply.status_code, reply.json()["status"]) == (500, "error")
    assert "internal detail" not in reply.text
    assert client.localize(query).status_code == 200


def test_no_text_of_a_client_becomes_a_metric_label(client):
    client.get("/v1/maps/mallory")
    client.get("/mallory")
    text = client.get("/metrics").text
    assert 'route="/v1/maps/{name}",status="404"' in text
    assert "mallory" not in text
