"""Point clouds in PLY, PCD and XYZ files. Only positions are read: colours come from the photos."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry.pose import MAX_COORDINATE
from wheresplat.io.files import read_bytes
from wheresplat_mapping.capture.formats.ply import read_ply
from wheresplat_mapping.capture.formats.text import read_table

SUFFIXES = (".ply", ".pcd", ".xyz")
_PCD_HEADER = re.compile(rb"(?ms).*?^DATA[ \t]+(\w+)")
_PCD_HEADER_BYTES = 4096
MAX_POINTS = 2_000_000  # a larger cloud is thinned to this


@dataclass(frozen=True, eq=False)
class Cloud:
    path: Path
    points: Floats  # (N, 3) float64, in the capture's frame


def read_cloud(path: Path) -> Cloud:
    match path.suffix.lower():
        case ".ply":
            rows = read_ply(path).elements["vertex"]
            if not {"x", "y", "z"} <= set(rows.dtype.names or ()):
                raise InputError(f"{path} has no x, y and z")
            points = np.column_stack([rows[axis] for axis in "xyz"])
        case ".pcd":
            points = _read_pcd(path)
        case ".xyz":
            points = read_table(path, "x y z", exact=False)
        case _:
            raise InputError(f"{path}: a point cloud is a {', '.join(SUFFIXES)} file")
    # Scanners write NaN, or the largest float, where nothing came back.
    points = points[(np.abs(points) < MAX_COORDINATE).all(1)]
    if not len(points):
        raise InputError(f"{path} has no points")
    if len(points) > MAX_POINTS:
        points = points[np.random.default_rng(0).choice(len(points), MAX_POINTS, replace=False)]
    return Cloud(path, points.astype(float))


def _read_pcd(path: Path) -> Floats:
    from pypcd4.pypcd4 import PointCloud

    data = read_bytes(path)
    if not (header := _PCD_HEADER.match(data[:_PCD_HEADER_BYTES])):
        raise InputError(f"{path} is not a valid PCD file: its header has no DATA line")
    if header[1] == b"ascii":
        # Its parser takes a space at the end of a line for another column.
        data = b"\n".join(map(bytes.rstrip, data.split(b"\n")))
    if re.search(rb"(?i)COUNT\s.*\d{5}", header[0]):  # it would name each one
        raise InputError(f"{path} is not a valid PCD file: it claims 10,000 values or more a point")
    try:
        cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(data)))
        points = np.column_stack([cloud.pc_data[axis] for axis in "xyz"])
    except Exception as error:  # its parsers raise many types between them
        cause = " ".join(str(error).split())[:120]
        raise InputError(f"{path} is not a valid PCD file with x, y and z ({cause})") from None
    if len(points) != cloud.metadata.points:
        raise InputError(f"{path} is cut short of its {cloud.metadata.points} points")
    return points
