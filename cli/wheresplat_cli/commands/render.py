"""`wheresplat render`."""

from pathlib import Path
from typing import Annotated

import typer

from wheresplat.errors import InputError
from wheresplat_cli.options import CameraText, Device, MapPath
from wheresplat_cli.progress import progress_display
from wheresplat_cli.terminal import note, show


def render(
    map_path: MapPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Gets KIND/NAME images.")
    ],
    pose: Annotated[
        str | None, typer.Option(metavar='"QW QX QY QZ TX TY TZ"', help="One cam_from_world.")
    ] = None,
    poses: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Lines of: name qw qx qy qz tx ty tz.  [default: the map's own photos' poses]",
        ),
    ] = None,
    between: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Make a path, with N frames between two poses."),
    ] = None,
    camera: CameraText = None,
    images: Annotated[
        str, typer.Option(metavar="KIND,...", help="Which to write; a preview is depth in colours.")
    ] = "colour,depth,preview,normals,markers",
    device: Device = "auto",
) -> None:
    """Draw a map's colour, depth, normals and markers, and print each view's pose."""
    from wheresplat import Map
    from wheresplat.io.lists import format_pose, parse_pose, read_poses
    from wheresplat.maps.cameras import read_camera
    from wheresplat_mapping.export import export_renders, path_through, typical_camera

    if pose is not None and poses:
        raise InputError("give --pose or --poses, not both")
    site = Map.load(map_path)
    lens = typical_camera(site) if camera is None else read_camera(camera)
    if pose is not None:
        named = {"view": parse_pose(pose)}
    elif not poses:
        named = {k.name: site.to_world(k.cam_from_map) for k in site.keyframes}
    elif not (named := read_poses(poses)):
        raise InputError(f"{poses} has no poses")
    if between is not None:
        named = {f"{n:05}.png": p for n, p in enumerate(path_through([*named.values()], between))}
    views = {name: (lens, cam_from_world) for name, cam_from_world in named.items()}
    kinds = images.lower().replace("color", "colour").replace(",", " ").split()
    with progress_display() as progress:
        export_renders(site, views, output, kinds=kinds, device=device, progress=progress)
    for name, cam_from_world in named.items():
        show(format_pose(name, cam_from_world))
    note(f"Wrote {len(views) * len(set(kinds)):,} images to {output}, with the camera {lens}")
