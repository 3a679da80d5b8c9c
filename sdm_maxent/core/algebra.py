"""The dense algebra of a Newton step, in sizes at which BLAS spends most of its time on set-up."""

from typing import Any

import numpy as np

from sdm_maxent.compiled import summing_kernel

BLOCK = 1024  # cells, so that four rows of them stay in the processor's nearest cache
FLOATS_AT_ONCE = 2**20  # of a matrix that is built in parts


def weighted_products(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`rows * weights @ rows.T`. Blocks are summed in the rows' precision, and added in double."""
    size = len(rows)
    products = np.zeros((size + 3, size + 3))  # with room for the tiles that hang over the edge
    room = np.empty((4, BLOCK + 16), rows.dtype)
    _add_products(rows, weights.astype(rows.dtype, copy=False), room, products)
    return products[:size, :size]


@summing_kernel
def _add_products(rows: np.ndarray, weights: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    (size, cells), last = rows.shape, len(rows) - 1
    for first in range(0, cells, BLOCK):
        count, own = min(BLOCK, cells - first), weights[first:]
        for a in range(0, size, 4):
            for row in range(4):
                x = rows[min(a + row, last), first:]
                for at in range(count):
                    room[row, at] = x[at] * own[at]
            for b in range(0, min(a + 4, size), 3):
                second, third = rows[min(b + 1, last), first:], rows[min(b + 2, last), first:]
                _add_tile(room, rows[b, first:], second, third, count, out[a:, b:])
    for a in range(size):
        for b in range(a):
            out[b, a] = out[a, b]


def _add_tile(four: Any, x: Any, y: Any, z: Any, count: int, out: Any) -> None:
    """The dot products of four rows with three: as many sums as the registers hold."""
    x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = x[0] - x[0]
    for at in range(count):
        a, b, c, d = four[0, at], four[1, at], four[2, at], four[3, at]
        x0, x1, x2, x3 = x0 + a * x[at], x1 + b * x[at], x2 + c * x[at], x3 + d * x[at]
        y0, y1, y2, y3 = y0 + a * y[at], y1 + b * y[at], y2 + c * y[at], y3 + d * y[at]
        z0, z1, z2, z3 = z0 + a * z[at], z1 + b * z[at], z2 + c * z[at], z3 + d * z[at]
    for row, sums in enumerate(((x0, y0, z0), (x1, y1, z1), (x2, y2, z2), (x3, y3, z3))):
        for column in range(3):
            out[row, column] += sums[column]


def dot(x: Any, y: Any, count: int) -> float:
    """For kernels, as are the next two."""
    total = 0.0
    for at in range(count):
        total += x[at] * y[at]
    return total


def factorise(matrix: Any, index: Any, first: int, count: int, factor: Any) -> None:
    """Cholesky's lower factor of `matrix[index, index]`, of which the `first` rows are known."""
    for a in range(first, count):
        row = factor[a]
        for b in range(a):
            row[b] = (matrix[index[a], index[b]] - dot(row, factor[b], b)) / factor[b, b]
        row[a] = np.sqrt(matrix[index[a], index[a]] - dot(row, row, a))


def substitute(factor: Any, count: int, x: Any) -> None:
    """Replace x by the solution of `factor @ factor.T @ solution = x`."""
    for a in range(count):
        x[a] = (x[a] - dot(factor[a], x, a)) / factor[a, a]
    for a in range(count - 1, -1, -1):
        x[a] = value = x[a] / factor[a, a]
        for b in range(a):
            x[b] -= value * factor[a, b]


def is_positive_definite(matrix: np.ndarray) -> bool:
    factor = np.empty_like(matrix)
    _factorise_whole(matrix, np.arange(len(matrix)), factor)
    return bool((factor.diagonal() > 0).all())


@summing_kernel
def _factorise_whole(matrix: np.ndarray, index: np.ndarray, factor: np.ndarray) -> None:
    factorise(matrix, index, 0, len(index), factor)


def minimise_quadratic(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The w >= 0 that minimises the quadratic with this Hessian, and this gradient at `start`.

    An active-set method that frees and fixes many variables at a time. Each round lowers the
    objective, so it cannot cycle.
    """
    w, size = start.copy(), len(start)
    negligible = 0.1 * np.abs(gradient).max()  # the next Newton step will see to smaller slopes
    room = np.empty(size, bool), np.full(size, -1), np.empty((size, size)), np.empty((2, size))
    _descend(hessian, hessian @ start - gradient, negligible, w, *room)
    return w


@summing_kernel
def _descend(
    hessian: np.ndarray,
    target: np.ndarray,
    negligible: float,
    w: np.ndarray,
    free: np.ndarray,
    index: np.ndarray,
    factor: np.ndarray,
    room: np.ndarray,
) -> None:
    size, trial, factored = len(w), room[0], 0
    for attempt in range(size + 10):
        steepest = 0.0
        for j in range(size):
            slope = dot(hessian[j], w, size) - target[j]
            steepest = steepest if attempt == 0 or free[j] else min(steepest, slope)
            free[j] = w[j] > 0 or slope < 0
        if attempt and steepest >= -negligible:
            return
        is_feasible = False
        while not is_feasible:
            # The factor is kept as far as the free variables are those that it was made for.
            count, kept = 0, factored
            for j in range(size):
                if free[j]:
                    kept = kept if index[count] == j else min(kept, count)
                    index[count], room[1, count] = j, target[j]
                    count += 1
                trial[j] = 0
            factorise(hessian, index, kept, count, factor)
            substitute(factor, count, room[1])
            for at in range(count):
                trial[index[at]] = room[1, at]
            factored, is_feasible = count, _walk(w, trial, free)


def _walk(w: Any, trial: Any, free: Any) -> bool:
    """Move w to the trial, and say so; or as far as stays positive, and fix what reaches zero."""
    share, first = 1.0, -1
    for j in range(len(w)):
        if trial[j] < 0 and w[j] <= share * (w[j] - trial[j]):
            share, first = w[j] / (w[j] - trial[j]), j
    for j in range(len(w)):
        w[j] = trial[j] if first < 0 else max(w[j] + share * (trial[j] - w[j]), 0.0)
        if j == first or (share == 0 and w[j] == 0 and trial[j] < 0):
            w[j], free[j] = 0, False
    return first < 0
