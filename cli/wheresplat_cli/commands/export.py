"""`wheresplat export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wheresplat.errors import InputError
from wheresplat_cli.options import Device, MapPath
from wheresplat_cli.progress import progress_display
from wheresplat_cli.terminal import note


class Part(StrEnum):
    SPLAT = "splat"
    MESH = "mesh"
    LANDMARKS = "landmarks"
    CAMERAS = "cameras"


_BY_SUFFIX = {".ply": Part.SPLAT, ".glb": Part.MESH, ".json": Part.CAMERAS}


def export(
    map_path: MapPath,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A splat or landmarks: NAME.ply. A mesh: NAME.ply or NAME.glb. "
            "Cameras: transforms.json, or a folder for a COLMAP model.",
        ),
    ],
    part: Annotated[
        Part | None,
        typer.Option(
            "--as",
            case_sensitive=False,
            help="What to write.  [default: splat for .ply, mesh for .glb, cameras for .json]",
        ),
    ] = None,
    voxel: Annotated[
        float | None,
        typer.Option(
            metavar="SIZE",
            help="A mesh's detail, in the map's units.  [default: 0.5% of the viewing distance]",
        ),
    ] = None,
    device: Device = "auto",
) -> None:
    """Write a map's splat, mesh, landmarks or cameras for other tools."""
    if (part := part or _BY_SUFFIX.get(output.suffix.lower())) is None:
        raise InputError(
            f"{output} must end in .ply, .glb or .json; for a COLMAP folder, add --as cameras"
        )
    if voxel is not None and part != Part.MESH:
        raise InputError("--voxel is for a mesh; add --as mesh")
    from wheresplat import Map
    from wheresplat_mapping import export as exports

    site, origin = Map.load(map_path), []
    if part == Part.SPLAT:
        splat = exports.export_splat(site, output)
        note(f"Wrote {splat.gaussians:,} Gaussians to {output}, and cameras to {splat.cameras}")
        origin = splat.origin.tolist()
    elif part == Part.MESH:
        with progress_display() as progress:
            made = exports.export_mesh(site, output, voxel=voxel, device=device, progress=progress)
        faces, voxel = len(made.mesh.faces), made.mesh.voxel
        note(f"Wrote {faces:,} triangles to {output}, from voxels of {voxel:.2g}")
        origin = made.origin.tolist()
    elif part == Part.LANDMARKS:
        exports.export_landmarks(site, output, device=device)
        note(f"Wrote {len(site.points):,} landmarks to {output}")
    else:
        exports.export_cameras(site, output, device=device)
        note(f"Wrote the cameras of {len(site.keyframes):,} photos to {output}")
    if any(origin):
        point = " ".join(f"{value:.15g}" for value in origin)
        note(f"The map is too far out for a PLY's precision, so positions are relative to {point}")
