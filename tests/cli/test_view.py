"""The viewer, in Chromium."""

import shutil
import socket
import sys

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from wheresplat import Renderer
from wheresplat_mapping.viewer import Viewer
from wheresplat_mapping.viewer.viewer import PROBE

NAME = "<img src=x onerror=alert(1)> *a*.jpg"
PATIENCE_MS = 120_000


def test_a_click_prints_far_coordinates_in_full(
    run, page, site, far_site, queries, tmp_path, monkeypatch
):
    far_site.save(tmp_path / "far.wsmap")
    shutil.copy(queries[0].path, tmp_path / NAME)
    add_splat = Viewer._add_splat

    def visit(viewer):
        page.set_default_timeout(PATIENCE_MS)
        page.set_viewport_size({"width": 800, "height": 500})
        page.goto(viewer.url)
        point = page.locator("textarea").first
        point.wait_for()
        page.mouse.click(400, 250)
        expect(point).not_to_have_value("Click a surface", timeout=PATIENCE_MS)
        shown.append(point.input_value())
        page.locator("input[value^=Map]:visible").click()
        page.get_by_role("option", name=f"Query: {NAME}").wait_for()
        page.goto("about:blank")
        raise KeyboardInterrupt

    shown = []
    # A browser without a GPU draws a whole splat very slowly.
    monkeypatch.setattr(Viewer, "_add_splat", lambda self, all_: add_splat(self, all_[::200]))
    monkeypatch.setattr(Viewer, "wait", visit)
    done = run("view", "far.wsmap", NAME, "--camera", queries[0].camera, "--port", 0)
    assert (done.code, done.out.splitlines()) == (130, shown)

    # It opens looking along the first keyframe's axis.
    pose = site.world_from_map.move_camera(site.keyframes[0].cam_from_map)
    depths = Renderer(site).surface(PROBE, pose).depth[120:135, 120:135]
    near_from_far = site.world_from_map @ far_site.world_from_map.inverse()
    x, y, z = pose.apply(near_from_far.apply(done.out.split()))
    assert np.hypot(x, y) < z / 300  # a pixel of the page
    assert 0.98 * depths.min() < z < 1.02 * depths.max()


def test_only_its_own_page_gets_the_map(site):
    with Viewer(site, port=0) as viewer:
        assert viewer.url.startswith("http://127.0.0.1:")
        assert httpx.get(viewer.url, trust_env=False).status_code == 200
        rebound = httpx.get(viewer.url, headers={"Host": "other.test"}, trust_env=False)
        assert rebound.status_code == 403
        with pytest.raises(InvalidStatus, match="403"):
            connect(viewer.url.replace("http", "ws"), origin="http://other.test", proxy=None)


def test_a_port_in_use_is_refused(run, map_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run("view", map_path, "--port", taken.getsockname()[1]).refused("cannot listen")


def test_without_viser_it_names_the_extra(run, map_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "viser", None)
    monkeypatch.delitem(sys.modules, "wheresplat_mapping.viewer")
    assert run("view", map_path, "--port", 0).refused("wheresplat[view]")
