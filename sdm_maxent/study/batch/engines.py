"""Making batches of the jobs, and keeping an engine's workers busy with them."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Protocol

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.geo.layers import Layers
from sdm_maxent.geo.tiles import Spread
from sdm_maxent.study.batch.batches import Batch, Fits, Outcome, Projections, Share, Status, Task
from sdm_maxent.study.batch.plan import Planned, by_source, rows_of_tasks
from sdm_maxent.study.batch.pool import Pool, WorkerDied
from sdm_maxent.threads import in_order, thread_count

# Enough species to make reading cheap, and few enough that a killed run loses little.
MAPS_A_BATCH, FULL_RESULTS_A_BATCH = 8, 2


class Engine(Protocol):
    spread: Spread  # for the tiles of maps that this process writes

    @property
    def size(self) -> int:
        """How many batches can run at once."""

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        """Start a batch, out of this many `jobs` in all. The future may raise WorkerDied."""

    def close(self) -> None: ...


class Local:
    def __init__(self, workers: int | None) -> None:
        self.spread: Spread = in_order
        self._cores = thread_count()
        self.size = workers or self._cores
        self._pool = Pool(self.size)

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        """With fewer jobs than workers, the spare cores go to tiles."""
        return self._pool.submit(batch, threads=max(1, self._cores // min(self.size, jobs)))

    def close(self) -> None:
        self._pool.close()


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
        try:
            region = source.sample(rows_of_tasks(tasks, rows_of))
        except InputError as error:
            yield from (Outcome.of_error(task, error) for task in tasks)
            left -= len(tasks)
            continue
        for portion in portions(tasks):
            yield Fits(portion, Share.of(region, rows_of_tasks(portion, region.rows_of)))
