import shutil
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def point(room, queries):
    """A point of the room, and its pixel in the first query and in the one furthest to the side."""
    first = queries[0]
    pixel = np.array([240.5, 180.5])
    depth = room.depth(first.camera, first.cam_from_world)[180, 240]
    place = first.cam_from_world.inverse().apply(first.camera.unproject(pixel) * depth)
    seen = [(q, q.camera.project(q.cam_from_world.apply(place))) for q in queries]
    seen = [(q, p) for q, p in seen if (p > 0).all() and (p < (480, 360)).all()]
    aside = [
        np.linalg.norm(first.cam_from_world.apply(q.cam_from_world.centre)[:2]) for q, _ in seen
    ]
    return place, [seen[0], seen[np.argmax(aside)]]


def test_later_photos_are_localized_even_under_a_mapping_photos_name(run, map_path, point):
    place, seen = point
    lines = ["lost,gone.jpg,1,1"]
    for number, (query, (x, y)) in enumerate(seen):
        shutil.copy(query.path, f"map_00{number}.jpg")
        lines.append(f"twice,map_00{number}.jpg,{x},{y}")
    Path("picks.csv").write_text("\n".join([*lines, lines[1].replace("twice", "once")]))
    done = run("measure", map_path, "picks.csv", "--camera", map_path, "--json")
    assert [row["status"] for row in done.replies] == ["not_found", "triangulated", "on_surface"]
    twice, once = ([row[axis] for axis in "xyz"] for row in done.replies[1:])
    assert twice == pytest.approx(place, abs=0.01) and once == pytest.approx(place, abs=0.1)
    assert "gone.jpg: no such photo" in done.err


def test_a_mapping_photo_beside_the_picks_keeps_its_pose(run, map_path, scene):
    Path("picks.csv").write_text("a,map_003.jpg,200,200")
    alone = run("measure", map_path, "picks.csv", "--json").replies
    shutil.copy(scene / "map/images/map_003.jpg", ".")
    assert run("measure", map_path, "picks.csv", "--json").replies == alone and "x" in alone[0]


def test_the_picks_are_not_written_over(run, map_path):
    Path("picks.csv").write_text("a,map_003.jpg,200,200")
    assert run("measure", map_path, "picks.csv", "-o", "picks.csv").refused("one of the inputs")
