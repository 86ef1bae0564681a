"""The demo's steps, and what it prints."""

import shlex
import shutil
import sys
import time
from pathlib import Path

from wheresplat import Localized, Localizer
from wheresplat.evaluation.poses import read_queries
from wheresplat_cli.batch import show_evaluation
from wheresplat_cli.demo_scene import DemoScene, write_comparison, write_demo_scene
from wheresplat_cli.progress import progress_display
from wheresplat_cli.summary import show_summary
from wheresplat_cli.terminal import note, show
from wheresplat_mapping import BuildOptions, build_map


def run_demo(folder: Path, scene: DemoScene, options: BuildOptions) -> None:
    map_path, picture = folder / "demo.wsmap", folder / "demo.jpg"
    with progress_display() as progress:
        progress("Generating a room", 0, 1)
        write_demo_scene(folder, scene)
        progress("Generating a room", 1, 1)
        started = time.monotonic()
        site = build_map(folder / "map", map_path, options, progress=progress, note=note)
    show_summary(site.info(), map_path, time.monotonic() - started)

    show()
    show("New views, off the mapping path, against their true poses:")
    localizer, queries = Localizer(site, device=options.device), read_queries(folder / "queries")
    outcomes = zip(queries, show_evaluation(localizer, queries), strict=True)
    show()
    if found := [(query, result) for query, result in outcomes if isinstance(result, Localized)]:
        write_comparison(picture, localizer, found)
        show(f"Query beside render: {picture}")
    show("Next, serve the map:")
    show(f"  {shlex.join([*_program(), 'serve', str(map_path)])}")
    show("and, from another terminal in this folder, send it a photo:")
    show(f"  {_curl(queries[0].path, str(queries[0].camera), site.name)}")


def _program() -> list[str]:
    """How to run this program again, even from a virtual environment that is not activated."""
    script = Path(sys.argv[0])
    if script.stem != "wheresplat":
        return [sys.executable, "-m", "wheresplat_cli"]
    found = shutil.which("wheresplat")
    return ["wheresplat" if found and Path(found) == script else sys.argv[0]]


def _curl(photo: Path, camera: str, map_name: str) -> str:
    name = str(photo)
    if shlex.quote(name) != name or "," in name:  # curl has a syntax of its own, and quotes for it
        name = '"{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"'))
    url = f"http://127.0.0.1:8000/v1/maps/{map_name}/localize"
    return shlex.join(["curl", "-F", f"image=@{name}", "-F", f"camera={camera}", url])
