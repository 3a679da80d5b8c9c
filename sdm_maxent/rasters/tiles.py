"""The study area's cells, a window at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.models.neighbours import Fill
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.progress import track
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.neighbours.margins import Margins
from sdm_maxent.rasters.neighbours.surroundings import Surroundings
from sdm_maxent.threads import in_order

Result = TypeVar("Result")
# Runs work on each window and yields the results in order: threads here, or a cluster's workers.
Spread = Callable[[Callable[[Window], Any], Iterable[Window]], Iterator[Any]]

GDAL_CACHE_BYTES = 128 * 2**20  # its default, 5% of the machine's memory, fills with spent blocks
GLANCE_BYTES = 32 * 2**20  # the same where blocks are seldom wanted twice
BLOCK_SIDE = 512  # of most tiled files
LANE_WIDTH = 4 * BLOCK_SIDE
FILLS_KEPT = 3  # as many as `compare` has; species with areas of their own may bring hundreds


class Tile:
    """The cells of a window that have at least one layer, in row-major order."""

    def __init__(self, layers: Layers, window: Window, margins: Margins | None = None) -> None:
        self.layers, self.window = layers, window
        self._surroundings = Surroundings(layers, window, margins)
        self.shape = int(window.height), int(window.width)
        block, self.across_the_coast = (margins or layers).read_and_count(window)
        self.block = block.reshape(len(layers.names), -1)
        counts = np.zeros(self.block.shape[1], np.uint8)
        self.known_cells = np.zeros(len(self.block), np.int64)  # for each layer
        for layer, row in enumerate(self.block):
            known = row == row
            counts += known
            self.known_cells[layer] = np.count_nonzero(known)
        self.positions = np.flatnonzero(counts)
        self.coverage = self._inside(counts)
        self._filled: dict[tuple[Fill, tuple[str, ...]], np.ndarray] = {}
        self._suitability: dict[int, np.ndarray] = {}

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
                values = self._surroundings.filled(fill, names, self.positions, values)
            self._filled[fill, names] = values
        return self._filled[fill, names]

    def suitability(self, model: Scorer) -> np.ndarray:
        """The model's cloglog as it is written, computed once however many maps need it."""
        if id(model) not in self._suitability:
            cloglog = model.predict_values(self.values_for(model))
            self._suitability[id(model)] = cloglog.astype(np.float32)
        return self._suitability[id(model)]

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
    cache = GDAL_CACHE_BYTES if layers.share_blocks else GLANCE_BYTES
    try:
        with rasterio.Env(GDAL_CACHEMAX=cache):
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
