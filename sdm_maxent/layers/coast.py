"""The land and sea mask, and the coasts and borders of Natural Earth.

They are simplified from Natural Earth's 1:10 million maps (public domain, naturalearthdata.com) by
examples/make_natural_earth.py. Bounds are west, south, east and north, and may run past 180.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import ceil, sqrt
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.layers.area import burn, in_cells
from sdm_maxent.layers.extent import footprint
from sdm_maxent.layers.grid import LONLAT, Grid, indices, reproject
from sdm_maxent.layers.polygons import between_longitudes, reproject_polygons

FILE = Path(__file__).with_name("natural_earth.npz")
STEP = 0.001  # degrees


def land(bounds: Sequence[float]) -> np.ndarray:
    """Polygons, cut at the bounds. Lakes count as land."""
    return _within(_shapes("land"), bounds)


def coastline(bounds: Sequence[float]) -> np.ndarray:
    """Lines, without the edges that the antimeridian and the South Pole cut into the land."""
    rings = shapely.get_parts(shapely.boundary(_near(_shapes("land"), bounds)))
    return _within(_cut(rings, _INSIDE_THE_SEAMS), bounds)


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


LAND, SEA = "land", "sea"
MARGIN_KM = 3  # how far the true coast may lie from Natural Earth's
# In a cell of up to this size, so small a share of sea is the head of an inlet, and no coast.
INLETS_UP_TO_KM, INLET = 20, 1 / 8
_STEPS = 4  # on fine grids, the margin is measured in this many blocks of cells


@dataclass(frozen=True, eq=False)
class Coast:
    """A cell is clearly on one side if no coast crosses it or comes within the margin."""

    land: np.ndarray  # polygons, in the grid's columns and rows
    lines: np.ndarray
    cell_km: float

    @property
    def margin(self) -> int:
        return round(MARGIN_KM / self.cell_km)

    def clearly_on(
        self, side: str, rows: np.ndarray, cols: np.ndarray, margin: float | None = None
    ) -> np.ndarray:
        land, lines = self._prepared
        x, y = cols + 0.5, rows + 0.5
        on = shapely.contains_xy(land, x, y) == (side == LAND)
        distance = (margin or self.margin) + sqrt(0.5)
        on[on] = ~shapely.dwithin(lines, shapely.points(x[on], y[on]), distance)
        return on

    def across(self, side: str, window: Window) -> np.ndarray:
        """The cells of a window that are clearly not on this side."""
        if not len(self.lines):  # all is on one side, so the other cannot have been meant
            return np.zeros((window.height, window.width), bool)
        if side == SEA and not self.margin and self.cell_km < INLETS_UP_TO_KM:
            parts = burn(
                self.land, Window(*np.multiply(window.flatten(), _STEPS).tolist()), 1 / _STEPS
            )
            return parts.reshape(window.height, _STEPS, -1, _STEPS).mean(axis=(1, 3)) >= 1 - INLET
        other = burn(self.land, window) != (side == LAND)
        return other & ~self._is_coastal(window) if other.any() else other

    @staticmethod
    def leave_out(values: np.ndarray, across: np.ndarray, confined: np.ndarray) -> np.ndarray:
        """Blank the cells with gaps `across` the coast, and return which they are.

        `confined` marks the layers that end at a coast of their own, which outranks this one.
        """
        known = ~np.isnan(values)
        out = across & known.any(axis=0) & ~known.all(axis=0) & ~known[confined].any(axis=0)
        np.copyto(values, np.nan, where=out)
        return out

    def _is_coastal(self, window: Window) -> np.ndarray:
        size = max(1, ceil(self.margin / _STEPS))
        steps, (rows, cols) = ceil(self.margin / size), (each // size for each in indices(window))
        top, left = rows[0] - steps, cols[0] - steps
        blocks = Window(left, top, cols[-1] + 1 + steps - left, rows[-1] + 1 + steps - top)
        near = burn(self.lines, blocks, size, all_touched=True)
        for _ in range(steps):
            near[1:-1] |= near[:-2] | near[2:]
            near[:, 1:-1] |= near[:, :-2] | near[:, 2:]
        return near[np.ix_(rows - top, cols - left)]

    @cached_property
    def _prepared(self) -> tuple[shapely.Geometry, shapely.Geometry]:
        both = shapely.MultiPolygon([*self.land]), shapely.MultiLineString([*self.lines])
        shapely.prepare(both)
        return both


@lru_cache(maxsize=4)
def coast_of(grid: Grid) -> Coast:
    """The coast on a grid that has a CRS."""
    assert grid.crs is not None
    degrees = CRS.from_string(LONLAT)
    world = Grid(degrees, Affine.scale(1, -1), 0, 0)
    left, bottom, right, top = grid.bounds if grid.is_geographic else footprint(grid, world)
    bounds = left - 1, bottom - 1, right + 1, top + 1
    shapes, lines = land(bounds), coastline(bounds)
    if len(shapes) and not grid.is_geographic:
        shapes = reproject_polygons(shapes, degrees, grid.crs)
        lines = shapely.transform(
            lines, lambda xy: np.transpose(reproject(xy[:, 0], xy[:, 1], degrees, grid.crs))
        )
        lines = lines[np.isfinite(shapely.length(lines))]
    middle = grid.height // 2 * grid.width + grid.width // 2
    return Coast(in_cells(shapes, grid), in_cells(lines, grid), sqrt(grid.cell_areas([middle])[0]))
