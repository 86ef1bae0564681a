"""`wheresplat doctor`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from wheresplat_cli.options import AsJson, Device
from wheresplat_cli.progress import progress_display
from wheresplat_cli.terminal import note, show_json, show_rows

LABELS = {
    "warm_up": "Warm-up",
    "query": "Whole query",
    "tracking": "Tracked frame",
    "gpu_pose": "GPU's pose",
    "gpu_render": "GPU's render",
    "cuda_graphs": "CUDA graphs",
}


def doctor(
    map_path: Annotated[
        Path | None,
        typer.Argument(metavar="[MAP]", help="By default, a tiny map of a generated room."),
    ] = None,
    as_json: AsJson = False,
    device: Device = "auto",
) -> None:
    """Say what queries run on here and why, check their results, and time them."""
    from wheresplat import Map
    from wheresplat.devices import explain_device
    from wheresplat.doctor import diagnose
    from wheresplat_mapping.sample import sample_map

    explain_device(device)  # a mistake is told before a map is built
    with progress_display() as progress:
        site = Map.load(map_path) if map_path else sample_map(progress, note)
        progress("Checking", 0, 1)
        found = diagnose(site, device)
        progress("Checking", 1, 1)
    if as_json:
        show_json({"passed": found.passed, **asdict(found)})
    else:
        choices = {"device": found.device, **found.backends}
        rows = {part.capitalize(): f"{used.name} ({used.why})" for part, used in choices.items()}
        for check, problem in found.problems.items():
            rows[LABELS[check]] = f"FAILED: {problem}" if problem else "ok"
        for check, ms in found.median_ms.items():
            rows[LABELS[check]] += ", {:.1f} ms at {}x{}".format(ms, *found.photo_size)
        show_rows(rows)
    if not found.passed:
        raise typer.Exit(1)
