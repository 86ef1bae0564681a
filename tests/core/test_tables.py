import csv
import json

import pytest

from wheresplat import InputError
from wheresplat.tables import write_table

PLACE = {"x": -1.5, "latitude": -33.9, "longitude": 151.2, "height": 4.0}


def read(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", " =a", "\t=a", "a;=1", "a\r=1", '"=a'])
def test_no_text_becomes_a_formula_whatever_the_separator(tmp_path, name):
    write_table(tmp_path / "a.csv", [{"status": "ok", "image": name}])
    for separator in ",;\t":
        cells = [cell for row in read(tmp_path / "a.csv", delimiter=separator) for cell in row]
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert read(tmp_path / "a.csv")[1][0].replace("'", "") == name


def test_other_text_and_numbers_are_kept_and_failures_keep_their_rows(tmp_path):
    name = 'Hall "é", 2-1.jpg'
    write_table(tmp_path / "a.CSV", [{"image": "b", "reason": "no"}, {"image": name, **PLACE}])
    heading, *rows = read(tmp_path / "a.CSV")
    assert [{k: v for k, v in zip(heading, row, strict=True) if v} for row in rows] == [
        {"image": "b", "reason": "no"},
        {"image": name, "x": "-1.5", "latitude": "-33.9", "longitude": "151.2", "height": "4.0"},
    ]
    write_table(tmp_path / "b.csv", [{"image": "b", "reason": "no"}])
    assert read(tmp_path / "b.csv")[0] == heading


def test_geojson_has_longitude_first_and_no_place_for_a_failure(tmp_path):
    write_table(tmp_path / "a.geojson", [{"image": "=a", **PLACE}, {"image": "b"}])
    found, lost = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert found["geometry"] == {"type": "Point", "coordinates": [151.2, -33.9]}
    assert found["properties"]["image"] == "=a" and lost["geometry"] is None
    with pytest.raises(InputError, match="tied to the Earth"):
        write_table(tmp_path / "a.geojson", [{"image": "a", "x": 1.0}])
