"""`wheresplat evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import AsJson, Device, MapPath


def evaluate(
    map_path: MapPath,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="QUERY_FOLDER", help="It holds truth.txt, intrinsics.txt and the photos."
        ),
    ],
    as_json: AsJson = False,
    device: Device = "auto",
) -> None:
    """Measure errors against true poses. Failures count against the map."""
    from wheresplat import Localizer, Map
    from wheresplat.evaluation.poses import read_queries
    from wheresplat_cli.batch import show_evaluation

    queries = read_queries(folder)
    show_evaluation(Localizer(Map.load(map_path), device=device), queries, as_json)
