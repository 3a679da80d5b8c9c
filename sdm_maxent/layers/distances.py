"""True distances as straight lines through the Earth, which a k-d tree can search."""

from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS
from rasterio.transform import Affine

from sdm_maxent.layers.grid import LONLAT, Grid, apply, reproject

_EQUATORIAL_RADIUS = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3
_MEAN_DIAMETER = 2 * 6_371_008.8


def _on_earth(crs: Any) -> bool:
    return crs is not None and not _parsed(crs).is_engineering


def _parsed(crs: Any) -> CRS:
    return crs if isinstance(crs, CRS) else _from_text(getattr(crs, "wkt", crs))


_from_text = lru_cache(maxsize=16)(CRS.from_user_input)


def positions(x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
    """Earth-centred positions in metres, (n, 3). Without a CRS, map units count as metres."""
    if not _on_earth(crs):
        return np.column_stack([x, y, np.zeros(len(x))])
    longitude, latitude = np.radians(reproject(x, y, _parsed(crs).to_wkt(), LONLAT))
    normal = _EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    across = normal * np.cos(latitude)
    up = normal * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), up])


def grid_positions(grid: Grid, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return positions(*apply(grid.transform, columns, rows), grid.crs)


def cell_sides(grid: Grid, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The width and height in metres, (2, n), of the cells nearest to these places."""
    columns, rows = np.clip(columns, 0, grid.width - 1), np.clip(rows, 0, grid.height - 1)
    here = grid_positions(grid, columns, rows)
    beside = (columns + 1, rows), (columns, rows + 1)
    return np.array([np.linalg.norm(grid_positions(grid, *at) - here, axis=1) for at in beside])


def cell_metres(grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The longer side of the cell at each point, as in the middle of its row."""
    rows = np.clip(np.nan_to_num(apply(~grid.transform, x, y)[1]), 0, grid.height - 1).astype(int)
    distinct, row_of = np.unique(rows, return_inverse=True)
    return cell_sides(grid, np.full(len(distinct), grid.width // 2), distinct).max(axis=0)[row_of]


def chord(metres: float, crs: Any) -> float:
    """The straight line between two positions that are so far apart over the ground."""
    if not _on_earth(crs):
        return metres
    return float(_MEAN_DIAMETER * np.sin(min(metres / _MEAN_DIAMETER, np.pi / 2)))


def arc(chords: np.ndarray, crs: Any) -> np.ndarray:
    """The distance over the ground: within 2 m of the geodesic up to 500 km."""
    if not _on_earth(crs):
        return chords
    return _MEAN_DIAMETER * np.arcsin(np.minimum(chords / _MEAN_DIAMETER, 1))


def cell_steps(crs: Any, transform: Affine, columns: Any, rows: Any) -> np.ndarray:
    """Metres to the east and to the north, for a column and for a row, as (2, 2, ...)."""
    columns, rows = np.broadcast_arrays(np.add(columns, 0.5), np.add(rows, 0.5))
    t = transform
    if not _on_earth(crs):
        return np.multiply.outer([[t.a, t.b], [t.d, t.e]], np.ones(rows.shape))

    def at(across: float, down: float) -> np.ndarray:
        return positions(*apply(t, columns.ravel() + across, rows.ravel() + down), crs).T

    (x, y, z), steps = at(0, 0), np.array([at(0.25, 0) - at(-0.25, 0), at(0, 0.25) - at(0, -0.25)])
    lon, lat = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y) * (1 - _ECCENTRICITY_SQUARED))
    dx, dy, dz = 2 * steps.swapaxes(0, 1)
    east = np.cos(lon) * dy - np.sin(lon) * dx
    north = np.cos(lat) * dz - np.sin(lat) * (np.cos(lon) * dx + np.sin(lon) * dy)
    return np.reshape([east, north], (2, 2, *rows.shape))
