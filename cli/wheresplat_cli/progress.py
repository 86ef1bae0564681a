"""Showing progress on stderr: `with progress_display() as progress: progress(stage, 1, 9)`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from wheresplat_cli.terminal import note

Progress = Callable[[str, int, int], None]  # the stage's name, steps done, steps in all

LINE_INTERVAL_S = 10.0  # between plain lines about one stage
RATE_WINDOW_S = 60.0  # of recent steps, from which a bar estimates the time remaining


def progress_display() -> AbstractContextManager[Progress]:
    """Bars on a terminal, and plain lines in a log. `note` and `show` may be called meanwhile."""
    return _bars() if sys.stderr.isatty() else nullcontext(_Lines())


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    tasks: dict[str, rich.TaskID] = {}
    with rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True, soft_wrap=True),
        refresh_per_second=4,
        speed_estimate_period=RATE_WINDOW_S,
        redirect_stdout=sys.stdout.isatty(),  # or piped results would end up on stderr
    ) as bars:

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            elif done == 0:
                bars.reset(tasks[stage])
            bars.update(tasks[stage], completed=done, total=total)

        yield update


class _Lines:
    def __init__(self) -> None:
        self._stage = ""
        self._started = self._printed = 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._started, self._printed = stage, now, now
            note(f"{stage}: {done}/{total}")
        elif done > 0 and now - self._printed >= LINE_INTERVAL_S:
            self._printed = now
            left = (now - self._started) * (total - done) / done
            note(f"{stage}: {done}/{total}, about {left:.0f} s left")
