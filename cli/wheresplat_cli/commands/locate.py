"""`wheresplat locate`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat.errors import InputError
from wheresplat_cli.options import CameraText, Device, MapPath, Tables


def locate(
    map_path: MapPath,
    given: Annotated[
        list[Path], typer.Argument(metavar="PHOTO_OR_FOLDER...", help="Or one video.")
    ],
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
    trajectory: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For a video, write TUM's: time x y z qx qy qz qw."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON reply a line.")] = False,
    device: Device = "auto",
) -> None:
    """Find where photos, or a video's frames, were taken. With no camera given, it is estimated."""
    from wheresplat import Localizer, Map
    from wheresplat.io.lists import read_intrinsics
    from wheresplat.io.video import is_video
    from wheresplat.localize.query import load_mask
    from wheresplat.localize.request import MapRequest
    from wheresplat.maps.cameras import read_camera
    from wheresplat_cli.locating import Locating
    from wheresplat_cli.naming import name_photos
    from wheresplat_cli.outputs import PoseFiles

    if camera is not None and intrinsics:
        raise InputError("give --camera or --intrinsics, not both")
    fields = {
        "camera": None if camera is None else read_camera(camera),
        "prior": prior,
        "gravity": gravity,
        "mask": None if mask is None else load_mask(mask),
        "convention": convention,
        "tracking_pose": tracking_pose,
        "anchors": anchors,
    }
    request = MapRequest.read(fields)
    cameras = read_intrinsics(intrinsics) if intrinsics else {}
    sources = name_photos(given, cameras)
    videos = {name: path for name, path in sources.items() if is_video(path)}
    if videos and len(sources) > 1:
        raise InputError(f"{next(iter(videos.values()))} is a video: give it by itself")
    if trajectory and not videos:
        raise InputError("--trajectory is for a video, whose frames have times; use --poses")
    site, files = Map.load(map_path), PoseFiles(poses, trajectory, tables or ())
    request.client.check_units(site.name, site.units)
    files.check(site, sources, [map_path, intrinsics, mask, camera])
    locating = Locating(
        Localizer(site, device=device), request, intrinsics, cameras, files, as_json
    )
    if videos:
        locating.video(*videos.popitem())
    else:
        locating.photos(sources, given)
