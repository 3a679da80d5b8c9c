"""Making batches of the jobs, and keeping an engine's workers busy with them."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import groupby
from operator import itemgetter
from typing import Protocol

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.geo.layers import Layers
from sdm_maxent.geo.tiles import Spread
from sdm_maxent.study.batch.batches import Batch, Fits, Outcome, Projections, Share, Status, Task
from sdm_maxent.study.batch.grounds import ROWS_A_SAMPLE
from sdm_maxent.study.batch.plan import Planned, by_source
from sdm_maxent.study.batch.pool import Pool, WorkerDied
from sdm_maxent.threads import in_order, thread_count

# Enough species to make reading cheap, and few enough that a killed run loses little.
MAPS_A_BATCH, FULL_RESULTS_A_BATCH = 8, 2
MOST_WORKERS_UNASKED = 8  # each takes about half a gigabyte; further cores become threads


class Engine(Protocol):
    spread: Spread  # for the tiles of maps that this process writes

    @property
    def size(self) -> int:
        """How many batches can run at once."""

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        """Start a batch, out of this many `jobs` in all. The future may raise WorkerDied."""

    def rest(self) -> None:
        """No more batches will come."""

    def close(self) -> None: ...


class Local:
    def __init__(self, workers: int | None) -> None:
        self.spread: Spread = in_order
        self._cores = thread_count()
        self.size = workers or min(self._cores, MOST_WORKERS_UNASKED)
        self._pool = Pool(self.size)

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        """With fewer jobs than workers, the spare cores go to tiles."""
        return self._pool.submit(batch, threads=max(1, self._cores // min(self.size, jobs)))

    def close(self) -> None:
        self._pool.close()

    rest = close  # which frees the workers' memory


def work_through(
    jobs: list[Planned], rows_of: dict[str, np.ndarray], engine: Engine
) -> Iterator[Outcome]:
    """Each job's outcome, as it comes. If a worker dies, its jobs are tried again, singly."""
    batches = _batches(jobs, rows_of, engine)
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
            except WorkerDied as error:
                if is_retry:
                    why = f"Its worker died twice ({error}). If memory ran out, use fewer workers."
                    yield Outcome(batch.tasks[0].stamp.folder, Status.FAILED, why)
                else:
                    waiting.extend((single, True) for single in batch.one_by_one())


def _batches(
    jobs: list[Planned], rows_of: dict[str, np.ndarray], engine: Engine
) -> Iterator[Batch | Outcome]:
    """Batches, which get smaller towards the end so that the workers finish together."""
    left = len(jobs)

    def portions(tasks: list[Task]) -> Iterator[tuple[Task, ...]]:
        nonlocal left
        while tasks:
            most = MAPS_A_BATCH if tasks[0].settings.map_only else FULL_RESULTS_A_BATCH
            size = min(most, len(tasks), -(-left // (2 * engine.size - 1)))
            portion, tasks, left = tasks[:size], tasks[size:], left - size
            yield tuple(portion)

    for source, tasks in by_source(jobs).items():
        if isinstance(source, Layers):
            yield from (Projections(portion, source) for portion in portions(tasks))
            continue
        for part in _parts(tasks, rows_of):
            try:
                region = source.sample(_rows(part, rows_of))
            except InputError as error:
                yield from (Outcome.of_error(task, error) for task in part)
                left -= len(part)
                continue
            for portion in portions(part):
                yield Fits(portion, Share.of(region, _rows(portion, region.rows_of)))


def _parts(tasks: list[Task], rows_of: dict[str, np.ndarray]) -> list[list[Task]]:
    """Runs of species with about as many records as are placed at once."""
    counts = np.cumsum([len(rows_of[task.species]) for task in tasks])
    numbered = zip((counts - 1) // ROWS_A_SAMPLE, tasks, strict=True)
    return [[task for _, task in run] for _, run in groupby(numbered, itemgetter(0))]


def _rows(tasks: Iterable[Task], rows_of: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([rows_of[task.species] for task in tasks])
