"""Compiled loops over the steps of a series. Import this late: numba takes 0.4 s to start.

`steps` has a row for each cell and a column for each of SPAN steps, so the processor takes a cell's
steps in one go. Each result depends on its own cell or block alone.
"""

from typing import Any

import numpy as np
from numba import njit

from sdm_maxent.limits import SPAN

# Sums may be reordered, which lets them run in parallel, but NaN keeps its meaning.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
kernel, inlined = njit(cache=True, **_OPTIONS), njit(inline="always", **_OPTIONS)
ZERO, ONE = np.float32(0), np.float32(1)
index = np.uint64  # a signed one would be checked for counting from the end
APART = 2  # cells between the two ends of a difference


@kernel
def interleave(steps: np.ndarray, images: np.ndarray, columns: np.ndarray) -> None:
    """Put some flat images into these columns."""
    for cell in range(len(steps)):
        for at in range(len(images)):
            steps[cell, index(columns[at])] = images[at, cell]


@kernel
def misfits(
    image: np.ndarray, steps: np.ndarray, width: int, starts: np.ndarray, side: int
) -> np.ndarray:
    """How unlike the image's each step's differences between cells are, in each block.

    The rows are the number of differences, their squared misfit, and the image's own squares.
    """
    sums = np.zeros((len(starts), 3, SPAN), np.float32)
    for block, start in enumerate(starts):
        for row in range(start, start + side * width, APART * width):
            for cell in range(row, row + side, APART):
                for other in (index(cell + APART), index(cell + APART * width)):
                    own = np.float32(image[other] - image[index(cell)])
                    if np.isnan(own):
                        continue
                    for step in range(SPAN):
                        misfit = steps[other, step] - steps[index(cell), step] - own
                        sums[block, 0, step] += ONE if misfit == misfit else ZERO
                        sums[block, 1, step] += misfit * misfit if misfit == misfit else ZERO
                        sums[block, 2, step] += own * own if misfit == misfit else ZERO
    return sums


@inlined
def _if_known(value: Any, weight: Any) -> Any:
    """Zeros in a gap. Sums of these need no branch, so they take all the steps at once."""
    return (value, weight) if value == value else (ZERO, ZERO)


@inlined
def _above(steps: Any, cell: Any, step: int, places: Any, weights: Any, at: int) -> Any:
    """How far a cell lies above its weighted neighbours in a step, and the weight known."""
    above = share = ZERO
    for neighbour in range(8):
        difference = steps[index(cell), step] - steps[index(places[neighbour, at]), step]
        part = weights[neighbour, at]
        above += part * difference if difference == difference else ZERO
        share += part if difference == difference else ZERO
    return above, share


@kernel
def moments(
    image: np.ndarray,
    steps: np.ndarray,
    width: int,
    starts: np.ndarray,
    side: int,
    likeness: np.ndarray,
) -> np.ndarray:
    """For each block, the count, xx, xy and yy of the image's detail (y) on the steps' (x)."""
    sums = np.zeros((len(starts), 4))
    around = APART * np.array([1, -1, width, -width, width + 1, width - 1, 1 - width, -1 - width])
    places, weights = np.empty((8, 1), np.int64), np.empty((8, 1), np.float32)
    for block, start in enumerate(starts):
        for row in range(start, start + side * width, 2 * APART * width):
            for cell in range(row, row + side, APART):
                if np.isnan(image[index(cell)]):
                    continue
                y = count = 0.0
                for at in range(8):
                    difference = image[index(cell)] - image[index(cell + around[at])]
                    known = difference == difference
                    places[at, 0], weights[at, 0] = cell + around[at], known
                    y += difference if known else 0.0
                    count += known
                x = weight = ZERO
                for step in range(SPAN):
                    above, share = _above(steps, cell, step, places, weights, 0)
                    x += likeness[block, step] * share * above
                    weight += likeness[block, step] * share * share
                x, y = x / weight, y / count
                if x == x:
                    sums[block, 0] += 1
                    sums[block, 1] += x * x
                    sums[block, 2] += x * y
                    sums[block, 3] += y * y
    return sums


@kernel
def from_steps(
    steps: np.ndarray,
    cells: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    blocks: np.ndarray,
    likeness: np.ndarray,
    nearness: np.ndarray,
) -> np.ndarray:
    """Two means over the steps: of each cell's height above its neighbours, and of its own value.

    In the first, a step counts by its likeness, and by how many of the neighbours it has.
    """
    found = np.empty((2, len(cells)), np.float32)
    for at in range(len(cells)):
        height = weight = own = own_weight = ZERO
        for step in range(SPAN):
            above, share = _above(steps, cells[at], step, places, weights, at)
            like = likeness[index(blocks[at]), step] * max(share, ZERO)
            height += like * above
            weight += like * share
            value, near = _if_known(steps[index(cells[at]), step], nearness[step])
            own += near * value
            own_weight += near
        found[0, at], found[1, at] = height / weight if weight > 0 else ZERO, own / own_weight
    return found


@kernel
def means(steps: np.ndarray, cells: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """The second of those alone."""
    found = np.empty(len(cells), np.float32)
    for at in range(len(cells)):
        own = weight = ZERO
        for step in range(SPAN):
            value, near = _if_known(steps[index(cells[at]), step], nearness[step])
            own += near * value
            weight += near
        found[at] = own / weight
    return found
