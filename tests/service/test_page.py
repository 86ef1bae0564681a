"""The web page and the JavaScript example, in Chromium."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageChops
from playwright.sync_api import expect

EXAMPLE = Path(__file__).parents[2] / "examples/localize.js"
expect.set_options(timeout=120_000)


def give(page, image, kind, **options):
    file = io.BytesIO()
    image.save(file, "jpeg", quality=95, **options)
    page.set_input_files("#file", {"name": "a.jpg", "mimeType": "", "buffer": file.getvalue()})
    expect(page.locator("#verdict")).to_have_attribute("data-kind", kind)


def difference(page, split, photo):
    """In grey levels, between the photo and what the slider leaves showing."""
    page.fill("#slider", split)
    shown = page.locator("#view").evaluate("view => view.toDataURL()").partition(",")[2]
    shown = Image.open(io.BytesIO(base64.b64decode(shown))).resize(photo.size)
    return np.mean(ImageChops.difference(shown.convert("L"), photo.convert("L")))


def test_a_sideways_photo_is_shown_upright_beside_its_render(page, client, query):
    page.goto(str(client.base_url))
    expect(page.locator("#about")).to_contain_text("12 photos")
    photo, exif = Image.open(query.path), Image.Exif()
    exif[0x0112] = 6
    give(page, photo.transpose(Image.Transpose.ROTATE_90), "localized", exif=exif)
    position = page.locator("#pose dd").first.inner_text().removesuffix(" m").split(",")
    assert list(map(float, position)) == pytest.approx(query.cam_from_world.centre, abs=0.1)
    expect(page.locator("#doubt")).to_contain_text("±")
    expect(page.locator("#timings")).to_contain_text("refine")
    page.uncheck("#matches")
    assert difference(page, "100", photo) < 3 < difference(page, "0", photo) < 25

    plan = client.get("/v1/maps/room/plan").json()
    spot = np.array(plan["pixels_from_world"]) @ [*query.cam_from_world.centre, 1] * 1200 / 900
    read = "(plan, [x, y]) => [...plan.getContext('2d').getImageData(x, y, 1, 1).data]"
    assert page.locator("#plan").evaluate(read, spot.tolist()) == [255, 181, 71, 255]


def test_on_a_phone_with_a_key_refusals_are_plain_and_names_stay_text(
    page, serve, map_path, query, tmp_path
):
    name = '<img src=x onerror="alert(1)"> #?%'
    shutil.copy(map_path, tmp_path / f"{name}.wsmap")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(str(serve(tmp_path, api_key="user").base_url))
    page.fill("#key", "user")
    page.click("#unlock button")
    expect(page.locator("#about")).to_contain_text("Gaussians")
    give(page, Image.open(query.path), "localized")
    expect(page.locator("#headline")).to_have_text(f"Found in {name}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    give(page, Image.new("L", (480, 360)), "not_localized")
    expect(page.locator("#headline")).to_have_text("The photo is too poor")
    expect(page.locator("#facts")).to_be_hidden()
    give(page, Image.new("L", (1, 1)), "error")
    expect(page.locator("#explanation")).to_contain_text("too small")


def test_the_javascript_example_works_from_another_origin(page, client, serve, map_path, query):
    server = serve(map_path, api_key="user", cors_origins=(str(client.base_url),))
    page.goto(f"{client.base_url}/healthz")
    reply = page.evaluate(
        """async ([source, server, bytes, camera]) => {
            const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
            const trackingPose = { position: new DOMPoint(), orientation: new DOMPoint() };
            const options = { key: "user", camera, trackingPose };
            const photo = new Blob([new Uint8Array(bytes)]);
            return (await import(url)).localize(server, "room", photo, options);
        }""",
        [
            EXAMPLE.read_text(),
            str(server.base_url),
            list(query.path.read_bytes()),
            str(query.camera),
        ],
    )
    position = list(reply["map_from_tracking"]["position"].values())
    assert position == pytest.approx(query.cam_from_world.centre, abs=0.03)
