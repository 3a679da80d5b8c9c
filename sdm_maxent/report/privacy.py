"""How little of the records' places a page or figure gives away.

Reports are sent round and published, and collectors read them too. Whatever is shown must be the
same wherever each record lies within its square of 0.1 degrees.
"""

import re

import numpy as np
import pandas as pd
from pyproj import Geod
from rasterio.windows import Window

from sdm_maxent.rasters.grid import LONLAT, Grid, nearest_turn, overlap, reproject
from sdm_maxent.sampling.distances import chord, positions

SQUARE = 0.1  # degrees
SQUARE_RADIUS_KM = 8  # from a square's centre to its corners, at most
FEWEST_SQUARES = 3  # across a map that shows them
BANDS = 5  # of suitability
_TWO_COORDINATES = re.compile(r"\d[.,]\d\d.*\d[.,]\d\d")


def squares(points: np.ndarray, grid: Grid) -> np.ndarray:
    """The centres of the squares that hold the points, each once. Both are (x, y) on the grid."""
    if grid.crs is None:
        return np.empty((2, 0))
    lon, lat = reproject(points[0], points[1], grid.crs, LONLAT)
    corners = np.unique(np.floor(np.array([nearest_turn(lon, 0), lat]) / SQUARE), axis=1)
    lon, lat = (corners + 0.5) * SQUARE
    return _on_grid(lon, lat, grid)


def within_buffer(centres: np.ndarray, km: float, grid: Grid) -> Window | None:
    """The window round what `beyond_buffer` leaves, or None if it leaves nothing."""
    if not centres.size or _sure_metres(km) <= 0:
        return None
    lon, lat = reproject(centres[0], centres[1], grid.crs, LONLAT)
    lon, lat, bearing = np.broadcast_arrays(lon[:, None], lat[:, None], np.arange(0, 360, 15))
    lon, lat, _ = Geod(ellps="WGS84").fwd(lon, lat, bearing, np.full(lon.shape, _sure_metres(km)))
    x, y = _on_grid(lon.ravel(), lat.ravel(), grid)
    t = grid.transform
    cells = np.array([(x - t.c) / t.a, (y - t.f) / t.e])
    (left, top), (right, bottom) = np.ceil(np.nanmin(cells, 1)), np.floor(np.nanmax(cells, 1))
    found = overlap(Window(left, top, right - left, bottom - top), *grid.shape)
    return found and found[0]


def beyond_buffer(centres: np.ndarray, km: float, grid: Grid) -> np.ndarray:
    """The cells to hide of a study area that is made of circles round the records.

    Each arc of its edge points to a record. So only those cells are shown that would be inside it
    wherever the records lay in their squares.
    """
    from scipy.spatial import KDTree

    cells = positions(*grid.centres(np.arange(grid.width * grid.height)), grid.crs)
    distances, _ = KDTree(positions(centres[0], centres[1], grid.crs)).query(
        np.nan_to_num(cells), distance_upper_bound=chord(_sure_metres(km), grid.crs)
    )
    return np.isinf(distances).reshape(grid.shape)


def suitability_bands(values: pd.Series) -> pd.Series:
    """Such as "0.2 to 0.4". An exact value would single out its cell on the map beside it."""
    names = {band: f"{band / BANDS:.1f} to {(band + 1) / BANDS:.1f}" for band in range(BANDS)}
    return (values * BANDS // 1).clip(upper=BANDS - 1).map(names)


def without_coordinates(identifiers: pd.Series) -> pd.Series:
    """Some identifiers are made of the record's coordinates."""
    return identifiers.mask(identifiers.str.contains(_TWO_COORDINATES), "(holds coordinates)")


def _sure_metres(km: float) -> float:
    return 1000 * (0.99 * km - SQUARE_RADIUS_KM)  # the circles are polygons, a little smaller


def _on_grid(lon: np.ndarray, lat: np.ndarray, grid: Grid) -> np.ndarray:
    x, y = reproject(lon, lat, LONLAT, grid.crs)
    if grid.is_geographic:
        x = nearest_turn(x, (grid.bounds.left + grid.bounds.right) / 2)
    return np.array([x, y])
