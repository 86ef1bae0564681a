"""Time spent in each stage of one query."""

import time


class Stopwatch:
    def __init__(self) -> None:
        self._start = self._last = time.perf_counter()
        self._stages = dict.fromkeys(("decode", "features", "match", "solve", "refine"), 0.0)

    def lap(self, stage: str) -> None:
        """Add the time since the last lap to a stage."""
        now = time.perf_counter()
        self._stages[stage] += now - self._last
        self._last = now

    def read_ms(self) -> dict[str, float]:
        seconds = {**self._stages, "total": time.perf_counter() - self._start}
        return {stage: round(1000 * value, 2) for stage, value in seconds.items()}
