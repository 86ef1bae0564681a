import base64
import io
import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.io import photos
from wheresplat.io.photos import decode_photo, find_photos, photo_size, read_photo

pytestmark = pytest.mark.filterwarnings("error", r"ignore::UserWarning:PIL\.TiffImagePlugin")

RGB = np.zeros((64, 96, 3), np.uint8)
RGB[:, :48], RGB[:, 48:] = (200, 40, 40), (40, 40, 200)
LUMA = RGB @ [0.299, 0.587, 0.114]
# RGB, saved with orientation 6. It is a literal because pi-heif has no encoder.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAAEcAAgAAAAACDAABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADA"
    "aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAr"
    "QgEBA3AAAAMAkAAAAwAAAwAeoDCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAAB"
    "AA0ABoAAAAAUaXNwZQAAAAAAAABgAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEF"
    "gQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAHNtZGF0AAAAQygBr1iKfg6SX//xPn/9G0kPjyw6N3/r2kX2"
    "ipP9GqUBk5BvFbmUbYO9BLGY0Im6r0aD47dqqHGGagaeTDItTHTZqIgAAAAGRXhpZgAATU0AKgAAAAgAAQESAAMAAAAB"
    "AAYAAAAAAAA="
)


def encoded(kind, pixels=RGB, mode=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, kind, **options)
    return file.getvalue()


def exif(orientation=1, **tags):
    block = Image.Exif()
    block[Tag.Orientation] = orientation
    if tags:
        block[IFD.Exif] = {Tag[name]: value for name, value in tags.items()}
    return block.tobytes()


