"""Layers seen otherwise than they were opened, so that any map can be painted from them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.maps.geotiff import BLOCK
from sdm_maxent.rasters.grid import Grid, overlap, same_crs, tile
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.tiles import Tile

SLACK = 0.01  # of a cell

Result = TypeVar("Result")
Reader = Callable[[Window, int], np.ndarray]  # as `Layers.read`

_worked_out: WeakKeyDictionary[Tile, dict[Hashable, Any]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class View(Layers):
    """The names of some layers, with the values that a `reader` gives on the grid `frame`."""

    frame: Grid
    reader: Reader
    key: Any  # equal for views that read alike

    @classmethod
    def of(cls, layers: Layers, frame: Grid, reader: Reader, key: Any = None) -> Self:
        parts = {each.name: getattr(layers, each.name) for each in fields(Layers)}
        return cls(**parts, frame=frame, reader=reader, key=key or object())

    @property
    def grid(self) -> Grid:
        return self.frame

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.key, self.frame

    def read_and_count(
        self, window: Window, halo: int = 0, rows: Sequence[int] | None = None
    ) -> tuple[np.ndarray, int]:
        return self.reader(window, halo), 0


class Canvas(View):
    """Every cell of a grid and no values, for maps that are made from other maps."""

    @classmethod
    def over(cls, layers: Layers, frame: Grid | None = None) -> Self:
        return cls.of(layers.select(layers.names[:1]), frame or layers.grid, _zeros)

    def windows(self, cells: int = BLOCK**2) -> list[Window]:
        return tile(*self.grid.shape, BLOCK, BLOCK)


def reframed(layers: Layers, frame: Grid, label: str) -> Layers:
    """The layers over another extent of their own cells."""
    if layers.grid == frame:
        return layers
    offset = offset_within(layers.grid, frame, label)
    return View.of(layers, frame, partial(_shifted, layers, offset), layers.identity)


def offset_within(own: Grid, other: Grid, label: str) -> tuple[int, int]:
    """The column and row at which another grid starts. They must share some of their cells."""
    t, (left, bottom, right, top) = own.transform, other.bounds
    corners = np.array([[left - t.c, top - t.f], [right - t.c, bottom - t.f]]) / [t.a, t.e]
    column, row = map(int, corners[0].round())
    expected = [[column, row], [column + other.width, row + other.height]]
    span = max(right, own.bounds.right) - min(left, own.bounds.left)
    wraps = other.is_geographic and span > 360 + 2 * t.a  # as 0..360 against -180..180 does
    if not same_crs(own.crs, other.crs) or wraps or np.abs(corners - expected).max() > SLACK:
        raise InputError(
            f"{label} is on another grid than the layers, so they cannot be compared cell by cell. "
            "Put the layers on its grid with --grid, which takes any raster that is on it."
        )
    if overlap(Window(column, row, other.width, other.height), *own.shape) is None:
        raise InputError(f"{label} and the layers do not overlap, so they cannot be compared.")
    return column, row


def read_map(path: Path, window: Window) -> np.ndarray:
    """One of our own rasters as (band, cell). It is closed again, since there may be hundreds."""
    with rasterio.open(path) as raster:
        return raster.read(window=window).reshape(raster.count, -1)


def once(tile: Tile, key: Hashable, work: Callable[[Tile], Result]) -> Result:
    """Work on a tile that several maps share, kept for as long as the tile is."""
    done = _worked_out.setdefault(tile, {})
    if key not in done:
        done[key] = work(tile)
    return done[key]


def _zeros(window: Window, halo: int) -> np.ndarray:
    return np.zeros((1, window.height + 2 * halo, window.width + 2 * halo), np.float32)


def _shifted(layers: Layers, offset: tuple[int, int], window: Window, halo: int) -> np.ndarray:
    left, top, width, height = map(int, window.flatten())
    return layers.read(Window(left + offset[0], top + offset[1], width, height), halo)
