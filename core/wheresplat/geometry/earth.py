"""Where a map is on the Earth."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry.pose import Pose
from wheresplat.geometry.similarity import Similarity

STEEP = np.sin(np.radians(75))  # the vertical part of a view that has no heading of its own
SEA_LEVEL = "sea level"  # how a datum starts if heights are above the geoid


@dataclass(frozen=True, eq=False)
class Georeference:
    """The world lies in an east-north-up frame, in metres, tangent to WGS 84 at `origin`."""

    origin: tuple[float, float, float]  # latitude and longitude in degrees, height in metres
    enu_from_world: Similarity
    datum: str  # what heights are measured from
    error_m: float  # of the fit to the Earth, apart from any error within the map

    @staticmethod
    def among(geodetic: Floats, datum: str) -> Georeference:
        """A world that is east-north-up itself, at the most central of these (N, 3) places."""
        ecef = np.column_stack(pymap3d.geodetic2ecef(*geodetic.T))
        central = np.linalg.norm(ecef - np.median(ecef, axis=0), axis=1).argmin()
        latitude, longitude, height = geodetic[central].tolist()
        identity = Similarity(1.0, Pose(np.eye(3), np.zeros(3)))
        return Georeference((latitude, longitude, height), identity, datum, 0.0)

    def moved(self, new_from_world: Similarity) -> Georeference:
        """The same tie to the Earth, for a world that has been given a new frame."""
        return replace(self, enu_from_world=self.enu_from_world @ new_from_world.inverse())

    def geodetic(self, world_points: Floats) -> Floats:
        """(..., 3) latitudes, longitudes and heights."""
        east, north, up = np.moveaxis(self.enu_from_world.apply(world_points), -1, 0)
        return np.stack(pymap3d.enu2geodetic(east, north, up, *self.origin), -1)

    def to_world(self, geodetic: Floats) -> Floats:
        """The inverse of `geodetic`."""
        enu = pymap3d.geodetic2enu(*np.moveaxis(np.asarray(geodetic, float), -1, 0), *self.origin)
        return self.enu_from_world.inverse().apply(np.stack(enu, -1))

    def enu_from_cam(self, cam_from_world: Pose) -> Floats:
        """(3, 3) from the camera's OpenCV axes to east, north and up at the camera itself."""
        latitude, longitude, _ = self.geodetic(cam_from_world.centre)
        here_from_origin = _ecef_from_enu(latitude, longitude).T @ _ecef_from_enu(*self.origin[:2])
        return here_from_origin @ self.enu_from_world.rigid.rotation @ cam_from_world.rotation.T

    def describe(self, point: Floats) -> dict[str, Any]:
        latitude, longitude, height = self.geodetic(point).tolist()
        return {
            "latitude": latitude,
            "longitude": longitude,
            "height": height,
            "datum": self.datum,
            "georeference_error_m": self.error_m,
        }

    def place(self, cam_from_world: Pose) -> dict[str, Any]:
        """The heading is clockwise from true north: of the view or, if that is steep, of the
        picture's top, as a drone's is."""
        _, down, forward = self.enu_from_cam(cam_from_world).T
        east, north, _ = forward if abs(forward[2]) < STEEP else np.sign(forward[2]) * down
        heading = float(np.degrees(np.arctan2(east, north)) % 360)
        return {**self.describe(cam_from_world.centre), "heading": heading}

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "origin": list(self.origin),
            "enu_from_world": self.enu_from_world.to_dict(),
        }

    @staticmethod
    def from_dict(entry: dict[str, Any]) -> Georeference:
        latitude, longitude, height = map(float, entry["origin"])
        frame = Similarity.from_dict(entry["enu_from_world"])
        return Georeference((latitude, longitude, height), frame, entry["datum"], entry["error_m"])


def _ecef_from_enu(latitude: float, longitude: float) -> Floats:
    matrix: Floats = Rotation.from_euler(
        "ZX", [90 + longitude, 90 - latitude], degrees=True
    ).as_matrix()
    return matrix
