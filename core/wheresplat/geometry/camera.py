"""COLMAP's camera models. The first pixel's centre is (0.5, 0.5)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError

MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
    "FOV": "fx fy cx cy omega",
}


@dataclass(frozen=True)
class Camera:
    model: str
    width: int
    height: int
    params: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", tuple(float(p) for p in self.params))
        if self.model not in MODELS:
            raise InputError(f"unknown camera model {self.model!r}; use one of {', '.join(MODELS)}")
        names = MODELS[self.model]
        if len(self.params) != len(names.split()):
            raise InputError(
                f"a {self.model} camera takes {len(names.split())} parameters ({names}), "
                f"not {len(self.params)}"
            )
        if not all(map(math.isfinite, self.params)):
            raise InputError("a camera parameter is not a finite number")
        if min(self.width, self.height) <= 0 or min(self.focal) <= 0:
            raise InputError("a camera's width, height and focal length must be positive")

    @classmethod
    def parse(cls, text: str) -> Camera:
        """Read `MODEL width height params...`."""
        model, width, height, *params = text.split()
        return cls(model, int(width), int(height), tuple(map(float, params)))

    @classmethod
    def pinhole(cls, width: int, height: int, fx: float, fy: float, cx: float, cy: float) -> Camera:
        return cls("PINHOLE", width, height, (fx, fy, cx, cy))

    def __str__(self) -> str:
        return " ".join(map(str, [self.model, self.width, self.height, *self.params]))

    @property
    def _named(self) -> dict[str, float]:
        return dict(zip(MODELS[self.model].split(), self.params, strict=True))

    @property
    def focal(self) -> Floats:
        """(fx, fy) in pixels."""
        named = self._named
        return np.array([named.get("fx", self.params[0]), named.get("fy", self.params[0])])

    @property
    def principal_point(self) -> Floats:
        named = self._named
        return np.array([named["cx"], named["cy"]])

    @property
    def matrix(self) -> Floats:
        """The 3x3 calibration matrix."""
        (fx, fy), (cx, cy) = self.focal, self.principal_point
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def resized(self, width: int, height: int) -> Camera:
        """The camera of the same picture at another size, each axis scaled by itself."""
        scale = np.array([width / self.width, height / self.height])
        return Camera.pinhole(width, height, *self.focal * scale, *self.principal_point * scale)

    def project(self, points: Floats) -> Floats:
        """(..., 3) points in the camera's frame to (..., 2) pixels."""
        return points[..., :2] / points[..., 2:] * self.focal + self.principal_point

    def unproject(self, pixels: Floats) -> Floats:
        """(..., 2) pixels to (..., 3) rays with z = 1."""
        xy = (pixels - self.principal_point) / self.focal
        return np.concatenate([xy, np.ones_like(xy[..., :1])], -1)
