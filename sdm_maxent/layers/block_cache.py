"""What the passes of a fit keep of the layers, since decoding them is most of a large run."""

import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np
from rasterio.windows import Window

from sdm_maxent.layers.bands import Band

GLANCE_BYTES = 32 * 2**20  # GDAL's cache, where blocks are seldom wanted twice
MOST_DECODED_BYTES = 4 * 2**30  # in a process, and a quarter of the free memory and disk at most
SLOW = 0.6e-9  # seconds for a byte. What is read faster than this would gain nothing.

Read = Callable[[Sequence[Band], Window, Sequence[np.ndarray]], None]  # as `Alignment.read`
_every: "weakref.WeakSet[BlockCache]" = weakref.WeakSet()


class BlockCache:
    """Blocks of some bands on the grid's cells, in temporary files that have no name.

    The system holds such files in spare memory, and removes them however the process ends. With
    no room for them, and in another process, the bands are just read again.
    """

    def __init__(self, bands: Sequence[Band] = ()) -> None:
        self.bands, self.bytes = frozenset(bands), 0
        self._folder = _folder_for_large_files()
        self._room = _room(self._folder) - sum(each.bytes for each in _every) if bands else 0
        self._files: list[tuple[IO[bytes], threading.Lock]] = []  # several, so that few must wait
        self._places: dict[tuple[Band, Window, np.dtype], tuple[int, int] | None] = {}
        self._lock = threading.Lock()
        _every.add(self)
        weakref.finalize(self, _close, self._files)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCache, ()

    def read(
        self, read: Read, bands: Sequence[Band], block: Window, part: Window, outs: Sequence[Any]
    ) -> None:
        """Fill one array a band with a `part` of a block."""
        rest = [
            (band, out)
            for band, out in zip(bands, outs, strict=True)
            if not self._fetch(band, block, part, out)
        ]
        if not rest:
            return
        bands, outs = zip(*rest, strict=True)
        size = len(bands) * block.height * block.width * outs[0].itemsize
        if self.bytes + size > self._room or (bands[0], block, outs[0].dtype) in self._places:
            return read(bands, part, outs)
        images = outs
        if part != block:
            images = [np.empty((block.height, block.width), out.dtype) for out in outs]
        started = time.perf_counter()
        read(bands, block, images)
        is_slow = time.perf_counter() - started > SLOW * size
        for band, image, out in zip(bands, images, outs, strict=True):
            self._places[band, block, out.dtype] = self._keep(image) if is_slow else None
            if part != block:
                out[:] = image[place_within(part, block)]

    def _keep(self, image: np.ndarray) -> tuple[int, int] | None:
        try:
            with self._lock:
                self.bytes += image.nbytes
                free = (at for at, (_, lock) in enumerate(self._files) if not lock.locked())
                if (number := next(free, len(self._files))) == len(self._files):
                    file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
                    self._files.append((file, threading.Lock()))
            own, lock = self._files[number]
            with lock:
                start = own.seek(0, os.SEEK_END)
                if own.write(np.ascontiguousarray(image).data) == image.nbytes:
                    return number, start
        except OSError:
            self._room = 0
        return None

    def _fetch(self, band: Band, block: Window, part: Window, out: np.ndarray) -> bool:
        if not (place := self._places.get((band, block, out.dtype))):
            return False
        (file, lock), (rows, cols) = self._files[place[0]], place_within(part, block)
        is_direct = part.width == block.width and out.flags.c_contiguous
        image = out if is_direct else np.empty((part.height, block.width), out.dtype)
        with lock:
            file.seek(place[1] + rows.start * image[0].nbytes)
            count = file.readinto(image.data)  # type: ignore[attr-defined]
        if not is_direct:
            out[:] = image[:, cols]
        return count == image.nbytes


def _close(files: list[tuple[IO[bytes], threading.Lock]]) -> None:
    for file, _ in files:
        file.close()


def _folder_for_large_files() -> str | None:
    """On many Linux systems /tmp is in memory, and counts towards a job's limit."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None


def _room(folder: str | None) -> int:
    import psutil

    with suppress(OSError):
        free = shutil.disk_usage(folder or tempfile.gettempdir()).free
        return min(MOST_DECODED_BYTES, free // 4, psutil.virtual_memory().available // 4)
    return 0


def place_within(window: Window, within: Window) -> tuple[slice, ...]:
    """Where the cells that two windows share lie in the second."""
    ranges = zip(window.toranges(), within.toranges(), strict=True)
    return tuple(slice(max(a, low) - low, min(b, high) - low) for (a, b), (low, high) in ranges)
