"""Time every command and route on a small and a large input, and large photos and refusals.

    python benchmarks/commands.py DATA OUT [--only start commands routes photos] [--match export]

DATA holds scenes/. The maps are those that scenes.py left in OUT, or OUT/SCENE.wsmap; one that is
missing is built first. `build`, `extend` and `demo` are builds, which other benchmarks time.
"""

import argparse
import base64
import io
import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import httpx
import numpy as np
from PIL import Image
from service import Bench, ask, change, get
from tables import print_table

from wheresplat import Map
from wheresplat.evaluation.poses import read_queries
from wheresplat.geometry.earth import Georeference
from wheresplat.io.lists import format_pose
from wheresplat.localize.result import placement

WHERESPLAT = [sys.executable, "-m", "wheresplat_cli"]
GRAIN, QUALITY = 4.5, 92  # grey levels of sensor noise, and a phone's JPEG quality: 3 to 4 MB
PHOTOS = 5  # of each scene, for medians


def map_of(args, name):
    for path in (args.out / f"{name}-xfeat-0.wsmap", args.out / f"{name}.wsmap"):
        if path.exists():
            return path
    subprocess.run([*WHERESPLAT, "build", args.scenes / name / "map", "-o", path], check=True)
    return path


def queries_of(args, name):
    queries = read_queries(args.scenes / name / "queries")
    return queries[:: max(1, len(queries) // PHOTOS)][:PHOTOS]


def enlarged(query, megapixels):
    """The same view, with the grain that gives a real photo its file size."""
    image = Image.open(query.path).convert("RGB")
    scale = (1e6 * megapixels / (image.width * image.height)) ** 0.5
    size = round(image.width * scale), round(image.height * scale)
    pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC), np.float32)
    grain = np.random.default_rng(0).standard_normal((*size[::-1], 1), np.float32)
    file = io.BytesIO()
    noisy = (pixels + GRAIN * grain + 0.5).clip(0, 255).astype(np.uint8)
    Image.fromarray(noisy).save(file, "JPEG", quality=QUALITY)
    return replace(query, camera=query.camera.resized(*size)), file.getvalue()


def timed(*arguments, until=None, **variables):
    """Seconds, and seconds of processor time, to the end or to a line that holds `until`."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command, lines = [*WHERESPLAT, *map(str, arguments)], []
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, **variables}, **streams) as process:
        for line in process.stderr:
            lines.append(line)
            if until and until in line:
                process.kill()
                break
        else:
            if process.wait() or until:
                sys.exit(f"{' '.join(command)} failed:\n{''.join(lines[-20:])}")
        seconds = time.perf_counter() - start
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start(args, work):
    """The median of three new processes; and one that finds no compiled kernel."""
    site, query = map_of(args, args.scene), queries_of(args, args.scene)[0]
    locate = "locate", site, query.path, "--camera", query.camera
    rows = [
        [command[0], *np.median([timed(*command) for _ in range(3)], 0)]
        for command in [("--help",), ("info", site), locate]
    ]
    rows.append(["locate, first ever", *timed(*locate, NUMBA_CACHE_DIR=str(work / "kernels"))])
    print_table([f"start-up, {args.scene}", "s", "CPU s"], rows)


def command_lines(args, name, work):
    path, folder = map_of(args, name), args.scenes / name / "queries"
    site, queries = Map.load(path), queries_of(args, name)
    centres = zip(site.keyframes, site.info().centres, strict=True)
    lines = [f"{keyframe.name} {x} {y} {z}" for keyframe, (x, y, z) in centres]
    (work / "cameras.txt").write_text("\n".join(["name x y z", *lines]))
    poses = "".join(format_pose(q.name, q.cam_from_world) + "\n" for q in queries)
    (work / "poses.txt").write_text(poses)
    intrinsics, aligned = folder / "intrinsics.txt", work / "aligned.wsmap"
    return {
        "info": ["info", path],
        "locate, one photo and no camera": ["locate", path, queries[0].path],
        "locate, all queries": ["locate", path, folder / "images", "--intrinsics", intrinsics],
        "evaluate": ["evaluate", path, folder],
        "align": ["align", path, "--cameras", work / "cameras.txt", "-o", aligned],
        "report": ["report", path, "-o", work / "report.html"],
        "export, splat": ["export", path, "-o", work / "splat.ply"],
        "export, mesh": ["export", path, "-o", work / "mesh.glb"],
        "export, landmarks": ["export", path, "--as", "landmarks", "-o", work / "points.ply"],
        "export, cameras": ["export", path, "--as", "cameras", "-o", work / "colmap"],
        f"render, {PHOTOS} views": ["render", path, "--poses", work / "poses.txt", "-o", work],
        "view, until open": ["view", path, "--port", 0],
        "serve, until ready": ["serve", path, "--port", 0],
    }


def commands(args, work):
    ends, rows = {"view": "Open http", "serve": '"ready"'}, {}
    for name in (args.small, args.large):
        (work / name).mkdir()
        for label, line in command_lines(args, name, work / name).items():
            if args.match in label:
                rows.setdefault(label, [label]).extend(timed(*line, until=ends.get(line[0])))
    sizes = [f"{name} {unit}" for name in (args.small, args.large) for unit in ("s", "CPU s")]
    print_table(["command", *sizes], rows.values())


def serving(args, work, names):
    """The maps are made metric and placed on the Earth, as rigs and GeoPose need."""
    earth = Georeference.among(np.array([[48.0, 11.0, 500.0]]), "ellipsoid")
    for name in names:
        site = replace(Map.load(map_of(args, name)), units="metres", earth=earth)
        site.save(work / f"{name}.wsmap")
    return Bench(work, args.scenes, names[0]).serve()


def route_calls(args, name, work, large):
    """The large input is the large map, with 12 MP photos and the most that a field takes."""
    query = queries_of(args, name)[0]
    query, photo = enlarged(query, 12) if large else (query, query.path.read_bytes())
    camera, root, shots = query.camera, f"/v1/maps/{name}", 8 if large else 2
    spots = np.random.default_rng(0).random((10_000 if large else 1, 2))
    pixels = " ".join(map(str, (spots * (camera.width, camera.height)).round().ravel()))
    parts = {"camera": str(camera), "rig_pose": ["0 0 0 0 0 0 1"] * shots}
    rig = httpx.Request("POST", "/", files=[("image", photo)] * shots, data=parts)
    reading = {
        "imageFormat": "JPG",
        "size": [camera.width, camera.height],
        "imageBytes": base64.b64encode(photo).decode(),
        "params": {"model": camera.model, "modelParams": list(camera.params)},
    }
    geopose = {"id": "a", "timestamp": 0, "sensorReadings": {"cameraReadings": [reading]}}
    pose = [v for part in placement(query.cam_from_world.inverse()).values() for v in part.values()]
    lens = camera.resized(camera.width // 2, camera.height // 2) if large else camera
    view = urlencode({"camera": lens, "pose": " ".join(map(str, pose))})
    return {
        "localize": ask(name, query, photo),
        "localize, no camera": ask(name, query, photo, camera=""),
        "localize, with pixels": ask(name, query, photo, pixels=pixels),
        "localize, with details": ask(name, query, photo, details="true"),
        "/v1/localize": ask(None, query, photo),
        "localize-rig": ("POST", f"{root}/localize-rig", rig.read(), dict(rig.headers)),
        "/geopose": ("POST", "/geopose", json.dumps(geopose).encode(), {}),
        "render": get(f"{root}/render?{view}"),
        "plan": get(f"{root}/plan"),
        "GET a map": get(root),
        **{path: get(path) for path in ("/v1/maps", "/healthz", "/readyz", "/metrics")},
        **{path: get(path) for path in ("/", "/docs", "/openapi.json")},
        "PUT a map": change("spare", (work / f"{name}.wsmap").read_bytes()),
        "DELETE a map": change("spare", None),
    }


def measure(server, call):
    """The reply, and the milliseconds of the server's processor time that it took."""
    before = sum(server.process.cpu_times()[:2])
    reply = server.send(call)
    if reply.status >= 300:
        sys.exit(f"{call[0]} {call[1][:60]} was answered {reply.status}: {reply.json}")
    return reply, 1000 * (sum(server.process.cpu_times()[:2]) - before)


