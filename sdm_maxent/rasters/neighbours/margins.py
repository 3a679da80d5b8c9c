"""The cells around each window of a pass, without reading its eight neighbours over again."""

import threading
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np
from rasterio.windows import Window

from sdm_maxent.models.neighbours import FARTHEST
from sdm_maxent.rasters.layers import Layers

KEPT_BYTES = 160 * 2**20


class Margins:
    """Files are compressed in blocks, so a thin strip costs as much to read as its whole window.

    The first tile to need a part of a window therefore cuts the parts for all the tiles around it.
    """

    def __init__(self, layers: Layers, wanted: list[Window]) -> None:
        """`wanted` are those of the layers' own windows that will ask."""
        self.layers, self.waiting = layers, set(wanted)
        self._windows = layers.windows()
        self._bounds = np.array([window.toranges() for window in self._windows])
        self._reading = {window: threading.Lock() for window in self._windows}
        self._lock = threading.Lock()
        self._parts: OrderedDict[tuple[Window, Window], np.ndarray] = OrderedDict()  # (of, for)
        self._bytes = 0

    def around(self, window: Window, block: np.ndarray) -> np.ndarray:
        """As `layers.read(window, FARTHEST)`, given the window's own values."""
        padded = _padded(window)
        values = np.full((len(block), padded.height, padded.width), np.nan, block.dtype)
        values[:, *_place(window, padded)] = block
        with self._reading[window]:
            self._share(window, block)
        for source in self._beside(window):
            with self._reading[source]:
                if (part := self._take(source, window)) is None:
                    whole = self.layers.read(source)
                    part = whole[:, *_place(padded, source)]
                    self._share(source, whole, window)
            values[:, *_place(source, padded)] = part
        self.done_with(window)
        return values

    def done_with(self, window: Window) -> None:
        self.waiting.discard(window)
        for source in self._beside(window) if self._parts else ():
            self._take(source, window)

    def _share(self, source: Window, whole: np.ndarray, but_for: Window | None = None) -> None:
        with self._lock:
            for other in self._beside(source):
                if (
                    other in self.waiting
                    and other != but_for
                    and (source, other) not in self._parts
                ):
                    part = whole[:, *_place(_padded(other), source)].copy()
                    self._parts[source, other] = part
                    self._bytes += part.nbytes
            while self._bytes > KEPT_BYTES:
                self._bytes -= self._parts.popitem(last=False)[1].nbytes

    def _take(self, source: Window, window: Window) -> np.ndarray | None:
        with self._lock:
            part = self._parts.pop((source, window), None)
            self._bytes -= 0 if part is None else part.nbytes
        return part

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
