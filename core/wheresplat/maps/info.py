"""What describes a map. It can be read without importing torch, which takes a second."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat.maps.container import read_versioned
from wheresplat.maps.record import Record


@dataclass(frozen=True, eq=False)
class MapInfo:
    name: str
    version: str
    units: str
    earth: Georeference | None
    features: str
    gaussians: int
    landmarks: int
    centres: Floats  # (K, 3) of the keyframes, in the user's frame
    record: Record
    cameras: set[Camera]  # of the photos that it was made from

    @staticmethod
    def read(path: Path) -> "MapInfo":
        container, version = read_versioned(path)
        header, arrays = container.header, container.arrays
        try:
            centres = [Pose.from_matrix(m).centre for m in arrays["keyframes.cam_from_map"]]
            return MapInfo(
                name=path.stem,
                version=version,
                units=header["units"],
                earth=header["earth"] and Georeference.from_dict(header["earth"]),
                features=header["features"],
                gaussians=len(arrays["gaussians.means"]),
                landmarks=len(arrays["landmarks.gaussians"]),
                centres=Similarity.from_dict(header["world_from_map"]).apply(centres),
                record=header["record"],
                cameras={Camera(**entry["source"]) for entry in header["keyframes"]},
            )
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a valid map: {error}") from error

    def describe(self) -> dict[str, Any]:
        """In plain values."""
        low, high = self.centres.min(0).tolist(), self.centres.max(0).tolist()
        return {
            "name": self.name,
            "version": self.version,
            "units": self.units,
            "earth": self.earth and self.earth.to_dict(),
            "features": self.features,
            "gaussians": self.gaussians,
            "landmarks": self.landmarks,
            "keyframes": len(self.centres),
            "camera_bounds": {"min": low, "max": high},
        }
