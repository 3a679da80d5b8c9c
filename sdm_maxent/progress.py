"""Progress, for whoever is listening. The library itself never prints."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

SECONDS_BETWEEN_LOOKS, SECONDS_UNMENTIONED = 0.5, 2.0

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


@contextmanager
def watching(label: str, done: Callable[[], int], total: int) -> Iterator[None]:
    """For work that cannot tell its own progress: a thread asks `done` now and then."""
    tell, ended = listener.get(), threading.Event()

    def watch() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            tell(label, min(max(done(), 1), total - 1), total)

    tell(label, 0, total)
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    tell(label, total, total)


def track_if_slow(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """For a step that is usually over in a moment, and then goes unmentioned."""
    tell, started = listener.get(), time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - started > SECONDS_UNMENTIONED:
            tell(label, done, total)
