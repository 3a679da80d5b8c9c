"""What lies around a cell in a gap: its ring of measured neighbours, and its block.

Cells are flat positions in images, at least FARTHEST from their edges. A cell's result does not
depend on the others asked about.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sdm_maxent.compiled import kernel, unsigned
from sdm_maxent.models.metadata import FARTHEST, Neighbours

CELLS_AT_ONCE = 2**14  # so that their weights stay in the processor's cache
NO_DEPTH = 256  # of a cell with no neighbour

# The search compares keys. A row costs a little more than a column, which settles ties, and so the
# remainder of a key tells how many of its steps were rows.
_COLUMN, _ROW, _NONE = FARTHEST, FARTHEST + 1, 2**14
_SQUARES = np.arange(2 * FARTHEST**2, dtype=float)
_CLOSENESS = np.append(0, _SQUARES[1:] ** -1.5)  # the inverse cube of a distance, by its square


@dataclass(frozen=True)
class Ring:
    """The nearest measured cell along each axis, and the nearest within each quadrant."""

    cells: np.ndarray
    # (cell, 2, neighbour): the rows and the columns to each of the eight; 0 and 0 if there is none
    steps: np.ndarray
    depth: np.ndarray  # how far the nearest of them is
    width: int

    @classmethod
    def around(cls, cells: np.ndarray, known: np.ndarray, radius: int) -> Self:
        """The cells are not `known`."""
        width, cells = known.shape[1], np.ascontiguousarray(cells, np.int64)
        steps, depth = np.empty((len(cells), 2, 8), np.int8), np.empty(len(cells), np.float32)
        if len(cells):
            top, bottom = cells.min() // width - FARTHEST, cells.max() // width + FARTHEST
            assert top >= 0 and bottom < len(known)
            known = np.ascontiguousarray(known[top : bottom + 1])
            keys = np.empty((2, *known.shape), np.uint16)
            _count_rows(known.view(np.uint8), radius, keys)
            costs = np.where(np.arange(FARTHEST) < radius, np.arange(FARTHEST) * _COLUMN, _NONE)
            costs = np.array([costs, costs[::-1]], np.uint16)
            _search(keys.reshape(2, -1), cells - top * width, width, radius, costs, steps, depth)
        return cls(cells, steps, depth, width)

    def take(self, which: np.ndarray | slice) -> Self:
        arrays = self.cells, self.steps, self.depth
        cells, steps, depth = (
            each[which] if isinstance(which, slice) else each.take(which, axis=0) for each in arrays
        )
        return type(self)(cells, steps, depth, self.width)

    def in_parts(self) -> Iterator[tuple[slice, Self]]:
        for start in range(0, len(self.cells), CELLS_AT_ONCE):
            some = slice(start, start + CELLS_AT_ONCE)
            yield some, self.take(some)

    @cached_property
    def places(self) -> np.ndarray:
        """(cell, neighbour). One that is lacking has no weight, and the place of another."""
        places = np.empty((len(self.cells), 8), np.uint32)
        _place(self.cells, self.steps, self.width, places)
        return places

    def behind(self, image: np.ndarray) -> np.ndarray:
        """The place one cell further out from each neighbour, if the image has a value there."""
        places = np.empty_like(self.places)
        _step_back(image.ravel(), self.places, self.steps, self.width, places)
        return places

    def weights(self, stiffness: float) -> np.ndarray:
        """Those that give the height, at the cell, of a plane fitted to its neighbours.

        A plane follows a slope out to a coast, where a weighted mean would level off.
        """
        weights = np.empty((len(self.cells), 8), np.float32)
        _weigh(self.steps, _CLOSENESS, float(stiffness), weights)
        return weights

    def plane(self, image: np.ndarray, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        found = np.empty(len(self.cells), image.dtype)
        _interpolate(image.ravel(), places, weights, found)
        return found

    def excess(
        self, guide: np.ndarray, places: np.ndarray, weights: np.ndarray, most_lacking: float
    ) -> np.ndarray:
        """How far a guide lies above what the neighbours suggest; NaN if it cannot be told."""
        found, ring = np.empty(len(self.cells), guide.dtype), (self.cells, self.steps, _CLOSENESS)
        _exceed(guide.ravel(), *ring, places, weights, float(most_lacking), found)
        return found

    def vote(self, classes: np.ndarray, unlike: np.ndarray) -> np.ndarray:
        """A neighbour counts by the inverse of its distance, and of the square of `unlike`."""
        found = np.empty(len(self.cells), classes.dtype)
        _vote(classes.ravel(), self.places, self.steps, unlike, found)
        return found


@kernel
def _count_rows(known: np.ndarray, radius: int, keys: np.ndarray) -> None:
    """The key of the nearest known cell in each cell's column: downwards, and then upwards."""
    height, width = known.shape
    for way in range(2):
        for number in range(height):
            row = number if way else height - 1 - number
            here, is_known = keys[way, row], known[row]
            if not number:
                for col in range(width):
                    here[col] = 0 if is_known[col] else _NONE
                continue
            before, most = keys[way, row - 1 if way else row + 1], np.uint16((radius - 1) * _ROW)
            for col in range(width):
                key = np.uint16(before[col] + _ROW) if before[col] < most else np.uint16(_NONE)
                here[col] = np.uint16(0) if is_known[col] else key


