import shlex
import urllib.request
from dataclasses import replace
from pathlib import Path

from PIL import Image

from wheresplat import Camera, Map
from wheresplat_cli.demo_run import run_demo
from wheresplat_cli.demo_scene import DemoScene, write_demo_scene
from wheresplat_mapping import BuildOptions
from wheresplat_mapping.presets import PRESETS


def test_the_demo_works_with_no_weights_and_no_network(capsys, monkeypatch, tmp_path):
    def offline(*_, **__):
        raise OSError("no network")

    camera = Camera.pinhole(400, 300, 320, 320, 200, 150)
    scene = DemoScene(camera, mapping_photos=8, queries=2, sweep=0.15)
    monkeypatch.setattr(urllib.request, "urlopen", offline)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.chdir(tmp_path)
    folder = Path("wheresplat-demo")
    write_demo_scene(folder, scene)  # as an earlier run would
    (folder / "notes.txt").write_text("mine")

    brief = replace(PRESETS["fast"], min_steps=100)
    run_demo(folder, scene, BuildOptions(units="metres", preset=brief))
    done = capsys.readouterr()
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
