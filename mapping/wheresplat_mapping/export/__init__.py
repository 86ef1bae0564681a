"""Writing a map's parts in other tools' formats, in the user's frame and units."""

from wheresplat_mapping.export.cameras import export_cameras
from wheresplat_mapping.export.landmarks import export_landmarks
from wheresplat_mapping.export.mesh import export_mesh
from wheresplat_mapping.export.renders import export_renders, path_through, typical_camera
from wheresplat_mapping.export.splat import export_splat

__all__ = [
    "export_cameras",
    "export_landmarks",
    "export_mesh",
    "export_renders",
    "export_splat",
    "path_through",
    "typical_camera",
]
