"""TUM trajectories, and the photos and depth images that go with them by time."""

from pathlib import Path, PurePosixPath

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wheresplat.arrays import Floats, Mask
from wheresplat.errors import InputError
from wheresplat.geometry.pose import Pose, check_coordinates
from wheresplat.io.lists import QUATERNION_TOLERANCE, is_number, photo_name
from wheresplat_mapping.capture.formats.text import read_table, reading, table_rows
from wheresplat_mapping.capture.model import DepthFile
from wheresplat_mapping.capture.photo_folder import files_in

FORM = "timestamp tx ty tz qx qy qz qw"
SAME_TIME_S = 0.002
MAX_POSE_GAP_S = 0.12  # between two poses that a photo's is interpolated from
MAX_DEPTH_LAG_S = 0.02
TUM_DEPTH_METRES = 1 / 5000
_MIN_NANOSECONDS = 1e17  # a timestamp this large counts nanoseconds since 1970


class Trajectory:
    def __init__(self, path: Path) -> None:
        rows = read_table(path, FORM, exact=True)
        if not np.isfinite(rows).all():
            raise InputError(f"{path} has a value that is not a finite number")
        with reading(path):
            check_coordinates(rows[:, 1:])
        if (bad := ~is_unit(rows[:, 4:])).any():
            raise InputError(
                f"{path}: the quaternion at time {rows[bad][0, 0]:.4f} is not of length 1; "
                f"the order is {FORM}"
            )
        # Recorders repeat a timestamp now and then.
        self.times, first = np.unique(_seconds(rows[:, 0]), return_index=True)
        self._rows = rows[first]

    def cam_from_world(self, time: float) -> Pose | None:
        """None outside the trajectory, and in its gaps."""
        after = int(np.searchsorted(self.times, time))
        around = slice(max(after - 1, 0), after + 1)
        times, rows = self.times[around] - time, self._rows[around]
        if len(times) == 2 and times[1] - times[0] <= MAX_POSE_GAP_S:
            rotation = Slerp(times, Rotation.from_quat(rows[:, 4:]))(0)
            position = np.array([np.interp(0, times, axis) for axis in rows[:, 1:4].T])
        elif np.abs(times).min() <= SAME_TIME_S:
            row = rows[np.abs(times).argmin()]
            rotation, position = Rotation.from_quat(row[4:]), row[1:4]
        else:
            return None
        return Pose(rotation.as_matrix(), position).inverse()


def is_unit(quaternions: Floats) -> Mask:
    return np.asarray(
        np.abs(np.linalg.norm(quaternions.clip(-2, 2), axis=1) - 1) < QUATERNION_TOLERANCE
    )


def times_in_names(names: list[str]) -> dict[str, float]:
    """Of the photos that are named by their timestamps."""
    stems = {name: PurePosixPath(name).stem for name in names}
    return {name: _time(stem) for name, stem in stems.items() if is_number(stem)}


def listed_times(folder: Path, stem: str) -> dict[str, float]:
    """The files in TUM's rgb.txt or depth.txt; none if there is no such list."""
    times = {}
    for path in (path for path in files_in(folder, ".txt") if path.stem.lower() == stem):
        for number, (time, *name) in table_rows(path):
            if not (name and is_number(time)):
                raise InputError(f"{path}, line {number}: expected 'timestamp filename'")
            times[photo_name(" ".join(name))] = _time(time)
    return times


def depth_by_time(folder: Path, photo_times: dict[str, float]) -> dict[str, DepthFile]:
    listed = listed_times(folder, "depth")
    files, times, found = list(listed), np.array(list(listed.values())), {}
    for name, time in photo_times.items() if listed else ():
        lags = np.abs(times - time)
        if lags.min() <= MAX_DEPTH_LAG_S:
            found[name] = DepthFile(folder / files[lags.argmin()], TUM_DEPTH_METRES)
    return found


def _time(text: str) -> float:
    return float(_seconds(np.array(float(text))))


def _seconds(times: Floats) -> Floats:
    return np.where(times > _MIN_NANOSECONDS, times / 1e9, times)
