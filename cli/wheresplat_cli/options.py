"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

MapPath = Annotated[Path, typer.Argument(metavar="MAP", help="A .wsmap file.")]
Device = Annotated[
    str, typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
CameraText = Annotated[
    str | None,
    typer.Option(
        "--camera",
        metavar="CAMERA",
        help='Every photo\'s camera: a COLMAP model such as "PINHOLE 640 480 525 525 320 240", '
        "or a file that holds one or a ROS camera_info.",
    ),
]
