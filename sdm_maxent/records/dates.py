"""When each record was made, as far as its date, or its year and month, can tell."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from sdm_maxent.records import columns
from sdm_maxent.records.coordinates import is_blank, to_number, to_text
from sdm_maxent.records.tables import Table

# Each month's start in English, Spanish, Portuguese, French, German and Italian, or its numeral.
_MONTHS = """jan|ene|gen|i$ fe[bv]|ii$ mar|iii$ a[pbv]r|iv$ ma[yig]|v$ jun|juin|giu|vi$
    jul|juil|lug|vii$ aug|ago|aou|viii$ se[pt]|ix$ o[ckut]t|x$ nov|xi$ de[cz]|dic|xii$""".split()  # noqa: SIM905
_FILLER = re.compile(r"st|nd|rd|th|of|de|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?")
_TIME = re.compile(r"(?<=\d)T\d[^/]*|(?:^|[ ,]+)\d\d?:\d\d[^/]*")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d|)(?:[T ]\d\d:[^/]*)?")
_ISO = r"\d{4}(?:-\d\d){0,2}"
_SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)


class Day(NamedTuple):
    """0 stands for a part that is not known."""

    year: int
    month: int = 0
    day: int = 0

    def __str__(self) -> str:
        return f"{self.year or '-'}" + "".join(f"-{part:02}" for part in self[1:] if part)


class Span(NamedTuple):
    first: Day
    last: Day

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}/{self.last}"

    @property
    def years(self) -> range:
        return range(self.first.year, (self.last.year or 9999) + 1)

    @property
    def months(self) -> set[int]:
        last = 12 * (self.last.year - self.first.year) + (self.last.month or 12)
        return {month % 12 + 1 for month in range((self.first.month or 1) - 1, last)[:12]}


@dataclass(frozen=True)
class Dates:
    """The distinct dates of a table. One that can be read in several ways has several spans."""

    columns: list[str]
    typed: list[str]
    spans: list[list[Span]]
    of_row: np.ndarray

    def texts(self) -> np.ndarray:
        """Each row's date in ISO 8601, or as it was typed where that would take a guess."""
        found = zip(self.typed, self.spans, strict=True)
        texts = [str(spans[0]) if len(spans) == 1 else typed or None for typed, spans in found]
        return np.array(texts, object)[self.of_row]


def read_dates(table: Table) -> Dates:
    positions = [_date_column(table), *map(table.first_filled, columns.DATE_PARTS)]
    if positions[:3] == [None] * 3:
        return Dates([], [""], [[]], np.zeros(len(table.rows), np.int32))
    whole, *parts = (repeat("") if at is None else table.columns[at] for at in positions)
    distinct: dict[tuple[Any, ...], int] = {}
    rows = zip(map(_without_time, whole), *parts, strict=False)
    numbers = (distinct.setdefault(row, len(distinct)) for row in rows)
    of_row = np.fromiter(numbers, np.int32, len(table.rows))
    names = [table.header[at] for at in positions if at is not None]
    orders = _orders(names[0], {text for text, *_ in distinct})
    typed = [_joined(date, parts, positions[2] is not None) for date, *parts in distinct]
    return Dates(names, typed, [_spans(text, orders) for text in typed], of_row)


def _date_column(table: Table) -> int | None:
    if (at := table.first_filled(columns.DATE)) is not None:
        return at
    for at in columns.matching(table.header, columns.MAYBE_DATE):
        first = next((cell for cell in table.columns[at] if not is_blank(cell)), "")
        if re.match(r"\d+([-/.])\d+\1\d+", str(first)):
            return at
    return None


def _without_time(cell: Any) -> str:
    if type(cell) is str and (stamp := _TIMESTAMP.fullmatch(cell)):  # nearly always, so quickly
        return stamp[1]
    return _TIME.sub("", to_text(cell) or "")


