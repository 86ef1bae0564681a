"""Damage generated files at random, and check that each is read soundly or refused clearly.

    python benchmarks/fuzz.py [--cases 2000] [--seed 0] [--only NAME...] [--map FILE] [--keep DIR]

A case fails if it raises anything but a short InputError, warns, gives a value that is not finite,
or passes the cap on time or memory. Maps get a new checksum, so that the damage reaches the reader,
and one that opens is then queried, reported on and exported. The exit status is 1 if a case failed.
"""

import argparse
import copy
import faulthandler
import io
import json
import random
import re
import resource
import shutil
import signal
import struct
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from pypcd4 import Encoding, PointCloud
from tables import print_table

from wheresplat import Camera, Client, InputError, Localizer, Map
from wheresplat.errors import MAX_MESSAGE
from wheresplat.io.lists import read_intrinsics, read_poses
from wheresplat.maps.cameras import read_camera
from wheresplat.maps.container import Container, read_container
from wheresplat.maps.info import MapInfo
from wheresplat_cli.summary import show_summary
from wheresplat_mapping.capture import read_capture
from wheresplat_mapping.capture.formats.cloud import read_cloud
from wheresplat_mapping.capture.formats.splat import read_splat
from wheresplat_mapping.capture.planes import read_depth, read_valid
from wheresplat_mapping.export import export_splat
from wheresplat_mapping.frames.survey import read_picks, read_positions
from wheresplat_mapping.report import write_report

MAX_CPU_S = 5  # for one case
MAX_GROWTH_BYTES = 2_000_000_000  # of the address space
LONG_RUN = 100_000  # bytes of one repeated piece, on which a quadratic parser passes the cap
FIXTURE = Path(__file__).parents[1] / "tests/fixtures/format-1.wsmap"

BOMB = "&n0 [a]" + "".join(f", &n{n + 1} [{f'*n{n}, ' * 9}a]" for n in range(12))  # YAML's aliases
WORDS = ["", "9" * 5000, "a" * 5000, f"[{BOMB}]", "\0", "\u2028", "\u0663", "\u00b2", *'"#\\/[{']
WORDS += ["nan", "inf", "-inf", "1e308", "-1e308", "1e200", "1e39", "1e12", "1e-320", "1_0", "1,5"]
WORDS += ["..", "!!x", "list", *map(str, [0, -1, 1, 2, 0.5, 255, 2**16, 10**8, 2**31, 2**64])]
VALUES = [None, True, "", "a", "\x00", "\ud800", "/", "a" * 5000, [], [[]], [1], {}, {"a": 1}]
VALUES += [0, -1, 1, 0.5, 1e-320, 1e39, 1e308, 10**5, 10**400, float("nan"), float("inf")]
PACKED = [
    struct.pack(*pair) for pair in [("<Q", 2**64 - 1), ("<Q", 2**40), ("<I", 2**31), ("<Q", 0)]
]
PACKED += [struct.pack(kind, v) for kind in ("<d", "<f") for v in (np.nan, np.inf, 3e38, 1e-44)]
PACKED += [struct.pack("<d", 1e308)]


