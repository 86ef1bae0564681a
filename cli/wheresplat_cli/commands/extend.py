"""`wheresplat extend`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import CameraText, Capture, Device, MapPath, Preset, Seed, Work
from wheresplat_cli.progress import progress_display
from wheresplat_cli.summary import show_summary
from wheresplat_cli.terminal import note


def extend(
    map_path: MapPath,
    capture: Capture,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="NAME.wsmap", help="The map to write.  [default: MAP]"
        ),
    ] = None,
    preset: Preset = "default",
    camera: CameraText = None,
    work: Work = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Add a later visit to a map, without moving its frame."""
    started = time.monotonic()
    from wheresplat.maps.cameras import read_camera
    from wheresplat_mapping import BuildOptions, extend_map

    given = None if camera is None else read_camera(camera)
    options = BuildOptions(preset=preset, camera=given, work=work, seed=seed, device=device)
    output = output or map_path
    with progress_display() as progress:
        site = extend_map(map_path, capture, output, options, progress=progress, note=note)
    show_summary(site.info(), output, time.monotonic() - started)
