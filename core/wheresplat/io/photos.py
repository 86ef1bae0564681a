"""Finding and decoding photos. Pixels come back as stored: never turned or flipped by EXIF."""

from __future__ import annotations

import io
import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pi_heif import HeifImageFile
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from wheresplat.arrays import Pixels
from wheresplat.errors import InputError
from wheresplat.geometry import Camera

MAX_BYTES = 100_000_000
MAX_PIXELS = 110_000_000
MIN_SIDE, MAX_SIDE = 32, 20_000  # pixels; OpenCV cannot resample a side over 32,766
SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".heic", ".heif", ".tif", ".tiff", ".bmp"]
)

# Choosing the decoder here, rather than through Image.open, leaves Pillow's process-wide format
# registry and size limit alone, and tells a damaged photo from something that is no photo.
_FORMATS: dict[str, tuple[bytes, Any]] = {
    "JPEG": (rb"\xff\xd8\xff", JpegImageFile),  # an MPO is a JPEG with more of them after it
    "PNG": (rb"\x89PNG", PngImageFile),
    "WebP": (rb"RIFF....WEBP", WebPImageFile),
    "HEIC": (rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", HeifImageFile),
    "TIFF": (rb"II[*+]\x00|MM\x00[*+]", TiffImageFile),
    "BMP": (rb"BM", BmpImageFile),
}
_MAX_HEIC_BOXES = 32  # at the top level, where a photo has a handful
_JUNK_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found")
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_MIN_FOCAL_HINT, _MAX_FOCAL_HINT = 0.2, 50.0  # in units of the longer side
_UPRIGHT_DEGREES = {3: 180, 4: 180, 5: 90, 6: 270, 7: 270, 8: 90}
_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}

# Broken EXIF is ignored here, so Pillow's warnings about it are noise. A filter round each call
# would not be thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: Pixels
    width: int  # as stored
    height: int
    reduction: int  # 1, 2, 4 or 8: a coordinate in `pixels` is the stored one divided by this
    orientation: int  # EXIF's 1 to 8, not applied
    focal_hint: float | None  # from EXIF, in stored pixels

    @property
    def mirrored(self) -> bool:
        return self.orientation in (2, 4, 5, 7)

    @property
    def upright_degrees(self) -> int:
        """The anticlockwise roll that makes it upright, once flipped left to right if mirrored."""
        return _UPRIGHT_DEGREES.get(self.orientation, 0)

    def pixel_camera(self, camera: Camera) -> Camera:
        """The camera of `pixels`, given the camera of the photo at its stored size."""
        camera = camera.fitted_to(self.width, self.height)
        rows, columns = self.pixels.shape[:2]
        # A reduced size is rounded up, as if the photo had been padded on the right and below.
        padded = replace(camera, width=columns * self.reduction, height=rows * self.reduction)
        return padded.resized(columns, rows)


def decode_photo(data: bytes, *, colour: bool, min_area: int | None = None) -> Photo:
    """Decode to RGB or to luma. A JPEG is reduced as far as leaves it `min_area` pixels."""
    return _decode(io.BytesIO(data), colour, min_area)


def read_photo(path: Path, *, colour: bool, min_area: int | None = None) -> Photo:
    """`decode_photo` for a file. Errors name it."""
    with reading_photo(path) as file:
        # From memory: reading a file, Pillow first allocates whatever a damaged chunk claims.
        return decode_photo(file.read(MAX_BYTES + 1), colour=colour, min_area=min_area)


def photo_size(path: Path) -> tuple[int, int]:
    """The stored (width, height), without decoding any pixels."""
    with reading_photo(path) as file, opened_image(file) as image:
        return _stored_size(image)


def photo_turn(path: Path) -> int:
    """A file's `Photo.upright_degrees`."""
    with reading_photo(path) as file, opened_image(file) as image:
        return _UPRIGHT_DEGREES.get(_orientation(image), 0)


def find_photos(folder: Path) -> list[Path]:
    """The photos in a folder and below it, sorted."""
    return [path for path in find_files(folder) if is_photo(path)]


