"""Write a room's photos as a benchmark scene."""

import itertools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from wheresplat.geometry import Camera, Pose
from wheresplat.io.lists import format_pose
from wheresplat_mapping.capture import PosedPhoto, write_colmap_text
from wheresplat_mapping.synthetic.changes import photograph_relit, with_passers_by
from wheresplat_mapping.synthetic.room import Room

_JPEG_QUALITY = 92


def write_scene(
    folder: Path,
    room: Room,
    camera: Camera,
    mapping_poses: Sequence[Pose],
    query_poses: Sequence[Pose],
    *,
    changing: bool = False,
) -> None:
    """Write `map/` (images, a COLMAP text model) and `queries/` (images, intrinsics, truth).

    If `changing`, every photo has its own light, and the mapping photos have passers-by.
    """
    mapping = _posed(folder / "map/images", "map", camera, mapping_poses)
    queries = _posed(folder / "queries/images", "query", camera, query_poses)

    def save(number: int, photo: PosedPhoto) -> None:
        if changing:
            pixels = photograph_relit(room, camera, photo.cam_from_world, number)
            pixels = with_passers_by(pixels, number) if number < len(mapping) else pixels
        else:
            pixels = room.photograph(camera, photo.cam_from_world)
        Image.fromarray(pixels).save(photo.path, quality=_JPEG_QUALITY)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(save, itertools.count(), mapping + queries))
    write_colmap_text(folder / "map/sparse/0", mapping)
    write_query_lists(folder / "queries", queries)


def write_query_lists(folder: Path, queries: Sequence[PosedPhoto]) -> None:
    """Write `intrinsics.txt` and `truth.txt`."""
    (folder / "intrinsics.txt").write_text("".join(f"{q.name} {q.camera}\n" for q in queries))
    truth = (format_pose(q.name, q.cam_from_world) + "\n" for q in queries)
    (folder / "truth.txt").write_text("".join(truth))


def _posed(images: Path, stem: str, camera: Camera, poses: Sequence[Pose]) -> list[PosedPhoto]:
    images.mkdir(parents=True, exist_ok=True)
    paths = [images / f"{stem}_{k:03}.jpg" for k in range(len(poses))]
    return [
        PosedPhoto(path.name, path, camera, pose) for path, pose in zip(paths, poses, strict=True)
    ]
