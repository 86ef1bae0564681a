"""Lens distortion, on the plane z = 1.

Each of COLMAP's models is a projection that bends a ray towards the axis, then a radial polynomial,
then small tangential and thin-prism shifts. Only the first two depend on the radius alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wheresplat.arrays import Floats

_TINY_RADIUS = 1e-8  # stands in for zero, where every projection's ratio is 0 / 0
_NEWTON_STEPS = 20
_TOLERANCE = 1e-10  # focal lengths


@dataclass(frozen=True)
class Lens:
    model: str
    terms: Mapping[str, float]  # the camera's parameters by name; an absent one is zero

    @cached_property
    def distorts(self) -> bool:
        if "FISHEYE" in self.model:
            return True
        neutral = ("f", "fx", "fy", "cx", "cy", "beta")  # beta has no effect without alpha
        return any(value for name, value in self.terms.items() if name not in neutral)

    @property
    def magnification(self) -> float:
        """How much the lens enlarges the centre of the picture; 1 in every model but FOV."""
        return float(self._bend(np.zeros(1))[0])

    @property
    def max_radius(self) -> float:
        """Beyond this undistorted radius the model folds back into the picture, or ends."""
        return float(self._profile[0][-1])

    def distort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Where the rays (x, y, 1) land. The arrays broadcast, and keep their precision."""
        r2 = x * x + y * y
        bend = self._bend(r2)
        bent2 = r2 * bend * bend
        scale = bend * self._polynomial(bent2)
        u, v = x * scale, y * scale
        p1, p2, sx1, sx2, sy1, sy2 = shifts = self._get("p1 p2 sx1 sx2 sy1 sy2")
        if not any(shifts):
            return u, v
        # This one model shifts the point after the polynomial, the others alongside it.
        x, y = (u, v) if self.model == "RAD_TAN_THIN_PRISM_FISHEYE" else (x * bend, y * bend)
        r2 = x * x + y * y
        shared = 2 * p2 * x + 2 * p1 * y
        return (
            u + x * shared + r2 * (p2 + sx1 + sx2 * r2),
            v + y * shared + r2 * (p1 + sy1 + sy2 * r2),
        )

    def undistort(self, u: Floats, v: Floats) -> tuple[Floats, Floats]:
        """The inverse of `distort`; NaN where no ray within `max_radius` lands."""
        radii, landed = self._profile
        radius = np.maximum(np.hypot(u, v), _TINY_RADIUS)
        # Starting from the radial profile keeps Newton's method on the right side of any fold.
        scale = np.interp(radius, landed, radii) / radius
        x, y = u * scale, v * scale
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                at_u, at_v = self.distort(x, y)
                du, dv = u - at_u, v - at_v
                error = np.hypot(du, dv)
                if not (error > _TOLERANCE).any():
                    break
                step = 1e-7 * (1 + np.hypot(x, y))
                (ux, vx), (uy, vy) = self.distort(x + step, y), self.distort(x, y + step)
                ux, vx, uy, vy = ux - at_u, vx - at_v, uy - at_u, vy - at_v
                gain = step / (ux * vy - uy * vx)
                x, y = x + gain * (vy * du - uy * dv), y + gain * (ux * dv - vx * du)
            found = (error <= _TOLERANCE) & (np.hypot(x, y) <= self.max_radius)
        return np.where(found, x, np.nan), np.where(found, y, np.nan)

    @cached_property
    def _profile(self) -> tuple[Floats, Floats]:
        """Undistorted radii and where they land, for as long as both grow."""
        radii = np.tan(np.radians(np.linspace(0, 89.9, 2048)))
        with np.errstate(all="ignore"):
            bent = radii * self._bend(radii**2)
            landed = bent * self._polynomial(bent**2)
            growing = np.diff(landed) > 0
        end = len(radii) if growing.all() else int(growing.argmin()) + 1
        return radii[:end], landed[:end]

    def _bend(self, r2: Floats) -> Floats:
        """The projection's radius over the pinhole's, from the square of the latter."""
        omega, k, alpha, beta = self._get("omega k alpha beta")
        if "FISHEYE" in self.model:
            radius = np.maximum(np.sqrt(r2), _TINY_RADIUS)
            return np.arctan(radius) / radius
        if omega:
            radius = np.maximum(np.sqrt(r2), _TINY_RADIUS)
            angle: Floats = np.arctan(radius * float(2 * np.tan(omega / 2)))
            return angle / (radius * omega)
        if k:
            root: Floats = np.sqrt(1 - 4 * k * r2)
            return 2 / (1 + root)
        if alpha:
            return 1 / (alpha * np.sqrt(beta * r2 + 1) + 1 - alpha)
        return np.ones_like(r2)

    def _polynomial(self, r2: Floats) -> Floats:
        k = self._get("k1 k2 k3 k4 k5 k6")
        if self.model == "FULL_OPENCV":
            return _series(k[:3], r2) / _series(k[3:], r2)
        return _series(k, r2)

    def _get(self, names: str) -> list[float]:
        return [self.terms.get(name, 0.0) for name in names.split()]


def _series(coefficients: list[float], r2: Floats) -> Floats:
    """1 + c[0] r^2 + c[1] r^4 + ..., at no cost for the zeros at the end."""
    last = max((i + 1 for i, c in enumerate(coefficients) if c), default=0)
    total = np.zeros_like(r2)
    for coefficient in reversed(coefficients[:last]):
        total = (total + coefficient) * r2
    return total + 1
