"""Which maps a GPS fix could be in."""

from dataclasses import dataclass

import numpy as np
import pymap3d

from wheresplat import InputError, Map

FIX_DEVIATIONS = 3.0  # a receiver's "accuracy" is about one standard deviation
MARGIN_M = 100.0  # indoors and between buildings, receivers are further off than they say
STRAY_PERCENTILE = 99  # the furthest landmarks are on the horizon


@dataclass(frozen=True)
class Fix:
    latitude: float
    longitude: float
    accuracy_m: float = 0.0

    def __post_init__(self) -> None:
        if not (abs(self.latitude) <= 90 and abs(self.longitude) <= 180 and self.accuracy_m >= 0):
            raise InputError(
                "a GPS fix has a latitude within 90 degrees, a longitude within 180, "
                "and an accuracy that is not negative"
            )


@dataclass(frozen=True)
class Coverage:
    """A disc on the Earth that holds a map's cameras and what they saw."""

    latitude: float
    longitude: float
    radius_m: float
    spread_m: float  # of the cameras, which is what fixed the map's rotation

    @staticmethod
    def of(site: Map) -> "Coverage | None":
        if site.earth is None:
            return None
        cameras = np.array([keyframe.cam_from_map.centre for keyframe in site.keyframes])
        centre = cameras.mean(0)
        radius = max(
            np.linalg.norm(cameras - centre, axis=1).max(),
            np.percentile(np.linalg.norm(site.points - centre, axis=1), STRAY_PERCENTILE),
        )
        latitude, longitude, _ = site.earth.geodetic(site.world_from_map.apply(centre))
        metres = site.world_from_map.scale * site.earth.enu_from_world.scale
        spread = float(metres * np.linalg.norm(cameras.std(0)))
        return Coverage(latitude, longitude, float(radius * metres + site.earth.error_m), spread)

    def admits(self, fix: Fix) -> bool:
        offset = pymap3d.geodetic2enu(
            fix.latitude, fix.longitude, 0, self.latitude, self.longitude, 0
        )
        reach = self.radius_m + FIX_DEVIATIONS * fix.accuracy_m + MARGIN_M
        return bool(np.linalg.norm(offset) <= reach)
