"""The user's choice of records: by year, by month, and by the text in any column."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.notes import ask, option
from sdm_maxent.records import columns
from sdm_maxent.records.coordinates import convert_each, to_text
from sdm_maxent.records.dates import Dates, Span, which_date
from sdm_maxent.records.fates import Fate, Suspect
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
