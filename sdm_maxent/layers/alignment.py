"""Reading layers on cells that are not their own.

A finer layer is first merged in whole blocks, to about the size of the grid's cells; what
difference remains is interpolated. Every value is a function of its cell alone, which GDAL's
warper does not promise: it fits its approximations to the window, and its averages fill gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.extent import TOLERANCE, cell_offset, crs_name
from sdm_maxent.layers.grid import (
    Grid,
    apply,
    indices,
    interpolate_mesh,
    nearest_turn,
    reproject,
    same_crs,
    tile,
)

# The most cells of a source that are held at once.
_MAX_SOURCE_CELLS = 2**22
_BANDS_AT_ONCE = 5  # an elevation and its terrain
# Between CRSs, positions are exact at every so many cells and interpolated in between.
_NODE_STEP = 16
# Interpolating this many cells at a time keeps the work in the processor's cache.
_STRIP_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class Alignment:
    """How to read the bands that lie on the same cells as `source` on the cells of `grid`."""

    source: Band
    grid: Grid
    reprojects: bool
    block: tuple[int, int] = (1, 1)  # the source's rows and columns that are merged into one
    start: tuple[int, int] = (0, 0)  # the source's cell at which block 0, 0 starts
    nested: bool = False  # whether blocks are the grid's cells

    @classmethod
    def between(cls, source: Band, grid: Grid) -> "Alignment":
        plain = cls(source, grid, reprojects=not same_crs(source.crs, grid.crs))
        if source.is_upright and (offset := cell_offset(grid, source.grid)) is not None:
            return replace(plain, start=offset, nested=True)
        rows, cols = (max(1, int(ratio + 0.05)) for ratio in plain._cells_per_cell())
        if plain.reprojects or not source.is_upright:
            return replace(plain, block=(rows, cols))
        # Start the blocks on the edges of the grid's cells, as nearly as can be.
        t = grid.transform
        split = Affine(t.a / cols, 0, t.c, 0, t.e / rows, t.f)
        finer = Grid(grid.crs, split, grid.width * cols, grid.height * rows)
        if (offset := cell_offset(finer, source.grid)) is not None:
            return replace(plain, block=(rows, cols), start=offset, nested=True)
        row, col = plain._exact_positions(np.array(-0.5), np.array(-0.5))
        start = round(float(row)) % rows, round(float(col)) % cols
        return replace(plain, block=(rows, cols), start=start)

    @property
    def resamples(self) -> bool:
        return not self.nested or self.block != (1, 1)

    def describe(self, categorical: bool) -> str:
        if self.block != (1, 1):
            how = "taking the commonest class" if categorical else "averaging"
        else:
            how = "taking the nearest cell" if categorical else "bilinear interpolation"
        if self.reprojects:
            return f"Reprojected from {crs_name(self.source.crs)} by {how}"
        return f"Resampled to the grid by {how}"

    def read(self, bands: Sequence[Band], window: Window, outs: Sequence[np.ndarray]) -> None:
        """Fill one array a band with the values in a window of the grid."""
        if self.nested:
            self._read_blocks(bands, window, outs)
        else:
            self._resample(bands, *self._positions(window), outs)

    def _read_blocks(
        self, bands: Sequence[Band], window: Window, outs: Sequence[np.ndarray]
    ) -> None:
        (rows, cols), (top, left) = self.block, self.start
        top, left = top + window.row_off * rows, left + window.col_off * cols
        if self.block == (1, 1):
            for band, out in zip(bands, outs, strict=True):
                band.read(Window(left, top, window.width, window.height), out)
            return
        at_once = max(1, _MAX_SOURCE_CELLS // 4 // (rows * cols))
        # Part by part, since derived bands share the work on each.
        for part in tile(window.height, window.width, max(1, at_once // window.width), at_once):
            col, row, width, height = part.flatten()
            under = Window(left + col * cols, top + row * rows, width * cols, height * rows)
            for band, out in zip(bands, outs, strict=True):
                values = band.read(under).reshape(height, rows, width, cols)
                out[part.toslices()] = _merge(values, band.categorical)

    def _resample(
        self, bands: Sequence[Band], rows: np.ndarray, cols: np.ndarray, outs: Sequence[np.ndarray]
    ) -> None:
        """Sample the bands at positions among their blocks; NaN is a position off the source."""
        if np.isnan(rows).all() or np.isnan(cols).all():
            for out in outs:
                out.fill(np.nan)
            return
        # Two spare blocks each side: one to interpolate with, one against rounding.
        top, left = int(np.nanmin(rows)) - 2, int(np.nanmin(cols)) - 2
        box = Window(left, top, int(np.nanmax(cols)) + 3 - left, int(np.nanmax(rows)) + 3 - top)
        shape = outs[0].shape
        if box.width * box.height > min(_MAX_SOURCE_CELLS, 16 * shape[0] * shape[1] + 2**16):
            # The positions are scattered, as across a seam or around a pole.
            axis = int(shape[1] > shape[0])
            arrays = [np.broadcast_to(rows, shape), np.broadcast_to(cols, shape), *outs]
            for half in zip(*(np.array_split(array, 2, axis) for array in arrays), strict=True):
                self._resample(bands, half[0], half[1], half[2:])
            return
        stencil = _Stencil(rows, cols, box)
        for first in range(0, len(bands), _BANDS_AT_ONCE):
            some = bands[first : first + _BANDS_AT_ONCE]
            # The last row stays NaN, as do its neighbours, for positions that are off the source.
            images = [np.full((box.height + 2, box.width), np.nan, band.dtype) for band in some]
            self._read_blocks(some, box, [image[:-2] for image in images])
            for band, values, out in zip(some, images, outs[first:], strict=False):
                if band.categorical:
                    out[:] = stencil.nearest(values)
                else:
                    stencil.bilinear(values, out)

    def _positions(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Where the centres of a window's cells lie among the source's blocks."""
        rows, cols = indices(window)
        if self.reprojects:
            positions = self._interpolated_positions(rows, cols)
        else:
            positions = self._exact_positions(rows[:, None], cols[None, :])
        among_blocks = []
        for position, size, start, block in zip(
            positions, self.source.shape, self.start, self.block, strict=True
        ):
            # Rounding must not move a position off the edge or the centre that it is meant for.
            position = np.rint(position * 2**20) / 2**20
            position[(position < 0) | (position >= size)] = np.nan
            among_blocks.append((position - start) / block)
        return among_blocks[0], among_blocks[1]

    def _exact_positions(self, rows: np.ndarray, cols: np.ndarray) -> tuple[Any, Any]:
        """The fractional rows and columns of the source at the centres of the grid's cells."""
        x, y = apply(self.grid.transform, cols + 0.5, rows + 0.5)
        if self.reprojects:
            moved = reproject(x, y, self.grid.crs, self.source.crs)
            if not self.grid.is_geographic:
                # Some projections repeat the world in the corners of the map.
                back, _ = reproject(*moved, self.source.crs, self.grid.crs)
                moved[0][~(np.abs(back - x) < max(self.grid.transform.a, 1000))] = np.nan
            x, y = moved
        if self.source.grid.is_geographic:
            bounds = self.source.grid.bounds
            x = nearest_turn(x, (bounds.left + bounds.right) / 2)
        source_cols, source_rows = apply(~self.source.read_transform, x, y)
        return source_rows, source_cols

    def _interpolated_positions(self, rows: np.ndarray, cols: np.ndarray) -> tuple[Any, Any]:
        # Nodes are fixed to the grid, not to the window. A ring more shows how the mapping bends.
        node_rows, node_cols = (
            np.arange(cells[0] // _NODE_STEP - 1, cells[-1] // _NODE_STEP + 3) * _NODE_STEP
            for cells in (rows, cols)
        )
        nodes = np.array(self._exact_positions(node_rows[:, None], node_cols[None, :]))
        bend = (
            np.abs(np.diff(nodes, 2, axis=1))[:, :, 1:-1]
            + np.abs(np.diff(nodes, 2, axis=2))[:, 1:-1]
        )
        straight = (bend / 8 < TOLERANCE * np.reshape(self.block, (2, 1, 1))).all(axis=0)
        nodes = np.where(straight, nodes[:, 1:-1, 1:-1], np.nan)
        among_nodes = (rows - node_rows[1]) / _NODE_STEP, (cols - node_cols[1]) / _NODE_STEP
        if (nodes[0] == nodes[0, :, :1]).all() and (nodes[1] == nodes[1, :1]).all():
            # Between cylindrical projections rows stay rows, so one column and one row tell all.
            down, across = among_nodes
            return (
                interpolate_mesh(nodes[0], down, across[:1]),
                interpolate_mesh(nodes[1], down[:1], across),
            )
        source_rows, source_cols = (interpolate_mesh(table, *among_nodes) for table in nodes)
        if not straight.all():
            i, j = np.nonzero(np.isnan(source_rows))
            source_rows[i, j], source_cols[i, j] = self._exact_positions(rows[i], cols[j])
        return source_rows, source_cols

    def _cells_per_cell(self) -> list[float]:
        """How many of the source's rows, and columns, a typical cell of the grid spans."""
        rows, cols = np.meshgrid(*(np.linspace(0, size - 1, 7) for size in self.grid.shape))
        here, below, beside = (
            np.array(self._exact_positions(rows + down, cols + across))
            for down, across in ((0, 0), (0.01, 0), (0, 0.01))
        )
        spans = np.hypot(below - here, beside - here).reshape(2, -1) / 0.01
        spans = spans[:, ~np.isnan(spans).any(axis=0)]
        return np.median(spans, axis=1).tolist() if spans.size else [1, 1]


class _Stencil:
    """Where positions fall in a box of values, worked out once for all bands."""

    def __init__(self, rows: np.ndarray, cols: np.ndarray, box: Window) -> None:
        self.width = box.width
        above, left = np.floor(rows - 0.5), np.floor(cols - 0.5)
        shares = rows - 0.5 - above, cols - 0.5 - left
        self.down, self.across = np.broadcast_arrays(*(s.astype(np.float32) for s in shares))
        past = box.height * box.width  # where NaN positions point
        parts = (above - box.row_off) * box.width, left - box.col_off
        row_part, col_part = (np.fmin(part, past).astype(np.intp) for part in parts)
        self.corner = np.minimum(row_part + col_part, past)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._own_cells)

    def bilinear(self, values: np.ndarray, out: np.ndarray) -> None:
        """A gap where the position's own cell is one; beside a gap, a mean of the other cells."""
        shifted = [values.ravel()[shift:] for shift in (0, 1, self.width, self.width + 1)]
        step = max(1, _STRIP_CELLS // out.shape[1])
        for top in range(0, len(out), step):
            rows = slice(top, top + step)
            a, b, c, d = (cells.take(self.corner[rows]) for cells in shifted)
            upper, lower = _blend(a, b, self.across[rows]), _blend(c, d, self.across[rows])
            out[rows] = _blend(upper, lower, self.down[rows])
        gaps = np.flatnonzero(np.isnan(out))
        if not len(gaps):
            return
        own = values.take(self._own_cells.take(gaps))
        edge, own = np.unravel_index(gaps[~np.isnan(own)], out.shape), own[~np.isnan(own)]
        down, across = self.down[edge], self.across[edge]
        weights = [v * h for v in (1 - down, down) for h in (1 - across, across)]
        total = weight_sum = 0
        for cells, weight in zip(shifted, weights, strict=True):
            difference = cells.take(self.corner[edge]) - own
            total += np.nan_to_num(difference) * weight
            weight_sum += ~np.isnan(difference) * weight
        out[edge] = own + total / weight_sum

    @cached_property
    def _own_cells(self) -> np.ndarray:
        return self.corner + (self.down >= 0.5) * self.width + (self.across >= 0.5)


def _blend(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    """`lerp`, in the memory of `end`."""
    end -= start
    end *= share
    end += start
    return end


def _merge(blocks: np.ndarray, categorical: bool) -> np.ndarray:
    """One value for each block of a (row, row in block, column, column in block) array.

    A block that is more than half gap stays a gap.
    """
    gaps = np.isnan(blocks)
    size = blocks.shape[1] * blocks.shape[3]
    count = size - _fold(np.add, gaps, np.int32)
    if categorical:
        merged = _commonest(blocks.swapaxes(1, 2).reshape(*count.shape, size))
    else:
        # Differences from the largest value, so that a constant stays exactly that.
        largest = _fold(np.fmax, blocks, blocks.dtype)
        blocks -= np.repeat(largest, blocks.shape[3], axis=1).reshape(blocks[:, :1].shape)
        np.copyto(blocks, 0, where=gaps)
        mean_difference = _fold(np.add, blocks, blocks.dtype) / np.maximum(count, 1)
        merged = (largest + mean_difference).astype(blocks.dtype)
    merged[2 * count < size] = np.nan
    return merged


def _fold(operation: np.ufunc, blocks: np.ndarray, dtype: Any) -> np.ndarray:
    """Reduce each block in a fixed order; NumPy's own depends on the array's shape."""
    for axis in (1, 2):
        first, *rest = np.moveaxis(blocks, axis, 0)
        blocks = first.astype(dtype)
        for piece in rest:
            operation(blocks, piece, out=blocks)
    return blocks


def _commonest(values: np.ndarray) -> np.ndarray:
    """The commonest value along the last axis, NaN aside; in a tie, the lowest."""
    values = np.sort(values, axis=-1)
    places = np.arange(values.shape[-1], dtype=np.int32)
    starts_run = np.diff(values, axis=-1, prepend=values.dtype.type(np.nan)) != 0
    run_length = places - np.maximum.accumulate(places * starts_run, axis=-1)
    return np.take_along_axis(values, run_length.argmax(axis=-1)[..., None], axis=-1)[..., 0]
