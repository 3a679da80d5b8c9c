"""A Dask cluster whose workers share this machine's file system."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.windows import Window

import sdm_maxent
from sdm_maxent.errors import InputError
from sdm_maxent.layers.tiles import GDAL_CACHE_BYTES, Spread
from sdm_maxent.notes import option
from sdm_maxent.progress import listener
from sdm_maxent.runner.batches import Batch, Outcome
from sdm_maxent.threads import using_threads

try:
    import dask
    import distributed
except ImportError as error:
    raise InputError(
        f"{option('scheduler')} needs Dask: pip install 'sdm-maxent[cluster]'."
    ) from error

SECONDS_TO_CONNECT = 10
_CUT_OFF = CancelledError, distributed.comm.CommClosedError

# Figures and warning filters belong to a whole process, so its threads cannot each take a batch.
_ONE_BATCH = threading.Lock()


class Cluster:
    def __init__(self, address: str, shared_files: list[Path]) -> None:
        self.spread: Spread = self._spread
        self._address, self._stack = address, ExitStack()
        try:
            self._client = distributed.Client(
                address, timeout=SECONDS_TO_CONNECT, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Give the address that "
                "'dask scheduler' printed, such as tcp://node1:8786."
            ) from error
        with ExitStack() as stack:
            stack.callback(self._client.close)
            # A batch carries its species' records, which may be many.
            limit = {"distributed.admin.large-graph-warning-threshold": "4 GB"}
            stack.enter_context(dask.config.set(limit))
            if not self._client.nthreads():
                listener.get()("Waiting for workers", 0, 1)
                self._client.wait_for_workers(1)
            self._check_workers(shared_files)
            self._stack = stack.pop_all()

    @property
    def size(self) -> int:
        with self._connected():
            return max(1, len(self._client.nthreads()))

    def submit(self, batch: Batch, jobs: int) -> Future[list[Outcome]]:
        """With fewer jobs than workers, a batch runs here and the workers draw its tiles."""
        future: Future[list[Outcome]] = Future()
        if jobs < self.size:
            future.set_result(batch(self._spread))
            return future

        def relay(remote: distributed.Future) -> None:
            try:
                future.set_result(self._result(remote))
            except Exception as error:
                future.set_exception(error)

        self._submit(_run_batch, pickle.dumps(batch)).add_done_callback(relay)
        return future

    def rest(self) -> None:
        """The workers are still needed for tiles."""

    def close(self) -> None:
        self._stack.close()

    def _spread(self, work: Callable[[Window], Any], windows: Iterable[Window]) -> Iterator[Any]:
        # As a task's result, unlike scattered data, it is made again if its worker is lost.
        shared = self._submit(pickle.loads, pickle.dumps(work))
        with self._connected():
            ahead = 2 * sum(self._client.nthreads().values())
        pending: deque[distributed.Future] = deque()
        for window in windows:
            pending.append(self._submit(_run_tile, shared, window))
            if len(pending) > ahead:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _submit(self, *call: Any) -> distributed.Future:
        with self._connected():
            return self._client.submit(*call, pure=False)

    def _result(self, remote: distributed.Future) -> Any:
        try:
            with self._connected():
                return remote.result()
        except distributed.KilledWorker as error:
            raise BrokenExecutor from error

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Dask tells of a lost scheduler by errors of many kinds
            if self._client.status == "running" and not isinstance(error, _CUT_OFF):
                raise
            raise OSError(
                f"The scheduler at {self._address} was lost. Run the study again to resume."
            ) from error

    def _check_workers(self, files: list[Path]) -> None:
        def look() -> tuple[str, list[Path]]:  # a closure travels whole, even where we are absent
            import sdm_maxent

            return sdm_maxent.__version__, [file for file in files if not file.exists()]

        for worker, seen in self._client.run(look, on_error="return").items():
            if isinstance(seen, OSError):
                continue  # it has just left
            if isinstance(seen, Exception) or seen[0] != sdm_maxent.__version__:
                raise InputError(
                    f"The worker {worker} lacks sdm-maxent {sdm_maxent.__version__}. Start the "
                    "workers in the same Python environment."
                )
            if seen[1]:
                raise InputError(
                    f"The worker {worker} cannot see {seen[1][0]}. Keep the data and the results "
                    "on a file system that all machines share, under the same path."
                )


def _run_batch(batch: bytes) -> list[Outcome]:
    with _ONE_BATCH, using_threads(distributed.get_worker().state.nthreads):
        return pickle.loads(batch)()


def _run_tile(work: Callable[[Window], Any], window: Window) -> Any:
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), using_threads(1):
        return work(window)
