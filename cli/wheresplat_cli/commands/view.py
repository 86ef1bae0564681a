"""`wheresplat view`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import CameraText, Device, MapPath
from wheresplat_cli.terminal import note, show


def view(
    map_path: MapPath,
    given: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PHOTO_OR_FOLDER...]", help="Photos to localize and show."),
    ] = None,
    camera: CameraText = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Whoever can reach it can take the map.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8080,
    device: Device = "auto",
) -> None:
    """Fly through a map in a web browser, and print the coordinates of clicked points."""
    from wheresplat import Localized, Localizer, Map
    from wheresplat.maps.cameras import read_camera
    from wheresplat_cli.batch import localize_each
    from wheresplat_cli.naming import name_photos
    from wheresplat_cli.replies import reply_of, reply_text
    from wheresplat_mapping.viewer import Viewer

    common = None if camera is None else read_camera(camera)
    photos = name_photos(given or [], ())
    site = Map.load(map_path)
    with Viewer(site, host=host, port=port, clicked=show, device=device) as viewer:
        if photos:
            localizer = Localizer(site, device=device)
            outcomes = localize_each(
                localizer,
                list(photos),
                lambda name: localizer.localize(photos[name], common),
                lambda name, outcome: note(reply_text(name, reply_of(outcome))),
            )
            for name, outcome in zip(photos, outcomes, strict=True):
                if isinstance(outcome, Localized):
                    viewer.add_query(name, outcome, photos[name])
        note(f"Open {viewer.url} and click a point to print its x y z. Ctrl-C stops")
        viewer.wait()
