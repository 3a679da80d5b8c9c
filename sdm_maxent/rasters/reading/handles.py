"""Open raster files, shared between threads and kept within the system's limit."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.reading.quirks import gdal_address

_IDLE_HANDLES = 4  # of one file

_lock = threading.Lock()
_all_idle: WeakSet[DatasetReader] = WeakSet()


class RasterFile:
    """A raster that threads can read side by side, each through a handle of its own."""

    def __init__(self, address: str, files: tuple[Path, ...], options: dict[str, str]) -> None:
        self.address = address
        self.files = files
        self.options = options
        self._idle: dict[int, DatasetReader] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RasterFile, (self.address, self.files, self.options)

    @contextmanager
    def handle(self) -> Iterator[DatasetReader]:
        """Borrow a handle: the one this thread last had, for its cached blocks, or any idle one."""
        thread = threading.get_ident()
        with _lock:
            dataset = self._idle.pop(thread, None)
            if dataset is None and self._idle:
                _, dataset = self._idle.popitem()
            if dataset is not None:
                _all_idle.discard(dataset)
        try:
            with rasterio.env.env_ctx_if_needed():  # sends GDAL's messages to the log
                if dataset is None:
                    dataset = rasterio.open(gdal_address(self.address), **self.options)
                yield dataset
        except RasterioIOError as error:
            raise InputError(
                f"{self.files[0]} cannot be read to its end: {error.__cause__ or error} "
                "It, or a file that it needs, is cut short, damaged or gone; copy or export it "
                "again."
            ) from error
        finally:
            if dataset is not None:
                self._give_back(thread, dataset)

    def close(self) -> None:
        with _lock:
            while self._idle:
                self._drop(next(iter(self._idle)))

    def _give_back(self, thread: int, dataset: DatasetReader) -> None:
        with _lock:
            # Layers are read in turn, so closing the oldest handle would close each before its use.
            # A file's spare handles get less room, or they would crowd out other files' only ones.
            if len(_all_idle) >= _most_idle() // (2 if self._idle else 1):
                dataset.close()
                return
            self._idle[thread] = dataset
            _all_idle.add(dataset)
            if len(self._idle) > _IDLE_HANDLES:
                self._drop(next(iter(self._idle)))

    def _drop(self, thread: int) -> None:
        dataset = self._idle.pop(thread)
        _all_idle.discard(dataset)
        dataset.close()


@dataclass(frozen=True)
class FileStore:
    file: RasterFile
    index: int
    has_mask: bool
    alpha: int | None

    @property
    def files(self) -> tuple[Path, ...]:
        return self.file.files

    def read(self, window: Window, out: np.ndarray) -> None:
        with self.file.handle() as dataset:
            dataset.read(self.index, window=window, out=out)
            if self.has_mask:
                out[dataset.read_masks(self.index, window=window) == 0] = np.nan
            if self.alpha:
                out[dataset.read(self.alpha, window=window) == 0] = np.nan

    def close(self) -> None:
        self.file.close()


def _most_idle() -> int:
    """Half of the files that the process may open, which on macOS are 256."""
    if sys.platform == "win32":
        return 4096
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 4096 if limit == resource.RLIM_INFINITY else limit // 2
