"""A pose and a camera, as the host sees what kernels hold as a row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Camera, Pose
from wheresplat.kernels import estimate as at
from wheresplat.kernels.host import HOST


@dataclass(frozen=True, eq=False)
class Estimate:
    cam_from_map: Pose
    camera: Camera  # PINHOLE, or OPENCV with only k1 once it has been estimated
    free_camera: bool = False  # whether fits change it
    exif_focal: float | None = None  # px, which a free camera is expected to be near

    @staticmethod
    def of(row: Floats) -> "Estimate | None":
        """None for one that failed."""
        *lens, width, height, free, exif_focal = row[at.FX : at.EXIF_FOCAL + 1].tolist()
        if row[at.STATE] == at.FAILED or not np.isfinite(row).all():
            return None
        model, params = ("OPENCV", (*lens, 0, 0, 0)) if free else ("PINHOLE", tuple(lens[:4]))
        camera = Camera(model, int(width), int(height), params)
        return Estimate(Pose.from_matrix(row[at.POSE : at.FX]), camera, bool(free), exif_focal)

    def row(self) -> Floats:
        """A new one, which kernels may change."""
        return self._row.copy()

    def project(self, points: Floats) -> Floats:
        """(N, 2) pixels; far outside the picture for a point behind the camera."""
        pixels, points = np.empty((len(points), 2)), np.ascontiguousarray(points, float)
        HOST.launch(at.project_points, len(points), self._row, points, pixels)
        return pixels

    def residuals(self, points: Floats, pixels: Floats) -> Floats:
        """In px."""
        x, y = (self.project(points) - pixels).T
        distances: Floats = np.sqrt(x * x + y * y)
        return distances

    def step_px(self, other: "Estimate", points: Floats, share: float = 0.5) -> float:
        """The distance that this share of the points moves less than, between two estimates."""
        return quantile(self.residuals(points, other.project(points)), share)

    def regions(self, pixels: Floats, count: int) -> Ints:
        """Each pixel's cell in a `count` by `count` grid over the picture."""
        x = (pixels[:, 0] * (count / self.camera.width)).astype(int).clip(0, count - 1)
        y = (pixels[:, 1] * (count / self.camera.height)).astype(int).clip(0, count - 1)
        cells: Ints = y * count + x
        return cells

    @cached_property
    def _row(self) -> Floats:
        row, camera, pose = np.zeros(at.LENGTH), self.camera, self.cam_from_map
        matrix = row[at.POSE : at.FX].reshape(3, 4)
        row[at.STATE], matrix[:, :3], matrix[:, 3] = at.RUNNING, pose.rotation, pose.translation
        lens = *camera.params[:4], camera.params[4] if camera.model == "OPENCV" else 0
        rest = camera.width, camera.height, self.free_camera, self.exif_focal or 0
        row[at.FX : at.EXIF_FOCAL + 1], row[at.NOISE : at.NOISE + 2] = (*lens, *rest), 1
        return row


def quantile(values: Floats, share: float = 0.5) -> float:
    """Of those that are not NaN, and one of them. NumPy's own takes ten times as long."""
    values = values[values == values]
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else np.nan
