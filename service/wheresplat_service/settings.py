"""What an operator chooses, and the limits that are fixed."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.io.network import is_loopback

MAX_MAP_BYTES = 2_000_000_000
MAX_SHOTS = 8  # photos solved as one
MAX_RENDER_SIDE = 4096  # pixels
LINGER_S = 5.0  # for which a refused body is discarded, so that the refusal arrives
DRAIN_S = 60  # for the requests in progress at a SIGTERM
MAX_GEOID_HEIGHT_M = 120.0
THREADS = {"cpu": 1, "cuda": 4}  # queries at once; worker.py says why
LOCAL = "local"  # in place of a Ray cluster's address: start one on this machine


@dataclass(frozen=True)
class Fleet:
    """Replicas on Ray Serve."""

    address: str
    min_replicas: int = 1
    max_replicas: int | None = None  # by default, as many as the cluster has room for at the start
    cpus: float = 2.0  # of each replica
    gpus: float = 1.0  # of each replica, if they run on GPUs

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"{LOCAL}|auto|[\w.:\[\]-]+:\d{{1,5}}", self.address):
            raise InputError(f"--ray takes {LOCAL}, auto or HOST:PORT, not {self.address!r}")
        most = self.min_replicas if self.max_replicas is None else self.max_replicas
        if not 1 <= self.min_replicas <= most:
            raise InputError("--min-replicas is at least 1, and at most --max-replicas")
        if not (0.01 <= self.cpus < 1 or (self.cpus >= 1 and self.cpus % 1 == 0)):
            raise InputError("--replica-cpus is a whole number of cores, or a share from 0.01 to 1")
        if not 0.01 <= self.gpus <= 1:
            raise InputError("--replica-gpus is a share of one GPU, from 0.01 to 1")


@dataclass(frozen=True)
class Settings:
    maps: tuple[Path, ...]  # files and folders; new maps are uploaded into the first folder
    host: str = "127.0.0.1"
    port: int = 8000
    device: str = "auto"
    api_key: str | None = field(default=None, repr=False)
    admin_key: str | None = field(default=None, repr=False)
    allow_no_key: bool = False
    cors_origins: tuple[str, ...] = ()
    memory_mb: int = 4000
    queue_size: int = 32
    geoid_height: float | None = None  # metres from the ellipsoid up to sea level
    fleet: Fleet | None = None
    # These have no flags.
    threads: int | None = None  # queries at once; by default, what suits the device
    max_body_bytes: int = 101_000_000  # the largest photo that is read, and a form round it
    max_held_bytes: int = 1_000_000_000  # of the bodies of all queries in progress
    body_pause_s: float = 30.0  # the longest silence in the middle of a body
    rescan_s: float = 2.0  # between looks at the maps' files

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.api_key or self.allow_no_key):
            raise InputError(
                f"listening on {self.host!r} needs an API key: set WHERESPLAT_API_KEY, or pass "
                "--allow-no-key to let anyone who can reach it query the maps"
            )
        keys = [key for key in (self.api_key, self.admin_key) if key is not None]
        if not all(re.fullmatch(r"[!-~]+", key) for key in keys):
            raise InputError("a key is printable ASCII without spaces, and is not empty")
        if len(set(keys)) < len(keys):
            raise InputError("the admin key must differ from the API key, which clients hold")
        for origin in self.cors_origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9.:\[\]_-]+", origin):
                raise InputError(
                    f"{origin!r} is not an origin such as https://app.example, in lower case "
                    "and with no path or final slash"
                )
        if self.fleet and self.device not in ("auto", "cpu", "cuda"):
            raise InputError("with --ray the device is auto, cpu or cuda: Ray hands out the GPUs")
        if self.port not in range(65_536):
            raise InputError(f"the port is from 0 to 65535, not {self.port}")
        if min(self.memory_mb, self.queue_size) < 1:
            raise InputError("the memory budget and the queue size must be positive")
        if not abs(self.geoid_height or 0) <= MAX_GEOID_HEIGHT_M:
            raise InputError(f"a geoid height is within {MAX_GEOID_HEIGHT_M:g} metres of zero")

    def threads_on(self, device_type: str) -> int:
        return self.threads or THREADS[device_type]
