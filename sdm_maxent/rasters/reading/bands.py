"""One layer on its own grid: stored numbers in, measurements and NaN out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, hypot, inf
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.limits import HUGE
from sdm_maxent.rasters.grid import Grid, apply, overlap
from sdm_maxent.rasters.naming import composed
from sdm_maxent.rasters.reading.fills import (
    CLIFF,
    UnseenFill,
    doubt,
    doubtful_fill,
    far_fills,
    is_usual,
)
from sdm_maxent.rasters.reading.samples import Sample, around

# Numbers that stand for "no data" even in files that do not say so.
SENTINELS = (-9999.0, -32768.0, -2147483648.0)

ANY = (-inf, inf)  # the valid range of a band that declares none

_NEARBY = 256


class Store(Protocol):
    """Where a band's numbers are kept: a file or an array."""

    @property
    def files(self) -> tuple[Path, ...]: ...

    def read(self, window: Window, out: np.ndarray) -> None:
        """Fill `out` with the stored numbers, and NaN where a mask hides them."""

    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Band:
    """A layer as its source describes it. `transform` may be south-up or rotated."""

    name: str
    origin: str  # what messages call the source
    store: Store
    crs: CRS | None
    transform: Affine
    shape: tuple[int, int]
    block_shape: tuple[int, int]
    stored_dtype: np.dtype
    nodata: tuple[float, ...] = ()
    valid_range: tuple[float, float] = ANY
    scale: float = 1.0
    offset: float = 0.0
    class_names: Mapping[int, str] = field(default_factory=dict)
    palette: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    lazy: bool = False  # looking at its values would start a computation
    file: Path | None = None
    number: int = 1  # its place in the file or array
    description: str = ""
    unit: str = ""
    is_result: bool = False  # this program made it
    # The rest is not in the source, but is declared by the user or seen in the values.
    categorical: bool = False
    type_given: bool = False
    fills: tuple[float, ...] = ()  # more stored numbers that mean a gap
    trusted: bool = False  # no other number is suspected of meaning one
    codes: Mapping[int, int] = field(default_factory=dict)  # what class codes are read as
    settled: bool = False  # its values have been looked at
    sampled_ends: tuple[float, ...] | None = None  # the extremes seen, unless all was seen

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", composed(self.name))

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for bands that read alike."""
        gaps = self.gap_values, self.valid_range, self.trusted
        return self.name, self.store, self.categorical, gaps, tuple(self.codes.items())

    @property
    def dtype(self) -> np.dtype:
        """The smallest float type that holds the measurements exactly."""
        exact = np.can_cast(self.stored_dtype, np.float32) and (self.scale, self.offset) == (1, 0)
        return np.dtype(np.float32 if exact else np.float64)

    @property
    def is_striped(self) -> bool:
        return self.block_shape[1] >= self.shape[1]

    @property
    def is_upright(self) -> bool:
        """Whether `grid` is made of the band's own cells."""
        return self.transform.b == self.transform.d == 0 and self.transform.a > 0

    @cached_property
    def grid(self) -> Grid:
        """The band's cells, north-up; for a rotated band, cells of that size over its bounds."""
        t, (height, width) = self.transform, self.shape
        if self.is_upright:
            top = t.f if t.e < 0 else t.f + t.e * height
            return Grid(self.crs, Affine(t.a, 0, t.c, 0, -abs(t.e), top), width, height)
        x, y = apply(t, np.array([0, width, 0, width]), np.array([0, 0, height, height]))
        dx, dy = hypot(t.a, t.d), hypot(t.b, t.e)
        if abs(t.b) > abs(t.a):  # on its side
            dx, dy = dy, dx
        origin = Affine(dx, 0, x.min(), 0, -dy, y.max())
        return Grid(self.crs, origin, ceil(np.ptp(x) / dx - 1e-6), ceil(np.ptp(y) / dy - 1e-6))

    @property
    def read_transform(self) -> Affine:
        """The transform of the cells as `read` numbers them."""
        return self.grid.transform if self.is_upright else self.transform

    @cached_property
    def columns_per_turn(self) -> int | None:
        """After how many columns longitudes repeat, if that is a whole number."""
        if not (self.is_upright and self.grid.is_geographic):
            return None
        columns = 360 / self.transform.a
        whole = round(columns)
        return whole if whole == self.shape[1] or abs(columns - whole) < 0.01 else None

    def with_crs(self, crs: CRS | None) -> "Band":
        return replace(self, crs=crs) if self.crs is None else self

    def named(self, name: str) -> "Band":
        return self if name == self.name else replace(self, name=name)

    def with_codes(self, codes: Mapping[int, int]) -> "Band":
        """A class layer that reads each of these codes as another. Others stay."""
        moved = {codes[old]: label for old, label in self.class_names.items() if old in codes}
        names = {old: label for old, label in self.class_names.items() if old not in codes}
        earlier = {old: codes.get(new, new) for old, new in self.codes.items()}
        return replace(
            self,
            categorical=True,
            type_given=True,
            class_names=names | moved,
            codes={**codes, **earlier},
        )

    def read(self, window: Window, out: np.ndarray | None = None) -> np.ndarray:
        """Measurements in a window, north-up, with NaN for gaps and beyond the edges."""
        if out is None:
            out = np.empty((window.height, window.width), self.dtype)
        parts = [part for w in self._turns(window) if (part := overlap(w, *self.shape))]
        if len(parts) != 1 or out[parts[0][1]].shape != out.shape:
            out.fill(np.nan)
        for part, place in parts:
            self._read_part(part, out[place])
        return out

    def read_stored(self, window: Window) -> np.ndarray:
        """The numbers in a window as they are stored, and in their stored order."""
        values = np.empty((window.height, window.width), self.dtype)
        self.store.read(window, values)
        with np.errstate(invalid="ignore"):
            return np.add(values, 0, out=values)  # quietens R's NA

    def is_marked_gap(self, stored: np.ndarray) -> np.ndarray:
        return np.isin(stored, self.gap_values) | ~(np.abs(stored) < HUGE)

    def measured(self, stored: float) -> float:
        return stored * self.scale + self.offset

    @cached_property
    def gap_values(self) -> tuple[float, ...]:
        """The stored numbers that mean a gap, besides NaN and the huge."""
        tags = [tag for tag in (*self.nodata, *self.fills) if abs(tag) < HUGE]
        if self.stored_dtype == np.float32:  # a tag is kept as text, with other rounding
            tags = [float(np.float32(tag)) for tag in tags]
        # Packing with an offset spreads real values over all integers, -9999 among them.
        packed = self.offset != 0 and self.nodata
        return tuple({*tags, *(() if packed or self.trusted else SENTINELS)})

    def _turns(self, window: Window) -> list[Window]:
        """The window, at each turn of the globe that may meet the band."""
        turn = self.columns_per_turn
        if turn is None:
            return [window]
        left, top, width, height = window.flatten()
        first, last = (left - self.shape[1]) // turn + 1, (left + width - 1) // turn
        return [Window(left - k * turn, top, width, height) for k in range(first, last + 1)]

    def _read_part(self, window: Window, out: np.ndarray) -> None:
        is_flipped = self.is_upright and self.transform.e > 0
        if is_flipped:
            left, top, width, height = window.flatten()
            window = Window(left, self.shape[0] - top - height, width, height)
        self.store.read(window, out)
        self._blank_gaps(out)
        if self.sampled_ends is not None and not self.trusted:
            self._check_unsampled(window, out)
        self._decode(out)
        if is_flipped:
            out[:] = out[::-1]

    def _blank_gaps(self, values: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):
            values += 0  # R writes NA as a signalling NaN, which would spoil minima and maxima
        # The range is quick to find, and rules out most passes over the values.
        low, high = _value_range(values)
        if low <= -HUGE or high >= HUGE:
            _blank(values, np.abs(values) >= HUGE)
            low, high = _value_range(values)
        for gap in self.gap_values:
            if low <= gap <= high:
                _blank(values, values == gap)
        least, most = ANY if self.trusted else self.valid_range
        if low < least or high > most:
            _blank(values, (values < least) | (values > most))

    def _check_unsampled(self, window: Window, values: np.ndarray) -> None:
        """A fill in a small part of a large band escapes its sample, but not the reads."""
        ends = np.array(self.sampled_ends, self.dtype)
        for value in _value_range(values):
            is_new = len(ends) < 3 or not ends[0] <= value <= ends[-1]
            if not (is_new and is_usual(value)) or value in self.class_names:
                continue
            # Judged by the cells around, since the window itself may be a single cell.
            row, col = np.unravel_index((values == value).argmax(), values.shape)
            cell = Window(window.col_off + col, window.row_off + row, 1, 1)
            self._blank_gaps(patch := self.read_stored(around(cell, self.shape, _NEARBY)))
            nearby = Sample([patch, ends[None]])
            if value in far_fills(nearby.values, nearby.counts):
                raise UnseenFill(self.name, self.origin, value)
            if not self.categorical and doubtful_fill(nearby) == value:
                raise doubt(self.name, self.origin, value, CLIFF)

    def _decode(self, values: np.ndarray) -> None:
        if self.scale != 1:
            values *= self.scale
        if self.offset != 0:
            values += self.offset
        if self.codes:
            old, new = np.array(sorted(self.codes.items())).T
            nearest = old.searchsorted(values).clip(max=len(old) - 1)
            np.copyto(values, new[nearest], where=old[nearest] == values)


def numbered(name: str, labels: list[str | None]) -> list[str]:
    """Names for the bands of one source: their labels if those tell them apart, else numbers."""
    if len(labels) == 1:
        return [name]
    if len(set(labels)) < len(labels):
        labels = [None] * len(labels)
    return [(label or "").strip() or f"{name}_{i}" for i, label in enumerate(labels, 1)]


def _blank(values: np.ndarray, gaps: np.ndarray) -> None:
    """A float with every bit set is NaN. A masked copy is far slower on scattered gaps."""
    bits = values.view(f"i{values.itemsize}")
    bits |= -gaps.view(np.int8)


def _value_range(values: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
