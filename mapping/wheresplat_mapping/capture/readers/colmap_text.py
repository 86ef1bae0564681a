"""COLMAP's cameras.txt and images.txt."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.io.lists import checked_pose, is_number, numbered_lines, photo_name, pose_text
from wheresplat_mapping.capture.listing import ColmapImage
from wheresplat_mapping.capture.model import PosedPhoto

_CAMERA_FORM = "CAMERA_ID MODEL WIDTH HEIGHT PARAMS..."
_IMAGE_FORM = "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"


def read_cameras(path: Path) -> list[tuple[int, Camera]]:
    cameras = []
    for number, line in numbered_lines(path):
        if not line or line.startswith("#"):
            continue
        camera_id, *fields = line.partition("#")[0].split()
        try:
            if not _is_id(camera_id):
                raise InputError(f"expected '{_CAMERA_FORM}', found {line[:80]!r}")
            cameras.append((int(camera_id), Camera.parse(" ".join(fields))))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return cameras


def read_images(path: Path) -> list[ColmapImage]:
    images = []
    after_image = False
    for number, line in numbered_lines(path):
        if not line or line.startswith("#"):
            continue
        # Editors and scripts drop empty lines of points, so position alone does not identify one.
        if after_image and _is_points(line):
            after_image = False
            continue
        try:
            images.append(_image(line))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        after_image = True
    return images


def write_colmap_text(folder: Path, photos: Iterable[PosedPhoto]) -> None:
    """Write the photos' cameras and poses into `folder` as a text model with no points."""
    camera_ids: dict[Camera, int] = {}
    images = []
    for image_id, photo in enumerate(photos, 1):
        camera_id = camera_ids.setdefault(photo.camera, len(camera_ids) + 1)
        images.append(f"{image_id} {pose_text(photo.cam_from_world)} {camera_id} {photo.name}\n\n")
    cameras = [f"{camera_id} {camera}\n" for camera, camera_id in camera_ids.items()]
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in {
        "cameras.txt": [f"# {_CAMERA_FORM}\n", *cameras],
        "images.txt": [f"# {_IMAGE_FORM}, then a line of points\n", *images],
        "points3D.txt": [],
    }.items():
        (folder / name).write_text("".join(lines), encoding="utf-8")


def _image(line: str) -> ColmapImage:
    fields = line.split(maxsplit=9)
    if not (len(fields) == 10 and all(map(is_number, fields[:8])) and _is_id(fields[8])):
        raise InputError(f"expected '{_IMAGE_FORM}', found {line[:80]!r}")
    pose = checked_pose([float(field) for field in fields[1:8]])
    return ColmapImage(photo_name(fields[9].strip('"')), int(fields[8]), pose)


def _is_points(line: str) -> bool:
    """Whether a line is `X Y POINT3D_ID` triples. It may be megabytes: only its ends are read."""
    start = line.split(maxsplit=12)[:12]
    return (
        len(start) % 3 == 0
        and all(map(is_number, [*start, line.rsplit(maxsplit=1)[-1]]))
        and all(float(point_id).is_integer() for point_id in start[2::3])
    )


def _is_id(field: str) -> bool:
    return field.isdecimal() and len(field) <= 10
