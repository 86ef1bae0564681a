"""Running work that releases the GIL on all cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from wheresplat_mapping.progress import Item, Progress, reported

Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress
) -> list[Result]:
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        futures = [pool.submit(work, item) for item in items]
        return [future.result() for future in reported(futures, stage, progress)]
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the rest
