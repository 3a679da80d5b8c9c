"""Our own threads, and keeping BLAS from competing with them."""

import ctypes
import os
import platform
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import cycle
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# rasterio swaps the process's warning filters while it rasterizes or fills, so threads take turns.
swapping_filters = threading.Lock()

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Use this many threads inside the block. None changes nothing."""
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    """By default the cores that this process may use, which a cluster's job may have narrowed."""
    if chosen := _threads.get():
        return chosen
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], in_turns: bool = False
) -> Generator[Result, None, None]:
    """`map` on threads, running only a little ahead of the reader so that memory stays bounded.

    Each item goes to the first free thread or, `in_turns`, to the one after the last item's.
    """
    threads = thread_count()
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with one_blas_thread(), ExitStack() as stop:
        pools = [*map(ThreadPoolExecutor, [1] * threads if in_turns else [threads])]
        for pool in pools:
            stop.callback(pool.shutdown, cancel_futures=True)
        for item, pool in zip(items, cycle(pools)):
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) > (2 * threads - 1 if in_turns else threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def reuse_memory() -> None:
    """For a process of our own.

    glibc would keep each thread's freed tiles for that thread alone, which takes a third more
    memory, and hand large arrays back to the system, which must then clear them for the next tile.
    """
    trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # from malloc.h
    if platform.libc_ver()[0] == "glibc":
        for setting in ((arena_max, 1), (mmap_threshold, 32 * 2**20), (trim_threshold, 2**26)):
            ctypes.CDLL(None).mallopt(*setting)


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  (the controller finds only the libraries already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are too small to gain from more, and results must not depend on the count.

    The limit is process-wide, so the first thread in sets it and the last one out lifts it.
    """
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if first := _limits.pop():
                first.restore_original_limits()