def png_claiming(width, height):
    data = encoded("PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def assert_close(pixels, expected):
    assert pixels.shape == expected.shape
    assert np.abs(pixels - expected.astype(float)).mean() < 5


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", None, {}),
        ("JPEG", None, {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("MPO", None, {"save_all": True, "append_images": [Image.new("RGB", (40, 40))]}),
        ("PNG", None, {}),
        ("PNG", "RGBA", {}),
        ("WEBP", "RGBA", {}),
        ("TIFF", "CMYK", {"compression": "tiff_lzw"}),
        ("BMP", None, {}),
    ],
)
def test_colour_formats_are_decoded(kind, mode, options):
    data = encoded(kind, RGB, mode, **options)
    for colour, expected in ((True, RGB), (False, LUMA)):
        photo = decode_photo(data, colour=colour)
        assert_close(photo.pixels, expected)
        assert photo.pixels.dtype == np.uint8 and photo.pixels.flags.writeable
        assert (photo.width, photo.height, photo.reduction) == (96, 64, 1)
        assert (photo.orientation, photo.focal_hint) == (1, None)


def test_a_palette_with_transparency_is_decoded():
    file = io.BytesIO()
    Image.fromarray(RGB).quantize(2).save(file, "PNG", transparency=b"\x80\xf0")
    assert_close(decode_photo(file.getvalue(), colour=True).pixels, RGB)


@pytest.mark.parametrize(
    ("kind", "dtype", "gain"),
    [("JPEG", "u1", 1), ("PNG", "u1", 1), ("PNG", "u2", 257), ("TIFF", ">u2", 257)],
)
def test_grey_keeps_its_brightness_at_8_and_16_bits(kind, dtype, gain):
    data = encoded(kind, (LUMA * gain).astype(dtype))
    assert_close(decode_photo(data, colour=False).pixels, LUMA)
    assert_close(decode_photo(data, colour=True).pixels, np.dstack([LUMA] * 3))


def test_heic_comes_as_its_decoder_turns_it(tmp_path):
    (tmp_path / "a.heic").write_bytes(HEIC)
    photo = decode_photo(HEIC, colour=True)
    assert_close(photo.pixels, np.rot90(RGB, -1))
    assert (photo.width, photo.height) == photo_size(tmp_path / "a.heic") == (64, 96)
    assert photo.orientation == 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("tag", range(10))
def test_orientation_is_reported_and_never_applied(tmp_path, kind, tag):
    pixels = RGB.copy()
    pixels[:32] //= 4
    path = tmp_path / "misnamed.png"
    path.write_bytes(encoded(kind, pixels, exif=exif(tag)))
    photo = read_photo(path, colour=True)
    assert_close(photo.pixels, pixels)
    assert photo.orientation == (tag if 1 <= tag <= 8 else 1)
    assert (photo.width, photo.height) == photo_size(path) == (96, 64)


@pytest.mark.parametrize("block", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\xff\xff\0\0", exif(6)[:20]])
def test_a_broken_exif_block_is_ignored(block):
    photo = decode_photo(encoded("JPEG", exif=block), colour=True)
    assert_close(photo.pixels, RGB)
    assert (photo.orientation, photo.focal_hint) == (1, None)


@pytest.mark.parametrize(
    ("tags", "focal"),
    [
        ({"FocalLengthIn35mmFilm": 27}, 72),
        ({"FocalLength": 5.0, "FocalPlaneXResolution": 508.0}, 100),
        ({"FocalLength": 5.0, "FocalPlaneXResolution": 5080.0, "ExifImageWidth": 960}, 100),
        ({"FocalLength": 5.0, "FocalPlaneXResolution": 200.0, "FocalPlaneResolutionUnit": 3}, 100),
        ({"FocalLength": 5.0}, None),
        ({"FocalLengthIn35mmFilm": 0}, None),
        ({"FocalLengthIn35mmFilm": 65535}, None),
    ],
)
def test_exif_hints_at_the_focal_length_in_stored_pixels(tags, focal):
    photo = decode_photo(encoded("JPEG", exif=exif(**tags)), colour=False, min_area=100)
    assert photo.focal_hint == pytest.approx(focal)


@pytest.mark.parametrize(("min_area", "reduction"), [(10**6, 1), (9000, 2), (4000, 4), (1, 8)])
def test_a_reduced_jpeg_and_its_camera_agree(min_area, reduction):
    camera = Camera.parse("SIMPLE_RADIAL 401 297 300 200 150 0.05")
    spot = np.array([331.3, 228.6])
    offsets = np.dstack(np.mgrid[:297, :401][::-1]) + 0.5 - spot
    blob = (250 * np.exp(-(offsets**2).sum(-1) / 300)).round().astype(np.uint8)
    photo = decode_photo(encoded("JPEG", blob, quality=100), colour=False, min_area=min_area)
    reduced = photo.pixel_camera(camera)
    centres = np.mgrid[: reduced.height, : reduced.width][::-1] + 0.5
    centroid = (centres * photo.pixels).sum((1, 2)) / photo.pixels.sum()
    assert (photo.width, photo.height, photo.reduction) == (401, 297, reduction)
    assert centroid == pytest.approx(reduced.project(camera.unproject(spot)), abs=0.02)


def test_48_megapixels_are_decoded():
    data = encoded("JPEG", np.full((6000, 8000), 90, np.uint8))
    photo = decode_photo(data, colour=False, min_area=640 * 480)
    assert_close(photo.pixels, np.full((750, 1000), 90))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (encoded("GIF"), "not an image in a supported format"),
        (encoded("PNG", RGB[:1, :1]), "too small: 1x1"),
        (encoded("JPEG", RGB[:31]), "too small: 96x31"),
        (encoded("TIFF", LUMA.astype(np.float32)), "8 or 16 bits"),
        (png_claiming(11_000, 11_000), "too large: 11000x11000.*110 megapixels"),
        (png_claiming(40_000, 40), "too large: 40000x40"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_usable_photo_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_photo(data, colour=False)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIC"])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_a_truncated_photo_is_refused(kind, share):
    noise = np.random.default_rng(0).integers(0, 256, RGB.shape, np.uint8)
    data = HEIC if kind == "HEIC" else encoded(kind, noise)
    with pytest.raises(InputError, match="truncated or damaged"):
        decode_photo(data[: int(len(data) * share)], colour=False, min_area=100)


def test_a_heic_that_lacks_its_end_is_refused_even_if_the_rest_decodes():
    start = HEIC.index(b"mdat") - 4
    data = HEIC[:start] + struct.pack(">I", len(HEIC) - start + 5000) + HEIC[start + 4 :]
    with pytest.raises(InputError, match=r"truncated.*5000 bytes are missing"):
        decode_photo(data, colour=False)


def test_a_bad_file_is_refused_by_name(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(photos.MAX_BYTES + 1)
    for name, cause in {"pipe": "not a file", "huge": "100 MB", "absent": "No such"}.items():
        with pytest.raises(InputError, match=rf"{name}\.jpg: .*{cause}"):
            read_photo(tmp_path / f"{name}.jpg", colour=True)


def test_threads_decode_the_same_pixels():
    def decode(data):
        return decode_photo(data, colour=False).pixels.tobytes()

    files = [encoded("JPEG"), encoded("PNG"), HEIC] * 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decode, files)) == list(map(decode, files))


def test_photos_are_found_in_order_and_junk_is_not(tmp_path):
    real = ["Hall 2 (1).JPG", "a/1.jpg", "b/1.jpg", "b/c/é.HeIc"]
    for name in [*real, "._IMG.jpg", "Thumbs.db", ".cache/1.jpg", "__MACOSX/1.jpg", "d.jpg/a.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "linked").symlink_to(tmp_path / "a")
    assert find_photos(tmp_path) == [tmp_path / name for name in [*real, "linked/1.jpg"]]
    with pytest.raises(InputError, match="absent: No such"):
        find_photos(tmp_path / "absent")
