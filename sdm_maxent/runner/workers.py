"""Making batches of the jobs, and keeping an engine's workers busy with them."""

import os
import pickle
import signal
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import groupby
from math import prod
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.runner.batches import Batch, Job, Outcome, Share, Status
from sdm_maxent.runner.inputs import ROWS_A_SAMPLE, Inputs, Site
from sdm_maxent.runner.plan import Planned, by_source
from sdm_maxent.sampling.region import Region
from sdm_maxent.threads import in_order, reuse_memory, thread_count, using_threads

# Enough species to make reading cheap, and few enough that a killed run loses little.
MAPS_A_BATCH, FULL_RESULTS_A_BATCH = 16, 2
MOST_WORKERS_UNASKED = 8  # each takes about half a gigabyte; further cores become threads
FEW_CELLS = 2**20  # are mapped in less time than a report takes


class Engine(Protocol):
    spread: Spread  # for the tiles of maps that this process writes

    @property
    def size(self) -> int:
        """How many batches can run at once."""

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        """Start a batch, out of this many `jobs` in all. The future may raise BrokenExecutor."""

    def rest(self) -> None:
        """No more batches will come."""

    def close(self) -> None: ...


class Local:
    """Processes that never import the user's script, which therefore needs no __main__ guard.

    Each is an executor of its own, so one that dies takes no other's work with it.
    """

    def __init__(self, workers: int | None) -> None:
        self.spread: Spread = in_order
        self._cores = thread_count()
        self.size = workers or min(self._cores, MOST_WORKERS_UNASKED)
        self._latest: dict[Any, Future[list[Outcome]]] = {}

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        """With fewer jobs than workers, the spare cores go to tiles."""
        import cloudpickle
        import loky

        idle = (each for each, last in self._latest.items() if last.done() and not last.exception())
        worker = next(idle, None) or loky.ProcessPoolExecutor(
            1, initializer=_end_with, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
        )
        threads = max(1, self._cores // min(self.size, jobs))
        # Pickled now: loky would do it on a thread, while this one goes on filling its caches.
        self._latest[worker] = worker.submit(_with_threads, cloudpickle.dumps(batch), threads)
        return self._latest[worker]

    def close(self) -> None:
        while self._latest:
            self._latest.popitem()[0].shutdown(kill_workers=True)

    rest = close  # which frees the workers' memory


class InProcess(Local):
    """For a single command. This process takes each batch that finds its `helpers` busy."""

    def __init__(self, helpers: int) -> None:
        super().__init__(helpers + 1)

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        if sum(not each.done() for each in self._latest.values()) < self.size - 1:
            return super().submit(batch, jobs)
        future: Future[list[Outcome]] = Future()
        future.set_result(batch(tolerated=InputError))
        return future


def helpers_for(jobs: list[Planned]) -> int:
    """How many further processes would shorten a single command.

    On large layers threads share the tiles of one pass. On small ones most of the time goes to
    drawing figures, which threads cannot share.
    """
    site = jobs[0].source
    if jobs[0].job.settings.map_only or not isinstance(site, Site):
        return 0
    if prod(site.layers.grid.shape) * max(1, len(site.layers.steps)) > FEW_CELLS:
        return 0
    return min(thread_count(), MOST_WORKERS_UNASKED, (len(jobs) + 1) // 2) - 1


def _with_threads(batch: bytes, threads: int) -> list[Outcome]:
    with using_threads(threads):
        return pickle.loads(batch)()


def _end_with(parent: int) -> None:
    """A run that is killed must leave no worker behind."""

    import psutil

    def watch() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    reuse_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run stops its workers itself
    threading.Thread(target=watch, daemon=True).start()


def work_through(jobs: list[Planned], inputs: Inputs, engine: Engine) -> Iterator[Outcome]:
    """Each job's outcome, as it comes. If a worker dies, its jobs are tried again, singly."""
    batches = _batches(jobs, inputs, engine)
    running: dict[Future[list[Outcome]], tuple[Batch, bool]] = {}
    waiting: deque[tuple[Batch, bool]] = deque()  # each with whether this is its second try
    while True:
        # One is made ready ahead, so that sampling the next region keeps no worker idle.
        if not waiting and (ready := next(batches, None)) is not None:
            if isinstance(ready, Outcome):
                yield ready
                continue
            waiting.append((ready, False))
        if waiting and len(running) < engine.size:
            batch, is_retry = waiting.popleft()
            running[engine.submit(batch, len(jobs))] = batch, is_retry
            continue
        if not running:
            return
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            batch, is_retry = running.pop(future)
            try:
                yield from future.result()
            except BrokenExecutor:
                if is_retry:
                    why = "Its worker died twice. If memory ran out, use fewer workers."
                    yield Outcome(batch.jobs[0].folder, Status.FAILED, InputError(why))
                else:
                    waiting.extend((single, True) for single in batch.one_by_one())


def _batches(jobs: list[Planned], inputs: Inputs, engine: Engine) -> Iterator[Batch | Outcome]:
    """Batches, which get smaller towards the end so that the workers finish together."""
    left = len(jobs)

    def portions(own: list[Job]) -> Iterator[tuple[Job, ...]]:
        nonlocal left
        while own:
            is_alone = isinstance(engine, InProcess) and engine.size == 1
            is_light = own[0].settings.map_only or own[0].model_file or is_alone
            most = MAPS_A_BATCH if is_light else FULL_RESULTS_A_BATCH
            most = 1 if own[0].command == "compare" else most  # it has maps enough of its own
            size = min(most, len(own), -(-left // (2 * engine.size - 1)))
            portion, own, left = own[:size], own[size:], left - size
            yield tuple(portion)

    for source, own in by_source(jobs).items():
        if not isinstance(source, Site):
            yield from (Batch(portion, source) for portion in portions(own))
            continue
        for part in _parts(own, inputs.rows_of):
            try:
                sides = _by_side(source.sample(_rows(part, inputs.rows_of)), part)
            except InputError as error:
                yield from (Outcome.of_error(job, error) for job in part)
                left -= len(part)
                continue
            for region, alike in sides.items():
                for portion in portions(alike):
                    yield Batch(portion, Share.of(region, _rows(portion, region.rows_of), portion))


def _by_side(region: Region, jobs: list[Job]) -> dict[Region, list[Job]]:
    """Only species that keep to the same side of the coast can share a pass."""
    sides = defaultdict(list)
    for job in jobs:
        sides[region.on_side_of(job.species)].append(job)
    return sides


def _parts(jobs: list[Job], rows_of: dict[str, np.ndarray]) -> list[list[Job]]:
    """Runs of species with about as many records as are placed at once."""
    counts = np.cumsum([len(rows_of[job.species]) for job in jobs])
    numbered = zip((counts - 1) // ROWS_A_SAMPLE, jobs, strict=True)
    return [[job for _, job in run] for _, run in groupby(numbered, itemgetter(0))]


def _rows(jobs: Iterable[Job], rows_of: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([rows_of[job.species] for job in jobs])
