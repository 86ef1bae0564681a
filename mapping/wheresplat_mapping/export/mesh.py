"""A map's mesh as PLY or GLB."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.io.files import write_atomically
from wheresplat.maps.map import Map
from wheresplat_mapping.capture.formats.splat import frame_comments
from wheresplat_mapping.export.output import checked_output, float32_origin
from wheresplat_mapping.mesh import Mesh, MeshOptions, make_mesh
from wheresplat_mapping.progress import Progress, silent

_UNLIT = "KHR_materials_unlit"


@dataclass(frozen=True, eq=False)
class ExportedMesh:
    mesh: Mesh
    origin: Floats  # of the file, in the user's frame: zero unless it is a far-off map's PLY


def export_mesh(
    site: Map,
    output: str | PathLike[str],
    *,
    voxel: float | None = None,
    options: MeshOptions | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> ExportedMesh:
    """Both formats keep the user's axes, so that the mesh lines up with localized poses."""
    path = checked_output(output, "a mesh", ".ply", ".glb")
    mesh = make_mesh(site, voxel=voxel, options=options, device=device, progress=progress)
    origin = float32_origin(site.world_from_map)
    if path.suffix.lower() == ".glb":
        write_atomically(path, _encode_glb(mesh, origin))
        return ExportedMesh(mesh, np.zeros(3))
    write_atomically(path, _encode_ply(mesh, origin, site.units))
    return ExportedMesh(mesh, origin)


def _encode_ply(mesh: Mesh, origin: Floats, units: str) -> bytes:
    from trimesh import Trimesh
    from trimesh.exchange.ply import export_ply

    shape = Trimesh(mesh.vertices - origin, mesh.faces, vertex_colors=mesh.colours, process=False)
    data: bytes = export_ply(shape)
    comments = "".join(f"comment {line}\n" for line in frame_comments(origin, units))
    return data.replace(b"element vertex", f"{comments}element vertex".encode(), 1)


def _encode_glb(mesh: Mesh, origin: Floats) -> bytes:
    from trimesh import Scene, Trimesh
    from trimesh.exchange.gltf import export_glb
    from trimesh.transformations import translation_matrix

    # glTF's vertex colours are linear, and trimesh's own 8 bits would band in the shadows.
    srgb = mesh.colours / np.float32(255)
    linear = np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    shape = Trimesh(mesh.vertices - origin, mesh.faces, process=False)
    shape.vertex_attributes["_COLOUR"] = linear

    def paint(tree: dict[str, Any]) -> None:
        [primitive] = tree["meshes"][0]["primitives"]
        primitive["attributes"]["COLOR_0"] = primitive["attributes"].pop("_COLOUR")
        # The colours already hold the light, and glTF's default material is a metal.
        primitive["material"], tree["extensionsUsed"] = 0, [_UNLIT]
        matt = {"metallicFactor": 0}
        tree["materials"] = [{"pbrMetallicRoughness": matt, "extensions": {_UNLIT: {}}}]

    scene = Scene()  # a node's position is text, which keeps all of its digits
    scene.add_geometry(shape, node_name="map", transform=translation_matrix(origin))
    return bytes(export_glb(scene, include_normals=False, tree_postprocessor=paint))
