"""What a photo's EXIF says about where it was taken, and with what."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from wheresplat.io.photos import opened_image, reading_photo


@dataclass(frozen=True)
class Fix:
    latitude: float  # degrees
    longitude: float
    height: float | None  # metres above sea level
    error_m: float | None  # as the receiver states it

    @property
    def geodetic(self) -> tuple[float, float, float]:
        return self.latitude, self.longitude, self.height or 0.0


def read_fix(path: Path) -> Fix | None:
    """None also for (0, 0) and a void status, which is how receivers say that they had no fix."""
    tags = _tags(path, IFD.GPSInfo)
    try:
        latitude = _degrees(tags[GPS.GPSLatitude], tags[GPS.GPSLatitudeRef], "NS")
        longitude = _degrees(tags[GPS.GPSLongitude], tags[GPS.GPSLongitudeRef], "EW")
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    if not on_earth or latitude == longitude == 0 or tags.get(GPS.GPSStatus) == "V":
        return None
    height = _number(tags.get(GPS.GPSAltitude))
    if height and tags.get(GPS.GPSAltitudeRef) in (1, b"\x01", 3, b"\x03"):
        height = -abs(height)
    return Fix(latitude, longitude, height, _number(tags.get(GPS.GPSHPositioningError)) or None)


def read_maker(path: Path) -> str:
    """The camera's make and model; empty if the photo does not say."""
    tags = _tags(path, None)
    return " ".join(str(tags[tag]) for tag in (Tag.Make, Tag.Model) if tags.get(tag))


def _tags(path: Path, section: IFD | None) -> dict[int, Any]:
    try:
        with reading_photo(path) as file, opened_image(file) as image:
            return dict(image.getexif().get_ifd(section) if section else image.getexif())
    except Exception:  # a broken EXIF block is no reason to refuse the photo
        return {}


def _degrees(parts: Any, side: str, sides: str) -> float:
    size = sum(float(part) / 60**place for place, part in enumerate(parts))
    return abs(size) * (1, -1)[sides.index(side[0].upper())]


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(value) else None
    except (ArithmeticError, TypeError):
        return None
