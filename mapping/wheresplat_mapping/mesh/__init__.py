"""A map's surface as triangles: `make_mesh(site)`."""

from wheresplat_mapping.mesh.make import Mesh, MeshOptions, make_mesh

__all__ = ["Mesh", "MeshOptions", "make_mesh"]
