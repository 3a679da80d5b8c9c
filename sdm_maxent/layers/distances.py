"""True distances on the Earth: between points, and from each cell to the nearest feature."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pyproj
import shapely
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.area import burn, polygons_on, under
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.grid import (
    LONLAT,
    Grid,
    apply,
    nearest_turn,
    overlap,
    reproject,
    shifted,
    tile,
)
from sdm_maxent.layers.polygons import polygon_parts

_EQUATORIAL_RADIUS = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3
_MEAN_DIAMETER = 2 * 6_371_008.8


def _on_earth(crs: Any) -> bool:
    return crs is not None and not _parsed(crs).is_engineering


def _parsed(crs: Any) -> pyproj.CRS:
    return crs if isinstance(crs, pyproj.CRS) else _from_text(getattr(crs, "wkt", crs))


_from_text = lru_cache(maxsize=16)(pyproj.CRS.from_user_input)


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


# The nearest feature is searched for at the corners of blocks of these sizes in turn. A cell takes
# the nearest of its block's four, unless that could be more than _SLACK cells too far.
_STEPS, _SLACK = (16, 4), 0.7
_SPACING = 0.5  # cells between the points that stand for a line
_REGION, _KEPT_REGIONS = 2048, 24  # the side in cells of what shares a search tree
_STRIP_CELLS = 2**19
_CORNERS = (0, 0), (1, 0), (0, 1), (1, 1)
_EARTH = 6.371e6

_building = threading.Lock()


@dataclass(frozen=True, eq=False)
class Proximity:
    grid: Grid
    points: np.ndarray  # Earth-centred, (n, 3)
    joined: np.ndarray  # whether a line runs from each point to the next
    # For a window: 0 in a feature, NaN in a gap of the mask, and elsewhere 1.
    factor: Callable[[Window], np.ndarray] | None = None
    _trees: dict[tuple[int, int], "_Search"] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Proximity, (self.grid, self.points, self.joined, self.factor)

    @classmethod
    def to_shapes(cls, shapes: np.ndarray, crs: CRS | None, grid: Grid, origin: str) -> "Proximity":
        shapes = shapely.get_parts(shapely.get_parts(shapely.force_2d(shapes)))
        is_polygon = shapely.get_dimensions(shapes) == 2
        lines = np.concatenate([shapes[~is_polygon], shapely.get_rings(shapes[is_polygon])])
        xy, line = shapely.get_coordinates(lines, return_index=True)
        joined = np.append(line[1:] == line[:-1], False)[: len(xy)]
        # An edge is straight in its own CRS, so a long one is cut up before it leaves that.
        steps, metres = np.diff(xy, axis=0, append=xy[-1:]), crs.units_factor[1] if crs else 1
        if crs and crs.is_geographic:
            is_torn = (np.abs(steps[:, 0]) > 180) & (np.abs(steps[:, 0]) < 359.99)
            steps[is_torn, 0], metres = nearest_turn(steps[is_torn, 0], 0), metres * _EARTH
        longest = np.sqrt(0.4 * _EARTH * _cell_size(grid)) / metres
        xy, of = _divided(xy, steps, np.hypot(*steps.T) * joined / longest)
        points = positions(xy[:, 0], xy[:, 1], crs)
        is_placed = ~np.isnan(points).any(axis=1)
        if not is_placed.any():
            raise InputError(f"{origin} has no feature with a place. Check it and its CRS.")
        factor = None
        if len(polygons := polygon_parts(shapes[is_polygon])):
            factor = partial(_outside, shapely.STRtree(polygons_on(polygons, crs, grid)[0]))
        joined = joined[of] & np.append(is_placed[1:], False)
        return cls(grid, points[is_placed], joined[is_placed], factor)

    @classmethod
    def to_mask(cls, mask: Band, grid: Grid) -> "Proximity":
        """To the centres of the cells that are not 0. A mask with no 0 marks its rest by gaps."""
        edges, has_zeros = [], False
        for window in tile(*mask.shape, 512, 4096):
            left, top, width, height = window.flatten()
            values = mask.read(Window(left - 1, top - 1, width + 2, height + 2))
            is_set, has_zeros = np.abs(values) > 0, has_zeros or bool((values == 0).any())
            inner = is_set[:-2, 1:-1] & is_set[2:, 1:-1] & is_set[1:-1, :-2] & is_set[1:-1, 2:]
            rows, cols = np.nonzero(is_set[1:-1, 1:-1] & ~inner)
            x, y = apply(mask.read_transform, cols + left + 0.5, rows + top + 0.5)
            edges.append(positions(x, y, mask.crs))
        mask.close()
        points = np.concatenate(edges)
        if not len(points := points[~np.isnan(points).any(axis=1)]):
            raise InputError(
                f"{mask.origin} holds only 0 and gaps, so nothing has a distance to it."
            )
        factor = partial(_unset, Alignment.between(mask, grid), has_zeros)
        return cls(grid, points, np.zeros(len(points), bool), factor)

    def __call__(self, window: Window) -> np.ndarray:
        left, top, width, height = window.flatten()
        out = np.empty((1, height, width), np.float32)
        for i in range(top // _REGION, (top + height - 1) // _REGION + 1):
            for j in range(left // _REGION, (left + width - 1) // _REGION + 1):
                region = Window(j * _REGION - left, i * _REGION - top, _REGION, _REGION)
                found, tree = overlap(region, height, width), self._tree(i, j)
                assert found
                rows = max(1, _STRIP_CELLS // found[0].width // _STEPS[0]) * _STEPS[0]
                for strip in tile(found[0].height, found[0].width, rows, _REGION):
                    strip = shifted(strip, found[0])
                    out[0][strip.toslices()] = self._chords(shifted(strip, window), tree)
        out = arc(out, self.grid.crs)
        return out if self.factor is None else out * self.factor(window)

    @cached_property
    def _cell(self) -> float:
        return _cell_size(self.grid)

    def _chords(self, window: Window, search: "_Search") -> np.ndarray:
        """Straight distances."""
        left, top, width, height = window.flatten()
        row, col = top % _STEPS[0], left % _STEPS[0]
        shape = [-(-size // _STEPS[0]) * _STEPS[0] for size in (row + height, col + width)]
        chords = np.zeros(shape, np.float32)
        wanted = chords[row : row + height, col : col + width]
        wanted.fill(np.nan)
        for step in _STEPS:
            blocks = chords.reshape(shape[0] // step, step, -1, step)
            is_open = np.isnan(blocks.max(axis=1)).any(axis=-1)
            i, j = np.nonzero(is_open)
            is_corner = np.zeros(np.add(is_open.shape, 1), bool)
            for u, v in _CORNERS:
                is_corner[i + v, j + u] = True
            rows, cols = np.nonzero(is_corner)
            places = self._places(rows * step + top - row, cols * step + left - col)
            number = np.cumsum(is_corner).reshape(is_corner.shape) - 1
            corners = np.array([number[i + v, j + u] for u, v in _CORNERS])
            found = self._in_blocks(
                places.T[:, corners], search.nearest(places).T[:, corners], step
            )
            known = blocks[i, :, j]
            blocks[i, :, j] = np.where(np.isnan(known), found.transpose(2, 0, 1), known)
        i, j = np.nonzero(np.isnan(wanted))
        places = self._places(i + top, j + left)
        way = (search.nearest(places) - places).T
        wanted[i, j] = np.sqrt(_dot(way, way))
        return wanted

    def _places(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return grid_positions(self.grid, cols + 0.5, rows + 0.5)

    def _in_blocks(self, corners: np.ndarray, nearest: np.ndarray, step: int) -> np.ndarray:
        """The distances that are sure, as (row, column, block), from arrays (3, corner, block).

        Less the square of the way into its block, a cell's squared distance is the lowest of some
        planes. So the corners' planes bound it from above, and their blend from below.
        """
        _, across, down, last = (corners - corners[:, :1]).astype(np.float32).swapaxes(0, 1)
        ways = (nearest - corners[:, :1]).astype(np.float32).swapaxes(0, 1)
        x = np.arange(step, dtype=np.float32)[:, None] / step
        y = x[:, None]
        planes, ends = [], []
        for (u, v), way in zip(_CORNERS, ways, strict=True):
            level, per_x, per_y = _dot(way, way), 2 * _dot(way, across), 2 * _dot(way, down)
            planes.append((level - per_x * x) - per_y * y)
            ends.append(level - per_x * u - per_y * v)
        into = (_dot(across, across) * x + 2 * _dot(across, down) * y) * x + _dot(down, down) * y**2
        most = np.minimum(np.minimum(*planes[:2]), np.minimum(*planes[2:])) + into
        upper, lower = ends[0] + (ends[1] - ends[0]) * x, ends[2] + (ends[3] - ends[2]) * x
        least = upper + (lower - upper) * y + into
        most, least = np.sqrt(np.maximum(most, 0)), np.sqrt(np.maximum(least, 0))
        # The block must be nearly a flat parallelogram.
        twist = last - across - down
        bend = np.maximum(np.sqrt(_dot(twist, twist)), _dot(last, last) / (8 * _EARTH))
        return np.where(
            (most - least < _SLACK * self._cell) & (bend < 0.05 * self._cell), most, np.nan
        )

    def _tree(self, i: int, j: int) -> "_Search":
        with _building:
            if (tree := self._trees.pop((i, j), None)) is None:
                tree = self._search_near(i, j)
            self._trees[i, j] = tree
            if len(self._trees) > _KEPT_REGIONS:
                del self._trees[next(iter(self._trees))]
        return tree

    def _search_near(self, i: int, j: int) -> "_Search":
        """Among points along all that may be nearest to a cell of a region."""
        rows, cols = (
            np.linspace(k * _REGION, min((k + 1) * _REGION, size), 17)
            for k, size in zip((i, j), self.grid.shape, strict=True)
        )
        mesh = grid_positions(self.grid, *(each.ravel() for each in np.meshgrid(cols, rows)))
        if not len(mesh := mesh[~np.isnan(mesh).any(axis=1)]):
            return _Search(self.points, np.eye(3))
        middle = mesh.mean(axis=0)
        radius = 1.2 * np.linalg.norm(mesh - middle, axis=1).max() + 2 * _STEPS[0] * self._cell
        away = np.linalg.norm(self.points - middle, axis=1)
        near = np.flatnonzero(away - self._lengths <= away.min() + 2 * radius)
        starts, ends = self.points[near], self.points[near + self.joined[near]]
        beyond = np.maximum(away[near] - self._lengths[near] - radius, 0)
        # Far lines need fewer points.
        spacing = np.maximum(_SPACING * self._cell, np.sqrt(0.5 * beyond * self._cell))
        points, _ = _divided(starts, ends - starts, self._lengths[near] / spacing)
        return _Search(points, np.linalg.eigh((mesh - middle).T @ (mesh - middle))[1].T)

    @cached_property
    def _lengths(self) -> np.ndarray:
        steps = np.diff(self.points, axis=0, append=self.points[-1:])
        return np.linalg.norm(steps, axis=1) * self.joined


class _Search:
    """A k-d tree. It is much quicker along `axes` that lie in the plane of the ground."""

    def __init__(self, points: np.ndarray, axes: np.ndarray) -> None:
        self.points, self.axes = points, axes
        from scipy.spatial import KDTree  # slow to import, and few runs need it

        self.tree = KDTree(self._turned(points), 64, compact_nodes=False, balanced_tree=False)

    def nearest(self, places: np.ndarray) -> np.ndarray:
        is_placed = ~np.isnan(places[:, 0])
        found = np.full(places.shape, np.nan)
        found[is_placed] = self.points[self.tree.query(self._turned(places[is_placed]))[1]]
        return found

    def _turned(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([_dot(axis, points.T) for axis in self.axes])


def _outside(polygons: shapely.STRtree, window: Window) -> np.ndarray:
    return ~burn(polygons.geometries[under(polygons, window)], window)


def _unset(alignment: Alignment, has_zeros: bool, window: Window) -> np.ndarray:
    values = np.empty((window.height, window.width), alignment.source.dtype)
    alignment.read([alignment.source], window, [values])
    return np.where(np.isnan(values), np.float32(np.nan if has_zeros else 1), values == 0)


def _cell_size(grid: Grid) -> float:
    sides = cell_sides(grid, np.array([grid.width // 2]), np.array([grid.height // 2]))
    return float(np.nan_to_num(sides.min(), nan=grid.transform.a))


def _divided(starts: np.ndarray, steps: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The points that cut each step into at least so many parts, and the step of each."""
    counts = np.maximum(np.ceil(np.nan_to_num(parts, posinf=0)), 1).astype(np.int64)
    of = np.repeat(np.arange(len(starts)), counts)
    along = (np.arange(len(of)) - (np.cumsum(counts) - counts)[of]) / counts[of]
    return starts[of] + np.nan_to_num(steps)[of] * along[:, None], of


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
