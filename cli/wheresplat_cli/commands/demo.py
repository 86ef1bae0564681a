"""`wheresplat demo`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import Device


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[FOLDER]", help="Where to leave the files.")
    ] = Path("wheresplat-demo"),
    device: Device = "auto",
) -> None:
    """Generate a room, map it, and localize new views of it."""
    from wheresplat_cli.demo_run import run_demo
    from wheresplat_cli.demo_scene import DemoScene
    from wheresplat_mapping import BuildOptions

    run_demo(folder, DemoScene(), BuildOptions(units="metres", device=device))
