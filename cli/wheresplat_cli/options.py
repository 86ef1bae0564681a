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
        "or a file that holds one: text, a ROS camera_info, or a map that was made with it.",
    ),
]
Tables = Annotated[
    list[Path] | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write a .csv or .geojson. Repeatable."),
]

# A build's.
Capture = Annotated[
    Path,
    typer.Argument(
        metavar="CAPTURE",
        help="A folder of photos, with or without poses, or a file such as a video.",
    ),
]
Preset = Annotated[str, typer.Option(metavar="fast|default|best", help="How much work to do.")]
Work = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Keep each stage here, so that a second run resumes."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same map on a CPU.")]
Points = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A point cloud in the capture's frame, to seed the splat."),
]
