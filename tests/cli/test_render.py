import shutil

import numpy as np
import pytest
from PIL import Image

from wheresplat import Camera
from wheresplat.io.lists import parse_pose, pose_text

SMALL = "PINHOLE 96 72 80 80 48 36"


@pytest.fixture
def render(run, map_path, queries, tmp_path):
    """Render the queries' poses under these names."""

    def render(names, *options):
        lines = (
            f"{n} {pose_text(q.cam_from_world)}\n" for n, q in zip(names, queries, strict=False)
        )
        (tmp_path / "poses.txt").write_text("".join(lines))
        return run("render", map_path, "-o", "out", "--poses", "poses.txt", *options)

    return render


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.*"))


def test_each_kind_of_image_is_written(render, room, queries, localizer, tmp_path):
    assert render(["a/b c.jpg"]).code == 0
    images = {p.parts[-3]: np.asarray(Image.open(p)) for p in tmp_path.glob("out/*/a/b c.*")}
    camera, pose = queries[0].camera, queries[0].cam_from_world
    assert np.abs(images["colour"] - localizer.render(camera, pose).astype(int)).mean() < 0.01
    assert images["depth"].dtype == np.float32
    assert np.median(np.abs(images["depth"] / room.depth(camera, pose) - 1)) < 0.03
    solid = images["depth"] > 0
    assert np.allclose(np.linalg.norm(images["normals"][solid] / 127.5 - 1, axis=1), 1, atol=0.02)
    assert images["markers"].max() > images["markers"].min()
    assert np.array_equal(images["preview"].any(2), solid)


def test_a_path_runs_evenly_through_the_poses(render, queries, tmp_path):
    done = render("ab", "--between", 3, "--camera", SMALL, "--images", "colour")
    assert files_in(tmp_path / "out") == [f"colour/0000{n}.png" for n in range(5)]
    first, last = (query.cam_from_world for query in queries[:2])
    for step, pose in enumerate(map(parse_pose, done.out.splitlines())):
        assert np.allclose(pose.centre, first.centre + step / 4 * (last.centre - first.centre))
        assert pose.degrees_to(first) == pytest.approx(step / 4 * last.degrees_to(first), abs=1e-6)


def test_one_pose_or_else_the_maps_own(run, map_path, queries, tmp_path):
    command = "render", map_path, "-o", "out", "--camera", SMALL, "--images", "depth"
    assert run(*command, "--pose", pose_text(queries[0].cam_from_world)).code == 0
    assert Image.open(tmp_path / "out/depth/view.tiff").width == Camera.parse(SMALL).width
    assert len(run(*command).out.splitlines()) == 12 == len(files_in(tmp_path / "out")) - 1


def test_names_that_differ_only_in_suffix_stay_apart(render, tmp_path):
    assert render(["a.jpg", "a.png"], "--camera", SMALL, "--images", "colour").code == 0
    assert files_in(tmp_path / "out") == ["colour/a.jpg.png", "colour/a.png.png"]


@pytest.mark.parametrize(
    "name", ["../../a.jpg", "b/../../../a", "..\\..\\a", "{}/a.jpg", "C:a", "."]
)
def test_a_name_cannot_leave_the_folder(render, tmp_path, name):
    assert render(["fine.jpg", name.format(tmp_path)]).refused("within the output folder")
    assert files_in(tmp_path) == ["poses.txt"]


@pytest.mark.parametrize("place", ["colour/a.png", "colour/.hidden/b.png", "images/c.jpg"])
def test_renders_replace_renders_but_never_photos(render, queries, tmp_path, place):
    names, photo = ["a.png", ".hidden/b.png"], tmp_path / "out" / place
    assert render(names, "--camera", SMALL).code == render(names, "--camera", SMALL).code == 0
    photo.parent.mkdir(exist_ok=True)
    shutil.copy(queries[0].path, photo)
    assert render(names, "--camera", SMALL).refused(f"{place} is not a render")
    assert photo.read_bytes() == queries[0].path.read_bytes()


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        ("", [], "has no poses"),
        ("a", ["--between", 2], "at least two poses"),
        ("ab", ["--between", 10**12], "100,000 frames"),
        ("a", ["--images", "albedo"], "kinds of image are"),
        ("a", ["--camera", "PINHOLE 9000 9000 9000 9000 4500 4500"], "25 megapixels"),
        ("a", ["--pose", "1 0 0 0 0 0 0"], "not both"),
    ],
)
def test_bad_input_is_refused(render, tmp_path, names, options, cause):
    assert render(names, *options).refused(cause)
    assert not (tmp_path / "out").exists()
