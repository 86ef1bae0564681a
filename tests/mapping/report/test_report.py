import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat import InputError, Pose
from wheresplat.geometry import Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat.maps.parts import Observations
from wheresplat_mapping.frames.plane import plan_from_world
from wheresplat_mapping.report import write_report
from wheresplat_mapping.report.plan import draw_plan
from wheresplat_mapping.report.weak_places import find_weak_places

AWKWARD = '<script>"{{ 7 * 7 }}" & é.jpg'


class Page(HTMLParser):
    def __init__(self, site, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        write_report(site, folder / "report.html")
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text = re.sub(r"\s+", " ", f"{self.text} {data}")


def checked(site, errors):
    """The map with a self-check of these errors, one a keyframe; None is a failure."""
    results = [
        {"name": k.name, "error": error, "deg": error, "reason": None if error else "ambiguous"}
        for k, error in zip(site.keyframes, errors, strict=True)
    ]
    median = float(np.median([error or np.inf for error in errors]))
    medians = dict.fromkeys(["median_error", "median_deg"], median if median < np.inf else None)
    counts = {"views": len(errors), "localized": sum(map(bool, errors))}
    return replace(site, record={"check": {**counts, **medians, "results": results}})


def moved(site, rotation, scale=1.0, offset=(0, 0, 0)):
    new_from_world = Similarity(scale, Pose(rotation.as_matrix(), np.array(offset, float)))
    return replace(site, world_from_map=new_from_world @ site.world_from_map)


def test_the_page_is_self_contained_and_honest(site, tmp_path):
    page = Page(checked(site, [0.002] * 10 + [None] * 2), tmp_path)
    assert page.links
    assert all(link.startswith(("data:image/jpeg", "#")) for link in page.links)
    for text in ("10 of 12", "2 mm median", "no bound for 9", "flatter", "position prior"):
        assert text in page.text


def test_names_stay_text(site, tmp_path):
    keyframes = (replace(site.keyframes[0], name=AWKWARD), *site.keyframes[1:])
    site = checked(replace(site, name=AWKWARD, keyframes=keyframes), [None] * 12)
    site.record["left_out"] = {AWKWARD: "<b>blurred"}
    page = Page(site, tmp_path)
    assert "script" not in page.tags
    assert f"1 photo: <b>blurred {AWKWARD}" in page.text


def test_a_map_without_a_check_claims_no_accuracy(site, tmp_path):
    page = Page(replace(site, record={}), tmp_path)
    assert "no self-check" in page.text
    assert "median position error" not in page.text


def test_a_georeferenced_plan_has_north_at_the_top(site, tmp_path):
    turn = Rotation.from_euler("z", 90, degrees=True).as_matrix()  # the world's x is north
    earth = Georeference((-33.9, 18.4, 5.0), Similarity(1, Pose(turn, np.zeros(3))), "EGM96", 0.4)
    site = replace(site, earth=earth)
    x = site.world_from_map.apply([k.cam_from_map.centre for k in site.keyframes])[:, 0]
    assert np.corrcoef(x, draw_plan(site).cameras[:, 1])[0, 1] == pytest.approx(-1)
    assert "0.40 m" in Page(site, tmp_path).text


def test_only_a_page_is_replaced(site, tmp_path):
    with pytest.raises(InputError, match=r"\.html"):
        write_report(site, tmp_path / "site.wsmap")


@pytest.mark.parametrize("roll", [0, 90, -90])
@pytest.mark.parametrize("degrees", [(0, 0, 0), (90, 0, 0), (180, 0, 0), (40, 50, 60)])
def test_up_is_found_in_any_frame_however_photos_were_stored(site, degrees, roll):
    rotation = Rotation.from_euler("xyz", degrees, degrees=True)
    stored = Pose(Rotation.from_euler("z", roll, degrees=True).as_matrix(), np.zeros(3))
    keyframes = [replace(k, cam_from_map=stored @ k.cam_from_map) for k in site.keyframes]
    axes = plan_from_world(moved(replace(site, keyframes=keyframes), rotation))
    assert axes[2] @ rotation.apply([0, 0, 1]) > 0.98
    assert np.linalg.det(axes) == pytest.approx(1)  # or the plan would be mirrored


def test_up_is_found_for_a_drone_that_looks_straight_down(site):
    down = np.diag([1.0, -1, -1])
    poses = [Pose(down, -down @ [k % 4, k // 4, 30]) for k in range(12)]
    keyframes = [replace(k, cam_from_map=p) for k, p in zip(site.keyframes, poses, strict=True)]
    frame = Similarity(1, Pose.from_matrix(np.eye(4)))
    axes = plan_from_world(replace(site, keyframes=keyframes, world_from_map=frame))
    assert axes == pytest.approx(np.eye(3))


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_scale_bar_measures_the_world(site, scale):
    site = moved(site, Rotation.identity(), scale, (500_000, 5_000_000, 0))
    plan = draw_plan(site)
    a, b = site.world_from_map.apply([site.keyframes[i].cam_from_map.centre for i in (0, -1)])
    length, drawn = plan.bar
    measured = np.linalg.norm(plan.cameras[0] - plan.cameras[-1]) * length / drawn
    assert measured == pytest.approx(np.linalg.norm((a - b)[:2]), rel=1e-5)


def test_weak_photos_are_grouped_into_places(site):
    assert find_weak_places(checked(site, [0.001] * 12)) == []
    failed, far_off = find_weak_places(checked(site, [None, None, *[0.001] * 9, 0.3]))
    assert (failed.keyframes, far_off.keyframes) == ([0, 1], [11])
    assert "30 cm off" in far_off.finding


def test_a_photo_with_few_landmarks_is_weak(site):
    kept = site.observations.keyframes != 5
    observations = Observations(*(array[kept] for array in vars(site.observations).values()))
    [place] = find_weak_places(replace(site, observations=observations, record={}))
    assert place.keyframes == [5]
