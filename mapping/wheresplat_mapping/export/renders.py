"""Rendering a map into a folder of images."""

import io
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag
from scipy.spatial.transform import Rotation, Slerp

from wheresplat.arrays import Floats, Pixels
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.io.files import check_writable, write_atomically
from wheresplat.io.lists import photo_name
from wheresplat.io.photos import find_photos, is_photo
from wheresplat.maps.map import Map
from wheresplat.maps.renderer import Renderer, check_size, eight_bit
from wheresplat_mapping.progress import Progress, reported, silent

# Each kind of image has a folder of its name, and this suffix.
KINDS = {
    "colour": ".png",
    "depth": ".tiff",
    "preview": ".png",
    "normals": ".png",
    "markers": ".png",
}
MAX_FRAMES = 100_000  # of a path
PREVIEW_RANGE = 4.0  # a preview's colours run from the median depth over this to it times this
_SOFTWARE = "wheresplat render"  # in each image's EXIF: what lacks it is never replaced
_HEADER_BYTES = 1024  # which hold that mark


def export_renders(
    site: Map,
    views: Mapping[str, tuple[Camera, Pose]],
    folder: str | PathLike[str],
    *,
    kinds: Collection[str] = tuple(KINDS),
    device: str = "auto",
    progress: Progress = silent,
) -> None:
    """Write `folder/KIND/NAME` for each name's camera and cam_from_world."""
    if not kinds or not set(kinds) <= set(KINDS):
        raise InputError(f"the kinds of image are {', '.join(KINDS)}; got {','.join(kinds)!r}")
    paths = {
        name: {kind: Path(folder, kind, stem + KINDS[kind]) for kind in kinds}
        for name, stem in _stems(views).items()
    }
    _check_folder(Path(folder), [path for own in paths.values() for path in own.values()])
    for camera, _ in views.values():
        check_size(camera)
    renderer = Renderer(site, device=device)
    for name in reported(list(views), "Rendering", progress):
        images = _draw(renderer, *views[name], kinds)
        for kind, path in paths[name].items():
            write_atomically(path, _encode(images[kind], path.suffix))


def typical_camera(site: Map) -> Camera:
    """The keyframe camera with the median field of view."""
    cameras = [keyframe.camera for keyframe in site.keyframes]
    cameras.sort(key=lambda camera: camera.width * camera.height / camera.focal.prod())
    return cameras[len(cameras) // 2]


def path_through(cam_from_world: Sequence[Pose], between: int) -> list[Pose]:
    """The poses, with `between` more from each to the next: straight, and rotating evenly."""
    count = (len(cam_from_world) - 1) * (between + 1) + 1
    if len(cam_from_world) < 2:
        raise InputError("a path needs at least two poses")
    if between < 0 or count > MAX_FRAMES:
        raise InputError(f"a path can have from 2 to {MAX_FRAMES:,} frames, not {count:,}")
    stops, times = np.arange(len(cam_from_world)), np.arange(count) / (between + 1)
    rotations = Slerp(stops, Rotation.from_matrix([pose.rotation for pose in cam_from_world]))(
        times
    )
    axes = np.transpose([pose.centre for pose in cam_from_world])
    centres = np.column_stack([np.interp(times, stops, axis) for axis in axes])
    return [Pose(r, -r @ centre) for r, centre in zip(rotations.as_matrix(), centres, strict=True)]


def _stems(names: Collection[str]) -> dict[str, str]:
    """Each name without its photo suffix, unless that is all that tells two names apart."""
    for name in names:
        path = PureWindowsPath(name)  # which knows both separators, and drives
        if path.anchor or ".." in path.parts or not path.name or "\0" in name:
            raise InputError(f"the name {name} is not that of a file within the output folder")
    whole = {name: photo_name(name) for name in names}
    short = {n: own.rpartition(".")[0] if is_photo(Path(own)) else own for n, own in whole.items()}
    for stems in (short, whole):
        if len({stem.casefold() for stem in stems.values()}) == len(names):
            return stems
    raise InputError("two names differ only in letter case, so their images could share a file")


def _check_folder(folder: Path, paths: Sequence[Path]) -> None:
    """Renders beside photos could also pass for photos, or for their depth, in a later build."""
    for path in paths:
        check_writable(path)
    for path in [*filter(Path.exists, paths), *(find_photos(folder) if folder.is_dir() else [])]:
        if not _is_render(path):
            raise InputError(f"{path} is not a render; choose a folder that holds no other images")


def _is_render(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SOFTWARE.encode() in file.read(_HEADER_BYTES)


def _draw(
    renderer: Renderer, camera: Camera, pose: Pose, kinds: Collection[str]
) -> dict[str, Floats | Pixels]:
    images: dict[str, Floats | Pixels] = {}
    if "colour" in kinds:
        images["colour"] = renderer.colour(camera, pose)
    if set(kinds) != {"colour"}:
        surface = renderer.surface(camera, pose)
        solid = surface.depth[..., None] > 0
        images["depth"] = surface.depth
        images["preview"] = _preview(surface.depth / renderer.map.world_from_map.scale) * solid
        images["normals"] = eight_bit((surface.normals + 1) / 2) * solid
        images["markers"] = eight_bit(surface.markers)
    return images


def _preview(median_depths: Floats) -> Pixels:
    """Red is near and blue is far, on one scale for all of a map's images."""
    nearness = -np.log(median_depths.clip(1 / PREVIEW_RANGE)) / np.log(PREVIEW_RANGE)
    colours = cv2.applyColorMap(eight_bit((nearness + 1) / 2), cv2.COLORMAP_TURBO)
    return np.asarray(colours, np.uint8)[..., ::-1]


def _encode(pixels: Floats | Pixels, suffix: str) -> bytes:
    file, exif = io.BytesIO(), Image.Exif()
    exif[Tag.Software] = _SOFTWARE
    Image.fromarray(pixels).save(file, suffix[1:], exif=exif, compress_level=1)
    return file.getvalue()
