"""Pictures in replies."""

import base64
import io

from PIL import Image, ImageOps

from wheresplat.arrays import Pixels
from wheresplat.io.photos import decode_photo

QUALITY = 90
WEBP_EFFORT = 0  # the default takes over three times as long, while queries wait, to save a fifth
PREVIEW_SIDE = 1280  # pixels


def encode(pixels: Pixels, kind: str = "jpeg") -> bytes:
    return _encode(Image.fromarray(pixels), kind)


def data_url(data: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def preview(data: bytes) -> tuple[str, int]:
    """A data URL of the pixels that a pose describes, and their `upright_degrees`.

    Given the photo itself, a browser would turn it by EXIF, or not read it.
    """
    photo = decode_photo(data, colour=True, min_area=PREVIEW_SIDE**2 // 2)
    image = Image.fromarray(photo.pixels)
    image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    image = ImageOps.mirror(image) if photo.mirrored else image
    return data_url(_encode(image, "jpeg")), photo.upright_degrees


def _encode(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=QUALITY, method=WEBP_EFFORT)
    return file.getvalue()
