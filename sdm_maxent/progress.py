"""Progress, for whoever is listening. The library itself never prints."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

# Called with a stage's label, the steps done and the steps in all.
listener: ContextVar[Callable[[str, int, int], None]] = ContextVar(
    "listener", default=lambda label, done, total: None
)


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    tell = listener.get()
    tell(label, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        tell(label, done, total)
