"""`wheresplat report`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import Device, MapPath
from wheresplat_cli.terminal import show


def report(
    map_path: MapPath,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="NAME.html",
            help="The page to write.  [default: beside MAP, as NAME.report.html]",
        ),
    ] = None,
    device: Device = "auto",
) -> None:
    """Write a web page on a map's coverage, weak places and accuracy."""
    from wheresplat import Map
    from wheresplat_mapping.report import write_report

    site = Map.load(map_path)
    output = output or map_path.with_suffix(".report.html")
    write_report(site, output, device=device)
    show(f"Wrote {output}")
