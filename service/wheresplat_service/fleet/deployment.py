"""What Ray Serve is asked to keep running."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray import serve

from wheresplat.errors import InputError
from wheresplat_service.fleet.replica import Replica
from wheresplat_service.logs import log
from wheresplat_service.settings import DRAIN_S, LOCAL, Fleet, Settings

# For each of a replica's threads. Past the most, a map's jobs spill to another replica, which then
# holds it too. Past the target, replicas are added.
MOST_JOBS, TARGET_JOBS = 4, 3
LOOK_BACK_S, GROW_AFTER_S, SHRINK_AFTER_S = 5, 5, 300
HEALTH_CHECK_S = 2
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


@contextmanager
def deployed(settings: Settings, fleet: Fleet) -> Iterator[tuple[Any, int]]:
    """Once the least number of replicas are warm: their handle, and the jobs that each takes."""
    available = ray.cluster_resources()
    on_gpu = settings.device == "cuda" or (settings.device == "auto" and "GPU" in available)
    needs = {"CPU": fleet.cpus, "GPU": fleet.gpus} if on_gpu else {"CPU": fleet.cpus}
    room = min(int(available.get(kind, 0) / need + 1e-6) for kind, need in needs.items())
    if fleet.address == LOCAL and room < fleet.min_replicas:  # another cluster may yet grow
        each = " and ".join(f"{need:g} {kind}" for kind, need in needs.items())
        raise InputError(
            f"this machine has room for {room} replicas of {each}, not {fleet.min_replicas}"
        )
    most = fleet.max_replicas or max(room, fleet.min_replicas)
    threads = settings.threads_on("cuda" if on_gpu else "cpu")
    options = _options(fleet, most, on_gpu, threads)
    deployment = serve.deployment(Replica, **options)
    # A replica needs no key.
    device = settings.device if on_gpu else "cpu"
    own = Settings(settings.maps, device=device, memory_mb=settings.memory_mb, threads=threads)
    # After a crash, the next start on this port takes the place of what was left running.
    name = f"wheresplat-{socket.gethostname()}-{settings.port}"
    log("waiting for replicas", least=fleet.min_replicas, most=most, each=needs)
    serve.start(proxy_location="Disabled")
    try:
        try:
            handle = serve.run(deployment.bind(own), name=name, route_prefix=None)
        except RuntimeError as error:  # it ends with the replica's traceback
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"the replicas did not start: {cause}") from None
        yield handle, options["max_ongoing_requests"]
        handle.shutdown()
    finally:
        if fleet.address != LOCAL:  # which is about to end altogether
            serve.delete(name)


def _options(fleet: Fleet, most: int, on_gpu: bool, threads: int) -> dict[str, Any]:
    cores = max(1, int(fleet.cpus))
    return {
        "ray_actor_options": {
            "num_cpus": fleet.cpus,
            "num_gpus": fleet.gpus if on_gpu else 0,
            "runtime_env": {"env_vars": dict.fromkeys(THREAD_VARIABLES, str(cores))},
        },
        "max_ongoing_requests": MOST_JOBS * threads,
        "autoscaling_config": {
            "min_replicas": fleet.min_replicas,
            "max_replicas": most,
            "target_ongoing_requests": TARGET_JOBS * threads,
            "upscaling_factor": TARGET_JOBS / (MOST_JOBS - TARGET_JOBS),  # a full fleet doubles
            "metrics_interval_s": 1,
            "look_back_period_s": LOOK_BACK_S,
            "upscale_delay_s": GROW_AFTER_S,
            "downscale_delay_s": SHRINK_AFTER_S,
        },
        "health_check_period_s": HEALTH_CHECK_S,
        "graceful_shutdown_timeout_s": DRAIN_S,
        "logging_config": {"enable_access_log": False},
    }
