"""Poses and points as rows, for spreadsheets (CSV) and for GIS (GeoJSON)."""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from wheresplat.errors import InputError
from wheresplat.io.files import write_atomically

Row = dict[str, Any]

_PLACE = "latitude longitude height datum georeference_error_m"
POINT_COLUMNS = f"point status x y z units {_PLACE}".split()
POSE_COLUMNS = (
    "image status x y z std_x std_y std_z units qx qy qz qw convention inliers "
    f"{_PLACE} heading reason message"
).split()

# Where a spreadsheet would start a formula: in a cell, or in what it splits one into when its
# separator is a semicolon or a tab.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-+=@\uff0d\uff0b\uff1d\uff20])""")


def pose_row(reply: dict[str, Any]) -> Row:
    """One of `locate --json`'s replies. `std_x` and the like are standard deviations."""
    row: Row = {key: reply[key] for key in ("image", "status", "reason", "message") if key in reply}
    if reply["status"] != "localized":
        return row
    return {
        **row,
        **reply.get("earth", {}),
        **reply["position"],
        **{f"std_{a}": math.sqrt(reply["covariance"][i][i]) for i, a in enumerate("xyz")},
        "units": reply["map"]["units"],
        **{f"q{axis}": value for axis, value in reply["orientation"].items()},
        "convention": reply["convention"],
        "inliers": reply["inliers"],
    }


def check_table(path: Path, *, on_earth: bool) -> None:
    if path.suffix.lower() not in (".csv", ".geojson"):
        raise InputError(f"a table's name must end in .csv or .geojson, which {path} does not")
    if path.suffix.lower() == ".geojson" and not on_earth:
        raise InputError(
            f"cannot write {path}: GeoJSON needs a map that is tied to the Earth, by its photos' "
            "GPS or by `align` with latitudes and longitudes"
        )


def write_table(path: str | PathLike[str], rows: Sequence[Row]) -> None:
    """As CSV or GeoJSON, by the file's suffix."""
    path = Path(path)
    check_table(path, on_earth=all("latitude" in row for row in rows if "x" in row))
    write_atomically(path, (_csv if path.suffix.lower() == ".csv" else _geojson)(rows))


def _csv(rows: Sequence[Row]) -> bytes:
    # The same columns whatever was found, so that a script can count on them.
    usual = POINT_COLUMNS if any("point" in row for row in rows) else POSE_COLUMNS
    columns = dict.fromkeys([*usual, *(key for row in rows for key in row)])
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: _FORMULA.sub("'", v) if isinstance(v, str) else v for k, v in row.items()}
        )
    return text.getvalue().encode("utf-8-sig", "backslashreplace")  # Excel needs the mark


def _geojson(rows: Sequence[Row]) -> bytes:
    """The height is only a property: a third coordinate would claim to be above the ellipsoid."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
            if "latitude" in row
            else None,
            "properties": row,
        }
        for row in rows
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode() + b"\n"
