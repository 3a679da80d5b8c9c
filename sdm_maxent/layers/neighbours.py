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

CELLS_AT_ONCE = 2**13 - 48  # so that their weights fit the processor's cache, in different lines
NO_DEPTH = 256  # of a cell with no neighbour

# The search compares keys. A row costs a little more than a column, which settles ties, and so the
# remainder of a key tells how many of its steps were rows.
_COLUMN, _ROW, _NONE = FARTHEST, FARTHEST + 1, 2**14
_DOWN, _ACROSS = (0, 0, 1, -1, 1, 1, -1, -1), (1, -1, 0, 0, 1, -1, 1, -1)
_ONE = np.float32(1)


@dataclass(frozen=True)
class Ring:
    """The nearest measured cell along each axis, and the nearest within each quadrant.

    Arrays have a row for each of the eight neighbours, and a column for each cell.
    """

    cells: np.ndarray
    down: np.ndarray  # from the cell to its neighbour, or 0 and 0 where there is none
    across: np.ndarray
    depth: np.ndarray  # of each cell: how far the nearest of them is
    width: int

    @classmethod
    def around(cls, cells: np.ndarray, known: np.ndarray, radius: int) -> Self:
        """The cells are not `known`."""
        width, cells = known.shape[1], np.ascontiguousarray(cells, np.int64)
        down, across = np.empty((2, 8, len(cells)), np.int8)
        depth = np.empty(len(cells), np.float32)
        if len(cells):
            top, bottom = cells.min() // width - FARTHEST, cells.max() // width + FARTHEST
            assert top >= 0 and bottom < len(known)
            known = np.ascontiguousarray(known[top : bottom + 1])
            in_column, keys = np.empty((2, *known.shape), np.uint16), np.empty_like(down, np.uint16)
            _count_rows(known.view(np.uint8), radius, in_column)
            costs = np.where(np.arange(FARTHEST) < radius, np.arange(FARTHEST) * _COLUMN, _NONE)
            costs = np.array([costs, costs[::-1]], np.uint16)
            _search(in_column.reshape(2, -1), cells - top * width, width, radius, costs, keys)
            _read_keys(keys, radius, down, across, depth)
        return cls(cells, down, across, depth, width)

    def take(self, which: np.ndarray | slice) -> Self:
        cells, down, across, depth = (
            each[..., which].copy() if isinstance(which, slice) else each.take(which, axis=-1)
            for each in (self.cells, self.down, self.across, self.depth)
        )
        return type(self)(cells, down, across, depth, self.width)

    def in_parts(self) -> Iterator[tuple[slice, Self]]:
        for start in range(0, len(self.cells), CELLS_AT_ONCE):
            some = slice(start, start + CELLS_AT_ONCE)
            yield some, self.take(some)

    @cached_property
    def places(self) -> np.ndarray:
        """A neighbour that is lacking has no weight, and the place of another."""
        places = np.empty_like(self.down, np.uint32)
        _place(self.cells.astype(np.uint32), self.down, self.across, self.width, places)
        return places

    def behind(self, image: np.ndarray) -> np.ndarray:
        """The place one cell further out from each neighbour, if the image has a value there."""
        places = np.empty_like(self.places)
        _step_back(image.ravel(), self.places, self.down, self.across, self.width, places)
        return places

    def weights(self, stiffness: float) -> np.ndarray:
        """Those that give the height, at the cell, of a plane fitted to its neighbours.

        A plane follows a slope out to a coast, where a weighted mean would level off.
        """
        weights, sums = np.empty_like(self.down, "f4"), np.zeros((6, len(self.cells)), "f4")
        _weigh(self.down, self.across, float(stiffness), sums, weights)
        return weights

    def plane(self, image: np.ndarray, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        found = np.empty(len(self.cells), image.dtype)
        _interpolate(image.ravel(), places, weights, found)
        return found

    def excess(
        self, guide: np.ndarray, places: np.ndarray, weights: np.ndarray, most_lacking: float
    ) -> np.ndarray:
        """How far a guide lies above what the neighbours suggest; NaN if it cannot be told."""
        found, ring = np.empty(len(self.cells), guide.dtype), (self.cells, self.down, self.across)
        _exceed(guide.ravel(), *ring, places, weights, float(most_lacking), found)
        return found

    def vote(self, classes: np.ndarray, unlike: np.ndarray | float = 1.0) -> np.ndarray:
        """A neighbour counts by the inverse of its distance, and of the square of `unlike`."""
        squares = self.down.astype(np.float32) ** 2 + self.across.astype(np.float32) ** 2
        weights = np.sqrt(squares) / np.maximum(squares, 1) / np.square(unlike)
        _vote(classes.take(self.places), weights, found := np.empty(len(self.cells), classes.dtype))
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


def _is_too_far(key: Any, radius: int) -> bool:
    return key < _NONE and key // _COLUMN - key % _COLUMN >= radius


@kernel
def _search(
    in_column: np.ndarray,
    cells: np.ndarray,
    width: int,
    radius: int,
    costs: np.ndarray,
    keys: np.ndarray,
) -> None:
    """With each column's nearest cell at hand, a quadrant's is the best along one row.

    The cell next door has looked at all but one of those columns, so its answer usually serves.
    """
    below, above = in_column[0], in_column[1]
    for side in range(2):
        last, level, lower, upper = -1, _NONE, _NONE, _NONE
        for number in range(len(cells)):
            at = unsigned(number if side else len(cells) - 1 - number)
            cell = cells[at]
            level += _COLUMN * (level < _NONE)
            lower = min(lower + _COLUMN, below[unsigned(cell + 1 - 2 * side + width)] + 0)
            upper = min(upper + _COLUMN, above[unsigned(cell + 1 - 2 * side - width)] + 0)
            level = _NONE if _is_too_far(level, radius) else level
            is_next = cell + 1 - 2 * side == last
            if not is_next or _is_too_far(lower, radius) or _is_too_far(upper, radius):
                start = cell - FARTHEST if side else cell + 1
                level, lower, upper = _best_along(below, above, start, width, costs[side])
            keys[side, at], keys[2 + side, at] = level, in_column[side, unsigned(cell)]
            keys[4 + side, at], keys[6 + side, at], last = lower, upper, cell


def _best_along(below: Any, above: Any, start: int, width: int, costs: Any) -> Any:
    level = lower = upper = np.uint16(_NONE)
    for col in range(len(costs)):
        level = min(level, np.uint16(_NONE) if below[unsigned(start + col)] else costs[col])
        lower = min(lower, np.uint16(below[unsigned(start + col + width)] + costs[col]))
        upper = min(upper, np.uint16(above[unsigned(start + col - width)] + costs[col]))
    return np.int64(level), np.int64(lower), np.int64(upper)


@kernel
def _read_keys(
    keys: np.ndarray, radius: int, down: np.ndarray, across: np.ndarray, depth: np.ndarray
) -> None:
    """A key counts from the first cell on the way to its neighbour, but in the cell's column."""
    for at in range(len(depth)):
        depth[at] = NO_DEPTH**2
    for neighbour in range(8):
        way_down, way_across = _DOWN[neighbour], _ACROSS[neighbour]
        none = np.uint16(_NONE if way_down else (radius - 1) * _COLUMN)
        for at in range(len(depth)):
            key = keys[neighbour, at]
            rows = np.int16(key % _COLUMN)
            cols = np.int16(key // _COLUMN - rows + 1)
            down[neighbour, at] = way_down * (rows + abs(way_across)) * (key < none)
            across[neighbour, at] = way_across * cols * (key < none)
        for at in range(len(depth)):
            square = _square(down[neighbour, at], across[neighbour, at])
            depth[at] = square if 0 < square < depth[at] else depth[at]
    for at in range(len(depth)):
        depth[at] = np.sqrt(depth[at])


def _square(down: Any, across: Any) -> Any:
    return np.float32(down) * np.float32(down) + np.float32(across) * np.float32(across)


def _closeness(down: Any, across: Any) -> Any:
    """The inverse cube of the distance."""
    square = _square(down, across)
    return np.sqrt(square) / (square * square + np.float32(1e-9))


@kernel
def _place(
    cells: np.ndarray, down: np.ndarray, across: np.ndarray, width: int, places: np.ndarray
) -> None:
    other = places[0]
    for at in range(len(cells)):
        other[at] = cells[at]
    for neighbour in range(7, -1, -1):
        for at in range(len(cells)):
            offset = np.int32(down[neighbour, at] * np.int32(width) + across[neighbour, at])
            other[at] = np.uint32(cells[at] + offset) if offset else other[at]
    for neighbour in range(1, 8):
        for at in range(len(cells)):
            offset = np.int32(down[neighbour, at] * np.int32(width) + across[neighbour, at])
            places[neighbour, at] = np.uint32(cells[at] + offset) if offset else other[at]


@kernel
def _step_back(
    image: np.ndarray,
    places: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    width: int,
    behind: np.ndarray,
) -> None:
    for neighbour in range(8):
        own, further = places[neighbour], behind[neighbour]
        step = _DOWN[neighbour] * width + _ACROSS[neighbour]
        for at in range(len(own)):
            further[at] = own[at] + step * ((down[neighbour, at] | across[neighbour, at]) != 0)
        for at in range(len(own)):
            if np.isnan(image[further[at]]):
                further[at] = own[at]


@kernel
def _weigh(
    down: np.ndarray, across: np.ndarray, stiffness: float, sums: np.ndarray, weights: np.ndarray
) -> None:
    """`sums` comes as zeros. It holds weighted moments, and then the plane's level and tilts."""
    count = sums.shape[1]
    for neighbour in range(8):
        for at in range(count):
            y, x = np.float32(down[neighbour, at]), np.float32(across[neighbour, at])
            weights[neighbour, at] = close = _closeness(y, x)
            sums[0, at] += close
            sums[1, at] += close * y
            sums[2, at] += close * x
            sums[3, at] += close * y * y
            sums[4, at] += close * y * x
            sums[5, at] += close * x * x
    for at in range(count):
        share = _ONE / sums[0, at]
        y, x = sums[1, at] * share, sums[2, at] * share
        yy, xy, xx = sums[3, at] * share, sums[4, at] * share, sums[5, at] * share
        ridge = np.float32(stiffness) * (yy + xx)
        yy, xy, xx = yy - y * y + ridge, xy - x * y, xx - x * x + ridge
        scale = share / (yy * xx - xy * xy)
        sums[1, at] = tilt_y = (xx * y - xy * x) * scale
        sums[2, at] = tilt_x = (yy * x - xy * y) * scale
        sums[0, at] = share + y * tilt_y + x * tilt_x
    for neighbour in range(8):
        for at in range(count):
            y, x = np.float32(down[neighbour, at]), np.float32(across[neighbour, at])
            weights[neighbour, at] *= sums[0, at] - y * sums[1, at] - x * sums[2, at]


@kernel
def _interpolate(
    image: np.ndarray, places: np.ndarray, weights: np.ndarray, found: np.ndarray
) -> None:
    """Counted from one of the neighbours, so that a flat stays just flat."""
    for at in range(len(found)):
        first = image[places[0, at]]
        above = first - first
        for neighbour in range(1, 8):
            above += weights[neighbour, at] * (image[places[neighbour, at]] - first)
        found[at] = first + above


@kernel
def _exceed(
    guide: np.ndarray,
    cells: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    most_lacking: float,
    found: np.ndarray,
) -> None:
    for at in range(len(cells)):
        own = guide[unsigned(cells[at])]
        above = own - own
        for neighbour in range(8):
            above += weights[neighbour, at] * (own - guide[places[neighbour, at]])
        found[at] = above
        if above == above or own != own:
            continue
        above, lacking, total = own - own, 0.0, 0.0
        for neighbour in range(8):
            difference = own - guide[places[neighbour, at]]
            close = _closeness(down[neighbour, at], across[neighbour, at])
            total += close
            if difference == difference:
                above += weights[neighbour, at] * difference
            else:
                lacking += close
        if lacking < most_lacking * total:
            found[at] = above


@kernel
def _vote(classes: np.ndarray, weights: np.ndarray, found: np.ndarray) -> None:
    for at in range(len(found)):
        most = 0.0
        for candidate in range(8):
            support = 0.0
            for neighbour in range(8):
                support += weights[neighbour, at] * (
                    classes[neighbour, at] == classes[candidate, at]
                )
            if support > most or not candidate:
                found[at], most = classes[candidate, at], support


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
