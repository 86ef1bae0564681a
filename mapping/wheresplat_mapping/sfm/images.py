"""The photos and video frames of a capture, each with its keypoints."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from numpy.typing import NDArray

from wheresplat.arrays import Floats, Pixels
from wheresplat.errors import InputError
from wheresplat.features import Features
from wheresplat.features.sift import Sift
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import Picture, lookup, resize
from wheresplat.io.photos import read_photo
from wheresplat_mapping.capture.model import PosedPhoto
from wheresplat_mapping.capture.planes import read_valid
from wheresplat_mapping.frames.exif import Fix, read_fix, read_maker
from wheresplat_mapping.options import SfmOptions
from wheresplat_mapping.sfm.matching import DESCRIPTOR_LENGTH, distinct

PHOTO_AREA, VIDEO_AREA = 1_500_000, 400_000  # pixels, at most; video has less detail for its size
FEW_IMAGES = 12  # so few get twice the keypoints: they can afford it, and have little else to go on
MIN_KEYPOINTS = 30
MASK_MARGIN_PX = 8
MASKED_GREY = np.uint8(128)
USUAL_FOCAL = 1.0  # in units of the longer side; the first guess where EXIF has none
MAX_PLAIN_SIZES = 3  # photos without EXIF in more sizes than this were gathered, not taken together


@dataclass(frozen=True)
class Source:
    name: str
    path: Path
    video: str = ""  # the name of the video that it is a frame of
    masks: tuple[Path, ...] = ()


@dataclass(frozen=True, eq=False)
class SfmImage:
    """Pixels here, and so all tolerances, are those of a working copy of limited size."""

    source: Source
    size: tuple[int, int]  # as stored
    camera: Camera  # the user's, or a guess
    focal_known: bool  # roughly, at least
    maker: str
    fix: Fix | None
    pixels: Floats  # (N, 2)
    descriptors: NDArray[np.int8]  # (N, 128) SIFT, which needs no weights and takes any roll

    def stored(self, camera: Camera) -> Camera:
        """A camera of the working copy as that of the stored photo."""
        return _zoomed(camera, self.size)


def read_image(
    source: Source, given: Camera | None, image_count: int, options: SfmOptions
) -> SfmImage:
    """Raises InputError if the photo is of no use, with a message that does not name it."""
    area = VIDEO_AREA if source.video else PHOTO_AREA
    count = options.video_keypoints if source.video else options.photo_keypoints
    count *= 2 if image_count <= FEW_IMAGES else 1
    try:
        photo = read_photo(source.path, colour=False, min_area=area)
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{source.path}: ")) from None
    if photo.mirrored:
        raise InputError("its EXIF says that it is stored mirrored; save it as it is shown")
    size = photo.width, photo.height
    guess = photo.focal_hint or USUAL_FOCAL * max(size), size[0] / 2, size[1] / 2, 0.0
    camera = given.fitted_to(*size) if given else Camera("SIMPLE_RADIAL", *size, guess)
    scale = min(1.0, math.sqrt(area / math.prod(size)))
    working = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
    found = _keypoints(source, camera, resize(photo.pixels, working), count)
    levels = (found.descriptors * DESCRIPTOR_LENGTH).round().clamp(max=127).numpy().astype(np.int8)
    kept = distinct(levels)
    if kept.sum() < MIN_KEYPOINTS:
        raise InputError("it shows almost no detail")
    # Rounding stretches the copy a little; the keypoints get one scale for both axes.
    stretch = photo.reduction * np.divide(photo.pixels.shape[::-1], working)
    return SfmImage(
        source,
        size,
        _zoomed(camera, working),
        bool(given or photo.focal_hint),
        read_maker(source.path),
        read_fix(source.path),
        found.pixels[kept] * stretch * max(working) / max(size),
        levels[kept],
    )


def _keypoints(source: Source, camera: Camera, pixels: Pixels, count: int) -> Features:
    """None on what is masked, nor on a mask's edge, which would move with what it hides."""
    unposed = PosedPhoto(
        source.name, source.path, camera, Pose(np.eye(3), np.zeros(3)), source.masks
    )
    sift, valid = Sift(torch.device("cpu")), read_valid(unposed, (pixels.shape[1], pixels.shape[0]))
    if valid is None:
        return sift(pixels, count)
    found = sift(np.where(valid, pixels, MASKED_GREY), count)
    rows = lookup(Picture(pixels, camera, valid).interior(MASK_MARGIN_PX), found.pixels)
    return Features(found.pixels[rows], found.scores[rows], found.descriptors[torch.tensor(rows)])


def share_cameras(images: Sequence[SfmImage]) -> list[int]:
    """For each image, the first that seems to have the same camera at the same zoom."""
    folders = [PurePosixPath(image.source.name).parent for image in images]
    plain_sizes = defaultdict(set)
    for image, folder in zip(images, folders, strict=True):
        if not image.focal_known:
            plain_sizes[folder].add(image.size)
    firsts: dict[object, int] = {}
    owners = []
    for index, (image, folder) in enumerate(zip(images, folders, strict=True)):
        alone = not image.focal_known and len(plain_sizes[folder]) > MAX_PLAIN_SIZES
        key = image.maker, image.size, image.camera, None if image.focal_known else folder
        owners.append(index if alone else firsts.setdefault(key, index))
    return owners


def _zoomed(camera: Camera, size: tuple[int, int]) -> Camera:
    side = max(camera.width, camera.height)
    square = replace(camera, width=side, height=side).resized(max(size), max(size))
    return replace(square, width=size[0], height=size[1])
