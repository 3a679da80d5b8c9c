"""Lock files, by which a run tells others, on any machine, that it is still at work.

The system lifts a lock however the process ends. But the nodes of a shared
disk may not see each other's locks, so the file also names its machine and is touched again and
again. Another machine takes it for abandoned only after a long silence.
"""

import os
import platform
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

SILENT_MINUTES = 10  # far more than clocks differ by, or than a disk's cache lags
_SECONDS_A_TOUCH = 20
_LOCKED_BYTE = 2**20  # beyond the text, as Windows lets no one else read what is locked

_own: set[Path] = set()  # on some disks a lock does not hold against the process that has it


@dataclass(frozen=True)
class Lock:
    machine: str
    subject: str
    is_abandoned: bool


@contextmanager
def locking(path: Path, subject: str = "") -> Iterator[None]:
    """Make the lock file, or raise FileExistsError. The caller removes the file afterwards."""
    with path.open("xb", buffering=0) as file:
        while _lock(file) is False:  # a reader has it for a moment
            time.sleep(0.01)
        _own.add(resolved := path.resolve())
        file.write(os.fsencode(f"{platform.node()}\n{subject}"))
        ended = threading.Event()
        toucher = threading.Thread(target=_keep_touching, args=(path, ended), daemon=True)
        toucher.start()
        try:
            yield
        finally:
            ended.set()
            toucher.join()
            _own.discard(resolved)


@contextmanager
def examining(path: Path) -> Iterator[Lock]:
    """Read another run's lock file. An abandoned one stays locked, so only one run clears up."""
    if path.resolve() in _own:
        yield Lock(platform.node(), "", is_abandoned=False)
        return
    with path.open("r+b" if os.access(path, os.W_OK) else "rb", buffering=0) as file:
        text = b""
        with suppress(PermissionError):  # on an SMB share, a lock keeps readers out
            text = file.read()
        machine, _, subject = os.fsdecode(text).rpartition("\n")
        is_free = _lock(file)
        is_dead_here = is_free is True and machine == platform.node()
        yield Lock(machine, subject, is_dead_here or (is_free is not False and is_silent(path)))


def is_silent(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > 60 * SILENT_MINUTES


def _keep_touching(path: Path, ended: threading.Event) -> None:
    while not ended.wait(_SECONDS_A_TOUCH):
        with suppress(OSError):  # the network may be back by the next time
            os.utime(path)


def _lock(file: IO[bytes]) -> bool | None:
    """Whether the lock could be taken, or None on a disk that has no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(_LOCKED_BYTE)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        return None
    finally:
        file.seek(0)
    return True
