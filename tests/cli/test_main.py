import io
import os
import subprocess
import sys

import pytest

from wheresplat.maps.info import MapInfo
from wheresplat_cli import progress
from wheresplat_cli.main import COMMANDS
from wheresplat_cli.terminal import note, show


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run, command):
    done = run(command, "--help")
    assert done.code == 0
    assert f"Usage: wheresplat {command}" in done.out


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "wheresplat_cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_help_loads_nothing_heavy():
    loaded = imported_by("--help")
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "cv2", "fastapi", "pycolmap"}


def test_info_loads_neither_torch_nor_kernels(map_path):
    loaded = imported_by("info", map_path)
    assert "safetensors" in loaded
    assert not loaded & {"torch", "numba", "faiss", "pycolmap"}


def test_a_closed_pipe_is_quiet(map_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "wheresplat_cli", "info", map_path]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MapInfo, "read", interrupt)
    done = run("info", "any.wsmap")
    assert (done.code, done.err.strip()) == (130, "")


def test_names_are_neither_markup_nor_escape_codes(run):
    assert run("info", "[red]a[/b]\x1b[2J\n.wsmap").refused("[red]a[/b]\\x1b[2J\\n.wsmap")


def test_a_path_that_the_system_refuses_gets_one_message(run):
    assert run("info", "long" * 100).refused("long")


def test_info_describes_a_map(run, map_path, site):
    assert site.version in run("info", map_path).out
    [facts] = run("info", map_path, "--json").replies
    assert (facts["name"], facts["units"], facts["keyframes"]) == ("room", "metres", 12)
    assert facts == {**site.describe(), "record": site.record}


def test_a_corrupt_map_is_refused(run, map_path, tmp_path):
    (tmp_path / "cut.wsmap").write_bytes(map_path.read_bytes()[:100_000])
    assert run("info", "cut.wsmap").refused("cut short")


def test_a_log_gets_plain_lines_with_the_time_remaining(capsys, monkeypatch):
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 1, 20]).__next__)
    with progress.progress_display() as report:
        for done in (0, 1, 25):
            report("Training", done, 100)
    assert capsys.readouterr() == ("", "Training: 0/100\nTraining: 25/100, about 60 s left\n")


def test_bars_leave_piped_results_alone(capsys, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress_display() as report:
        report("Reading [/a].mp4", 1, 2)
        show("a result")
        note("left out [/b].jpg")
    assert capsys.readouterr().out == "a result\n"
    assert "Reading [/a].mp4" in terminal.getvalue()
    assert "left out [/b].jpg" in terminal.getvalue()
