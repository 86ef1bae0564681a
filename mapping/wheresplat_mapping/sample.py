"""A tiny map of a generated room, to try a machine on."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from wheresplat.geometry import Camera
from wheresplat.maps.map import Map
from wheresplat_mapping.build import build_map
from wheresplat_mapping.options import BuildOptions
from wheresplat_mapping.presets import PRESETS
from wheresplat_mapping.progress import Note, Progress
from wheresplat_mapping.synthetic import Room, write_scene

CAMERA = Camera.pinhole(640, 480, 500, 500, 320, 240)
PHOTOS, SWEEP = 5, 0.08  # of the way round the room
PRESET = replace(PRESETS["fast"], passes=0.1, min_steps=20)


def sample_map(progress: Progress, note: Note) -> Map:
    """Built on the CPU, so that it owes nothing to a GPU that is on trial."""
    room, options = Room(), BuildOptions(preset=PRESET, units="metres", device="cpu")
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_scene(folder, room, CAMERA, room.mapping_poses(PHOTOS, SWEEP), [])
        return build_map(
            folder / "map", folder / "sample.wsmap", options, progress=progress, note=note
        )
