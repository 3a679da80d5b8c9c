"""Worker processes on this machine.

These are plain subprocesses that take pickled calls through a pipe. Unlike multiprocessing's, they
never import the user's script, so it needs no __main__ guard; one that dies takes no other's work
with it; and they end when the pipe does, however the run ended.
"""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

from sdm_maxent.threads import using_threads

_SECONDS_TO_TIDY_UP = 3


class WorkerDied(Exception):
    pass


class Pool:
    """Up to `size` workers, each started when it is first needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._waiters = ThreadPoolExecutor(size)
        self._workers: dict[int, subprocess.Popen[bytes]] = {}  # by the thread that waits on each
        self._lock = threading.Lock()
        self._is_open = True

    def submit(self, work: Callable[[], Any], threads: int) -> Future[Any]:
        return self._waiters.submit(self._call, pickle.dumps(partial(_with_threads, work, threads)))

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            workers = list(self._workers.values())
        for worker in workers:
            _hang_up(worker)
        self._waiters.shutdown(cancel_futures=True)
        for worker in workers:
            _reap(worker)

    def _call(self, work: bytes) -> Any:
        me = threading.get_ident()
        with self._lock:
            if me not in self._workers and self._is_open:
                self._workers[me] = _start()
            worker = self._workers[me]
        assert worker.stdin and worker.stdout
        try:
            pickle.dump(work, worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            with self._lock:
                del self._workers[me]
            raise WorkerDied(f"exit status {_reap(worker)}") from error


def _start() -> "subprocess.Popen[bytes]":
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _hang_up(worker: "subprocess.Popen[bytes]") -> None:
    assert worker.stdin
    with suppress(OSError):
        worker.stdin.close()


def _reap(worker: "subprocess.Popen[bytes]") -> int:
    assert worker.stdout
    _hang_up(worker)
    worker.stdout.close()
    return worker.wait()


def _with_threads(work: Callable[[], Any], threads: int) -> Any:
    with using_threads(threads):
        return work()


def serve() -> None:
    """A worker's life."""
    # The pipes get descriptors of their own, where no library reads or prints.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    signal.signal(signal.SIGINT, _stop)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
        while work := inbox.get():
            pickle.dump(pickle.loads(work)(), replies)
            replies.flush()
    os._exit(0)  # an orderly exit would wait on the pipe


def _listen(requests: IO[bytes], inbox: SimpleQueue[bytes]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(requests))
    _thread.interrupt_main()
    inbox.put(b"")
    time.sleep(_SECONDS_TO_TIDY_UP)
    os._exit(1)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # once, so that the drafts can be removed
    raise KeyboardInterrupt
