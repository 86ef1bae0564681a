"""What a map's queries run on here, whether they give the right results, and how fast they are."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from wheresplat.devices import explain_device
from wheresplat.geometry import Pose
from wheresplat.localize.engine import Engine
from wheresplat.localize.localizer import Localizer
from wheresplat.localize.query import Image
from wheresplat.localize.result import Localized, Result
from wheresplat.localize.warm_up import NUDGE, difference, richest_keyframe
from wheresplat.maps.index import PRODUCT_UP_TO
from wheresplat.maps.map import Map
from wheresplat.maps.parts import Keyframe

RUNS = 9  # of each timed query
MAX_SHIFT, MAX_DEGREES = 0.02, 1.0  # from a keyframe's own pose; the shift in median depths
SAME_LEVELS = 1.0  # of 255, by which two renders may differ in the mean


@dataclass(frozen=True)
class Choice:
    name: str
    why: str


@dataclass(frozen=True)
class Diagnosis:
    device: Choice
    backends: dict[str, Choice]
    problems: dict[str, str | None]  # by check; None if it passed
    photo_size: tuple[int, int]  # of the keyframe that was timed
    median_ms: dict[str, float]  # of the queries that passed their checks

    @property
    def passed(self) -> bool:
        return not any(self.problems.values())


@torch.inference_mode()
def diagnose(site: Map, device: str = "auto") -> Diagnosis:
    """Its photo is the keyframe that shows the most landmarks."""
    chosen, why = explain_device(device)
    localizer = Localizer(site, device=str(chosen))
    keyframe = site.keyframes[row := richest_keyframe(localizer.engine)]
    photo = keyframe.jpeg or site.picture(row)
    problems, median_ms = {"warm_up": _problem(localizer.warm_up)}, {}
    for name, previous in ("query", None), ("tracking", NUDGE @ keyframe.cam_from_map):
        times: list[float] = []
        problems[name] = _problem(partial(_timed, localizer, keyframe, photo, previous, times))
        if not problems[name]:
            median_ms[name] = statistics.median(times)
    if localizer.engine.fast:
        problems |= _against_cpu(localizer, keyframe)
    name = f"{chosen}, {torch.cuda.get_device_name(chosen)}" if chosen.type == "cuda" else "cpu"
    size = keyframe.camera.width, keyframe.camera.height
    return Diagnosis(Choice(name, why), _backends(localizer), problems, size, median_ms)


def _problem(check: Callable[[], str | None]) -> str | None:
    try:
        return check()
    except Exception as error:  # whatever a driver or a compiler raises is a finding
        return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _timed(
    localizer: Localizer,
    keyframe: Keyframe,
    photo: Image,
    previous: Pose | None,
    times: list[float],
) -> str | None:
    """Adds each run's milliseconds to `times`, until one goes wrong."""
    site = localizer.map
    start = None if previous is None else site.to_world(previous)
    for _ in range(RUNS):
        result = localizer.localize(photo, keyframe.camera, previous=start)
        if problem := _fault(site, keyframe, result, tracked=start is not None):
            return f"{keyframe.name} {problem}"
        times.append(result.timings_ms["total"])
    return None


def _fault(site: Map, keyframe: Keyframe, result: Result, tracked: bool) -> str | None:
    if not isinstance(result, Localized):
        return f"was not localized: {result.message}"
    pose, truth = site.to_map(result.cam_from_world), keyframe.cam_from_map
    shift, degrees = pose.distance_to(truth), pose.degrees_to(truth)
    if not (shift < MAX_SHIFT and degrees < MAX_DEGREES):
        return f"is off by {shift:.1%} of the viewing distance and {degrees:.2f} degrees"
    return None if result.tracked == tracked else "needed a whole query"


def _against_cpu(localizer: Localizer, keyframe: Keyframe) -> dict[str, str | None]:
    cpu, engine = Localizer(localizer.map, device="cpu"), localizer.engine

    def poses() -> str | None:
        unlike = difference(cpu.engine, engine)
        return unlike and f"the GPU differs from the CPU in {unlike}"

    def renders() -> str | None:
        view = keyframe.camera, localizer.map.to_world(keyframe.cam_from_map)
        levels = np.abs(cpu.render(*view).astype(int) - localizer.render(*view)).mean()
        unlike = f"the GPU differs from the CPU by {levels:.1f} levels of 255, in the mean"
        return None if levels <= SAME_LEVELS else unlike

    problems = {"gpu_pose": _problem(poses), "gpu_render": _problem(renders)}
    failure = engine.fast.failure if engine.fast else None  # read last, since any use may fail
    return problems | {"cuda_graphs": failure}


def _backends(localizer: Localizer) -> dict[str, Choice]:
    site, search = localizer.map, localizer.search_backend
    rasterizer = "gsplat" if localizer.device.type == "cuda" else "Numba"
    where = "on a GPU" if localizer.device.type == "cuda" else "on a CPU"
    count = len(localizer.engine.site.owners)
    why = f"{count:,} descriptors {where}"
    if search == "torch":
        few = count <= PRODUCT_UP_TO
        why += ", few enough for one matrix product" if few else ", but faiss-gpu is missing"
    return {
        "features": Choice(
            localizer.engine.site.extractor.runtime, f"the map has {site.features} features"
        ),
        "search": Choice(search, why),
        "rasterizer": Choice(rasterizer, where),
        "kernels": _kernels(localizer.engine),
    }


def _kernels(engine: Engine) -> Choice:
    threads = torch.get_num_threads()
    loops = f"CPU loops on {threads} thread{'s' * (threads > 1)}"
    if engine.fast is None:
        return Choice(loops, "as many as torch uses")
    if engine.fast.failure:
        return Choice(f"the plain path, {loops}", engine.fast.failure)
    if engine.fast.matches:
        return Choice("CUDA graphs", "they agree with the plain path")
    return Choice(
        f"CUDA graphs to refine, {loops} to match", "no graph matches SIFT, or in a large map"
    )
