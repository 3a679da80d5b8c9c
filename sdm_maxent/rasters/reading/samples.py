"""A bounded look at a raster's values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np
from rasterio.windows import Window

WINDOWS, WINDOW_CELLS = 12, 2**16

# The steps of Roberts's R2 sequence, whose points cover a square evenly however many are taken.
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


@dataclass(frozen=True, eq=False)
class Sample:
    """Rectangles of cells, with NaN for gaps."""

    patches: list[np.ndarray]

    @cached_property
    def _tally(self) -> tuple[np.ndarray, np.ndarray]:
        known = [patch[~np.isnan(patch)] for patch in self.patches]
        return np.unique(np.concatenate([np.empty(0, np.float32), *known]), return_counts=True)

    @property
    def values(self) -> np.ndarray:
        """The different values, ascending."""
        return self._tally[0]

    @property
    def counts(self) -> np.ndarray:
        return self._tally[1]

    def without(self, gaps: np.ndarray) -> "Sample":
        """With these of its values as gaps."""
        if not len(gaps):
            return self
        return Sample([np.where(np.isin(patch, gaps), np.nan, patch) for patch in self.patches])

    def runs(self, length: int) -> Iterator[list[np.ndarray]]:
        """Shifted views that line up each `length` cells of a row, and then of a column."""
        for patch in self.patches:
            for rows in (patch, patch.T):
                if (count := rows.shape[1] - length + 1) > 0:
                    yield [rows[:, start : start + count] for start in range(length)]


def spread_windows(part: Window, block_width: int, count: int = WINDOWS) -> list[Window]:
    """Windows from all over a part of a raster. The first few are as well spread as all.

    They cover the part if it has no more cells than `WINDOWS` of them.
    """
    left, top, width, height = map(int, part.flatten())
    if width * height <= WINDOWS * WINDOW_CELLS:
        return [part]
    cols = min(width, max(block_width, isqrt(WINDOW_CELLS)), WINDOW_CELLS)
    rows = WINDOW_CELLS // cols
    tiles = -(-height // rows), -(-width // cols)
    places = ((0.5 + np.arange(4 * count)[:, None] * _STEPS) % 1 * tiles).astype(int) * (rows, cols)
    return [
        Window(left + col, top + row, min(cols, width - col), min(rows, height - row))
        for row, col in dict.fromkeys(map(tuple, places.tolist()))
    ][:count]


def around(window: Window, shape: tuple[int, int], side: int) -> Window:
    """The window, moved onto a raster, and widened to `side` cells if the raster has them."""
    spans = []
    for (start, stop), size in zip(window.toranges(), shape, strict=True):
        length = min(max(stop - start, side), size)
        spans.append((min(max((start + stop - length) // 2, 0), size - length), length))
    (top, height), (left, width) = spans
    return Window(left, top, width, height)
