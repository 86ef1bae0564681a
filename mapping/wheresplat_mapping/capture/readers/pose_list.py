"""Photos with a list of poses, as hloc's lines or a TUM trajectory, and a camera beside them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.io.lists import photo_name, read_intrinsics, read_poses
from wheresplat.localize.hints import read_placement
from wheresplat.maps.cameras import read_camera
from wheresplat_mapping.capture.formats.text import read_table, reading, start_of, table_rows
from wheresplat_mapping.capture.listing import Entry, Listing, only_listing
from wheresplat_mapping.capture.model import DepthFile
from wheresplat_mapping.capture.photo_folder import (
    counted,
    files_in,
    photo_files,
    photo_subfolders,
)
from wheresplat_mapping.capture.readers import colmap_text, trajectory

_SUFFIXES = (".txt", ".csv", ".tum")
_POSES_NAME = re.compile(r"(.*[-_. ])?(poses|(ground)?truth)([-_. ].*)?|.*traj.*", re.IGNORECASE)
_CAMERA_NAME = re.compile(r"cameras?|(.*[-_.])?camera[-_]?info([-_.].*)?", re.IGNORECASE)
# A photo's name or a timestamp, then seven numbers.
_POSE_LINE = re.compile(
    rb'^"?([^#\n]*\.[a-z]{3,4}|[\d.]+)"?([ \t,;]+"?-?\d[-+.\de]*+"?){7}\s*$', re.I | re.M
)
_SNIFFED_BYTES = 2048


def find(path: Path) -> list[Path]:
    """Those named like one, so that a broken list is not overlooked; or else those that look so."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _SUFFIXES else []
    files = files_in(path, *_SUFFIXES)
    return [file for file in files if _POSES_NAME.fullmatch(file.stem)] or [
        file for file in files if _POSE_LINE.search(start_of(file, _SNIFFED_BYTES))
    ]


def read(folder: Path, files: Sequence[Path], camera: Camera | None) -> Listing:
    path, depths = only_listing(files), dict[str, DepthFile]()
    places = [*photo_subfolders(folder), folder]
    if _is_trajectory(path):
        times = trajectory.listed_times(folder, "rgb")
        place = folder if times else places[0]
        if not times:
            names = [photo_name(photo.relative_to(place)) for photo in photo_files(place)]
            times = trajectory.times_in_names(names)
        poses, places = _poses_at(path, times), [place]
        depths = trajectory.depth_by_time(folder, times)
    else:
        poses = read_poses(path)
    poses, notes = _mounted(poses, folder)
    cameras = dict.fromkeys(poses, camera) if camera else _cameras(folder, list(poses))
    entries = [Entry(n, cameras[n], pose, depth=depths.get(n)) for n, pose in poses.items()]
    return Listing(path, entries, places, notes)


def _mounted(poses: dict[str, Pose], folder: Path) -> tuple[dict[str, Pose], list[str]]:
    """A robot logs the poses of its body, and knows where on it the camera is."""
    files = [path for path in files_in(folder, ".txt") if path.stem.lower() == "mount"]
    if not files:
        return poses, []
    rows = read_table(files[0], "x y z qx qy qz qw", exact=True)
    with reading(files[0]):
        cam_from_body = read_placement(rows).inverse()
    note = f"took the poses for a body's, with the camera mounted as in {files[0]}"
    return {name: cam_from_body @ pose for name, pose in poses.items()}, [note]


def _is_trajectory(path: Path) -> bool:
    """Both forms are a first field and seven numbers; a name without a suffix may be a number."""
    first = next(table_rows(path), None)
    if first is None or re.search(r"\.[a-z]{3,4}\b", " ".join(first[1]), re.IGNORECASE):
        return False
    rows = read_table(path, trajectory.FORM, exact=True)
    as_hloc, as_tum = trajectory.is_unit(rows[:, 1:5]).all(), trajectory.is_unit(rows[:, 4:]).all()
    named_as_tum = path.stem.lower() == "groundtruth" or path.suffix.lower() == ".tum"
    if as_hloc and as_tum and not named_as_tum:
        raise InputError(
            f"{path} could be '{trajectory.FORM}' or 'name qw qx qy qz tx ty tz'. For the first, "
            "end the file's name in .tum; for the second, write the photos' names with suffixes"
        )
    return bool(as_tum or not as_hloc)


def _poses_at(path: Path, times: dict[str, float]) -> dict[str, Pose]:
    if not times:
        raise InputError(
            f"{path} gives poses by time, but the photos have no times: name each by its "
            "timestamp, or list them in rgb.txt as 'timestamp filename'"
        )
    track = trajectory.Trajectory(path)
    poses = {name: pose for name, time in times.items() if (pose := track.cam_from_world(time))}
    if not poses:
        raise InputError(
            f"{path} has no pose at the time of any photo: it runs from {track.times[0]:.3f} to "
            f"{track.times[-1]:.3f} s, and they from {min(times.values()):.3f} to "
            f"{max(times.values()):.3f} s"
        )
    return poses


def _cameras(folder: Path, names: list[str]) -> dict[str, Camera]:
    files = files_in(folder, ".txt", ".yaml", ".yml", ".json", "")
    for path in (path for path in files if path.name.lower() == "intrinsics.txt"):
        listed = read_intrinsics(path)
        # A file's own name will do, unless two photos or two lines share it.
        uses = Counter(PurePosixPath(name).name for name in names) | Counter(
            PurePosixPath(name).name for name in listed
        )
        bare = {b: own for n, own in listed.items() if uses[b := PurePosixPath(n).name] == 1}
        cameras = {n: own for n in names if (own := listed.get(n) or bare.get(Path(n).name))}
        if missing := [name for name in names if name not in cameras]:
            raise InputError(*counted(f"photos that {path} has no camera for", missing))
        return cameras
    found = {
        _single_camera(path): path
        for path in files
        if _CAMERA_NAME.fullmatch(path.stem)
        or (path.suffix != ".txt" and b"distortion_model" in start_of(path, _SNIFFED_BYTES))
    }
    if len(found) > 1:
        raise InputError(
            f"{' and '.join(map(str, found.values()))} give different cameras; "
            "choose one with --camera"
        )
    if not found:
        raise InputError(
            f"{folder} has poses but no camera: give --camera, or put a ROS camera_info.yaml, "
            "a cameras.txt or an intrinsics.txt beside them"
        )
    return dict.fromkeys(names, next(iter(found)))


def _single_camera(path: Path) -> Camera:
    if path.name.lower() != "cameras.txt" or next(table_rows(path), None) is None:
        return read_camera(str(path))
    cameras = {camera for _, camera in colmap_text.read_cameras(path)}
    if len(cameras) > 1:
        raise InputError(f"{path} has several cameras, and the poses do not say whose is which")
    return cameras.pop()
