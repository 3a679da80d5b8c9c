"""Records that are left out: by the user's choice of dates and values, or by the file's flags."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.notes import ask, option
from sdm_maxent.records import columns
from sdm_maxent.records.coordinates import (
    convert_each,
    thousands_mark,
    to_metres,
    to_number,
    to_text,
)
from sdm_maxent.records.dates import Dates, Span, which_date
from sdm_maxent.records.fates import Fate, Suspect
from sdm_maxent.records.points import Points
from sdm_maxent.records.tables import Table

BY_DATE = (Fate.OTHER_YEAR, Fate.OTHER_MONTH, Fate.UNDATED)
Pairs = Iterable[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Filters:
    years: range | None = None
    months: frozenset[int] | None = None
    only: tuple[tuple[str, str], ...] = ()
    exclude: tuple[tuple[str, str], ...] = ()
    suspects: frozenset[Suspect] = frozenset()  # left out later, when the layers have shown them
    date_order: str | None = None
    keep_flagged: bool = False

    @classmethod
    def parse(
        cls,
        years: Any = None,
        months: Any = None,
        only: Pairs = (),
        exclude: Pairs = (),
        date_order: str | None = None,
        keep_flagged: bool = False,
    ) -> Self:
        suspects: set[Suspect] = set()
        others = []
        for name, value in _pairs("exclude", exclude):
            reasons = [reason for reason in Suspect if value.casefold() in (reason, "*")]
            if name.casefold() == "suspect" and reasons:
                suspects.update(reasons)
            else:
                others.append((name, value))
        rows = _pairs("only", only), tuple(others), frozenset(suspects)
        return cls(_years(years), _months(months), *rows, date_order, keep_flagged)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name, _ in (*self.only, *self.exclude))

    @property
    def by_date(self) -> bool:
        return bool(self.years or self.months)

    def borrowed_by(self, table: Table, dates: Dates) -> Self:
        """For a file of other species: what it has the columns for, and no choice of taxon."""
        spared = [None, *columns.matching(table.header, f"{columns.SPECIES} {columns.RANKS}")]
        only, exclude = (
            tuple(pair for pair in pairs if columns.named(table.header, pair[0]) not in spared)
            for pairs in (self.only, self.exclude)
        )
        usable = replace(self, only=only, exclude=exclude)
        return usable if any(dates.spans) else replace(usable, years=None, months=None)

    def left_out(self, table: Table, dates: Dates) -> dict[Fate, np.ndarray]:
        """The rows that each filter leaves out. Values of one column in `only` are alternatives."""
        reasons = self._by_date(table, dates) if self.by_date else {}
        if self.only:
            chosen = [_having(table, *each, "only") for each in _by_column(table, self.only)]
            reasons[Fate.NOT_CHOSEN] = ~np.all(chosen, axis=0)
        if self.exclude:
            found = [_having(table, *each, "exclude") for each in _by_column(table, self.exclude)]
            reasons[Fate.EXCLUDED] = np.any(found, axis=0)
        return reasons

    def _by_date(self, table: Table, dates: Dates) -> dict[Fate, np.ndarray]:
        _require_dates(table, dates)
        possible = [set(map(self._fate_of, spans)) or {Fate.UNDATED} for spans in dates.spans]
        for number in [at for at, each in enumerate(possible) if len(each) > 1][:1]:
            place = f"{table.label}: {table.place(int(np.argmax(dates.of_row == number)))}"
            ask(which_date(place, dates.typed[number], dates.spans[number]))
        fates = [*map(max, possible)]
        return {fate: np.array([f is fate for f in fates])[dates.of_row] for fate in BY_DATE}

    def _fate_of(self, span: Span) -> Fate:
        years, months = span.years, span.months
        if self.years and (years[-1] < self.years[0] or years[0] > self.years[-1]):
            return Fate.OTHER_YEAR
        if self.months and not months & self.months:
            return Fate.OTHER_MONTH
        in_years = not self.years or (years[0] in self.years and years[-1] in self.years)
        return Fate.USED if in_years and months <= (self.months or months) else Fate.UNDATED


def _require_dates(table: Table, dates: Dates) -> None:
    if not dates.columns:
        raise InputError(
            f"{option('years')} and {option('months')} need dates, and no column is named as one. "
            "Name it date, or year and month."
        )
    is_read = np.array([*map(bool, dates.spans)])[dates.of_row]
    unreadable = np.array([*map(bool, dates.typed)])[dates.of_row] & ~is_read
    if unreadable.sum() > is_read.sum():
        first = int(np.argmax(unreadable))
        raise InputError(
            f"{table.place(first)} has {dates.typed[dates.of_row[first]]!r} under "
            f"{dates.columns[0]!r}, which is not a date, like most of that column. Write dates "
            "as 2019-03-25."
        )
    if unreadable.any():
        table.notes.append(
            f"Dates that cannot be read count as none: {unreadable.sum():,} in the file, such as "
            f"{dates.typed[dates.of_row[np.argmax(unreadable)]]!r}."
        )
    if not columns.is_standard(*dates.columns):
        names = " and ".join(map(repr, dates.columns))
        table.decide(dates.columns[0], f"Dates are read from {names}.")


def _ends(value: Any) -> tuple[str, str] | None:
    text = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    found = re.fullmatch(r"(\d*)(?:\s*[-\u2013:]\s*(\d*))?", text.strip())
    return found and (found[1], found[1] if found[2] is None else found[2])


def _years(value: Any) -> range | None:
    if value is None:
        return None
    ends = _ends(value)
    is_valid = ends and any(ends) and all(len(end) in (0, 4) for end in ends)
    if ends and is_valid and (years := range(int(ends[0] or 1), int(ends[1] or 9999) + 1)):
        return years
    raise InputError(f"{option('years')} must be like 1990-2020, 1990- or 2020, not {value!r}.")


def _months(value: Any) -> frozenset[int] | None:
    if value is None:
        return None
    ends = _ends(value)
    if not ends or not all(end and 1 <= int(end) <= 12 for end in ends):
        raise InputError(
            f"{option('months')} must be from 1 to 12, like 4-7 or 11-2, not {value!r}."
        )
    first, last = map(int, ends)
    return frozenset((first - 1 + step) % 12 + 1 for step in range((last - first) % 12 + 1))


def _pairs(setting: str, given: Pairs) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    pairs = []
    for text in [given] if isinstance(given, str) else given:
        name, equals, value = map(str.strip, text.partition("="))
        if not name or not equals:
            raise InputError(
                f"{option(setting)} must be COLUMN=VALUE, like countryCode=ES, not {text!r}."
            )
        pairs.append((name, value))
    return tuple(pairs)


def _by_column(table: Table, pairs: Iterable[tuple[str, str]]) -> Iterable[tuple[int, list[str]]]:
    values: dict[int, list[str]] = {}
    for name, value in pairs:
        if name == "suspect" and name not in table.header:
            raise unknown_name("kind of suspect", value, [*map(str, Suspect), "*"])
        values.setdefault(columns.require(table.header, name), []).append(value)
    return values.items()


def _plain(cell: Any) -> str:
    """Text as it is compared. NA stays: it is Namibia."""
    text = cell if isinstance(cell, str) else to_text(cell) or ""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def _items(cell: Any) -> set[str]:
    """A cell's text, and each item if it is a list such as GBIF's issues."""
    text = _plain(cell)
    return {text, *filter(None, map(str.strip, text.split(";")))}


def _having(table: Table, at: int, values: Collection[str], setting: str) -> np.ndarray:
    wanted, seen = set(map(_plain, values)), set()

    def has(cell: Any) -> bool:
        seen.update(found := wanted & _items(cell))
        return bool(found)

    rows = convert_each(has, table.columns[at], bool)
    name = table.header[at]
    for value in (value for value in values if _plain(value) not in seen):
        if setting == "only" and not seen:
            raise unknown_name(f"value of {name}", value, set(map(str, table.columns[at][:10_000])))
        table.notes.append(f"{option(setting, f'{name}={value}')} matches no row.")
    return rows


NEAR_CENTROID = 2000  # metres
OBSCURING_BOX = 22_240  # metres: iNaturalist moves a point anywhere within 0.2 by 0.2 degrees
MANY_SPECIES = 5


def _says(pattern: str) -> Callable[[Any], bool]:
    return lambda cell: bool(re.search(pattern, columns.key(str(cell))))


_is_true = _says("^(true|t|10?|yes|y|vrai|wahr|verdadero|verdadeiro)$")
_is_false = _says("^(false|f|00?|no|n|faux|falsch|falso)$")
_is_obscured = _says("^(obscured|private)$")
_FLAGS = [
    (Fate.FOSSIL, columns.BASIS, _says("fossil")),
    (Fate.LIVING_COLLECTION, columns.BASIS, _says("^living")),
    (Fate.CAPTIVE, columns.CAPTIVE, _is_true),
    (Fate.CAPTIVE, columns.ESTABLISHMENT, _says("^(captiv|cultivated|managed)")),
    (
        Fate.REJECTED,
        columns.VERIFICATION,
        _says("^(rejected|invalid|notaccepted|(considered)?incorrect|misidentified|erroneous)"),
    ),
    (Fate.WRONG_COUNTRY, columns.ISSUES, _says("countrycoordinatemismatch")),
    (Fate.CENTROID, columns.ISSUES, _says("centroid|coordinatescentreof")),
    (Fate.CENTROID, columns.CENTROID_DISTANCE, lambda cell: to_number(cell) < NEAR_CENTROID),
    (Fate.ESCAPEE, "exoticcode", _says("^x$")),
    (Fate.ON_LAND, "flags", lambda cell: "ON_LAND" in str(cell).upper()),
    (Fate.DROPPED, "flags", lambda cell: "NOT_MARINE" in str(cell).upper()),
    (Fate.OUTLIER, columns.OUTLIER, _is_true),
]
# Everyday words, which are flags only in the files of one portal.
_PORTAL_FLAGS = [
    (columns.EBIRD, (Fate.REJECTED, "approved", _is_false)),
    (columns.OBIS, (Fate.DROPPED, "dropped", _is_true)),
    (columns.MOVEBANK, (Fate.OUTLIER, "visible", _is_false)),
]
FLAGGED = (Fate.DOUBTFUL, *dict.fromkeys(fate for fate, _, _ in _FLAGS))


def _rows(table: Table, names: str, is_set: Callable[[Any], bool]) -> np.ndarray:
    found = np.zeros(len(table.rows), bool)
    for at in columns.matching(table.header, names):
        found |= convert_each(is_set, table.columns[at], bool)
    return found


def flagged(table: Table) -> dict[Fate, np.ndarray]:
    """The rows that carry each flag."""
    own = [flag for portal, flag in _PORTAL_FLAGS if columns.matching(table.header, portal)]
    found: dict[Fate, np.ndarray] = {}
    for fate, names, is_set in (*_FLAGS, *own):
        found[fate] = _rows(table, names, is_set) | found.get(fate, False)
    found[Fate.OUTLIER] &= ~_rows(table, "manuallymarkedvalid", _is_true)
    return found


def _metres(table: Table, at: int | None, points: Points) -> np.ndarray:
    if at is None:
        return np.full(len(table.rows), np.nan)
    cells = table.columns[at]
    unit = 1000.0 if columns.key(table.header[at]).endswith("km") else 1.0
    digits = (re.sub(r"[^\d.,]", "", cell) for cell in set(cells) if isinstance(cell, str))
    thousands = thousands_mark(digits, points.thousands if unit == 1 else "")
    return convert_each(lambda cell: to_metres(cell, thousands, unit), cells, float)


def uncertainty(table: Table, at: int | None, points: Points) -> np.ndarray:
    """In metres: as stated, or more for a point that was obscured or that stands for a trip."""
    metres = _metres(table, at, points)
    if np.any(points.private):
        own = table.first_filled(columns.UNCERTAINTY.replace("publicpositionalaccuracy", ""))
        metres = np.where(points.private, _metres(table, own, points), metres)
    metres = np.fmax(metres, _metres(table, table.first_filled(columns.TRAVELLED), points))
    obscured = _rows(table, columns.OBSCURED, lambda cell: _is_true(cell) or _is_obscured(cell))
    obscured &= np.logical_not(points.private)
    in_degrees = points.crs and points.crs.is_geographic
    width = np.cos(np.radians(points.y[obscured])) if in_degrees else 1
    metres[obscured] = np.fmax(metres[obscured], np.round(OBSCURING_BOX * np.hypot(1, width)))
    return metres


def at_shared_points(points: Points, species: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The usable rows at a point with many species, and many more than the file's other points.

    A herbarium or a centroid stands out so. A survey's plots, which all hold several, do not.
    """
    shared = np.zeros(len(usable), bool)
    codes, names = pd.factorize(species[usable])
    if len(names) >= MANY_SPECIES:
        place = pd.factorize(points.x[usable] + 1j * points.y[usable])[0]
        richness = np.bincount(pd.unique(place * len(names) + codes) // len(names))
        shared[usable] = (richness >= MANY_SPECIES * np.quantile(richness, 0.9))[place]
    return shared
