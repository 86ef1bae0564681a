"""Each guide's commands, taken from its page and run by a shell on generated data."""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD
from scipy.spatial.transform import Rotation

from wheresplat import Camera, Map, Pose
from wheresplat.geometry.earth import Georeference
from wheresplat.localize.hints import read_placement

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["bash", "awk", "curl"])), reason="needs bash, awk and curl"
)

CAMERA = Camera.pinhole(480, 360, 400, 400, 240, 180)
PRELUDE = """
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
wheresplat() {
    case $1 in
        build) "$PYTHON" -m wheresplat_cli "$@" --preset fast ;;
        serve) exec "$PYTHON" -m wheresplat_cli "$@" ;;
        *) "$PYTHON" -m wheresplat_cli "$@" ;;
    esac
}
"""


class Guide:
    def __init__(self, name):
        self.text = (Path(__file__).parents[2] / f"docs/guides/{name}.md").read_text()

    def blocks(self, language):
        return re.findall(rf"(?ms)^```{language}\n(.*?)^```", self.text)

    def value(self, pattern):
        return re.search(pattern, self.text)[1]

    def run(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            script = "".join(self.blocks("sh")).replace("8000", str(free.getsockname()[1]))
        environment = os.environ | {"PYTHON": sys.executable, "no_proxy": "127.0.0.1"}
        subprocess.run(["bash", "-c", PRELUDE + script], env=environment, check=True, timeout=900)

    def write_picks(self, path, block, points, poses):
        """The page's picks, at the pixels where these points are in the generated photos."""
        heading, *rows = csv.reader(self.blocks("csv")[block].splitlines())
        for row in rows:
            row[2:] = CAMERA.project(poses[row[1]].apply(points[row[0]])).round(1)
        Path(path).write_text("\n".join(",".join(map(str, row)) for row in [heading, *rows]))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photograph(room, pose, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(room.photograph(CAMERA, pose)).save(path, **options)


def surface(room, pose, x, y):
    ray = CAMERA.unproject(np.array([x + 0.5, y + 0.5]))
    return pose.inverse().apply(ray * room.depth(CAMERA, pose)[y, x])


def turn(axes, degrees, offset=(0, 0, 0)):
    return Pose(Rotation.from_euler(axes, degrees, degrees=True).as_matrix(), np.array(offset))


def numbers(entry):
    return np.array([*entry.values()])


def test_ar(room):
    guide, walk = Guide("ar"), room.mapping_poses(14, 0.2)
    video = cv2.VideoWriter("walk.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (480, 360))
    for pose in walk:
        video.write(room.photograph(CAMERA, pose)[..., ::-1])
    video.release()
    stills = {
        "still-1.jpg": turn("y", 3, (0, 0.1, 0)) @ walk[3],
        "still-2.jpg": turn("y", -8) @ walk[9],
    }
    for name, pose in stills.items():
        photograph(room, pose, name, quality=92)
    lamp = surface(room, walk[6], 240, 150)
    half = walk[6].rotation[0] * float(guide.value(r"--distance (\S+)")) / 2
    guide.write_picks("ends.csv", 0, {"left": lamp - half, "right": lamp + half}, stills)
    guide.write_picks("anchor.csv", 1, {"lamp": lamp}, stills)
    sideways = turn("z", -90) @ room.query_poses(1, sweep=0.2)[0]
    photograph(room, sideways, "frame.jpg", quality=92)

    guide.run()

    reply, served = (json.loads(Path(name).read_text()) for name in ("reply.json", "served.json"))
    tracking_from_cam = read_placement(guide.value(r'pose="(.*?)"')) @ turn("x", 180)
    true = (tracking_from_cam @ sideways).apply(lamp)
    assert np.linalg.norm(numbers(reply["anchors"][0]) - true) < 0.03
    assert numbers(served["anchors"][0]) == pytest.approx(numbers(reply["anchors"][0]), abs=1e-4)
    up_in_camera = Rotation.from_quat(numbers(reply["orientation"])).inv().apply([0, 0, 1])
    assert up_in_camera @ (turn("x", 180) @ sideways).rotation[:, 2] > np.cos(np.radians(2))
    assert Map.load("room.wsmap").units == "metres"


def test_robot(room, capsys):
    guide, [now] = Guide("robot"), room.query_poses(1, sweep=0.2)
    base_from_cam, lines = read_placement(guide.blocks("text")[0]), []
    for second, pose in enumerate(room.mapping_poses(8, 0.2), 1_700_000_000):
        photograph(room, pose, f"run/images/{second}.250000.png")
        base = (base_from_cam @ pose).inverse()
        row = second + 0.25, *base.translation, *np.roll(base.quaternion, -1)
        lines.append(" ".join(map(str, row)))
    Path("run/trajectory.txt").write_text("\n".join(lines))
    Path("run/mount.txt").write_text(guide.blocks("text")[0])
    Path("run/camera_info.yaml").write_text(
        "height: 360\nwidth: 480\ndistortion_model: plumb_bob\nd: [0, 0, 0, 0, 0]\n"
        "k: [400, 0, 239.5, 0, 400, 179.5, 0, 0, 1]\n---\n"
    )
    photograph(room, now, "now.png")

    guide.run()
    exec(guide.blocks("python")[0], {})

    message, true = json.loads(capsys.readouterr().out)["pose"], (base_from_cam @ now).inverse()
    position, orientation = map(numbers, message["pose"].values())
    turned = Rotation.from_quat(orientation) * Rotation.from_matrix(true.rotation.T)
    error = np.append(position - true.translation, turned.as_rotvec())
    assert np.linalg.norm(error[:3]) < 0.005 and np.linalg.norm(error[3:]) < np.radians(0.1)
    assert error @ np.linalg.solve(np.reshape(message["covariance"], (6, 6)), error) < 30
    printed = json.loads(Path("reply.json").read_text())["map_from_tracking"]
    assert numbers(printed["position"]) == pytest.approx(position, abs=1e-4)


def test_survey(room):
    guide, scale = Guide("survey"), 20  # the room's floor as a site 120 m across
    earth = Georeference.among(np.array([[46.8, -92.0, 180.0]]), "")

    def hovering(x, y):
        """Tilted towards the middle."""
        return turn("xy", [180 - 15 * y, 15 * x], (x, y, 2.3)).inverse()

    rng = np.random.default_rng(0)
    for number, (x, y) in enumerate(np.mgrid[-1:1:4j, -0.7:0.7:3j].reshape(2, -1).T):
        pose, exif = hovering(x, y), Image.Exif()
        latitude, longitude, height = earth.geodetic(scale * pose.centre + rng.normal(0, 0.05, 3))
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "N",
            GPS.GPSLatitude: (46.0, 0.0, (latitude - 46) * 3600),
            GPS.GPSLongitudeRef: "W",
            GPS.GPSLongitude: (91.0, 0.0, (-longitude - 91) * 3600),
            GPS.GPSAltitude: height,
        }
        exif[IFD.Exif] = {0xA405: 29}  # FocalLengthIn35mmFilm
        photograph(room, pose, f"flight/DJI_{number:04}.JPG", quality=92, exif=exif)
    later = {"later/DJI_0101.JPG": hovering(-0.5, 0.2), "later/DJI_0102.JPG": hovering(0.5, -0.3)}
    for name, pose in later.items():
        photograph(room, pose, name, quality=92)
    Image.new("L", (480, 360)).save("later/=lens cap.JPG")
    first = later["later/DJI_0101.JPG"]
    points = {"manhole": surface(room, first, 240, 180), "crack": surface(room, first, 302, 95)}
    guide.write_picks("picks.csv", 0, points, later)

    guide.run()

    def errors_m(stem, key, truth):
        with Path(f"{stem}.csv").open(encoding="utf-8-sig") as file:
            rows = {row[key]: row for row in csv.DictReader(file)}
        features = json.loads(Path(f"{stem}.geojson").read_text())["features"]
        places = {f["properties"][key]: f["geometry"] for f in features}
        for name, true in truth.items():
            found = [float(rows[name][column]) for column in ("latitude", "longitude", "height")]
            assert places[name]["coordinates"] == found[1::-1]
            yield np.linalg.norm(earth.to_world(found) - scale * true)

    centres = {Path(name).name: pose.centre for name, pose in later.items()}
    assert max(errors_m("photos", "image", centres)) < 0.2
    triangulated, on_surface = errors_m("points", "point", points)
    assert triangulated < 0.3 and on_surface < 1
    assert '"\'=lens cap.JPG","not_localized"' in Path("photos.csv").read_text()
