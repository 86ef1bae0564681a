"""The demo's files: a generated room to map, and a picture of how well that went."""

import io
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw

from wheresplat import Camera, InputError, Localized, Localizer
from wheresplat.evaluation.poses import KnownQuery
from wheresplat.io.files import write_atomically
from wheresplat.io.photos import read_photo
from wheresplat_mapping.synthetic import Room, write_scene

CAMERA = Camera.pinhole(640, 480, 500, 500, 320, 240)
MARKER = ".wheresplat-demo"  # in a folder that the demo made, and so may write in again
PICTURE_ROWS = 2
GAP, CAPTION_SIZE = 8, 20  # pixels


@dataclass(frozen=True)
class DemoScene:
    camera: Camera = CAMERA
    mapping_photos: int = 30
    queries: int = 6
    sweep: float = 0.5  # of the way round the room


def write_demo_scene(folder: Path, demo: DemoScene) -> None:
    """Write a capture in map/, and queries/*.jpg with their cameras and true poses."""
    try:
        _claim(folder)
        room = Room()
        walk = room.mapping_poses(demo.mapping_photos, demo.sweep)
        views = room.query_poses(demo.queries, sweep=demo.sweep)
        with TemporaryDirectory() as name:
            scene = Path(name)
            write_scene(scene, room, demo.camera, walk, views)
            shutil.copytree(scene / "map", folder / "map", dirs_exist_ok=True)
            (folder / "queries").mkdir(exist_ok=True)
            for path in (scene / "queries").rglob("*.*"):
                shutil.copy(path, folder / "queries")
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror or error}") from error


def write_comparison(
    path: Path, localizer: Localizer, found: Sequence[tuple[KnownQuery, Localized]]
) -> None:
    """The first few queries, each beside the map as seen from the pose that was found."""
    found, camera = found[:PICTURE_ROWS], found[0][1].camera
    across, down = camera.width + GAP, camera.height + GAP
    sheet = Image.new("RGB", (2 * across - GAP, len(found) * down - GAP), "white")
    draw = ImageDraw.Draw(sheet, "RGBA")
    for row, (query, result) in enumerate(found):
        pair = {
            query.name: read_photo(query.path, colour=True).pixels,
            "The map, from the pose found": localizer.render(camera, result.cam_from_world),
        }
        for column, (caption, pixels) in enumerate(pair.items()):
            x, y = column * across, row * down
            sheet.paste(Image.fromarray(pixels), (x, y))
            width = draw.textlength(caption, font_size=CAPTION_SIZE)
            draw.rectangle((x, y, x + width + 2 * GAP, y + CAPTION_SIZE + 2 * GAP), (0, 0, 0, 160))
            draw.text((x + GAP, y + GAP - 2), caption, "white", font_size=CAPTION_SIZE)
    sheet.save(jpeg := io.BytesIO(), "JPEG", quality=80, optimize=True)
    write_atomically(path, jpeg.getvalue())


def _claim(folder: Path) -> None:
    if folder.exists() and not (folder / MARKER).exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} holds files that are not the demo's; name another: wheresplat demo FOLDER"
        )
    write_atomically(folder / MARKER, b"`wheresplat demo` replaces its own files in this folder.\n")