def _into_quadrant(steps: Any, neighbour: int, key: Any, down: int, across: int) -> None:
    rows, is_found = key % _COLUMN, key < _NONE
    steps[0, neighbour] = is_found * down * (rows + 1)
    steps[1, neighbour] = is_found * across * (key // _COLUMN - rows + 1)


@kernel
def _search(
    keys: np.ndarray,
    cells: np.ndarray,
    width: int,
    radius: int,
    costs: np.ndarray,
    steps: np.ndarray,
    depth: np.ndarray,
) -> None:
    """With each column's nearest cell at hand, a quadrant's is the best along one row."""
    below, above = keys[0], keys[1]
    for at in range(len(cells)):
        cell, own = cells[at], steps[at]
        for side in range(2):
            sign, start = 1 - 2 * side, cell - FARTHEST if side else cell + 1
            level = lower = upper = np.uint16(_NONE)
            for col in range(costs.shape[1]):
                cost, there = costs[side, col], start + col
                level = min(level, np.uint16(_NONE) if below[unsigned(there)] else cost)
                lower = min(lower, np.uint16(below[unsigned(there + width)] + cost))
                upper = min(upper, np.uint16(above[unsigned(there - width)] + cost))
            columns, upright = level // _COLUMN + 1, keys[side, unsigned(cell)]
            own[0, side], own[1, side] = 0, sign * columns * (columns < radius)
            own[0, 2 + side], own[1, 2 + side] = sign * (upright // _ROW) * (upright < _NONE), 0
            _into_quadrant(own, 4 + side, lower, 1, sign)
            _into_quadrant(own, 6 + side, upper, -1, sign)
        least = NO_DEPTH**2
        for neighbour in range(8):
            square = _square(own, neighbour)
            least = min(least, square if square else least)
        depth[at] = np.sqrt(np.float32(least))


def _square(steps: Any, neighbour: int) -> int:
    down, across = steps[0, neighbour], steps[1, neighbour]
    return down * down + across * across


@kernel
def _place(cells: np.ndarray, steps: np.ndarray, width: int, places: np.ndarray) -> None:
    for at in range(len(cells)):
        other = 0
        for neighbour in range(8):
            offset = steps[at, 0, neighbour] * width + steps[at, 1, neighbour]
            other = offset if offset else other
        for neighbour in range(8):
            offset = steps[at, 0, neighbour] * width + steps[at, 1, neighbour]
            places[at, neighbour] = cells[at] + (offset if offset else other)


@kernel
def _step_back(
    image: np.ndarray, places: np.ndarray, steps: np.ndarray, width: int, behind: np.ndarray
) -> None:
    for at in range(len(places)):
        for neighbour in range(8):
            down, across = steps[at, 0, neighbour], steps[at, 1, neighbour]
            step = max(-1, min(down, 1)) * width + max(-1, min(across, 1))
            further = image[unsigned(places[at, neighbour] + step)]
            behind[at, neighbour] = places[at, neighbour] + step * (further == further)


@kernel
def _weigh(steps: np.ndarray, closeness: np.ndarray, stiffness: float, weights: np.ndarray) -> None:
    for at in range(len(steps)):
        own = steps[at]
        total = y = x = yy = xy = xx = 0.0
        for neighbour in range(8):
            close = closeness[unsigned(_square(own, neighbour))]
            down, across = close * own[0, neighbour], close * own[1, neighbour]
            total, y, x = total + close, y + down, x + across
            yy += down * own[0, neighbour]
            xy += down * own[1, neighbour]
            xx += across * own[1, neighbour]
        share = 1 / total
        y, x, ridge = y * share, x * share, stiffness * (yy + xx) * share
        yy, xy, xx = yy * share - y * y + ridge, xy * share - x * y, xx * share - x * x + ridge
        inverse = 1 / (yy * xx - xy * xy)
        tilt_y, tilt_x = (xx * y - xy * x) * inverse, (yy * x - xy * y) * inverse
        for neighbour in range(8):
            tilt = (own[0, neighbour] - y) * tilt_y + (own[1, neighbour] - x) * tilt_x
            weights[at, neighbour] = (
                closeness[unsigned(_square(own, neighbour))] * share * (1 - tilt)
            )


@kernel
def _interpolate(
    image: np.ndarray, places: np.ndarray, weights: np.ndarray, found: np.ndarray
) -> None:
    """Counted from one of the neighbours, so that a flat stays just flat."""
    for at in range(len(places)):
        first = image[places[at, 0]]
        above = first - first
        for neighbour in range(1, 8):
            above += weights[at, neighbour] * (image[places[at, neighbour]] - first)
        found[at] = first + above


@kernel
def _exceed(
    guide: np.ndarray,
    cells: np.ndarray,
    steps: np.ndarray,
    closeness: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    most_lacking: float,
    found: np.ndarray,
) -> None:
    for at in range(len(cells)):
        own = guide[unsigned(cells[at])]
        above = own - own
        for neighbour in range(8):
            above += weights[at, neighbour] * (own - guide[places[at, neighbour]])
        if above != above and own == own:  # some of the neighbours lack it
            above, lacking, total = own - own, 0.0, 0.0
            for neighbour in range(8):
                difference = own - guide[places[at, neighbour]]
                close = closeness[unsigned(_square(steps[at], neighbour))]
                total += close
                if difference == difference:
                    above += weights[at, neighbour] * difference
                else:
                    lacking += close
            if not lacking < most_lacking * total:
                found[at] = np.nan
                continue
        found[at] = above


@kernel
def _vote(
    classes: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
    unlike: np.ndarray,
    found: np.ndarray,
) -> None:
    """`unlike` is used up: it leaves with the weights."""
    for at in range(len(places)):
        weights, most = unlike[at], -1.0
        for neighbour in range(8):
            square = _square(steps[at], neighbour)
            weights[neighbour] = np.sqrt(square) / max(square, 1) / weights[neighbour] ** 2
        for candidate in range(8):
            code, support = classes[places[at, candidate]], 0.0
            for neighbour in range(8):
                support += weights[neighbour] * (classes[places[at, neighbour]] == code)
            if support > most or not candidate:
                found[at], most = code, support


class Blocks:
    """The squares that each have a regression. They are fixed to the Earth, so no crop moves them.

    Regressions are on differences between cells, since they correct what the neighbours suggest.
    """

    def __init__(
        self, shape: tuple[int, ...], corner: tuple[int, int], neighbours: Neighbours
    ) -> None:
        """For images of this shape, whose first cell has the row and column `corner` on Earth."""
        self.width, self.side = shape[1], neighbours.block
        self.top, self.left = (-start % self.side for start in corner)
        self.shape = (shape[0] - self.top) // self.side, (shape[1] - self.left) // self.side
        weights = neighbours.next_block ** np.abs([-1, 0, 1])
        self.weights = np.outer(weights, weights).ravel().tolist()

    def of(self, cells: np.ndarray) -> np.ndarray:
        rows = cells // self.width  # far quicker than divmod
        cols = cells - rows * self.width
        return (rows - self.top) // self.side * self.shape[1] + (cols - self.left) // self.side

    def starts(self, blocks: np.ndarray) -> np.ndarray:
        rows, cols = np.divmod(blocks, self.shape[1])
        return (rows * self.side + self.top) * self.width + cols * self.side + self.left

    def around(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blocks in and beside these, and which nine of them belong to each."""
        beside = np.array([-1, 0, 1])
        return distinct((beside[:, None] * self.shape[1] + beside).reshape(-1, 1) + blocks)

    def pooled(self, sums: np.ndarray, around: np.ndarray, start: Any = 0) -> np.ndarray:
        return sum((w * sums[each] for w, each in zip(self.weights, around, strict=True)), start)


def distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with the inverse, for small whole numbers and without a sort."""
    rank = np.zeros(numbers.max() + 1, np.intp)
    rank[numbers] = 1
    found = np.flatnonzero(rank)
    rank[found] = np.arange(len(found))
    return found, rank.take(numbers)
