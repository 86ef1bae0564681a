"""How a build reports its progress."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]  # the stage's name, steps done, steps in all
Note = Callable[[str], None]  # hears what was assumed or left out


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def reported(items: Sequence[Item], stage: str, progress: Progress) -> Iterator[Item]:
    for done, item in enumerate(items):
        progress(stage, done, len(items))
        yield item
    progress(stage, len(items), len(items))
