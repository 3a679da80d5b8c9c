"""Slope, northness, eastness and topographic position, on the cells of an elevation model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.distances import cell_steps
from sdm_maxent.layers.grid import indices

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
