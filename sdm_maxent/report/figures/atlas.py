"""A result's rasters and records, as far as a page or figure may show them.

Reports are sent round and published, and collectors read them too. Whatever is shown must be the
same wherever each record lies within its square of 0.1 degrees.
"""

import re
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import pandas as pd
import rasterio
from pyproj import Geod
from rasterio.windows import Window

from sdm_maxent.layers.distances import chord, positions
from sdm_maxent.layers.grid import LONLAT, Grid, nearest_turn, overlap, reproject
from sdm_maxent.maps.geotiff import exists
from sdm_maxent.report.figures.geography import Geography
from sdm_maxent.report.text.odmap import Footprint

LONGEST_SIDE = 900  # cells
SQUARE = 0.1  # degrees
METRES_A_DEGREE = 111_700  # at most
FEWEST_SQUARES = 3  # across a map that shows them
BANDS = 5  # of suitability
_TWO_COORDINATES = re.compile(r"\d[.,]\d\d.*\d[.,]\d\d")


@dataclass(frozen=True)
class Sheet:
    """One raster's bands, NaN where it has no data or may not be shown."""

    bands: np.ndarray
    tags: dict[str, str]
    hidden: np.ndarray | None = None  # the cells that may not be shown, with or without data


class Atlas:
    """The rasters that share a folder and a grid with `first`. Any size of them costs the same.

    `records` are (x, y) in their CRS. Of the `settings`, `exact_records` and `buffer` count.
    `within_buffer` names the rasters that keep to the buffer, if not all do.
    """

    def __init__(
        self,
        first: PurePath,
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
            self._places = squares(self._places, whole) if is_on_earth else np.empty((2, 0))
        self.buffer_km = None if self.is_exact else settings.get("buffer")
        self._core = BufferCore(self._places, self.buffer_km or 0, whole)
        everything = Window(0, 0, whole.width, whole.height)
        self.within_buffer = within_buffer
        self._window = self._core.window if self.buffer_km and not within_buffer else everything
        self.cells = whole.crop(self._window or everything)
        self.grid = _at_most(self.cells, size)
        self._opening: dict[str, str] = {}

    def every(self, step: int) -> Self:
        """With the very value of the middle cell of each block of `step` cells a side."""
        assert self._window
        if step == 1 and self.grid == self.cells:
            return self
        height, width = (max(1, cells // step) for cells in self.cells.shape)
        part = copy(self)
        part.cells = self.cells.crop(Window(0, 0, step * width, step * height))
        part._window = Window(self._window.col_off, self._window.row_off, *part.cells.shape[::-1])
        part.grid = _resized(part.cells, height, width)
        part._sheets, part._opening = {}, {"OVERVIEW_LEVEL": "NONE"}
        vars(part).pop("_hidden", None)
        return part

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
            shown &= min(east - west, north - south) >= FEWEST_SQUARES * SQUARE
        return np.array([x[shown], y[shown]])

    @property
    def squares(self) -> np.ndarray:
        """The squares that hold records, as (square, corner, x or y). Exact records have none."""
        return corners(self.places[:, :0] if self.is_exact else self.places, self.grid)

    def __contains__(self, stem: str) -> bool:
        return not self.is_withheld and exists(self.folder / f"{stem}.tif")

    def __getitem__(self, stem: str) -> Sheet:
        if stem not in self._sheets:
            with rasterio.open(self.folder / f"{stem}.tif", **self._opening) as raster:
                shape = (raster.count, *self.grid.shape)
                bands = raster.read(
                    window=self._window, out_shape=shape, masked=True, out_dtype="float32"
                ).filled(np.nan)
                is_cut = self.buffer_km and (not self.within_buffer or stem in self.within_buffer)
                if is_cut:
                    bands[:, self._hidden] = np.nan
                self._sheets[stem] = Sheet(bands, raster.tags(), self._hidden if is_cut else None)
        return self._sheets[stem]

    @cached_property
    def _hidden(self) -> np.ndarray:
        return self._core.beyond(self.grid, self.cells.width / self.grid.width)


def _at_most(grid: Grid, size: int) -> Grid:
    step = max(1, max(grid.shape) / size)
    return _resized(grid, *(max(1, round(cells / step)) for cells in grid.shape))


def _resized(grid: Grid, height: int, width: int) -> Grid:
    scale = rasterio.Affine.scale(grid.width / width, grid.height / height)
    return Grid(grid.crs, grid.transform * scale, width, height)


def squares(points: np.ndarray, grid: Grid) -> np.ndarray:
    """The centres of the squares that hold the points' cells, each once. Both are (x, y).

    Going by the cell, every command shows the same squares, so two pages tell no more than one.
    """
    cells = np.unique(grid.cells_at(points[0], points[1]))
    corners = np.unique(np.floor(np.divide(grid.lonlat(cells[cells >= 0]), SQUARE)), axis=1)
    lon, lat = (corners + 0.5) * SQUARE
    return _on_grid(lon, lat, grid)


def corners(centres: np.ndarray, grid: Grid) -> np.ndarray:
    """Of the squares that have these centres, as (square, corner, x or y)."""
    half = 0.4999 * SQUARE * np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])  # short of any seam
    if grid.is_geographic or not centres.size:
        return centres.T[:, None] + half.T
    lon, lat = (
        np.array(reproject(centres[0], centres[1], grid.crs, LONLAT))[..., None] + half[:, None]
    )
    return np.dstack(reproject(lon, lat, LONLAT, grid.crs))


@dataclass(frozen=True)
class BufferCore:
    """What may be shown of a study area that is made of circles round the records.

    Each arc of its edge points to a record. So only those cells are shown that would be inside it
    wherever the records lay in their squares.
    """

    centres: np.ndarray  # of the squares
    km: float
    grid: Grid

    @cached_property
    def window(self) -> Window | None:
        """None if nothing is left."""
        if not self.centres.size or self._metres <= 0:
            return None
        lon, lat = reproject(self.centres[0], self.centres[1], self.grid.crs, LONLAT)
        lon, lat, bearing = np.broadcast_arrays(lon[:, None], lat[:, None], np.arange(0, 360, 15))
        lon, lat, _ = Geod(ellps="WGS84").fwd(lon, lat, bearing, np.full(lon.shape, self._metres))
        (x, y), t = _on_grid(lon.ravel(), lat.ravel(), self.grid), self.grid.transform
        cells = np.array([(x - t.c) / t.a, (y - t.f) / t.e])
        (left, top), (right, bottom) = np.ceil(np.nanmin(cells, 1)), np.floor(np.nanmax(cells, 1))
        found = overlap(
            Window(left, top, max(right - left, 0), max(bottom - top, 0)), *self.grid.shape
        )
        return found and found[0]

    def beyond(self, preview: Grid, step: float) -> np.ndarray:
        """The cells to hide, on a grid whose cells are `step` times as wide."""
        from scipy.spatial import KDTree

        if self.window is None:
            return np.ones(preview.shape, bool)
        crs = preview.crs
        cells = positions(*preview.centres(np.arange(preview.width * preview.height)), crs)
        # A reduced cell is made from those around its centre, which must all be inside.
        blur = self._cell_radius * (step - 1)
        distances, _ = KDTree(positions(self.centres[0], self.centres[1], crs)).query(
            np.nan_to_num(cells), distance_upper_bound=chord(max(self._metres - blur, 0), crs)
        )
        return np.isinf(distances).reshape(preview.shape)

    @property
    def _cell_radius(self) -> float:
        """From a cell's centre to its corners in metres, at most."""
        t, crs = self.grid.transform, self.grid.crs
        assert crs
        return (
            np.hypot(t.a, t.e) / 2 * (METRES_A_DEGREE if crs.is_geographic else crs.units_factor[1])
        )

    @property
    def _metres(self) -> float:
        # The circles are drawn as polygons, which are a little smaller.
        return 990 * self.km - SQUARE / 2**0.5 * METRES_A_DEGREE - self._cell_radius


def suitability_bands(values: pd.Series) -> pd.Series:
    """Such as "0.2 to 0.4". An exact value would single out its cell on the map beside it."""
    names = {band: f"{band / BANDS:.1f} to {(band + 1) / BANDS:.1f}" for band in range(BANDS)}
    return (values * BANDS // 1).clip(upper=BANDS - 1).map(names)


def without_coordinates(identifiers: pd.Series) -> pd.Series:
    """Some identifiers are made of the record's coordinates."""
    return identifiers.mask(identifiers.str.contains(_TWO_COORDINATES), "(holds coordinates)")


def _on_grid(lon: np.ndarray, lat: np.ndarray, grid: Grid) -> np.ndarray:
    x, y = reproject(lon, lat, LONLAT, grid.crs)
    if grid.is_geographic:
        x = nearest_turn(x, (grid.bounds.left + grid.bounds.right) / 2)
    return np.array([x, y])
