"""Land, coasts and borders, in longitude and latitude.

They are simplified from Natural Earth's 1:10 million maps (public domain, naturalearthdata.com) by
examples/make_natural_earth.py. Bounds are west, south, east and north, and may run past 180.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from sdm_maxent.rasters.areas.polygons import between_longitudes

FILE = Path(__file__).with_suffix(".npz")
STEP = 0.001  # degrees


def land(bounds: Sequence[float]) -> np.ndarray:
    """Polygons, cut at the bounds. Lakes count as land."""
    return _within(_shapes("land"), bounds)


def coastline(bounds: Sequence[float]) -> np.ndarray:
    """Lines, without the edges that the antimeridian and the South Pole cut into the land."""
    rings = shapely.get_rings(_near(_shapes("land"), bounds))
    return _within(_cut(shapely.boundary(shapely.polygons(rings)), _INSIDE_THE_SEAMS), bounds)


def borders(bounds: Sequence[float]) -> np.ndarray:
    return _within(_shapes("borders"), bounds)


_INSIDE_THE_SEAMS = -180 + STEP, -89.9, 180 - STEP, 90


def _near(shapes: np.ndarray, bounds: Sequence[float]) -> np.ndarray:
    left, bottom, right, top = shapely.bounds(shapes).T
    turns = np.array([[-360], [0], [360]])
    reaching = ((left + turns < bounds[2]) & (right + turns > bounds[0])).any(axis=0)
    return shapes[reaching & (bottom < bounds[3]) & (top > bounds[1])]


def _within(shapes: np.ndarray, bounds: Sequence[float]) -> np.ndarray:
    return _cut(between_longitudes(_near(shapes, bounds), bounds[0], bounds[2]), bounds)


def _cut(shapes: np.ndarray, bounds: Sequence[float]) -> np.ndarray:
    parts = shapely.get_parts(shapely.clip_by_rect(shapes, *bounds))
    return parts[~shapely.is_empty(parts)]


@cache
def _shapes(name: str) -> np.ndarray:
    with np.load(FILE) as arrays:
        vertices = np.ascontiguousarray(arrays[name].cumsum(axis=1).T * STEP)
        offsets = [arrays[key] for key in sorted(arrays) if key.startswith(f"{name}_")]
    kind = shapely.GeometryType.POLYGON if name == "land" else shapely.GeometryType.LINESTRING
    return shapely.from_ragged_array(kind, vertices, offsets)
