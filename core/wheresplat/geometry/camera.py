"""COLMAP's camera models. The first pixel's centre is (0.5, 0.5)."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry.camera_info import parse_camera_info
from wheresplat.geometry.lens import Lens

# In the order of COLMAP's model ids. A term has one name and meaning across the models.
MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "fx fy cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
    "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 k3 k4 k5 k6 p2 p1 sx1 sx2 sy1 sy2",
    "SIMPLE_DIVISION": "f cx cy k",
    "DIVISION": "fx fy cx cy k",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "fx fy cx cy alpha beta",
}

# Each single-focal model's equivalent with two focal lengths.
_TWO_FOCAL = {
    "SIMPLE_PINHOLE": "PINHOLE",
    "SIMPLE_RADIAL": "OPENCV",
    "RADIAL": "OPENCV",
    "SIMPLE_RADIAL_FISHEYE": "OPENCV_FISHEYE",
    "RADIAL_FISHEYE": "OPENCV_FISHEYE",
    "SIMPLE_DIVISION": "DIVISION",
    "SIMPLE_FISHEYE": "FISHEYE",
}

# What `parse` takes for a real camera.
_SIDES = range(16, 65_536)  # pixels
_MIN_FOCAL, MAX_FOCAL = 0.05, 1000.0  # in units of the longer side
_MAX_FOCAL_RATIO = 4.0  # between fx and fy
_MAX_OFF_CENTRE = 1.0  # the principal point, in widths and heights from the picture's centre
_MIN_STRETCH, _MAX_STRETCH = 0.5, 4.0  # by undistortion, a quarter of the way to a corner

_FORM = "'MODEL width height params...', such as 'PINHOLE 640 480 525 525 320 240'"


@dataclass(frozen=True)
class Camera:
    model: str
    width: int
    height: int
    params: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", tuple(float(p) for p in self.params))
        names = _parameter_names(self.model)
        if len(self.params) != len(names):
            raise InputError(
                f"the camera model {self.model} takes a width, a height and {len(names)} "
                f"parameters ({' '.join(names)}), not {len(self.params)}"
            )
        for name, value in zip(names, self.params, strict=True):
            if not math.isfinite(value):
                raise InputError(f"the camera's {name} is {value}, not a finite number")
        if min(self.width, self.height, *self._linear[:2]) <= 0:
            raise InputError("a camera's width, height and focal length must be positive")

    @classmethod
    def parse(cls, text: str) -> Camera:
        """Read `MODEL width height params...` or a ROS camera_info, refusing impossible values."""
        if re.search(r"(?i)width['\"]?\s*:", text):
            text = parse_camera_info(text)
        fields = re.findall(r"""[^\s,;"'\[\]()]+""", text)
        if len(fields) < 3 or not fields[0][0].isalpha():
            raise InputError(f"a camera is written as {_FORM}; got {text.strip()[:80]!r}")
        model = fields[0].upper()
        expected = len(_parameter_names(model))
        width, height, *params = map(_number, fields[1:])
        if len(params) > expected and re.search(r"\d,\d+[\s;\"]", text + " "):
            raise InputError(
                f"the camera model {model} takes {expected} parameters ({MODELS[model]}), not "
                f"{len(params)}; commas separate values, so write decimals with a point"
            )
        if not all(side.is_integer() and int(side) in _SIDES for side in (width, height)):
            raise InputError(
                f"a camera's width and height are whole numbers from {_SIDES[0]} to {_SIDES[-1]}, "
                f"not {width:g} and {height:g}; a camera is written as {_FORM}"
            )
        camera = cls(model, int(width), int(height), tuple(params))
        camera._check_plausible()
        return camera

    @classmethod
    def pinhole(cls, width: int, height: int, fx: float, fy: float, cx: float, cy: float) -> Camera:
        return cls("PINHOLE", width, height, (fx, fy, cx, cy))

    def __str__(self) -> str:
        return " ".join(map(str, [self.model, self.width, self.height, *self.params]))

    @property
    def focal(self) -> Floats:
        """(fx, fy) in pixels."""
        return np.array(self._linear[:2])

    @property
    def principal_point(self) -> Floats:
        return np.array(self._linear[2:])

    @property
    def matrix(self) -> Floats:
        """The 3x3 calibration matrix."""
        fx, fy, cx, cy = self._linear
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @cached_property
    def lens(self) -> Lens:
        return Lens(self.model, dict(zip(_parameter_names(self.model), self.params, strict=True)))

    @property
    def distorted(self) -> bool:
        """Whether `matrix` alone fails to describe the camera."""
        return self.lens.distorts

    def without_distortion(self) -> Camera:
        """The PINHOLE camera of the same size and matrix."""
        return Camera.pinhole(self.width, self.height, *self._linear)

    def resized(self, width: int, height: int) -> Camera:
        """The camera of the same picture at another size, each axis scaled by itself."""
        sx, sy = width / self.width, height / self.height
        fx, fy, cx, cy = self._linear
        scaled = {"f": fx * sx, "fx": fx * sx, "fy": fy * sy, "cx": cx * sx, "cy": cy * sy}
        terms = {**self.lens.terms, **scaled}
        model = self.model if sx == sy else _TWO_FOCAL.get(self.model, self.model)
        params = tuple(terms.get(name, 0.0) for name in _parameter_names(model))
        return Camera(model, width, height, params)

    def fitted_to(self, width: int, height: int) -> Camera:
        """The camera of a photo of this size, which must be a plain rescaling of the camera's."""
        if (width, height) == (self.width, self.height):
            return self
        if self._has_shape(width, height):
            return self.resized(width, height)
        sizes = f"the photo is {width}x{height} but the camera is for {self.width}x{self.height}"
        if self._has_shape(height, width):
            raise InputError(
                f"{sizes}: width and height are swapped; a camera describes the pixels as "
                "stored, before any EXIF rotation"
            )
        raise InputError(
            f"{sizes}: the aspect ratio differs, so the photo was cropped or is from another camera"
        )

    def project(self, points: Floats) -> Floats:
        """(..., 3) points in the camera's frame to (..., 2) pixels.

        The result means nothing behind the camera, or beyond `lens.max_radius`.
        """
        xy = points[..., :2] / points[..., 2:]
        if self.distorted:
            xy = np.stack(self.lens.distort(xy[..., 0], xy[..., 1]), -1)
        return xy * self.focal + self.principal_point

    def unproject(self, pixels: Floats) -> Floats:
        """(..., 2) pixels to (..., 3) rays with z = 1; x and y are NaN where the lens has none."""
        xy = (pixels - self.principal_point) / self.focal
        if self.distorted:
            xy = np.stack(self.lens.undistort(xy[..., 0], xy[..., 1]), -1)
        return np.concatenate([xy, np.ones_like(xy[..., :1])], -1)

    @property
    def _linear(self) -> tuple[float, ...]:
        """(fx, fy, cx, cy)."""
        return self.params[:1] + self.params[:3] if self.model in _TWO_FOCAL else self.params[:4]

    def _has_shape(self, width: int, height: int) -> bool:
        """Whether one scale gives both sides, to under a pixel of the smaller picture."""
        mismatch = abs(width * self.height - height * self.width)
        return mismatch < max(width + height, self.width + self.height)

    def _check_plausible(self) -> None:
        fx, fy, cx, cy = self._linear
        picture = f"a {self.width}x{self.height} picture"
        order = f"{self.model}'s parameters are {MODELS[self.model]}"
        for focal in (fx, fy):
            if not _MIN_FOCAL <= focal / max(self.width, self.height) <= MAX_FOCAL:
                raise InputError(
                    f"a focal length of {focal:g} is implausible for {picture}; give it in pixels"
                )
        if max(fx / fy, fy / fx) > _MAX_FOCAL_RATIO:
            raise InputError(f"the focal lengths {fx:g} and {fy:g} are too far apart; {order}")
        if max(abs(cx / self.width - 0.5), abs(cy / self.height - 0.5)) > _MAX_OFF_CENTRE:
            raise InputError(
                f"the principal point ({cx:g}, {cy:g}) is far outside {picture}; {order}"
            )
        offset = np.array([self.width, self.height]) / 8
        stretch = self.unproject(self.principal_point + offset)[:2] * self.focal / offset
        if not ((stretch > _MIN_STRETCH) & (stretch < _MAX_STRETCH)).all():
            raise InputError(f"the distortion is too strong to describe {picture}; {order}")


def _parameter_names(model: str) -> list[str]:
    if model == "EQUIRECTANGULAR":
        raise InputError(
            "EQUIRECTANGULAR cameras are not supported; cut panoramas into perspective views first"
        )
    if model not in MODELS:
        raise InputError(f"unknown camera model {model[:40]!r}; use one of {', '.join(MODELS)}")
    return MODELS[model].split()


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        raise InputError(
            f"{field[:40]!r} is not a number; a camera is written as {_FORM}"
        ) from None


def as_camera(camera: Camera | str) -> Camera:
    return Camera.parse(camera) if isinstance(camera, str) else camera
