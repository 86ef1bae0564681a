"""`wheresplat locate`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat.errors import InputError
from wheresplat_cli.options import CameraText, Device, MapPath, Tables
from wheresplat_cli.terminal import note, show, show_json


def locate(
    map_path: MapPath,
    given: Annotated[list[Path], typer.Argument(metavar="PHOTO_OR_FOLDER...")],
    camera: CameraText = None,
    intrinsics: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A line a photo: name MODEL width height params..."),
    ] = None,
    prior: Annotated[
        str | None,
        typer.Option(metavar='"X Y Z RADIUS"', help="A ball that is known to hold the camera."),
    ] = None,
    gravity: Annotated[
        str | None,
        typer.Option(metavar='"X Y Z"', help="The direction of down, in the camera's axes."),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An image that is black where photos are to be ignored."),
    ] = None,
    convention: Annotated[
        str,
        typer.Option(metavar="opencv|opengl|unity|ros", help="The axes of all but --poses."),
    ] = "opencv",
    tracking_pose: Annotated[
        str | None,
        typer.Option(metavar='"X Y Z QX QY QZ QW"', help="The camera in a frame of your own."),
    ] = None,
    anchors: Annotated[
        str | None,
        typer.Option(metavar='"X Y Z ..."', help="Points of the map, to give in that frame."),
    ] = None,
    tables: Tables = None,
    poses: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write cam_from_world: name qw qx qy qz tx ty tz."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON reply a line.")] = False,
    device: Device = "auto",
) -> None:
    """Find where photos were taken. With no camera given, it is estimated."""
    from wheresplat import Client, Localized, Localizer, Map
    from wheresplat.io.lists import read_camera, read_intrinsics
    from wheresplat.localize.query import load_mask
    from wheresplat.localize.result import Result
    from wheresplat.tables import pose_row, write_table
    from wheresplat_cli.batch import Outcome, localize_each, reply, reply_text
    from wheresplat_cli.naming import name_photos
    from wheresplat_cli.outputs import check_pose_file, check_tables, write_pose_file

    if camera is not None and intrinsics:
        raise InputError("give --camera or --intrinsics, not both")
    common = None if camera is None else read_camera(camera)
    cameras = read_intrinsics(intrinsics) if intrinsics else {}
    client = Client(convention, tracking_pose=tracking_pose, anchors=anchors)
    ball, down = client.prior(prior), client.gravity(gravity)
    valid = None if mask is None else load_mask(mask)
    photos = name_photos(given, cameras)
    site, inputs = Map.load(map_path), [map_path, intrinsics, mask, camera]
    client.check_units(site.name, site.units)
    check_tables(tables or (), site, inputs)
    if poses and poses.resolve() in [table.resolve() for table in tables or ()]:
        raise InputError(f"--poses and --output both name {poses}")
    if poses:
        check_pose_file(poses, photos, inputs)
    localizer = Localizer(site, device=device)

    def localize(name: str) -> Result:
        if intrinsics and name not in cameras:
            raise InputError(f"{intrinsics} has no line for {name}")
        own = cameras.get(name, common)
        return localizer.localize(photos[name], own, prior=ball, gravity=down, mask=valid)

    def report(name: str, outcome: Outcome) -> None:
        if isinstance(outcome, InputError) and given == [photos[name]]:
            raise outcome
        if as_json:
            show_json(reply(name, outcome, client))
        else:
            show(reply_text(name, outcome, client))

    outcomes = dict(zip(photos, localize_each(localizer, [*photos], localize, report), strict=True))
    errors = {name: error for name, error in outcomes.items() if isinstance(error, InputError)}
    found = {name: r.cam_from_world for name, r in outcomes.items() if isinstance(r, Localized)}
    if len(errors) == len(photos):
        raise InputError(f"none of the photos could be used: {next(iter(errors.values()))}")
    if poses:
        write_pose_file(poses, found)
    for table in tables or ():
        write_table(table, [pose_row(reply(*pair, client)) for pair in outcomes.items()])
    if len(photos) > 1:
        unusable = f"; {len(errors)} could not be used" if errors else ""
        note(f"Localized {len(found)} of {len(photos)} photos{unusable}")
    if not {photos[name] for name in errors}.isdisjoint(given):
        raise typer.Exit(1)
