import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest

import wheresplat_mapping
from wheresplat import Camera
from wheresplat_mapping import BuildOptions


@pytest.fixture
def calls(monkeypatch, map_path, site):
    """What the commands ask of the library, which hands back the shared map."""
    calls = []

    def build(*arguments, progress, note):
        calls.append(arguments)
        note("left out [a].jpg")
        shutil.copy(map_path, arguments[-2])
        return site

    monkeypatch.setattr(wheresplat_mapping, "build_map", build)
    monkeypatch.setattr(wheresplat_mapping, "extend_map", build)
    return calls


def test_every_build_option_is_passed_on(run, calls):
    values = {
        "preset": "best",
        "compact": True,
        "features": "xfeat",
        "weights": Path("w.pt"),
        "camera": Camera.pinhole(640, 480, 525, 525, 320, 240),
        "units": "metres",
        "points": Path("scan.ply"),
        "splat": Path("splat.ply"),
        "work": Path("work"),
        "device": "cpu",
        "seed": 3,
    }
    for field in fields(BuildOptions):
        if is_dataclass(field.default):  # a stage's own options have no flags
            continue
        value = values[field.name]
        option = [f"--{field.name}"] + ([] if value is True else [value])
        assert run("build", "walk.mp4", "-o", "a.wsmap", *option).code == 0
        assert calls.pop() == (
            Path("walk.mp4"),
            Path("a.wsmap"),
            BuildOptions(**{field.name: value}),
        )


def test_a_build_prints_its_notes_and_an_honest_summary(run, calls, site):
    done = run("build", "photos", "-o", "a.wsmap")
    assert "left out [a].jpg" in done.err
    assert "{localized} of {views} held-out".format(**site.record["check"]) in done.out
    assert "flatters" in done.out


def test_extend_replaces_the_map_unless_given_an_output(run, calls):
    run("extend", "a.wsmap", "visit")
    run("extend", "a.wsmap", "visit", "-o", "b.wsmap")
    assert [call[2].name for call in calls] == ["a.wsmap", "b.wsmap"]


def test_mistakes_are_refused(run, scene):
    assert run("build", "missing", "-o", "a.wsmap").refused("missing does not exist")
    assert run("build", scene / "map", "-o", "a.wsmap", "--preset", "quick").refused("preset")


def test_a_report_goes_beside_its_map(run, map_path):
    shutil.copy(map_path, "hall.wsmap")
    assert run("report", "hall.wsmap").code == 0
    assert "<h1>hall</h1>" in Path("hall.report.html").read_text()
