"""The cells around each window of a pass, without reading the windows beside it again."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

import numpy as np
from rasterio.windows import Window

from sdm_maxent.models.neighbours import FARTHEST
from sdm_maxent.rasters.layers import Layers

WINDOW_BYTES, PART_BYTES = 160 * 2**20, 72 * 2**20  # past these, what is needed is read again

Images = dict[int, np.ndarray]  # of some layers, by their numbers


class Margins:
    """Files are compressed in blocks, so a thin strip costs as much to read as its whole window.

    Layers that are read early for a margin therefore wait for their window's turn, if that comes
    soon. Otherwise only the parts are kept that lie in the margins of windows still to come.
    """

    def __init__(self, layers: Layers, windows: list[Window], wanted: list[Window]) -> None:
        """`windows` cover the grid, and the pass will take those that are `wanted`."""
        self.layers, self._waiting = layers, set(wanted)
        self._windows, self._turn = windows, {window: at for at, window in enumerate(wanted)}
        self._bounds = np.array([window.toranges() for window in self._windows])
        self._reading = {window: threading.Lock() for window in self._windows}
        self._in_use: set[int] = set()
        self._whole: dict[Window, Images] = {}
        self._across: dict[Window, int] = {}
        # By the window that it is of, the one that it is for, and the layer.
        self._parts: OrderedDict[tuple[Window, Window, int], np.ndarray] = OrderedDict()
        self._lock, self._bytes = threading.Lock(), 0

    def read_and_count(self, window: Window) -> tuple[np.ndarray, int]:
        with self._reading[window]:
            if window in self._whole:
                images = self._images_of(window, range(len(self.layers.names)), window)
                values = np.stack([images[row] for row in range(len(images))])
            else:
                values, self._across[window] = self.layers.read_and_count(window)
            self._whole[window] = dict(enumerate(values))
            return values, self._across[window]

    def around(self, window: Window, rows: Sequence[int]) -> np.ndarray:
        """As `layers.read(window, FARTHEST)[rows]`."""
        padded = _padded(window)
        self._in_use.update(rows)
        values = np.full((len(rows), padded.height, padded.width), np.nan, self.layers.dtype)
        for source in (window, *self._beside(window)):
            there, here = _place(padded, source), _place(source, padded)
            with self._reading[source]:
                parts = {row: self._parts.get((source, window, row)) for row in rows}
                whole = self._images_of(source, [r for r in rows if parts[r] is None], window)
            for image, (row, part) in zip(values, parts.items(), strict=True):
                image[here] = whole[row][there] if part is None else part
        return values

    def done_with(self, window: Window) -> None:
        with self._reading[window]:
            self._waiting.discard(window)
            self._share(window, self._whole.pop(window, {}))
        with self._lock:
            for key in [key for key in self._parts if key[1] == window]:
                self._bytes -= self._parts.pop(key).nbytes

    def _images_of(self, source: Window, rows: Sequence[int], now: Window) -> Images:
        """At least these layers of a window."""
        images = self._whole.get(source, {})
        if not (lacking := [row for row in rows if row not in images]):
            return images
        values, self._across[source] = self.layers.read_and_count(source, 0, lacking)
        read = lacking if len(values) == len(lacking) else range(len(values))
        images = images | dict(zip(read, values, strict=True))
        size = len(images) * values[0].nbytes
        if source in self._waiting and (self._turn[source] - self._turn[now]) * size < WINDOW_BYTES:
            self._whole[source] = images
        else:
            self._share(source, images)
        return images

    def _share(self, source: Window, images: Images) -> None:
        if not (rows := self._in_use.intersection(images)):
            return
        with self._lock:
            for other in self._waiting.intersection(self._beside(source)):
                there = _place(_padded(other), source)
                for row in rows:
                    if (source, other, row) not in self._parts:
                        self._parts[source, other, row] = part = images[row][there].copy()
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
