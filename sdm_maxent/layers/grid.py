"""The grid of cells that all layers and maps share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rasterio.coords import BoundingBox
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

LONLAT = "EPSG:4326"

# The WGS 84 ellipsoid. Others differ from it by under 0.01% in area.
_RADIUS_KM = 6378.137
_ECCENTRICITY = 0.0818191908426215

_AREA_NODES = 256


@dataclass(frozen=True)
class Grid:
    """A north-up grid. A cell is known by its flat index, `row * width + col`."""

    crs: CRS | None = field(hash=False)  # equal CRSs can be spelt, and so hashed, differently
    transform: Affine
    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bounds(self) -> BoundingBox:
        t = self.transform
        return BoundingBox(t.c, t.f + t.e * self.height, t.c + t.a * self.width, t.f)

    @property
    def is_geographic(self) -> bool:
        return self.crs is not None and self.crs.is_geographic

    @property
    def has_unit(self) -> bool:
        """Whether areas are in km2. With no CRS, they are counts of cells."""
        return self.crs is not None

    @property
    def fits_degrees(self) -> bool:
        """Whether the coordinates could be longitudes and latitudes."""
        left, bottom, right, top = self.bounds
        # Global grids often centre their outer cells on the poles and on the seam.
        dx, dy = self.transform.a, -self.transform.e
        return (
            max(abs(left), abs(right)) <= 360 + dx
            and right - left <= 360 + 1.01 * dx
            and max(abs(bottom), abs(top)) <= 90 + 0.51 * dy
            and max(dx, dy) <= 30
        )

    def crop(self, window: Window) -> "Grid":
        """The same cells over a window, which may reach beyond the grid."""
        t = self.transform
        origin = Affine(t.a, 0, t.c + t.a * window.col_off, 0, t.e, t.f + t.e * window.row_off)
        return Grid(self.crs, origin, int(window.width), int(window.height))

    def cells_at(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The cell under each point, or -1 off the grid."""
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        t = self.transform
        with np.errstate(invalid="ignore", over="ignore"):
            col, row = _index(x, t.c, t.a), _index(y, t.f, t.e)
            for turn in (-360, 360) if self.is_geographic else ():
                off_grid = ((col < 0) | (col >= self.width)) & (np.abs(x) <= 360)
                col = np.where(off_grid, _index(x + turn, t.c, t.a), col)
            inside = (col >= 0) & (col < self.width) & (row >= 0) & (row < self.height)
            return np.where(inside, row * self.width + col, -1).astype(np.int64)

    def centres(self, cells: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        rows, cols = np.divmod(np.asarray(cells, np.int64), self.width)
        return apply(self.transform, cols + 0.5, rows + 0.5)

    def lonlat(self, cells: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Cell centres in degrees, with longitudes in -180..180.

        With no CRS, metres are laid out around 0, 0, where distances keep their length.
        """
        x, y = self.centres(cells)
        if self.crs is None:
            left, bottom, right, top = self.bounds
            x, y = x - (left + right) / 2, y - (bottom + top) / 2
            return reproject(x, y, "+proj=aeqd +datum=WGS84", LONLAT)
        lon, lat = reproject(x, y, self.crs, LONLAT)
        return nearest_turn(lon, 0), lat

    def cell_areas(self, cells: ArrayLike) -> np.ndarray:
        """True areas in km2, or 1 for each cell of a grid that has no unit."""
        return self._areas(*np.divmod(np.asarray(cells, np.int64), self.width))

    def window_areas(self, window: Window) -> np.ndarray:
        """True areas in km2, as an array that broadcasts to the window."""
        rows, cols = indices(window)
        if self.crs is None or self.is_geographic:
            return self._areas(rows, np.zeros_like(rows))[:, None]
        return interpolate_mesh(self._node_areas, *self._among_nodes(rows, cols))

    def _areas(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        t = self.transform
        if self.crs is None:
            return np.ones(rows.shape)
        if self.is_geographic:
            radians = self.crs.units_factor[1]
            north, south = (t.f + t.e * rows) * radians, (t.f + t.e * (rows + 1)) * radians
            return (_zone_area(north) - _zone_area(south)) * t.a * radians
        table = self._node_areas
        rows, cols = self._among_nodes(rows, cols)
        (i, down), (j, across) = _split(rows, table.shape[0]), _split(cols, table.shape[1])
        west = lerp(table[i, j], table[i + 1, j], down)
        return lerp(west, lerp(table[i, j + 1], table[i + 1, j + 1], down), across)

    @property
    def _node_steps(self) -> tuple[int, int]:
        return -(-self.height // _AREA_NODES), -(-self.width // _AREA_NODES)

    def _among_nodes(self, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rows / self._node_steps[0], cols / self._node_steps[1]

    @cached_property
    def _node_areas(self) -> np.ndarray:
        """The areas of every so many cells of a projected grid; they vary smoothly in between."""
        assert self.crs is not None
        rows, cols = (
            np.arange(0, size + step, step) + 0.5
            for size, step in zip(self.shape, self._node_steps, strict=True)
        )
        x, y = apply(self.transform, *np.meshgrid(cols, rows))
        return _ground_scale(self.crs, x, y) * abs(self.transform.a * self.transform.e)


def indices(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers and column numbers of a window."""
    top, left = int(window.row_off), int(window.col_off)
    return np.arange(top, top + int(window.height)), np.arange(left, left + int(window.width))


def overlap(window: Window, height: int, width: int) -> tuple[Window, tuple[slice, slice]] | None:
    """The part of a window that is on a raster, and where that part lies within the window."""
    top, left = max(window.row_off, 0), max(window.col_off, 0)
    bottom = min(window.row_off + window.height, height)
    right = min(window.col_off + window.width, width)
    if top >= bottom or left >= right:
        return None
    rows = slice(top - window.row_off, bottom - window.row_off)
    cols = slice(left - window.col_off, right - window.col_off)
    return Window(left, top, right - left, bottom - top), (rows, cols)


def shifted(window: Window, origin: Window) -> Window:
    """A window within `origin`, among the cells that `origin` is itself a window of."""
    left, top, width, height = window.flatten()
    return Window(left + origin.col_off, top + origin.row_off, width, height)


def tile(height: int, width: int, rows: int, cols: int) -> list[Window]:
    """Windows of at most `rows` by `cols` that cover a raster, in row-major order."""
    return [
        Window(left, top, min(cols, width - left), min(rows, height - top))
        for top in range(0, height, rows)
        for left in range(0, width, cols)
    ]


def apply(t: Affine, x: Any, y: Any) -> tuple[Any, Any]:
    """Transform points. Without rotation, a row of x and a column of y keep their shapes."""
    if t.b == t.d == 0:
        return t.c + t.a * x, t.f + t.e * y
    return t.c + t.a * x + t.b * y, t.f + t.d * x + t.e * y


def nearest_turn(lon: Any, centre: float) -> Any:
    """The same longitudes, within 180 degrees of `centre`."""
    return lon - 360 * np.floor((lon - centre + 180) / 360)


def usable_crs(crs: CRS | None) -> CRS | None:
    """The CRS, unless it is a placeholder that ties nothing to the Earth."""
    return crs if crs and (crs.is_geographic or crs.is_projected) else None


def same_crs(first: CRS | None, second: CRS | None) -> bool:
    """Whether coordinates mean the same in both, however a file spells them."""
    if first is None or second is None:
        return first is second
    return first.wkt == second.wkt or _equivalent(first.wkt, second.wkt)


def reproject(x: Any, y: Any, source: CRS | str, target: CRS | str) -> tuple[Any, Any]:
    """Points in another CRS; NaN where they have no place in it."""
    transformer = _transformer(getattr(source, "wkt", source), getattr(target, "wkt", target))
    x, y = np.broadcast_arrays(x, y)
    # pyproj takes an array of one for a scalar, which NumPy deprecates.
    points = (x.item(), y.item()) if x.size == 1 else (x, y)
    moved = np.reshape(transformer.transform(*points), (2, *x.shape))
    new_x, new_y = np.where(np.isfinite(moved), moved, np.nan)
    return new_x, new_y


def lerp(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    return start + (end - start) * share


def interpolate_mesh(table: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Bilinear values of a table at every pairing of fractional rows and columns."""
    (i, down), (j, across) = _split(rows, table.shape[0]), _split(cols, table.shape[1])
    by_row = lerp(table[i], table[i + 1], down[:, None])
    return lerp(by_row.take(j, axis=1), by_row.take(j + 1, axis=1), across)


def _split(positions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    whole = np.clip(np.floor(positions), 0, size - 2).astype(np.intp)
    return whole, positions - whole


def _index(coordinate: np.ndarray, origin: float, step: float) -> np.ndarray:
    # GDAL's own arithmetic (GDALInvGeoTransform), so that rounding on an edge goes the same way.
    return np.floor(-origin / step + 1 / step * coordinate)


def _zone_area(latitude: np.ndarray) -> np.ndarray:
    """Km2 between the equator and a latitude, for one radian of longitude."""
    e = _ECCENTRICITY
    sine = np.sin(np.clip(latitude, -np.pi / 2, np.pi / 2))
    integral = sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e
    return _RADIUS_KM**2 * (1 - e**2) / 2 * integral


def _ground_scale(crs: CRS, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Km2 on the ground for one square unit of a projection, at a mesh of points."""
    import pyproj

    geodetic = pyproj.CRS(crs.wkt).geodetic_crs
    assert geodetic is not None
    radians = geodetic.axis_info[0].unit_conversion_factor

    def in_space(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        # Three dimensions have no seam at the poles or the antimeridian.
        lon, lat = np.multiply(reproject(x, y, crs, geodetic.to_wkt()), radians)
        normal = _RADIUS_KM / np.sqrt(1 - (_ECCENTRICITY * np.sin(lat)) ** 2)
        ring, up = normal * np.cos(lat), normal * (1 - _ECCENTRICITY**2) * np.sin(lat)
        return np.stack([ring * np.cos(lon), ring * np.sin(lon), up], axis=-1)

    step = 50 / crs.units_factor[1]
    here = in_space(x, y)
    patch = np.cross(in_space(x + step, y) - here, in_space(x, y + step) - here)
    scale = np.linalg.norm(patch, axis=-1) / step**2
    off_the_earth = np.isnan(scale)
    if off_the_earth.any():  # the corners of a world map
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(off_the_earth, return_distances=False, return_indices=True)
        scale = scale[tuple(nearest)]
    return scale


@lru_cache(maxsize=64)
def _equivalent(first: str, second: str) -> bool:
    import pyproj

    return pyproj.CRS(first).equals(second, ignore_axis_order=True)


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Any:
    import pyproj

    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def blocks_under(
    window: Window, shape: tuple[int, int], side: int | tuple[int, int]
) -> Iterator[tuple[Window, tuple[slice, ...], tuple[slice, ...]]]:
    """Each block of a grid that a window meets, and their shared cells in both."""
    (top, bottom), (left, right) = window.toranges()
    height, width = side if isinstance(side, tuple) else (side, side)
    for row in range(max(top, 0) // height * height, min(bottom, shape[0]), height):
        for col in range(max(left, 0) // width * width, min(right, shape[1]), width):
            block = Window(col, row, min(width, shape[1] - col), min(height, shape[0] - row))
            moved = Window(left - col, top - row, window.width, window.height)
            if found := overlap(moved, block.height, block.width):
                yield block, found[0].toslices(), found[1]
