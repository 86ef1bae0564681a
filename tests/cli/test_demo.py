import shlex
import urllib.request
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

import wheresplat_mapping
from wheresplat import Camera, Map
from wheresplat_cli import demo_scene
from wheresplat_mapping.presets import PRESETS


def test_the_demo_works_with_no_weights_and_no_network(run, monkeypatch, tmp_path):
    def offline(*_, **__):
        raise OSError("no network")

    camera = Camera.pinhole(400, 300, 320, 320, 200, 150)
    for name, value in {"CAMERA": camera, "MAPPING_PHOTOS": 8, "QUERIES": 2, "SWEEP": 0.15}.items():
        monkeypatch.setattr(demo_scene, name, value)
    brief = partial(wheresplat_mapping.BuildOptions, preset=replace(PRESETS["fast"], min_steps=100))
    monkeypatch.setattr(wheresplat_mapping, "BuildOptions", brief)
    monkeypatch.setattr(urllib.request, "urlopen", offline)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    folder = Path("wheresplat-demo")
    demo_scene.write_demo_scene(folder)  # as an earlier run would
    (folder / "notes.txt").write_text("mine")

    done = run("demo")
    assert done.code == 0
    assert "Using SIFT" in done.err
    assert "2 of 2" in done.out
    assert (folder / "notes.txt").read_text() == "mine"
    assert Map.load(folder / "demo.wsmap").features == "sift"
    with Image.open(folder / "demo.jpg") as picture:
        assert picture.width > 2 * camera.width
    serve, curl = (shlex.split(line) for line in done.out.splitlines()[-3::2])
    assert serve[-2:] == ["serve", str(folder / "demo.wsmap")]
    assert Path(curl[2].removeprefix("image=@")) in folder.glob("queries/*.jpg")
    assert Camera.parse(curl[4].removeprefix("camera=")) == camera
    assert curl[5].endswith("/v1/maps/demo/localize")


def test_a_folder_that_is_not_the_demos_is_left_alone(run):
    mine = Path("wheresplat-demo/demo.jpg")
    mine.parent.mkdir()
    mine.write_text("mine")
    assert run("demo").refused("not the demo's")
    assert [(path, path.read_text()) for path in mine.parent.iterdir()] == [(mine, "mine")]
