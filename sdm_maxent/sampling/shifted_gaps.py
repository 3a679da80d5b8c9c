"""The layers' own gaps, moved across the map and cut into cells that have values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.rasters.grid import overlap
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.neighbours.inverse_distance import fill_from_neighbours
from sdm_maxent.rasters.tiles import GDAL_CACHE_BYTES


@dataclass(frozen=True, eq=False, repr=False)
class CutLayers(Layers):
    """Each cell also lacks what the cell `shift` rows and columns on lacks, wrapping at the edges.

    The cut is made as the rasters are read, so a fill from neighbours meets it as a real gap.
    """

    stencil: Layers = field(kw_only=True)  # all the layers, of which these may be some
    shift: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, layers: Layers, names: Iterable[str], shift: tuple[int, int]) -> Self:
        some = layers.select(names)
        state = {each.name: getattr(some, each.name) for each in fields(Layers)}
        return cls(**state, stencil=layers, shift=shift)

    def read(self, window: Window, halo: int = 0) -> np.ndarray:
        values, own = super().read(window, halo), np.isin(self.stencil.names, self.names)
        left, top, width, height = map(int, window.flatten())
        padded = Window(left - halo, top - halo, width + 2 * halo, height + 2 * halo)
        if on_grid := overlap(padded, *self.grid.shape):
            part, place = on_grid
            left, top, width, height = map(int, part.flatten())
            for row, rows in _wrapped(top + self.shift[0], height, self.grid.height):
                for col, cols in _wrapped(left + self.shift[1], width, self.grid.width):
                    piece = values[:, *place][:, rows, cols]
                    source = self.stencil.read(Window(col, row, piece.shape[2], piece.shape[1]))
                    piece[_gaps(source)[own]] = np.nan
        return values


def cut_values(
    layers: Layers, cells: np.ndarray, values: np.ndarray, moves: np.ndarray, radius: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each move, a (gap, target) pair of cells: the cells' values cut, and then filled."""
    (height, width), places = layers.grid.shape, np.divmod(cells, layers.grid.width)
    for gap, target in moves:
        down, across = map(int, np.subtract(divmod(gap, width), divmod(target, width)))
        sources = (places[0] + down) % height * width + (places[1] + across) % width
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), layers:
            gaps, filled = _gaps(layers.values_at(sources)), values.copy()
            cut = np.flatnonzero(gaps.any(axis=1))
            hit = np.flatnonzero(gaps.any(axis=0))
            cut_layers = CutLayers.of(layers, np.take(layers.names, cut), (down, across))
            filled[np.ix_(cut, hit)] = _filled_at(cut_layers, cells[hit], radius)
        yield np.where(gaps, np.nan, values), filled


def _filled_at(layers: CutLayers, cells: np.ndarray, radius: int) -> np.ndarray:
    """A cut may take all of these layers from a cell, and a tile would then leave the cell out."""
    rows, cols = np.divmod(cells, layers.grid.width)
    values = np.empty((len(layers.names), len(cells)))
    for window in layers.stencil.windows():
        (top, bottom), (left, right) = window.toranges()
        here = (rows >= top) & (rows < bottom) & (cols >= left) & (cols < right)
        if here.any():
            row, col = rows[here], cols[here]
            box = Window(col.min(), row.min(), np.ptp(col) + 1, np.ptp(row) + 1)
            block = fill_from_neighbours(layers, box, radius)
            values[:, here] = block[:, row - row.min(), col - col.min()]
    return values


def _gaps(values: np.ndarray) -> np.ndarray:
    """A cell without any layer is outside the study area, which is no gap."""
    missing = np.isnan(values)
    return missing & ~missing.all(axis=0)


def _wrapped(start: int, length: int, size: int) -> list[tuple[int, slice]]:
    """A run along an axis that wraps, in one or two parts: where each starts, and its place."""
    start %= size
    first = min(length, size - start)
    return [(start, slice(0, first))] + [(0, slice(first, length))] * (first < length)
