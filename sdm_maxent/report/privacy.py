"""How little of the records' places a page or figure gives away.

Reports are sent round and published, and collectors read them too. Whatever is shown must be the
same wherever each record lies within its square of 0.1 degrees.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pyproj import Geod
from rasterio.windows import Window

from sdm_maxent.layers.distances import chord, positions
from sdm_maxent.layers.grid import LONLAT, Grid, nearest_turn, overlap, reproject

SQUARE = 0.1  # degrees
METRES_A_DEGREE = 111_700  # at most
FEWEST_SQUARES = 3  # across a map that shows them
BANDS = 5  # of suitability
_TWO_COORDINATES = re.compile(r"\d[.,]\d\d.*\d[.,]\d\d")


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
