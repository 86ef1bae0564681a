"""`wheresplat align`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wheresplat.errors import InputError
from wheresplat_cli.options import MapPath
from wheresplat_cli.terminal import note, show, show_rows


def _file(help_text: str) -> Any:
    return typer.Option(metavar="FILE", help=help_text)


def align(
    map_path: MapPath,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="NAME.wsmap", help="By default MAP, after keeping a copy."
        ),
    ] = None,
    distance: Annotated[
        float | None, typer.Option(metavar="METRES", help="Between the two points of --picks.")
    ] = None,
    points: Annotated[Path | None, _file("Where the points of --picks are: 'point x y z'.")] = None,
    picks: Annotated[Path | None, _file("Pixels in the map's photos: 'point photo x y'.")] = None,
    cameras: Annotated[Path | None, _file("Where photos were taken: 'photo x y z'.")] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="The largest good residual; found if not given."),
    ] = None,
) -> None:
    """Set a map's scale and frame from a distance, control points or camera positions.

    Positions are in metres, or in degrees under the heading 'name latitude longitude height'.
    """
    from wheresplat import Map
    from wheresplat_mapping.frames import alignment
    from wheresplat_mapping.frames.survey import read_picks, read_positions

    site = Map.load(map_path)
    match distance, points, picks, cameras:
        case float(metres), None, Path() as picked, None if tolerance is None:
            found = alignment.align_to_distance(site, read_picks(picked), metres, note)
        case None, Path() as listed, Path() as picked, None:
            known = read_positions(listed)
            found = alignment.align_to_points(site, read_picks(picked), known, tolerance, note)
        case None, None, None, Path() as listed:
            found = alignment.align_to_cameras(site, read_positions(listed), tolerance, note)
        case _:
            raise InputError(
                "give one of: --distance METRES --picks FILE; --points FILE --picks FILE "
                "[--tolerance METRES]; --cameras FILE [--tolerance METRES]"
            )
    backup = alignment.save_aligned(found.site, map_path, output or map_path)
    if found.residuals:
        show("Residuals:")
        marks = dict.fromkeys(found.bad, "  bad: left out of the fit")
        show_rows({n: f"{m:.4f} m{marks.get(n, '')}" for n, m in found.residuals.items()})
    show(f"Wrote {output or map_path}, in metres; one former unit is {found.scale:.6g} m.")
    if backup:
        show(f"The map as it was: {backup}")