def is_photo(path: Path) -> bool:
    """Going by the name. Hidden files, such as macOS's `._IMG.jpg`, are not."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def find_files(folder: Path) -> list[Path]:
    """The files in a folder and below it, sorted, except those in hidden and system folders."""
    try:
        return sorted(_walk(folder, ()))
    except OSError as error:
        raise InputError(f"cannot list the folder {error.filename}: {error.strerror}") from None


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in above):  # a link back up the tree
        return
    for entry in list(os.scandir(folder)):
        if not entry.is_dir():
            yield folder / entry.name
        elif not entry.name.startswith((".", *_JUNK_FOLDERS)):
            yield from _walk(folder / entry.name, (*above, real))


@contextmanager
def reading_photo(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():  # opening a pipe would block
            raise InputError("not a file")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def opened_image(file: BinaryIO) -> Iterator[Image.Image]:
    """The image with only its header read, once that shows it to be within the limits."""
    length = file.seek(0, io.SEEK_END)
    if not length:
        raise InputError("the photo is empty (0 bytes)")
    if length > MAX_BYTES:
        raise InputError(f"the photo is too large: the limit is {MAX_BYTES // 10**6} MB")
    file.seek(0)
    start = file.read(12)
    kind = next((k for k, (magic, _) in _FORMATS.items() if re.match(magic, start, re.S)), None)
    if kind is None:
        raise InputError(f"not an image in a supported format ({', '.join(_FORMATS)})")
    try:
        if kind == "HEIC":
            _check_heic_length(file, length)
        file.seek(0)
        image = _FORMATS[kind][1](file)
        _check_size(*_stored_size(image))
        yield image
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the decoders raise a dozen types between them
        cause = " ".join(str(error).split())
        raise InputError(f"the {kind} photo is truncated or damaged ({cause})") from None


def _check_heic_length(file: BinaryIO, length: int) -> None:
    """libheif paints the missing tiles of a truncated photo grey, and reports nothing."""
    start = 0
    for _ in range(_MAX_HEIC_BOXES):
        file.seek(start)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        start += int.from_bytes(header[8:]) if size == 1 else size
        if header[4:8] == b"mdat" and start > length:
            raise EOFError(f"{start - length} bytes are missing")
        if start >= length:
            return


def _check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE:
        raise InputError(
            f"the photo is too small: {width}x{height}, and each side needs {MIN_SIDE} pixels"
        )
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"the photo is too large: {width}x{height}, and the limits are "
            f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE} pixels a side"
        )


def _stored_size(image: Image.Image) -> tuple[int, int]:
    if isinstance(image, TiffImageFile):
        return image.tag_v2[Tag.ImageWidth], image.tag_v2[Tag.ImageLength]
    return image.size


def _decode(file: BinaryIO, colour: bool, min_area: int | None) -> Photo:
    mode = "RGB" if colour else "L"
    with opened_image(file) as image:
        width, height = _stored_size(image)
        reduction = 1
        if isinstance(image, JpegImageFile):
            reduction = _reduction(width, height, min_area)
            image.draft(mode, (width // reduction, height // reduction))
        if isinstance(image, PngImageFile):
            image.load()  # its EXIF may follow the pixels, whose errors must not pass for EXIF's
        orientation, focal_hint = _orientation(image), _focal_hint(image, width, height)
        if isinstance(image, TiffImageFile) and orientation != 1:
            image = image.transpose(_UNDO_ORIENTATION[orientation])  # Pillow turns TIFFs on loading
        return Photo(_pixels(image, mode), width, height, reduction, orientation, focal_hint)


def _reduction(width: int, height: int, min_area: int | None) -> int:
    if min_area is None:
        return 1
    return next((r for r in (8, 4, 2) if (width // r) * (height // r) >= min_area), 1)


def _pixels(image: Image.Image, mode: str) -> Pixels:
    if image.mode in ("I", "F"):
        raise InputError("the photo has signed or 32-bit samples; save it with 8 or 16 bits")
    image.load()
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip, not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)  # alpha is dropped, which Pillow warns of for a palette
    return np.array(image if image.mode == mode else image.convert(mode))


def _orientation(image: Image.Image) -> int:
    if image.format == "HEIF":  # its decoder has already turned the pixels
        return 1
    try:
        value = image.getexif().get(Tag.Orientation, 1)
        return int(value) if value in range(1, 9) else 1
    except Exception:  # a broken EXIF block is no reason to refuse the pixels
        return 1


def _focal_hint(image: Image.Image, width: int, height: int) -> float | None:
    side = max(width, height)
    try:
        tags = image.getexif().get_ifd(IFD.Exif)
        if equivalent_mm := tags.get(Tag.FocalLengthIn35mmFilm):
            focal = float(equivalent_mm) / _FULL_FRAME_DIAGONAL_MM * math.hypot(width, height)
        else:
            unit_mm = _MM_PER_RESOLUTION_UNIT[tags.get(Tag.FocalPlaneResolutionUnit, 2)]
            focal = float(tags[Tag.FocalLength]) * float(tags[Tag.FocalPlaneXResolution]) / unit_mm
            # The resolution is that of the photo as it was taken, perhaps before a resize.
            taken = max(tags.get(Tag.ExifImageWidth, 0), tags.get(Tag.ExifImageHeight, 0))
            focal *= side / (taken or side)
    except Exception:  # absent, of the wrong type, or broken
        return None
    return focal if _MIN_FOCAL_HINT <= focal / side <= _MAX_FOCAL_HINT else None