def damage_bytes(data, rng):
    at = rng.randrange(len(data) + 1)
    end = at + rng.choice([1, 4, 20, 200])
    packed, aligned = rng.choice(PACKED), at - (at - len(data)) % 4
    return rng.choice(
        [
            lambda: data[:at],
            lambda: data[:at] + data[end:],
            lambda: data[:at] + rng.randbytes(1) + data[at + 1 :],
            lambda: data[:at] + data[at:end] * rng.choice([2, 2, LONG_RUN // 200]) + data[end:],
            lambda: data[:aligned] + packed + data[aligned + len(packed) :],
        ]
    )()


def damage_words(data, rng):
    parts = re.split(rb"([\s,\[\]]+)", data)
    at = rng.randrange(0, min(len(parts), 300), 2) - (
        rng.random() < 0.2
    )  # a word, or the gap before it
    other = [rng.choice(WORDS).encode()] * 6 + [
        rng.choice(parts),
        (parts[at] * LONG_RUN)[:LONG_RUN] if len(parts[at]) < 20 else b"",
    ]
    parts[at] = rng.choice(other)
    return b"".join(parts)


def damage_value(value, rng, depth=0):
    """A copy of a JSON value with one part replaced or removed."""
    if not (isinstance(value, dict | list) and value) or (depth and rng.random() < 0.2):
        return rng.choice(VALUES)
    value, key = (
        copy.copy(value),
        rng.choice([*(value if isinstance(value, dict) else range(len(value)))]),
    )
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = damage_value(value[key], rng, depth + 1)
    return value


def damage_array(array, rng):
    kind, changed = rng.randrange(8), array.copy()
    if kind < 3 or not array.size:
        return (
            [array[:0], array[1:], array.ravel().astype(np.float64)][kind % 3]
            if array.ndim
            else array[None]
        )
    limits = (np.finfo if array.dtype.kind == "f" else np.iinfo)(array.dtype)
    extremes = [limits.min, limits.max, 0, 1, 100] + [np.nan] * (array.dtype.kind == "f")
    changed.flat[rng.randrange(array.size) if kind < 6 else slice(None)] = rng.choice(extremes)
    return changed


def damage(path, rng):
    data = path.read_bytes()
    if path.suffix == ".wsmap" and rng.random() < 0.95:
        header, arrays = vars(read_container(path)[0]).values()
        section = rng.choice(sorted({name.split(".")[0] for name in arrays}))
        name = rng.choice(sorted(name for name in arrays if name.startswith(section)))
        if rng.random() < 0.3:
            header = damage_value(header, rng)
        elif rng.random() < 0.1:
            del arrays[name]
        else:
            arrays[name] = damage_array(arrays[name], rng)
        Container(header, arrays).write(path)
    elif path.suffix == ".json" and rng.random() < 0.8:
        path.write_text(json.dumps(damage_value(json.loads(data), rng)))
    else:
        for _ in range(rng.choice([1, 1, 1, 3])):
            data = rng.choice([damage_bytes, damage_words])(data, rng)
        path.write_bytes(data)


def finite(*arrays):
    """Even when squared, as distances are."""
    assert all(np.isfinite(np.square(np.asarray(a, float))).all() for a in arrays), "not finite"


def use_camera(camera):
    finite(camera.params, camera.resized(64, 48).project(np.array([0.1, 0.1, 1])))


def use_capture(path):
    folder = path.parent.parent if path.parent.name in ("images", "depth") else path.parent
    for photo in read_capture(folder).photos:
        use_camera(photo.camera)
        finite(photo.cam_from_world.matrix, photo.cam_from_world.centre)
        read_valid(photo, (32, 24))
        if photo.depth:
            finite(read_depth(photo, photo.depth))


def use_splat(path):
    splat = read_splat(path.with_name("a.ply"))
    frame = splat.world_from_splat
    finite(
        *(t.numpy() for t in splat.gaussians.tensors().values()), frame.scale, frame.rigid.matrix
    )


def use_map(path, photo):
    info = MapInfo.read(path)
    show_summary(info, path)
    json.dumps([info.describe(), info.record], allow_nan=False)
    site = Map.load(path)
    result = Localizer(site, device="cpu").localize(photo.jpeg, photo.camera)
    json.dumps(result.to_dict(), allow_nan=False)
    write_report(site, path.with_name("report.html"), device="cpu")
    export_splat(site, path.with_name("splat.ply"))


def use_hints(path):
    pose, anchors, prior, gravity = (path.read_bytes().decode("latin-1").split("\n") + [""] * 3)[:4]
    client = Client("unity", tracking_pose=pose, anchors=anchors)
    finite(client.prior(prior), client.gravity(gravity))


def encoded(pixels, kind):
    file = io.BytesIO()
    np.save(file, pixels) if kind == "npy" else Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def ply(encoding, **elements):
    """Each element is a structured array."""
    kinds = {"f4": "float", "f8": "double", "u4": "uint", "u1": "uchar"}
    lines, body = ["ply", f"format {encoding} 1.0", "comment wheresplat origin 1 2 3"], b""
    for name, rows in elements.items():
        lines.append(f"element {name} {len(rows)}")
        lines += [f"property {kinds[rows.dtype[n].str[1:]]} {n}" for n in rows.dtype.names]
        text = "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist())
        body += text.encode() if encoding == "ascii" else rows.tobytes()
    return "\n".join([*lines, "end_header\n"]).encode() + body


def table(names, kind, count=4):
    rows = np.random.default_rng(0).uniform(0.1, 1, (count, len(names.split())))
    rows = (rows * {"u4": 2**31, "u1": 255}.get(kind, 1)).astype(kind)
    return rows.view([(name, kind) for name in names.split()]).ravel()


def pcd(encoding):
    file = io.BytesIO()
    PointCloud.from_xyz_points(np.ones((40, 3), np.float32)).save(file, encoding)
    return file.getvalue()


def samples(map_path):
    """For each format: what uses it, the files to damage, and files that only go with them."""
    camera, pose = "OPENCV 64 48 60 60 32 24 0.1 0 0 0", "0.5 0.5 -0.5 0.5 1 2 3"
    grey, depth = np.full((48, 64), 200, np.uint8), np.full((48, 64), 900, np.uint16)
    photos = {f"images/{n}.jpg": encoded(grey, "jpeg") for n in (1, 2)}
    matrix = [[0, 1, 0, 1], [0, 0, 1, 2], [1, 0, 0, 3], [0, 0, 0, 1]]
    info = (
        "image_width: 64\nimage_height: 48\ndistortion_model: plumb_bob\ncamera_matrix:\n  data: "
        "[60, 0, 32, 0, 60, 24, 0, 0, 1]\nd: [0.1, 0, 0, 0, 0]\nroi:\n  width: 0\n"
    )
    poses, intrinsics = (f"1.jpg {text}\n2.jpg {text}\n" for text in (pose, camera))
    listed = {**photos, "poses.txt": poses, "camera.txt": camera}
    views = [(n, 0.5, 0.5, -0.5, 0.5, 1, 2, 3, 1, b"%d.jpg" % n, 1, 5, 6, -1) for n in (1, 2)]
    frames = [
        {"file_path": "images/1.jpg", "transform_matrix": matrix, "mask_path": "m.png"},
        {"file_path": "./images/2", "transform_matrix": matrix, "fl_x": 61, "w": 64, "h": 48},
    ]
    frames[0]["depth_file_path"] = "d.png"
    transforms = {"camera_angle_x": 1, "k1": 0.1, "cx": 32, "camera_model": "OPENCV"}
    transforms |= {"applied_transform": matrix[:3], "applied_scale": 1, "ply_file_path": "c.ply"}
    view = {"img_name": "1", "width": 64, "height": 48, "fx": 60, "fy": 60, "position": [1, 2, 3]}
    binary, points = "binary_little_endian", table("x y z", "f8")
    gaussians = table(
        "x y z f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3", "f4"
    )
    bounds = [f"{e}_{k}{a}" for e in ("min", "max") for k in ("", "scale_") for a in "xyz"]
    compressed = {
        "chunk": table(" ".join(bounds), "f4", 1),
        "vertex": table("packed_position packed_rotation packed_scale packed_color", "u4"),
        "sh": table(" ".join(f"f_rest_{k}" for k in range(9)), "u1"),
    }
    site = Map.load(map_path)
    with tempfile.TemporaryDirectory() as folder:  # in today's format too
        site.save(saved := Path(folder, "a.wsmap"))
        maps = {"a.wsmap": map_path.read_bytes(), "b.wsmap": saved.read_bytes()}
    return {
        "camera": (lambda p: use_camera(read_camera(str(p))), {"a.txt": camera}, {}),
        "camera string": (
            lambda p: use_camera(Camera.parse(p.read_bytes().decode("latin-1"))),
            {"a": "FOV 64 48 60 60 32 24 0.5", "b": "EUCM 64 48 60 60 32 24 0.5 1", "c": info},
            {},
        ),
        "camera_info": (lambda p: use_camera(read_camera(str(p))), {"a.yaml": info}, {}),
        "hints": (use_hints, {"a": "1 2 3 0 0 0 1\n1 2 3 4 5 6\n1 2 3 4\n0 1 0"}, {}),
        "poses": (lambda p: finite(*(v.centre for v in read_poses(p).values())), {"a": poses}, {}),
        "intrinsics": (
            lambda p: [*map(use_camera, read_intrinsics(p).values())],
            {"a": intrinsics},
            {},
        ),
        "picks": (
            lambda p: finite(*(pick.pixel for pick in read_picks(p))),
            {"a": 'point,photo,x,y\n"a b",1.jpg,1.5,2\nc,2.jpg,3,4\n'},
            {},
        ),
        "positions": (
            lambda p: finite(*read_positions(p).values.values()),
            {"a": "name,lat,lon,height (m)\na,46.8,-92,180\nb,46.9,-92,181\n", "b": poses},
            {},
        ),
        "COLMAP text": (
            use_capture,
            {
                "cameras.txt": f"# A\n1 {camera}\n",
                "images.txt": f"1 {pose} 1 1.jpg\n5 6 -1\n2 {pose} 1 2.jpg\n\n",
            },
            photos,
        ),
        "COLMAP binary": (
            use_capture,
            {
                "cameras.bin": struct.pack("<QIiQQ4d", 1, 1, 1, 64, 48, 60, 60, 32, 24),
                "images.bin": struct.pack("<Q" + "I7dI6sQ2dq" * 2, 2, *views[0], *views[1]),
            },
            photos,
        ),
        "transforms.json": (
            use_capture,
            {"transforms.json": json.dumps(transforms | {"frames": frames})},
            {
                **photos,
                "m.png": encoded(grey, "png"),
                "d.png": encoded(depth, "png"),
                "c.ply": ply(binary, vertex=points),
            },
        ),
        "cameras.json": (
            use_capture,
            {"cameras.json": json.dumps([view | {"rotation": [row[:3] for row in matrix[:3]]}])},
            photos,
        ),
        "pose list": (use_capture, {"poses.txt": poses, "intrinsics.txt": intrinsics}, photos),
        "trajectory": (
            use_capture,
            {
                "groundtruth.txt": "".join(f"{t} 1 2 3 0 0 0 1\n" for t in (0.95, 1.05, 2)),
                "rgb.txt": "1 images/1.jpg\n2 images/2.jpg\n",
                "depth.txt": "1 d.png\n",
                "mount.txt": "1 2 3 0 0 0 1",
                "cameras.txt": f"1 {camera}",
            },
            {**photos, "d.png": encoded(depth, "png")},
        ),
        "masks and depth": (
            use_capture,
            {
                "mask.png": encoded(np.dstack([grey] * 4), "png"),
                "images/1.depth.png": encoded(depth, "png"),
                "depth/2.npy": encoded(depth.astype(np.float16), "npy"),
            },
            listed,
        ),
        "point clouds": (
            lambda p: finite(read_cloud(p).points),
            {
                "a.ply": ply(binary, vertex=points),
                "b.ply": ply("ascii", vertex=points),
                "c.xyz": "x y z r\n1 2 3 4\n5 6 7 8\n",
                **{f"{kind.value}.pcd": pcd(kind) for kind in list(Encoding)[:3]},
            },
            {},
        ),
        "splat": (use_splat, {"a.ply": ply(binary, vertex=gaussians)}, {}),
        "nerfstudio splat": (
            use_splat,
            {"dataparser_transforms.json": json.dumps({"transform": matrix[:3], "scale": 2})},
            {"a.ply": ply(binary, vertex=gaussians).replace(b"wheresplat", b"other")},
        ),
        "compressed splat": (use_splat, {"a.ply": ply(binary, **compressed)}, {}),
        "map": (lambda p: use_map(p, site.keyframes[1]), maps, {}),
    }


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())


class Overtime(BaseException):
    """Not an Exception, which a parser could take for its own."""


def overtime(*_):
    raise Overtime


def outcome(use, path):
    """Either "read" or "refused", or else what went wrong and where."""
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
    try:
        with warnings.catch_warnings(record=True) as heard, redirect_stdout(io.StringIO()):
            warnings.simplefilter("always")
            warnings.filterwarnings("ignore", ".*created on Python 2")  # of a valid .npy file
            try:
                use(path)
                result = "read"
            except InputError as error:
                if isinstance(error.__context__, MemoryError):
                    raise error.__context__ from None
                short = len(str(error)) <= MAX_MESSAGE
                result = "refused" if short else f"a long message: {str(error)[:200]!r}"
        return next((f"{w.message} at {Path(w.filename).name}:{w.lineno}" for w in heard), result)
    except (Exception, Overtime) as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = [frame for frame in frames if "site-packages" not in frame.filename][-1]
        return f"{error!r:.100} at {Path(place.filename).name}:{place.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def fuzz(name, sample, args, folder):
    use, files, others = sample
    write(folder, files | others)
    for file in files:  # intact, and before any cap, which compiling kernels could pass
        with redirect_stdout(io.StringIO()):
            use(folder / file)
    most = resource.getrlimit(resource.RLIMIT_AS)[1]
    cap = psutil.Process().memory_info().vms + MAX_GROWTH_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, most))
    counts, slowest = Counter(), 0.0
    for case in range(args.cases // (5 if name == "map" else 1)):
        rng = random.Random(f"{args.seed} {name} {case}")
        file = rng.choice(sorted(files))
        damage(folder / file, rng)
        started = time.process_time()
        result = outcome(use, folder / file)
        slowest = max(slowest, time.process_time() - started)
        if result not in ("read", "refused") and result not in counts:
            print(f"{name}, case {case}, {file}: {result}", file=sys.stderr)
            if args.keep:
                shutil.copytree(folder, args.keep / f"{name} {case}", dirs_exist_ok=True)
        counts[result] += 1
        write(folder, {file: files[file]})
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    total, read, refused = counts.total(), counts["read"], counts["refused"]
    return [name, total, read, refused, total - read - refused, 1000 * slowest]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000, help="a format; maps get a fifth")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--map", type=Path, default=FIXTURE, help="the map to damage")
    parser.add_argument("--keep", type=Path, help="a folder for the files of failed cases")
    args, rows = parser.parse_args(), []
    faulthandler.enable()
    signal.signal(signal.SIGPROF, overtime)
    for name, sample in samples(args.map).items():
        if not args.only or name in args.only:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(fuzz(name, sample, args, Path(folder)))
    print_table(["Format", "Cases", "Read", "Refused", "Failed", "Slowest, CPU ms"], rows)
    sys.exit(any(row[4] for row in rows))


if __name__ == "__main__":
    main()
