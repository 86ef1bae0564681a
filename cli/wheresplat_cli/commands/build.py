"""`wheresplat build`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import CameraText, Capture, Device, Points, Preset, Seed, Work
from wheresplat_cli.progress import progress_display
from wheresplat_cli.summary import show_summary
from wheresplat_cli.terminal import note


def build(
    capture: Capture,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="NAME.wsmap", help="The map to write.")
    ],
    preset: Preset = "default",
    compact: Annotated[
        bool, typer.Option("--compact", help="A quarter of the size, for a little more error.")
    ] = False,
    features: Annotated[
        str,
        typer.Option(
            metavar="auto|xfeat|sift", help="auto is XFeat if its weights can be had, else SIFT."
        ),
    ] = "auto",
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="XFeat's weights, to save the download.")
    ] = None,
    camera: CameraText = None,
    units: Annotated[
        str, typer.Option(metavar="arbitrary|metres", help="The units of the capture's poses.")
    ] = "arbitrary",
    points: Points = None,
    splat: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A trained splat (.ply), to use instead of training."),
    ] = None,
    work: Work = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Make a map from a capture."""
    started = time.monotonic()
    from wheresplat.maps.cameras import read_camera
    from wheresplat_mapping import BuildOptions, build_map

    options = BuildOptions(
        preset=preset,
        compact=compact,
        features=features,
        weights=weights,
        camera=None if camera is None else read_camera(camera),
        units=units,
        points=points,
        splat=splat,
        work=work,
        seed=seed,
        device=device,
    )
    with progress_display() as progress:
        site = build_map(capture, output, options, progress=progress, note=note)
    show_summary(site.info(), output, time.monotonic() - started)
