"""Focal layers, made from the cells around each cell: terrain, and the shares of classes."""

from dataclasses import dataclass, field
from functools import cached_property
from math import ceil

import numpy as np
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.distances import cell_steps
from sdm_maxent.layers.grid import Grid, indices, overlap, tile

PARTS = ("slope", "northness", "eastness", "position")
ANGLE_PARTS = ("northness", "eastness")

_METRES = {"ft": 0.3048, "feet": 0.3048, "foot": 0.3048, "us survey foot": 0.3048, "km": 1000.0}
_STRIP_CELLS = 2**16  # so that the work stays in the processor's cache
# A cell's sides are exact at every so many cells, up to this far apart, and interpolated between.
_NODE_METRES, _NODE_CELLS = 100_000, 64


@dataclass(frozen=True, eq=False)
class Terrain:
    """Horn's (1981) gradient, as gdaldem has it, but over true distances and up to any edge."""

    source: Band

    def __call__(self, window: Window) -> np.ndarray:
        left, top, width, height = window.flatten()
        padded = self.source.read(Window(left - 1, top - 1, width + 2, height + 2))
        padded *= _METRES.get(self.source.unit.lower(), 1)
        out = np.empty((len(PARTS), height, width), np.float32)
        per_metre = self._per_metre(window)
        step = max(1, _STRIP_CELLS // width)
        for start in range(0, height, step):
            z, rows = padded[start : start + step + 2], slice(start, start + step)
            across, down = _gradient(z), _gradient(z.T).T
            a, b, c, d = per_metre.over(rows)
            east, north = a * across + b * down, c * across + d * down
            steepness = np.sqrt(east * east + north * north)
            np.multiply(np.arctan(steepness), 180 / np.pi, out=out[0, rows])
            downhill = -1 / np.maximum(steepness, 1e-30)
            np.multiply(north, downhill, out=out[1, rows])
            np.multiply(east, downhill, out=out[2, rows])
            out[3, rows] = _position(z)
        return out

    @cached_property
    def _node_step(self) -> int:
        row, col = np.array(self.source.shape) // 2
        size = np.abs(cell_steps(self.source.crs, self.source.read_transform, col, row)).max()
        return 2 ** int(np.log2(np.fmin(np.fmax(_NODE_METRES / size, 1), _NODE_CELLS)))

    def _per_metre(self, window: Window) -> "_Mesh":
        """Columns and rows for a metre to the east, and for a metre to the north."""
        band, step = self.source, self._node_step
        rows, cols = indices(window)
        if band.is_upright and band.grid.is_geographic:  # the same along a row
            step, cols = 1, cols[:1] * 0
        nodes = [np.arange(at[0] // step, at[-1] // step + 2) * step for at in (rows, cols)]
        last = np.minimum(nodes[0], band.shape[0] - 1) if step == 1 else nodes[0]
        (ec, er), (nc, nr) = cell_steps(band.crs, band.read_transform, nodes[1], last[:, None])
        with np.errstate(invalid="ignore", divide="ignore"):
            table = np.array([nr, -nc, -er, ec]) / (ec * nr - er * nc)
        return _Mesh(table.astype(np.float32), rows - nodes[0][0], cols - nodes[1][0], step)


@dataclass(frozen=True)
class _Mesh:
    """Tables with a value at every `step` cells, to interpolate at some rows and columns."""

    tables: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    step: int

    def over(self, strip: slice) -> np.ndarray:
        i, down = np.divmod(self.rows[strip], self.step)
        above, below = self.tables[:, i], self.tables[:, i + 1]
        by_row = above + (below - above) * (down / self.step).astype(np.float32)[:, None]
        across = np.arange(self.step, dtype=np.float32) / self.step
        values = np.diff(by_row)[..., None] * across
        values += by_row[..., :-1, None]
        return values.reshape(*by_row.shape[:2], -1)[..., self.cols[0] : self.cols[-1] + 1]


def _gradient(z: np.ndarray) -> np.ndarray:
    """The rise for a column, within a rim of one cell. Beside gaps, the steps that are known."""
    steps = np.diff(z, axis=1).astype(np.float32, copy=False)
    pairs = steps[:, 1:] + steps[:, :-1]
    rise = (pairs[:-2] + pairs[2:] + 2 * pairs[1:-1]) / 8
    rows, cols = _rim(rise, z)
    near = np.array([steps[rows + i, cols + j] for i in range(3) for j in range(2)])
    weights = ~np.isnan(near) * np.array([[1], [1], [2], [2], [1], [1]], np.float32)
    rise[rows, cols] = sum(np.nan_to_num(near) * weights) / np.maximum(sum(weights), 1)
    return rise


def _position(z: np.ndarray) -> np.ndarray:
    """The height above the neighbours, in opposite pairs so that a slope's end is no ridge."""
    centre, (height, width) = z[1:-1, 1:-1], np.subtract(z.shape, 2)
    bulges = [
        (centre - z[i : i + height, j : j + width])
        + (centre - z[2 - i : 2 - i + height, 2 - j : 2 - j + width])
        for i, j in ((0, 0), (0, 1), (0, 2), (1, 0))
    ]
    position = (bulges[0] + bulges[1] + bulges[2] + bulges[3]) / 8
    rim = _rim(position, z)
    near = np.array([bulge[rim] for bulge in bulges])
    position[rim] = sum(np.nan_to_num(near)) / np.maximum(2 * sum(~np.isnan(near)), 1)
    return position


def _rim(values: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
    """The cells that have a height, but no value for want of a neighbour."""
    lacking = np.isnan(values)
    if not lacking.any():
        return np.empty(0, int), np.empty(0, int)
    return np.nonzero(lacking & ~np.isnan(z[1:-1, 1:-1]))


@dataclass(frozen=True, eq=False)
class Direction:
    """Northness and eastness from degrees clockwise of north. A negative one is flat ground."""

    source: Band

    def __call__(self, window: Window) -> np.ndarray:
        degrees = self.source.read(window)
        radians = np.radians(degrees, dtype=np.float32)
        return np.array([np.cos(radians), np.sin(radians)]) * ~(degrees < 0)


MOST_CELLS = 1000  # in a radius
_FEWEST_BLOCKS = 8  # in a radius, so that it is round
_SOURCE_CELLS = 2**20  # held at once
# One circle's shape serves a patch of up to this many rows and columns, and this many metres.
_PATCH, _PATCH_METRES = (128, 512), 100_000


@dataclass(frozen=True, eq=False)
class Shares:
    """Counts the classes in blocks of the source's cells, as large as the grid and radius allow."""

    source: Band
    codes: tuple[float, ...]  # a last share is that of all other codes
    metres: float
    block: tuple[int, int]
    start: tuple[int, int]  # the source's cell at which block 0, 0 starts
    _circles: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    @classmethod
    def for_grid(
        cls, source: Band, codes: tuple[float, ...], metres: float, grid: Grid
    ) -> "Shares":
        alignment = Alignment.between(source, grid)
        block = list(alignment.block)
        for axis, side in enumerate(_sides(source.crs, source.read_transform, source.shape)):
            most = max(1, metres / side / _FEWEST_BLOCKS) if metres else block[axis]
            whole = block[axis]
            block[axis] = max(n for n in range(1, whole + 1) if n <= most and whole % n == 0)
            if metres / side / block[axis] > MOST_CELLS:
                raise InputError(
                    f"A radius of {metres:,.0f} m is over {MOST_CELLS:,} cells of {source.label}. "
                    "Give a smaller one, or map on a coarser grid."
                )
        rows, cols = (-(-first % size) for first, size in zip(alignment.start, block, strict=True))
        return cls(source, codes, metres, (block[0], block[1]), (rows, cols))

    @cached_property
    def transform(self) -> Affine:
        t, (rows, cols), (top, left) = self.source.read_transform, self.block, self.start
        x, y = t.c + t.a * left + t.b * top, t.f + t.d * left + t.e * top
        return Affine(t.a * cols, t.b * rows, x, t.d * cols, t.e * rows, y)

    @cached_property
    def shape(self) -> tuple[int, int]:
        height, width = (-((self.start[i] - self.source.shape[i]) // self.block[i]) for i in (0, 1))
        return height, width

    def __call__(self, window: Window) -> np.ndarray:
        if self.metres:
            counts, own = self._in_circles(window)
        else:
            counts = self._counts(window)
            own = counts[-1]
        known = counts[-1].astype(np.float32)
        known[own < self.block[0] * self.block[1] / 2] = np.nan  # as for any finer layer
        counts[-1] -= counts[:-1].sum(axis=0, dtype=counts.dtype)
        return np.divide(counts, known, dtype=np.float32)

    def _counts(self, window: Window) -> np.ndarray:
        """For each block, the cells of each code and, last, all the known cells."""
        (rows, cols), (top, left) = self.block, self.start
        dtype = np.min_scalar_type(rows * cols)
        counts = np.empty((len(self.codes) + 1, window.height, window.width), dtype)
        at_once = max(1, _SOURCE_CELLS // (rows * cols))
        for part in tile(window.height, window.width, max(1, at_once // window.width), at_once):
            col, row, width, height = part.flatten()
            corner = left + (window.col_off + col) * cols, top + (window.row_off + row) * rows
            values = self.source.read(Window(*corner, width * cols, height * rows))
            for out, code in zip(counts, (*self.codes, values), strict=True):
                by_row = (values == code).view(np.uint8).reshape(height, rows, -1).sum(1, dtype)
                out[part.toslices()] = sum(by_row[:, i::cols] for i in range(cols))
        return counts

    def _in_circles(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The counts in the blocks whose centres are within the radius, and each one's own."""
        left, top, width, height = window.flatten()
        rows, cols = self._patch
        patches = [
            (Window(j * cols - left, i * rows - top, cols, rows), self._circle(i, j))
            for i in range(top // rows, (top + height - 1) // rows + 1)
            for j in range(left // cols, (left + width - 1) // cols + 1)
        ]
        down, across = (
            max(int(np.abs(circle[:, part]).max()) for _, circle in patches)
            for part in (0, slice(1, 3))
        )
        counts = self._counts(
            Window(left - across, top - down, width + 2 * across, height + 2 * down)
        )
        # Sums may wrap around, since their differences do not.
        most = (2 * down + 1) * (2 * across + 1) * self.block[0] * self.block[1]
        totals = np.zeros((len(counts), height, width), np.min_scalar_type(most))
        sums = np.zeros((counts.shape[1], counts.shape[2] + 1), totals.dtype)
        for count, total in zip(counts, totals, strict=True):
            np.cumsum(count, axis=1, dtype=sums.dtype, out=sums[:, 1:])
            for patch, circle in patches:
                found = overlap(patch, height, width)
                assert found
                x, y, w, h = found[0].flatten()
                part = np.zeros((h, w), sums.dtype)
                spans = np.add(circle, (y + down, x + across, x + across + 1))
                for row, first, last in spans.tolist():
                    part += sums[row : row + h, last : last + w]
                    part -= sums[row : row + h, first : first + w]
                total[y : y + h, x : x + w] = part
        return totals, counts[-1, down : down + height, across : across + width]

    @cached_property
    def _patch(self) -> tuple[int, int]:
        sides = _sides(self.source.crs, self.transform, self.shape)
        rows, cols = np.clip(_PATCH_METRES // sides, 1, _PATCH).astype(int).tolist()
        is_lonlat = self.source.is_upright and self.source.grid.is_geographic
        return rows, 8 * _PATCH[1] if is_lonlat else cols

    def _circle(self, i: int, j: int) -> np.ndarray:
        """For each row of a patch's circle: its offset, and those of its first and last columns."""
        if (i, j) not in self._circles:
            middle = np.multiply((i + 0.5, j + 0.5), self._patch)
            row, col = np.minimum(middle, np.subtract(self.shape, 1))
            steps = np.nan_to_num(cell_steps(self.source.crs, self.transform, col, row), nan=1e9)
            (a, b), (_, c) = steps.T @ steps
            reach = ceil(self.metres * np.sqrt(a / max(a * c - b * b, 1e-9 * a * c)))
            rows = np.arange(-min(reach, MOST_CELLS), min(reach, MOST_CELLS) + 1)
            room = (b * rows) ** 2 - a * (c * rows**2 - self.metres**2 * (1 + 1e-9))
            rows, half = rows[room >= 0], np.minimum(np.sqrt(room[room >= 0]) / a, MOST_CELLS)
            spans = np.array([rows, np.ceil(-b * rows / a - half), np.floor(-b * rows / a + half)])
            self._circles[i, j] = spans.T[spans[1] <= spans[2]].astype(int)
        return self._circles[i, j]


def _sides(crs: object, transform: Affine, shape: tuple[int, int]) -> np.ndarray:
    """The height and the width of a raster's middle cell, in metres."""
    return np.hypot(*cell_steps(crs, transform, shape[1] // 2, shape[0] // 2))[::-1]
