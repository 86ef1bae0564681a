"""A pose and a camera, as the host sees what kernels hold as a row."""

from dataclasses import dataclass, replace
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
    # If fits change the camera: the focal length, or 0 for any, and the principal point that it
    # is expected to be near.
    prior: tuple[float, ...] | None = None

    @staticmethod
    def of(row: Floats) -> "Estimate | None":
        """None for one that failed."""
        if row[at.STATE] == at.FAILED or not np.isfinite(row).all():
            return None
        *lens, width, height, free = row[at.FX : at.PRIOR_FOCAL].tolist()
        model, params = ("OPENCV", (*lens, 0, 0, 0)) if free else ("PINHOLE", tuple(lens[:4]))
        camera = Camera(model, int(width), int(height), params)
        prior = tuple(row[at.PRIOR_FOCAL : at.NOISE].tolist()) if free else None
        return Estimate(Pose.from_matrix(row[at.POSE : at.FX]), camera, prior)

    @property
    def free_camera(self) -> bool:
        return self.prior is not None

    def freed(self, exif_focal: float = 0) -> "Estimate":
        return replace(self, prior=(exif_focal, *self.camera.params[2:4]))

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
        rest = camera.width, camera.height, self.free_camera, *(self.prior or (0, 0, 0))
        row[at.FX : at.NOISE], row[at.NOISE : at.NOISE + 2] = (*lens, *rest), 1
        return row


def quantile(values: Floats, share: float = 0.5) -> float:
    """Of those that are not NaN, and one of them. NumPy's own takes ten times as long."""
    values = values[values == values]
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else np.nan
