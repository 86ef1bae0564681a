"""`wheresplat measure`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat.errors import InputError
from wheresplat_cli.options import AsJson, CameraText, MapPath, Tables
from wheresplat_cli.terminal import note, show, show_json


def measure(
    map_path: MapPath,
    picks: Annotated[
        Path, typer.Argument(metavar="PICKS", help="Marked pixels: 'point photo x y' a line.")
    ],
    camera: CameraText = None,
    tables: Tables = None,
    as_json: AsJson = False,
) -> None:
    """Find the coordinates of points that are marked in the map's photos or in later ones."""
    from wheresplat import Map
    from wheresplat.maps.cameras import read_camera
    from wheresplat.tables import write_table
    from wheresplat_cli.outputs import check_tables
    from wheresplat_cli.replies import earth_text, point_text
    from wheresplat_mapping.frames.picks import measure_picks
    from wheresplat_mapping.frames.survey import read_picks

    marked, site = read_picks(picks), Map.load(map_path)
    check_tables(tables or (), site, [picks, camera])
    rows = measure_picks(site, marked, None if camera is None else read_camera(camera), note)
    if not rows:
        raise InputError(f"{picks} has no lines of the form 'point photo x y'")
    for row in rows:
        if as_json:
            show_json(row)
        elif row["status"] == "not_found":
            show(f"{row['point']}  not found")
        else:
            earth = f"  {earth_text(row)}" if site.earth else ""
            show(f"{row['point']}  position {point_text(row)}{earth}  ({row['status']})")
    for table in tables or ():
        write_table(table, rows)
