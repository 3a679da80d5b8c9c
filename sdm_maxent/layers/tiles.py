"""The study area's cells, a window at a time, with estimates in their gaps."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from math import floor
from typing import Any, TypeVar

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.layers.block_cache import GLANCE_BYTES, place_within
from sdm_maxent.layers.estimates import Scene, fill_cells
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.time_guides import other_steps, read_with_runs
from sdm_maxent.models.metadata import FARTHEST, Fill, Neighbours
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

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
        self._others: dict[Hashable, Margins] = {}

    def of(self, layers: Layers) -> "Margins":
        """For other layers on the same grid, which the pass reads beside its own."""
        with self._lock:
            if (key := layers.identity) not in self._others:
                self._others[key] = Margins(layers, self._windows, [*self._turn])
                self._others[key]._waiting &= self._waiting
            return self._others[key]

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
            there, here = place_within(padded, source), place_within(source, padded)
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
            others = [*self._others.values()]
        for other in others:
            other.done_with(window)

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
                there = place_within(_padded(other), source)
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


@dataclass(frozen=True)
class Surroundings:
    layers: Layers
    window: Window
    margins: Margins | None = None

    def filled(
        self, fill: Fill, names: tuple[str, ...], positions: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Some layers' `values` at flat positions in the window, with their gaps filled."""
        gappy = {*compress(names, np.isnan(values.min(axis=1, initial=0)))}
        if isinstance(fill, Neighbours):
            if not (gappy := {*filter(fill.estimates, gappy)}):
                return values
            cells = self._with_halo(positions, FARTHEST)
            return self._scene(fill, gappy, names).filled(cells, names, values)
        if not (fill and gappy):
            return values
        values, cells = values.copy(), self._with_halo(positions, fill + 1)
        for name, image in self._images(gappy, fill + 1).items():
            row = values[names.index(name)]
            gaps = np.flatnonzero(np.isnan(row))
            row[gaps] = fill_cells(image, cells[gaps], fill, name in self.layers.categorical)
        return values

    def _scene(self, neighbours: Neighbours, gappy: set[str], names: Sequence[str]) -> Scene:
        images, steps = {}, {}
        for name in sorted(gappy & {*neighbours.in_time}) if self.layers.time else ():
            if found := other_steps(self.layers, name, self.window):
                images[name], steps[name] = found
        guided = (name for name in gappy if not (name in steps and neighbours.in_time[name].trust))
        guides = {guide for name in guided for guide in neighbours.guides.get(name, ())}
        if wanted := (gappy | guides & {*names}) - {*steps}:
            images = self._images(wanted, FARTHEST) | images
        return Scene(images, self._corner, neighbours, steps if self.layers.time else None)

    def _images(self, names: set[str], halo: int) -> dict[str, np.ndarray]:
        """Each of these layers, with `halo` cells around the window."""
        every = self.layers.names
        rows = sorted(map(every.index, names))
        return dict(zip((every[row] for row in rows), self.read(halo, rows), strict=True))

    def read(self, halo: int, rows: Sequence[int]) -> np.ndarray:
        """As `layers.read(window, halo)[rows]`, for ascending rows."""
        if self.margins and halo <= FARTHEST:
            near = slice(FARTHEST - halo, halo - FARTHEST or None)
            return self.margins.around(self.window, rows)[:, near, near]
        images = self.layers.read_and_count(self.window, halo, rows)[0]
        return images if len(images) == len(rows) else images[list(rows)]

    def _with_halo(self, positions: np.ndarray, halo: int) -> np.ndarray:
        width = int(self.window.width)
        return positions + (positions // width * 2 + width + 2 * halo + 1) * halo

    @property
    def _corner(self) -> tuple[int, int]:
        """The row and column at which a scene starts, from the origin of the coordinates."""
        t, window = self.layers.grid.transform, self.window
        # Grids start at whole or half multiples of the cell size; the quarter keeps clear of both.
        top, left = floor(t.f / t.e + 0.25), floor(t.c / t.a + 0.25)
        return top + int(window.row_off) - FARTHEST, left + int(window.col_off) - FARTHEST


Result = TypeVar("Result")
# Runs work on each window and yields the results in order: threads here, or a cluster's workers.
Spread = Callable[[Callable[[Window], Any], Iterable[Window]], Iterator[Any]]

GDAL_CACHE_BYTES = 128 * 2**20  # its default, 5% of the machine's memory, fills with spent blocks
BLOCK_SIDE = 512  # of most tiled files
LANE_WIDTH = 4 * BLOCK_SIDE
FILLS_KEPT = 3  # as many as `compare` has; species with areas of their own may bring hundreds


class Tile:
    """The cells of a window that have at least one layer, in row-major order."""

    def __init__(self, layers: Layers, window: Window, margins: Margins | None = None) -> None:
        self.layers, self.window = layers, window
        self.surroundings = Surroundings(layers, window, margins)
        self.shape = int(window.height), int(window.width)
        block, self.across_the_coast = (
            margins.read_and_count(window) if margins else read_with_runs(layers, window)
        )
        self.block = block.reshape(len(layers.names), -1)
        counts = np.zeros(self.block.shape[1], np.uint8)
        self.known_cells = np.zeros(len(self.block), np.int64)  # for each layer
        for layer, row in enumerate(self.block):
            known = row == row
            counts += known
            self.known_cells[layer] = np.count_nonzero(known)
        self.positions = np.flatnonzero(layers.extent(window) if layers.time else counts)
        self.coverage = self._inside(counts)
        self._filled: dict[tuple[Fill, tuple[str, ...]], np.ndarray] = {}
        self._suitability: dict[tuple[int, str], np.ndarray] = {}

    def beside(self, layers: Layers) -> "Tile":
        """The same window of other layers on this grid."""
        margins = self.surroundings.margins
        return Tile(layers, self.window, margins and margins.of(layers))

    def _inside(self, block: np.ndarray) -> np.ndarray:
        whole = len(self.positions) == block.shape[-1]
        return block if whole else block.take(self.positions, axis=-1, mode="clip")

    @cached_property
    def values(self) -> np.ndarray:
        """One row a layer, NaN in gaps."""
        return self._inside(self.block)

    @property
    def has_gaps(self) -> bool:
        return bool(self.known_cells.min() < len(self.positions))

    @cached_property
    def areas(self) -> np.ndarray:
        """In km2."""
        areas = self.layers.grid.window_areas(self.window)
        return self._inside(np.broadcast_to(areas, self.shape).ravel())

    def values_for(self, model: Scorer) -> np.ndarray:
        """The values as this model takes them: its layers, with its estimates in their gaps."""
        return self.with_estimates(fill_of(model), model.layers_)

    def with_estimates(self, fill: Fill, names: tuple[str, ...]) -> np.ndarray:
        """All the maps and species that ask alike get the same array, so do not write to it."""
        if (fill, names) not in self._filled:
            if len(self._filled) >= FILLS_KEPT:
                del self._filled[next(iter(self._filled))]
            values = self.values
            if names != self.layers.names:
                values = values[[*map(self.layers.names.index, names)]]
            if fill and self.has_gaps:
                values = self.surroundings.filled(fill, names, self.positions, values)
            self._filled[fill, names] = values
        return self._filled[fill, names]

    def suitability(self, model: Scorer, output: str = "cloglog") -> np.ndarray:
        """The model's output as it is written, computed once however many maps need it."""
        if (id(model), output) not in self._suitability:
            values = model.predict_values(self.values_for(model), output)
            self.take_suitability(model, output, values.astype(np.float32))
        return self._suitability[id(model), output]

    def take_suitability(self, model: Scorer, output: str, values: np.ndarray) -> None:
        """Such as a mean over time, which the tile's own values cannot give."""
        self._suitability[id(model), output] = values

    def image(self, values: np.ndarray, nodata: float, dtype: str) -> np.ndarray:
        """Values of the cells, one row a band, laid out as (band, row, column)."""
        bands = np.atleast_2d(values).astype(dtype, copy=False)
        if len(self.positions) < self.block.shape[1]:
            whole = np.full((len(bands), self.block.shape[1]), nodata, dtype)
            for band, row in zip(whole, bands, strict=True):
                band[self.positions] = row
            bands = whole
        return bands.reshape(len(bands), *self.shape)


def fill_of(model: Scorer) -> Fill:
    return model.about_.neighbours or model.about_.fill_radius


def windows_of(layers: Layers) -> list[Window]:
    """A tile with estimates holds its values three times, so a large one is a single block.

    Blocks are taken down one lane at a time, so that those read for a margin soon have their turn.
    """
    windows = layers.windows()
    height, width = int(windows[0].height), int(windows[0].width)
    is_large = height * width * len(layers.names) * layers.dtype.itemsize > 2**24
    if height < BLOCK_SIDE:
        return windows
    windows = layers.windows(BLOCK_SIDE**2) if is_large else windows
    return sorted(windows, key=lambda window: window.col_off // LANE_WIDTH)


def gdal_cache(layers: Layers) -> rasterio.Env:
    """For a pass. Steps share blocks if they share a file, and each reads the static layers."""
    is_shared = layers.share_blocks or any(
        len(band.store.files) < len(band.steps) if band.steps else bool(layers.series)
        for band in layers.bands
    )
    return rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES if is_shared else GLANCE_BYTES)


def over_tiles(
    layers: Layers, work: Callable[[Tile], Result], label: str, spread: Spread = in_order
) -> Generator[tuple[Window, Result], None, None]:
    """Read each of `windows_of`, work on it, and yield the results in order."""
    return over_windows(layers, windows_of(layers), partial(_on_tile, work), label, spread)


def over_windows(
    layers: Layers,
    windows: list[Window],
    work: Callable[[Surroundings], Result],
    label: str,
    spread: Spread = in_order,
) -> Generator[tuple[Window, Result], None, None]:
    """The same for some of `windows_of`, and for work that reads only what it needs."""
    margins = Margins(layers, windows_of(layers), windows) if spread is in_order else None
    try:
        with gdal_cache(layers):
            results = spread(partial(_on_window, layers, margins, work), windows)
            yield from track(zip(windows, results, strict=True), label, len(windows))
    finally:
        layers.close()


def _on_tile(work: Callable[[Tile], Result], place: Surroundings) -> Result:
    return work(Tile(place.layers, place.window, place.margins))


def _on_window(
    layers: Layers, margins: Margins | None, work: Callable[[Surroundings], Result], window: Window
) -> Result:
    result = work(Surroundings(layers, window, margins))
    if margins:
        margins.done_with(window)
    return result