def routes(args, work):
    names, rows = (args.small, args.large), {}
    with serving(args, work, names) as server:
        for name in names:
            for label, call in route_calls(args, name, work, name == args.large).items():
                if args.match in label:
                    runs = [measure(server, call) for _ in range(1 if "spare" in call[1] else 3)]
                    medians = np.median([(reply.ms, cpu_ms) for reply, cpu_ms in runs], 0)
                    rows.setdefault(label, [label]).extend(medians)
    sizes = [f"{name} {unit}" for name in names for unit in ("ms", "CPU ms")]
    print_table(["route", *sizes], rows.values())
    print(f"{args.large} has 12 MP photos, a 3 MP render, 10,000 pixels to lift, and a rig of 8.\n")


def photos(args, work):
    """`timings_ms.total`, and in brackets how many were localized."""
    names, rows = list(dict.fromkeys([args.scene, args.small, args.large])), []
    with serving(args, work, names) as server:
        for name, other in zip(names, [*names[1:], names[0]], strict=True):
            own = queries_of(args, name)
            sized = {size: [enlarged(query, size) for query in own] for size in (1, 12)}
            sets = {**sized, "own": [[q] for q in own], "foreign": zip(queries_of(args, other))}
            ms, cpu_ms, cells = {}, {}, {}
            for key, given in sets.items():
                calls = [ask(name, *photo) for photo in given]
                server.send_all(calls)  # which fills the map's caches
                replies, cpu = zip(*(measure(server, call) for call in calls), strict=True)
                ms[key] = np.median([reply.json["timings_ms"]["total"] for reply in replies])
                found = sum("position" in reply.json for reply in replies)
                cpu_ms[key], cells[key] = np.mean(cpu), f"{ms[key]:.0f} ({found}/{len(calls)})"
            sizes = [np.mean([len(data) for _, data in sized[size]]) / 1e6 for size in sized]
            rows.append([name, "{:.2f}, {:.1f}".format(*sizes)])
            for easy, hard in [(1, 12), ("own", "foreign")]:
                ratios = ms[hard] / ms[easy], cpu_ms[hard] / cpu_ms[easy]
                rows[-1] += [cells[easy], cells[hard], *ratios]
    ratios = ["ratio", "by CPU time"]
    columns = ["MB", "1 MP ms", "12 MP ms", *ratios, "own ms", "foreign ms", *ratios]
    print_table(["scene", *columns], rows)


def main():
    parts = {part.__name__: part for part in (start, commands, routes, photos)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--match", default="", help="only commands and routes with this text")
    parser.add_argument("--scene", default="kitchen", help="for the start-up times")
    parser.add_argument("--small", default="fountain")
    parser.add_argument("--large", default="office")
    args = parser.parse_args()
    args.scenes = args.data / "scenes"
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        with TemporaryDirectory() as work:
            parts[name](args, Path(work))


if __name__ == "__main__":
    main()