def _joined(date: str, parts: Sequence[Any], has_months: bool) -> str:
    """A row's one date. Its own columns for year and month are surer than a typed date."""
    year, number, day = map(_whole_number, parts)
    number = number if 0 < number <= 12 else _month(columns.key(str(parts[1])))
    is_padded = has_months and date == f"{year}-01-01"  # as older downloads write a bare year
    is_enough = date and not is_padded and not (year > 999 and number)
    if is_enough or date.startswith(f"{year}-{number:02}-") or re.match(f"{_ISO}/{_ISO}", date):
        return date
    known = Day(year, number, day if _is_day(Day(year, number, day)) else 0)
    return str(known) if year or number else to_text(parts[0]) or ""


@lru_cache(2**12)
def _whole_number(cell: Any) -> int:
    number = to_number(cell)
    return int(number) if number > 0 else 0


def _month(word: str) -> int:
    return next((at for at, start in enumerate(_MONTHS, 1) if re.match(start, word)), 0)


def _orders(name: str, texts: Iterable[str]) -> list[str]:
    """Whether days or months come first: by the column's name, or by a date such as 25/03."""
    if stated := re.search("ddmm|mmdd", columns.key(name)):
        return ["dmy" if stated[0] == "ddmm" else "mdy"]
    proven = set()
    for text in texts:
        found = re.fullmatch(r"(\d\d?)\D+(\d\d?)\D+\d+", text)
        if found and min(pair := (int(found[1]), int(found[2]))) <= 12 < max(pair):
            proven.add("dmy" if pair[0] > 12 else "mdy")
    return sorted(proven) or ["dmy", "mdy"]


def _spans(text: str, orders: Sequence[str]) -> list[Span]:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):  # nearly always, so quickly
        day = Day(*map(int, text.split("-")))
        return [Span(day, day)] if _is_day(day) else []
    ends = re.fullmatch(rf"({_ISO})/({_ISO})|(\d{{4}}) ?[-\u2013] ?(\d{{4}})", text)
    if short := re.fullmatch(r"(\d{4}-[\d-]+)/(\d\d(?:-\d\d)?)", text):  # 2007-11-13/15
        first, last = short[1], short[1][: -len(short[2])] + short[2]
    elif ends:
        first, last = filter(None, ends.groups())
    else:
        return [Span(day, day) for day in _days(text, orders)]
    return [Span(a, b) for a in _days(first, orders) for b in _days(last, orders) if a[:1] <= b[:1]]


def _days(text: str, orders: Sequence[str]) -> list[Day]:
    """Every day, month or year that the text could mean."""
    if serial := re.fullmatch(r"([1-5]\d{4})(\.\d+)?", text):
        return [Day(*(_SPREADSHEET_EPOCH + datetime.timedelta(int(serial[1]))).timetuple()[:3])]
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", re.sub(r"^(\d{4,8})\.0$", r"\1", text))
    numbers = [int(digits) for digits in re.findall(r"\d{1,9}", text)]
    words = columns.words(re.sub(r"\d", " ", text))
    named = [_month(word) for word in words if not _FILLER.fullmatch(word)]
    days = []
    match named, numbers:
        case [], [month] if text.startswith("--"):
            days = [Day(0, month)]
        case [], [year] | [year, _] | [year, _, _] if year > 999:
            days = [Day(*numbers)]
        case [], [month, year] if year > 999:
            days = [Day(year, month)]
        case [], [a, b, year]:
            pairs = [(b, a) if order == "dmy" else (a, b) for order in orders]
            days = [Day(each, *pair) for each in _in_full(year) for pair in pairs]
        case [month], [] | [_] if month:
            days = [Day(max([0, *(year for year in numbers if year > 999)]), month)]
        case [month], [a, b] if month:
            year, day = (a, b) if a > 31 else (b, a)
            days = [Day(each, month, day) for each in _in_full(year)]
    return sorted(set(filter(_is_day, days)))


def _in_full(year: int) -> list[int]:
    if year > 99:
        return [year]
    return [each for each in (1900 + year, 2000 + year) if each <= datetime.date.today().year]


def _is_day(day: Day) -> bool:
    try:
        datetime.date(day.year or 2000, day.month or 1, day.day or 1)
    except (ValueError, OverflowError):
        return False
    return (1500 <= day.year <= 2200 or day.year == 0 < day.month) and bool(
        day.month or not day.day
    )
