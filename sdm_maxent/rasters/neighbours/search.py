"""The eight measured cells around a cell in a gap, and how much each counts.

They are the nearest along each axis and the nearest within each quadrant. All arithmetic is by
element and in a fixed order, so a cell's result does not depend on the others asked about.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_NONE = 128  # as a distance
_ROW_BITS = 6  # a quadrant's key is its distance along both axes, and then the rows of that
_DOWN = np.array([0, 0, 1, -1, 1, 1, -1, -1], np.int8)[:, None]
_ACROSS = np.array([1, -1, 0, 0, 1, -1, 1, -1], np.int8)[:, None]


@dataclass(frozen=True)
class Ring:
    """Arrays have a row for each of the eight neighbours, and a column for each cell."""

    cells: np.ndarray  # flat positions
    down: np.ndarray  # from the cell to its neighbour, or 0 and 0 where there is none
    across: np.ndarray
    width: int

    @classmethod
    def around(cls, cells: np.ndarray, known: np.ndarray, radius: int) -> Self:
        """The cells are not `known`, and lie at least `radius` from its edges."""
        whole_width, wanted = known.shape[1], cells
        if len(cells):  # the search costs by the area, and gaps are often in a corner of it
            rows, cols = np.divmod(cells, whole_width)
            top, left = rows.min() - radius, cols.min() - radius
            known = known[top : rows.max() + radius + 1, left : cols.max() + radius + 1]
            cells = (rows - top) * known.shape[1] + cols - left
        width = known.shape[1]
        start = np.logical_not(known).view(np.uint8).ravel() * np.uint8(_NONE)
        down, across = np.zeros((2, 8, len(cells)), np.uint8)
        along, keys = np.empty((2, len(start)), np.uint8), np.empty((2, len(start)), np.uint16)
        for row, side in enumerate((1, -1)):
            along[0] = start
            down[2 + row] = _scan(along, side * width, 1, radius).take(cells)
            along[0] = start
            across[row] = _scan(along, side, 1, radius).take(cells)
            for quadrant, stride in ((4 + row, width), (6 + row, -width)):
                np.multiply(along[0], np.uint16(2**_ROW_BITS), out=keys[0])
                key = _scan(keys, stride, 2**_ROW_BITS + 1, radius).take(cells + stride + side)
                rows = key & 2**_ROW_BITS - 1
                down[quadrant], across[quadrant] = rows + 1, (key >> _ROW_BITS) - rows + 1
        found = (down < _NONE) & (across < _NONE)
        steps = (down * found).view(np.int8) * _DOWN, (across * found).view(np.int8) * _ACROSS
        return cls(wanted, *steps, whole_width)

    def take(self, which: np.ndarray | slice) -> Self:
        down, across = (  # indexing by an array would lay the rows out by column, which is slow
            each[:, which] if isinstance(which, slice) else each.take(which, axis=1)
            for each in (self.down, self.across)
        )
        return type(self)(self.cells[which], down, across, self.width)

    @property
    def squares(self) -> np.ndarray:
        """Of the distances."""
        down, across = self.down.astype(np.int16), self.across.astype(np.int16)
        return (down * down + across * across).view(np.uint16)

    @cached_property
    def depth(self) -> np.ndarray:
        """How far each cell is from the nearest of its neighbours; 256 if it has none."""
        return np.sqrt((self.squares - np.uint16(1)).min(axis=0) + np.float32(1))

    @cached_property
    def places(self) -> np.ndarray:
        """Flat positions. A neighbour that is lacking has no weight, and the place of another."""
        offsets = self.down * np.int32(self.width) + self.across
        if not offsets.all():
            highest, lowest = offsets.max(axis=0), offsets.min(axis=0)
            offsets += (offsets == 0) * np.where(highest > 0, highest, lowest)
        return offsets + self.cells

    def behind(self, image: np.ndarray) -> np.ndarray:
        """The place one cell further out from each neighbour, if the image has a value there."""
        steps = np.sign(self.down) * np.int32(self.width) + np.sign(self.across)
        further = image.take(self.places + steps)
        return self.places + steps * (further == further)

    @cached_property
    def nearness(self) -> np.ndarray:
        """The inverse distances."""
        squares = self.squares.astype(np.float32)
        return np.sqrt(squares) / np.maximum(squares, 1)

    @cached_property
    def closeness(self) -> np.ndarray:
        """The inverse cubes of the distances, as shares."""
        squares = self.squares.astype(np.float32)
        weights = np.sqrt(squares) / (squares * squares + np.float32(1e-9))
        return weights / total(weights)

    def weights(self, stiffness: float) -> np.ndarray:
        """Those that give the height, at the cell, of a plane fitted to its neighbours.

        A plane follows a slope out to a coast, where a weighted mean would level off.
        """
        close = self.closeness
        y, x = self.down.astype(np.float32), self.across.astype(np.float32)
        mean_y, mean_x = total(close * y), total(close * x)
        y -= mean_y
        x -= mean_x
        close_y, close_x = close * y, close * x
        yy, xy, xx = total(close_y * y), total(close_y * x), total(close_x * x)
        ridge = stiffness * (yy + xx + mean_y * mean_y + mean_x * mean_x)
        yy, xx = yy + ridge, xx + ridge
        determinant = yy * xx - xy * xy
        close_y *= (xx * mean_y - xy * mean_x) / determinant
        close_x *= (yy * mean_x - xy * mean_y) / determinant
        return close - close_y - close_x


def total(rows: np.ndarray) -> np.ndarray:
    """The sum of eight rows. `sum` would add a lone column in another order."""
    halves = rows[:4] + rows[4:]
    quarters = halves[:2] + halves[2:]
    return quarters[0] + quarters[1]


def _scan(rows: np.ndarray, stride: int, step_cost: int, radius: int) -> np.ndarray:
    """In place, the least cost less than `radius` strides on, with that of the steps to it.

    `rows` are the costs, and room to work in. Each round doubles the strides covered.
    """
    (costs, ahead), covered = rows, 1
    while covered < radius:
        steps = min(covered, radius - covered)
        near, far = slice(None, -steps * abs(stride)), slice(steps * abs(stride), None)
        here, there = (near, far) if stride > 0 else (far, near)
        np.add(costs[there], steps * step_cost, out=ahead[here])
        np.minimum(costs[here], ahead[here], out=costs[here])
        covered += steps
    return costs
