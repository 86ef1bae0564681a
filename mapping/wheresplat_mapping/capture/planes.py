"""Reading a photo's masks and depth."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from wheresplat.arrays import Floats, Mask
from wheresplat.errors import InputError
from wheresplat.geometry.picture import resize
from wheresplat.io.photos import read_photo
from wheresplat_mapping.capture.model import DepthFile, PosedPhoto

MIN_ALPHA = 128  # of 255


def read_valid(photo: PosedPhoto, size: tuple[int, int]) -> Mask | None:
    """Where the photo, at this size, is neither masked nor transparent. None if everywhere."""
    parts = [_opaque(photo.path), *(_read_mask(photo, path) for path in photo.masks)]
    kept = [resize(part * np.uint8(255), size) == 255 for part in parts if part is not None]
    valid = np.all(kept, axis=0)
    return None if valid.all() else np.asarray(valid)


def read_depth(photo: PosedPhoto, file: DepthFile) -> Floats:
    """In metres along the optical axis, at the file's own size; 0 where there is none."""
    try:
        if file.path.suffix.lower() == ".npy":
            values = np.load(file.path, mmap_mode="r").squeeze()
        else:
            with Image.open(file.path) as image:
                values = np.asarray(image)
    except Exception as error:  # the two readers raise many types between them
        raise InputError(f"cannot read the depth image {file.path}: {error}") from None
    if values.ndim != 2 or values.dtype.kind not in "iuf" or values.itemsize < 2:
        raise InputError(f"{file.path} is not depth: that has one channel of 16 bits or more")
    _check_shape(photo, file.path, values.shape)
    metres = values.astype(np.float32) * (1 if values.dtype.kind == "f" else file.metres)
    return np.asarray(np.nan_to_num(metres, posinf=0).clip(0))


def _read_mask(photo: PosedPhoto, path: Path) -> Mask:
    shades = read_photo(path, colour=False).pixels
    _check_shape(photo, path, shades.shape)
    bright: Mask = shades > shades.max() // 2  # so that 0 and 1 serve as well as 0 and 255
    if path.name.startswith("dynamic_mask_"):  # instant-ngp's, which mark what to ignore
        return ~bright
    opaque = _opaque(path)
    if opaque is None or opaque.all():
        return bright
    return bright & opaque if (bright & opaque).any() else opaque


def _opaque(path: Path) -> Mask | None:
    """None if the image has no alpha. It has already been decoded once, so it is sound."""
    try:
        with Image.open(BytesIO(path.read_bytes()), formats=("PNG", "WEBP", "TIFF")) as image:
            if not image.has_transparency_data:
                return None
            return np.asarray(np.asarray(image.convert("RGBA").getchannel("A")) >= MIN_ALPHA)
    except UnidentifiedImageError:
        return None


def _check_shape(photo: PosedPhoto, path: Path, shape: tuple[int, ...]) -> None:
    try:
        photo.camera.fitted_to(shape[1], shape[0])
    except InputError:
        raise InputError(
            f"{path} is {shape[1]}x{shape[0]}, which is not the shape of {photo.name} "
            f"({photo.camera.width}x{photo.camera.height})"
        ) from None
