"""One layer on its own grid: stored numbers in, measurements and NaN out."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, hypot, inf, isqrt
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.grid import Grid, apply, overlap
from sdm_maxent.layers.names import composed, fits, pairs, unmatched
from sdm_maxent.layers.tags import is_divisor
from sdm_maxent.layers.timeline import Period
from sdm_maxent.limits import HUGE
from sdm_maxent.notes import Answer, Decision, Note, option

WINDOWS, WINDOW_CELLS = 12, 2**16

# The steps of Roberts's R2 sequence, whose points cover a square evenly however many are taken.
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Rectangles of cells from all over a band, with NaN for gaps."""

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

    def without(self, gaps: np.ndarray) -> "Excerpt":
        """With these of its values as gaps."""
        if not len(gaps):
            return self
        return Excerpt([np.where(np.isin(patch, gaps), np.nan, patch) for patch in self.patches])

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


# Numbers that stand for "no data" even in files that do not say so.
SENTINELS = (-9999.0, -32768.0, -2147483648.0)

ANY = (-inf, inf)  # the valid range of a band that declares none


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
    version: str = ""  # changes with the values, where no file can show that
    variable: str = ""  # of a step in time: the name that all the steps share
    period: Period | None = None  # of a step in time
    steps: tuple["Band", ...] = ()  # of a series, in order
    days: int = 0  # that a series is averaged over, up to each date
    notes: tuple[str, ...] = ()  # on how it is read
    recipe: Decision | None = None  # of a derived layer
    inputs: tuple["Band", ...] = ()  # the layers that it is derived from
    is_everywhere: bool = False  # made from shapes, so it counts only where another layer does
    is_result: bool = False  # this program made it
    # The rest is not in the source, but is declared by the user or seen in the values.
    categorical: bool = False
    type_given: bool = False
    is_angle: bool = False
    fills: tuple[float, ...] = ()  # more stored numbers that mean a gap
    shared_fill: "SharedFill | None" = None
    suspected: tuple[float, ...] = ()  # numbers to ask about, if the band holds them
    kept: tuple[float, ...] = ()  # numbers that look like fills, but are data
    vouched: bool = False  # no question is asked about a number
    trusted: bool = False  # nor is any a gap unless it is declared one
    codes: Mapping[int, int] = field(default_factory=dict)  # what class codes are read as
    examined: bool = False  # its values have been looked at
    watch: Callable[["Band", Window, np.ndarray], None] | None = None  # if not all were seen
    evidence: Mapping[str, str] = field(default_factory=dict)  # for each topic of a decision

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", composed(self.name))

    @property
    def label(self) -> str:
        """The name by which settings and messages know it. A series has one for all its steps."""
        return self.variable or self.name

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for bands that read alike."""
        partners = (band.store for band in (self.shared_fill.bands if self.shared_fill else ()))
        gaps = self.gap_values, self.valid_range, self.trusted, *partners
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

    def with_crs(self, crs: CRS | None, evidence: str = "Its file gives none.") -> "Band":
        if self.crs is not None or crs is None:
            return self
        return replace(self, crs=crs, evidence={**self.evidence, "crs": evidence})

    def with_true_scale(self, applied: float = 1) -> "Band":
        """Dividing by a scale that is a divisor, even if it has been `applied` as a factor."""
        scale = self.scale * applied
        valid = self.valid_range[0] / applied, self.valid_range[1] / applied
        about = f"{self.label} {self.description}"
        if self.offset or not is_divisor(scale, self.unit, about, valid):
            return self
        note = f"The scale of {self.label}, {scale:g}, can only be a divisor, as in MODIS files."
        return replace(self, scale=1 / scale / applied).noting(note)

    def noting(self, note: str) -> "Band":
        return replace(self, notes=(*self.notes, note))

    def because(self, topic: str, evidence: str, *others: Answer) -> "Band":
        """With the evidence for a decision, and a note that gives the other answers."""
        note = Note(str(Decision(topic, self.label, evidence, others=others)), topic)
        return replace(self, evidence={**self.evidence, topic: evidence}).noting(note)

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

    def close(self) -> None:
        for band in (self, *(self.shared_fill.bands if self.shared_fill else ())):
            band.store.close()

    def is_marked_gap(self, stored: np.ndarray) -> np.ndarray:
        return np.isin(stored, self.gap_values) | ~(np.abs(stored) < HUGE)

    def measured(self, stored: Any) -> Any:
        return stored * self.scale + self.offset

    @cached_property
    def gap_values(self) -> tuple[float, ...]:
        """The stored numbers that mean a gap, besides NaN and the huge."""
        tags = [tag for tag in (*self.nodata, *self.fills) if abs(tag) < HUGE]
        if self.stored_dtype == np.float32:  # a tag is kept as text, with other rounding
            tags = [float(np.float32(tag)) for tag in tags]
        # Packing with an offset spreads real values over all integers, -9999 among them.
        packed = self.offset != 0 and self.nodata
        sentinels = () if packed or self.trusted else {*SENTINELS} - {*self.kept}
        return tuple({*tags, *sentinels})

    def _turns(self, window: Window) -> list[Window]:
        """The window, at each turn of the globe that may meet the band."""
        turn = self.columns_per_turn
        if turn is None:
            return [window]
        left, top, width, height = window.flatten()
        first, last = (left - self.shape[1]) // turn + 1, (left + width - 1) // turn
        return [Window(left - k * turn, top, width, height) for k in range(first, last + 1)]

    @property
    def _is_flipped(self) -> bool:
        return self.is_upright and self.transform.e > 0

    def flipped(self, window: Window) -> Window:
        """A window of the cells as they are read among those that are stored, or the reverse."""
        left, top, width, height = window.flatten()
        top = self.shape[0] - top - height if self._is_flipped else top
        return Window(left, top, width, height)

    def _read_part(self, window: Window, out: np.ndarray) -> None:
        window = self.flipped(window)
        self.store.read(window, out)
        self.blank_gaps(out)
        if self.shared_fill and (out == self.shared_fill.value).any():
            _blank(out, self.shared_fill(window))
        if self.watch and not self.trusted:
            self.watch(self, window, out)
        self._decode(out)
        if self._is_flipped:
            out[:] = out[::-1]

    def blank_gaps(self, values: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):
            values += 0  # R writes NA as a signalling NaN, which would spoil minima and maxima
        # The range is quick to find, and rules out most passes over the values.
        low, high = value_range(values)
        if low <= -HUGE or high >= HUGE:
            _blank(values, np.abs(values) >= HUGE)
            low, high = value_range(values)
        for gap in self.gap_values:
            if low <= gap <= high:
                _blank(values, values == gap)
        least, most = ANY if self.trusted else self.valid_range
        if low < least or high > most:
            _blank(values, (values < least) | (values > most))

    def _decode(self, values: np.ndarray) -> None:
        if self.scale != 1:
            values *= self.scale
        if self.offset != 0:
            values += self.offset
        if self.codes:
            old, new = np.array(sorted(self.codes.items())).T
            nearest = old.searchsorted(values).clip(max=len(old) - 1)
            np.copyto(values, new[nearest], where=old[nearest] == values)


@dataclass(frozen=True, eq=False)
class SharedFill:
    """A number that marks a gap only in the cells where all of some bands hold it."""

    given: str  # as the setting names the bands
    value: float
    bands: tuple[Band, ...]  # on the same cells
    _last: threading.local = field(default_factory=threading.local)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFill, (self.given, self.value, self.bands)

    def __call__(self, window: Window) -> np.ndarray:
        """Where it marks a gap. Each of the bands asks in turn."""
        if getattr(self._last, "window", None) != window:
            shared = np.ones((window.height, window.width), bool)
            for band in self.bands:
                if shared.any():
                    shared &= band.read_stored(window) == self.value
            self._last.window, self._last.shared = window, shared
        return self._last.shared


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


def value_range(values: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def renamed(bands: Sequence[Band], rename: Any) -> list[Band]:
    """The bands under the names that `rename` gives them, in the same order."""
    names, new_names = {name for b in bands for name in (b.name, b.label)}, dict[str, str]()
    for old, new in pairs(rename):
        if not old or not new:
            raise InputError(f"{option('rename')} takes OLD=NEW, not {old or new!r} alone.")
        if new_names.setdefault(old, new) != new:
            raise InputError(
                f"{option('rename')} gives {old} two names, {new_names[old]} and {new}."
            )
        if not {old, new} & names:  # of a study's present and future, only one may need it
            raise unknown_name("layer", old, names)

    def under_its_new_name(band: Band) -> Band:
        if band.name in new_names:  # a step that is named alone leaves its series
            return replace(band, name=new_names[band.name], variable="", period=None)
        is_renamed = band.variable in new_names
        return replace(band, variable=new_names[band.variable]) if is_renamed else band

    return [*map(under_its_new_name, bands)]


def chosen(
    bands: Sequence[Band], patterns: Sequence[str], rename: Any = (), optional: Sequence[str] = ()
) -> list[Band]:
    """The bands that `layer` picks, renamed. With no pattern, all of them.

    A pattern is for the layers' new names; if it fits none, for the old ones; and then for the
    names of their files. Unless it is `optional`, it must fit one.
    """
    named = renamed(bands, rename)
    ways = (
        [[band.name, band.label] for band in named],
        [[band.name, band.label] for band in bands],
        [[band.file.name, band.file.stem] if band.file else [] for band in bands],
    )
    picked: set[int] = set()
    for pattern in patterns:
        hits = (
            {i for i, names in enumerate(way) if any(fits(pattern, name) for name in names)}
            for way in ways
        )
        if not (found := next(filter(None, hits), set[int]())) and pattern not in optional:
            raise unmatched(pattern, [band.label for band in named])
        picked |= found
    return [named[i] for i in sorted(picked)] if patterns else named
