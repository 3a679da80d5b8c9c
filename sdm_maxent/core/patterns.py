"""Cells grouped by the layers that they lack."""

import numpy as np


def find_patterns(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns of a (layers, cells) mask, one a row, and each cell's row among them."""
    cells = mask.shape[1]
    varying = [row for row in mask if 0 < np.count_nonzero(row) < cells]
    code: np.ndarray = np.zeros(cells, np.int32 if cells < 2**30 else np.int64)
    possible = 1
    if not varying:
        return mask[:, :1].T, code
    for row in varying:
        code += code
        code += row
        possible *= 2
        if possible > max(cells, 2**16):
            code, possible = _renumber(code, possible)
    code, count = _renumber(code, possible)
    example = np.zeros(count, np.intp)
    changes = np.append(0, (code[1:] != code[:-1]).nonzero()[0] + 1)  # few, as gaps come in patches
    example[code[changes]] = changes
    return mask[:, example].T, code


def _renumber(code: np.ndarray, possible: int) -> tuple[np.ndarray, int]:
    used = np.bincount(code, minlength=possible) > 0
    return (used.cumsum(dtype=code.dtype) - 1).take(code), int(used.sum())


def group_cells(pattern: np.ndarray, count: int) -> list[np.ndarray]:
    """The cells of each of `count` patterns."""
    order = pattern.astype(np.min_scalar_type(count)).argsort(kind="stable")  # a radix sort
    starts = pattern.searchsorted(np.arange(count, dtype=pattern.dtype), sorter=order)
    return np.split(order, starts)[1:]
