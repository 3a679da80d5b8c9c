"""The cells around each window of a pass, without reading the windows beside it again."""

import threading
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np
from rasterio.windows import Window

from sdm_maxent.models.neighbours import FARTHEST
from sdm_maxent.rasters.layers import Layers

WINDOW_BYTES, PART_BYTES = 72 * 2**20, 72 * 2**20  # past these, what is needed is read again


class Margins:
    """Files are compressed in blocks, so a thin strip costs as much to read as its whole window.

    A window that is read early for a margin therefore waits for its own turn, if that comes soon.
    Otherwise only the parts are kept that lie in the margins of windows still to come.
    """

    def __init__(self, layers: Layers, windows: list[Window], wanted: list[Window]) -> None:
        """`windows` cover the grid, and the pass will take those that are `wanted`."""
        self.layers, self._waiting, self._in_use = layers, set(wanted), False
        self._windows, self._turn = windows, {window: at for at, window in enumerate(wanted)}
        self._bounds = np.array([window.toranges() for window in self._windows])
        self._reading = {window: threading.Lock() for window in self._windows}
        self._whole: dict[Window, tuple[np.ndarray, int]] = {}
        self._parts: OrderedDict[tuple[Window, Window], np.ndarray] = OrderedDict()  # (of, for)
        self._lock, self._bytes = threading.Lock(), 0

    def read_and_count(self, window: Window) -> tuple[np.ndarray, int]:
        with self._reading[window]:
            if window not in self._whole:
                self._whole[window] = self.layers.read_and_count(window)
            return self._whole[window]

    def around(self, window: Window) -> np.ndarray:
        """As `layers.read(window, FARTHEST)`."""
        padded, self._in_use = _padded(window), True
        shape = len(self.layers.names), padded.height, padded.width
        values = np.full(shape, np.nan, self.layers.dtype)
        for source in (window, *self._beside(window)):
            with self._reading[source]:
                if (part := self._parts.get((source, window))) is None:
                    part = self._whole_of(source, window)[:, *_place(padded, source)]
            values[:, *_place(source, padded)] = part
        return values

    def done_with(self, window: Window) -> None:
        with self._reading[window]:
            self._waiting.discard(window)
            whole, _ = self._whole.pop(window)
            if self._in_use:
                self._share(window, whole)
        with self._lock:
            for key in [key for key in self._parts if key[1] == window]:
                self._bytes -= self._parts.pop(key).nbytes

    def _whole_of(self, source: Window, now: Window) -> np.ndarray:
        if source in self._whole:
            return self._whole[source][0]
        whole, _ = read = self.layers.read_and_count(source)
        if (
            source in self._waiting
            and (self._turn[source] - self._turn[now]) * whole.nbytes < WINDOW_BYTES
        ):
            self._whole[source] = read
        else:
            self._share(source, whole)
        return whole

    def _share(self, source: Window, whole: np.ndarray) -> None:
        with self._lock:
            for other in self._beside(source):
                if other in self._waiting and (source, other) not in self._parts:
                    part = whole[:, *_place(_padded(other), source)].copy()
                    self._parts[source, other] = part
                    self._bytes += part.nbytes
            while self._bytes > PART_BYTES:
                self._bytes -= self._parts.popitem(last=False)[1].nbytes

    def _beside(self, window: Window) -> Iterator[Window]:
        starts, stops = np.transpose(_padded(window).toranges())
        meets = (self._bounds[..., 0] < stops) & (self._bounds[..., 1] > starts)
        found = (self._windows[at] for at in np.flatnonzero(meets.all(axis=1)))
        return (other for other in found if other != window)


def _padded(window: Window) -> Window:
    left, top, width, height = map(int, window.flatten())
    return Window(left - FARTHEST, top - FARTHEST, width + 2 * FARTHEST, height + 2 * FARTHEST)


def _place(window: Window, within: Window) -> tuple[slice, ...]:
    """Where the cells that two windows share lie in the second."""
    ranges = zip(window.toranges(), within.toranges(), strict=True)
    return tuple(slice(max(a, low) - low, min(b, high) - low) for (a, b), (low, high) in ranges)
