"""`wheresplat export`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import MapPath
from wheresplat_cli.terminal import note


def export(
    map_path: MapPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="NAME.ply", help="The splat.")],
) -> None:
    """Write a map's Gaussians as a standard 3DGS PLY, and its cameras as NAME.cameras.json."""
    from wheresplat import Map
    from wheresplat_mapping.export import export_splat

    written = export_splat(Map.load(map_path), output)
    note(f"Wrote {written.gaussians:,} Gaussians to {output}, and cameras to {written.cameras}")
    if written.origin.any():
        origin = " ".join(f"{value:.15g}" for value in written.origin)
        note(f"The map is too far out for a PLY's precision, so positions are relative to {origin}")
