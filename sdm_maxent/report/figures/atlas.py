"""A result's rasters and records, as far as a page may show them and at the size that it needs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.rasters.grid import Grid, nearest_turn
from sdm_maxent.report import privacy
from sdm_maxent.report.figures.geography import Geography
from sdm_maxent.report.words.odmap import Footprint

LONGEST_SIDE = 900  # cells


@dataclass(frozen=True)
class Sheet:
    """One raster's bands, NaN where it has no data or may not be shown."""

    bands: np.ndarray
    tags: dict[str, str]


class Atlas:
    """The rasters that share a folder and a grid with `first`. Any size of them costs the same.

    `records` are (x, y) in their CRS. Of the `settings`, `exact_records` and `buffer` count.
    `within_buffer` names the rasters that keep to the buffer, if not all do.
    """

    def __init__(
        self,
        first: Path,
        records: Any,
        settings: Mapping[str, Any],
        size: int = LONGEST_SIDE,
        within_buffer: Collection[str] = (),
    ) -> None:
        with rasterio.open(first) as raster:
            whole = Grid(raster.crs, raster.transform, raster.width, raster.height)
        self.folder, self.is_exact = first.parent, bool(settings.get("exact_records"))
        self._sheets: dict[str, Sheet] = {}
        self._places = np.asarray(records, float).reshape(2, -1)
        if not self.is_exact:
            is_on_earth = Geography(whole).is_on_earth
            self._places = privacy.squares(self._places, whole) if is_on_earth else np.empty((2, 0))
        self.buffer_km = None if self.is_exact else settings.get("buffer")
        self._core = privacy.BufferCore(self._places, self.buffer_km or 0, whole)
        everything = Window(0, 0, whole.width, whole.height)
        self.within_buffer = within_buffer
        self._window = self._core.window if self.buffer_km and not within_buffer else everything
        self.cells = whole.crop(self._window or everything)
        self.grid = _at_most(self.cells, size)

    @property
    def is_withheld(self) -> bool:
        """Whether any map would give the records away."""
        return self._window is None

    @cached_property
    def geography(self) -> Geography:
        return Geography(self.grid)

    @property
    def footprint(self) -> Footprint:
        is_told = self.geography.is_on_earth and not self.is_withheld
        return Footprint(self.cells, self.geography.lonlat_bounds if is_told else None)

    @cached_property
    def places(self) -> np.ndarray:
        """Where to mark records, as (x, y)."""
        x, y = self._places
        if self.grid.is_geographic:
            x = nearest_turn(x, (self.grid.bounds.left + self.grid.bounds.right) / 2)
        shown = self.grid.cells_at(x, y) >= 0
        if shown.any() and not self.is_exact:
            west, south, east, north = self.geography.lonlat_bounds
            shown &= min(east - west, north - south) >= privacy.FEWEST_SQUARES * privacy.SQUARE
        return np.array([x[shown], y[shown]])

    def __contains__(self, stem: str) -> bool:
        return not self.is_withheld and (self.folder / f"{stem}.tif").exists()

    def __getitem__(self, stem: str) -> Sheet:
        if stem not in self._sheets:
            with rasterio.open(self.folder / f"{stem}.tif") as raster:
                shape = (raster.count, *self.grid.shape)
                bands = raster.read(
                    window=self._window, out_shape=shape, masked=True, out_dtype="float32"
                ).filled(np.nan)
                if self.buffer_km and (not self.within_buffer or stem in self.within_buffer):
                    bands[:, self._hidden] = np.nan
                self._sheets[stem] = Sheet(bands, raster.tags())
        return self._sheets[stem]

    @cached_property
    def _hidden(self) -> np.ndarray:
        return self._core.beyond(self.grid, self.cells.width / self.grid.width)


def _at_most(grid: Grid, size: int) -> Grid:
    step = max(1, max(grid.shape) / size)
    height, width = (max(1, round(cells / step)) for cells in grid.shape)
    scale = rasterio.Affine.scale(grid.width / width, grid.height / height)
    return Grid(grid.crs, grid.transform * scale, width, height)
