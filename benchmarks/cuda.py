"""Everything that needs an NVIDIA card: the CUDA tests, a scene, `doctor`, and the service's rate.

    python benchmarks/cuda.py DATA OUT [--replicas 6]

DATA holds scenes/. It needs the `cuda` and `dev` extras, and exits non-zero if there is no usable
card, or a test or a check fails. `--device cpu --preset fast` rehearses the same steps without one.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from service import Bench
from tables import print_table

from wheresplat import InputError
from wheresplat.devices import choose_device

HERE = Path(__file__).parent
CLIENTS = (1, 8, 24)  # under the queue's size


def run(*arguments):
    if subprocess.run([sys.executable, *map(str, arguments)]).returncode:
        sys.exit(f"Error: `python {' '.join(map(str, arguments))}` failed")


def doctor(map_path, device):
    """Its findings, even if a check failed: the plain path's rates are still worth having."""
    command = [sys.executable, "-m", "wheresplat_cli", "doctor", map_path, "--device", device]
    if not (printed := subprocess.run([*command, "--json"], stdout=subprocess.PIPE).stdout):
        sys.exit("Error: `wheresplat doctor` failed")
    found = json.loads(printed)
    parts = {"device": found["device"], **found["backends"]}
    print_table(["part", "runs on", "why"], [[part, *p.values()] for part, p in parts.items()])
    checks = [
        [check, problem or "ok", found["median_ms"].get(check, "")]
        for check, problem in found["problems"].items()
    ]
    print_table(["check on a keyframe", "result", "median ms"], checks)
    return found


def throughput(bench, options, clients, rounds):
    """Queries a second, and the median milliseconds of one, for each number of clients."""
    calls = bench.calls()
    with bench.serve(*options) as server:
        server.send_all(calls * rounds, max(clients))  # every replica loads the map
        for count in clients:
            replies, rate = server.send_all(calls * rounds, count)
            if failed := [reply.status for reply in replies if reply.status != 200]:
                sys.exit(f"Error: {len(failed)} queries failed, the first with {failed[0]}")
            found = np.mean(["position" in reply.json for reply in replies])
            yield count, rate, np.median([reply.ms for reply in replies]), f"{found:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scene", default="kitchen")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--replicas", type=int, default=6, help="on the one card; 0 for no Ray")
    parser.add_argument("--rounds", type=int, default=10, help="of the queries, for each rate")
    args = parser.parse_args()
    try:
        choose_device(args.device)  # which also compiles gsplat, outside every timing
    except InputError as error:
        sys.exit(f"Error: {error}. Nothing was measured.")

    run("-m", "pytest", "-q", "-m", "cuda", HERE.parent / "tests")
    scenes, options = args.data / "scenes", ["--device", args.device, "--preset", args.preset]
    run(HERE / "scenes.py", scenes, args.out, "--only", args.scene, *options)
    figures = json.loads((args.out / "results.jsonl").read_text().splitlines()[-1])
    map_path = args.out / f"{args.scene}-xfeat-0.wsmap"
    found = doctor(map_path, args.device)

    servers = {"one process": (["--device", args.device], CLIENTS)}
    if count := min(args.replicas, os.cpu_count()):
        # A process's threads share Python's lock, so it takes several to fill a large card.
        share = int(100 / count) / 100
        ray = f"--ray local --min-replicas {count} --max-replicas {count} --replica-cpus 1"
        options = f"--device {args.device} {ray} --replica-gpus {share}"
        servers[f"{count} replicas on Ray"] = options.split(), (8 * count, 16 * count)
    with TemporaryDirectory() as folder:
        shutil.copy(map_path, f"{folder}/{args.scene}.wsmap")
        bench = Bench(Path(folder), scenes, args.scene)
        print(f"{args.scene}: {figures['setup']}\n")
        times = [figures["total_ms"], found["median_ms"].get("tracking", ""), figures["train_s"]]
        print_table(["median query ms", "tracked keyframe ms", "training s"], [times])
        for label, server in servers.items():
            header = [f"clients of {label}", "queries a second", "median ms", "localized"]
            print_table(header, throughput(bench, *server, args.rounds))
    if not found["passed"]:
        sys.exit("Error: a check of `wheresplat doctor` failed")


if __name__ == "__main__":
    main()
