"""When each record was made, as far as its date, or its year and month, can tell."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.notes import Answer, Decision, ask, option
from sdm_maxent.records import columns
from sdm_maxent.records.coordinates import is_blank, to_number, to_text
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.tables import Table

# Each month's start in English, Spanish, Portuguese, French, German and Italian, or its numeral.
_MONTHS = """jan|ene|gen|i$ fe[bv]|ii$ mar|iii$ a[pbv]r|iv$ ma[yig]|v$ jun|juin|giu|vi$
    jul|juil|lug|vii$ aug|ago|aou|viii$ se[pt]|ix$ o[ckut]t|x$ nov|xi$ de[cz]|dic|xii$""".split()  # noqa: SIM905
_FILLER = re.compile(r"st|nd|rd|th|of|de|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?")
_TIME = re.compile(r"(?<=\d)T\d[^/]*|(?:^|[ ,/]+)\d\d?:\d\d[^/]*")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d|)(?:[T ]\d\d:[^/]*)?")
_ISO = r"\d{4}(?:-\d\d){0,2}"
ORDERS = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}  # what comes first
_FEWEST_SHORT = 5  # so many dates do not all fall among the column's other years by chance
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


def date_spans(records: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last day on which each record may have been made; NaT if it is undated.

    "2018" is that whole year. A usable record whose date can be read in several ways is a question.
    """
    of_row, texts = pd.factorize(records["date"])
    is_used = np.bincount(of_row[records["fate"] == Fate.USED] + 1, minlength=len(texts) + 1)[1:]
    ends = np.full((2, len(texts) + 1), np.datetime64("NaT", "D"))  # the last serves blanks
    doubtful = None
    for number, text in enumerate(texts.tolist()):
        spans = _spans(text, list(ORDERS))
        if len(spans) > 1 and is_used[number]:
            doubtful = doubtful or text
        if spans and spans[0].first.year and spans[0].last.year:
            after = np.datetime64(str(spans[0].last)) + 1  # the next day, month or year
            ends[:, number] = np.datetime64(str(spans[0].first)), after.astype("M8[D]") - 1
    if doubtful:
        row = records["row"][records["date"] == doubtful].iloc[0]
        ask(which_date(f"{records.attrs.get('source', 'The records')}: Row {row}", doubtful))
    return ends[0][of_row], ends[1][of_row]


def which_date(place: str, text: str, spans: Sequence[Span] = ()) -> Decision:
    """The question about a date that can be read in several ways."""
    spans = spans or _spans(text, list(ORDERS))
    answers = (
        Answer(f"{first} comes first, as in {found[-1]}", "date_order", order)
        for order, first in ORDERS.items()
        if (found := _spans(text, [order])) and found[-1] in spans
    )
    evidence = f"{place} has the date {text!r}, which could be {' or '.join(map(str, spans))}."
    return Decision("time", "date", evidence, others=tuple(answers))


def read_dates(table: Table, order: str | None = None) -> Dates:
    """With the user's `order`, a year of two digits is the latest that it can be."""
    if order not in (None, *ORDERS):
        raise InputError(f"{option('date_order')} must be dmy, mdy or ymd, not {order!r}.")
    positions = [_date_column(table), *map(table.first_filled, columns.DATE_PARTS)]
    if positions[:3] == [None] * 3:
        return Dates([], [""], [[]], np.zeros(len(table.rows), np.int32))
    whole, *parts = (repeat("") if at is None else table.columns[at] for at in positions)
    distinct: dict[tuple[Any, ...], int] = {}
    rows = zip(map(_without_time, whole), *parts, strict=False)
    numbers = (distinct.setdefault(row, len(distinct)) for row in rows)
    of_row = np.fromiter(numbers, np.int32, len(table.rows))
    names = [table.header[at] for at in positions if at is not None]
    typed = [_joined(date, parts, positions[2] is not None) for date, *parts in distinct]
    if order:
        return Dates(names, typed, [_spans(text, [order])[-1:] for text in typed], of_row)
    orders = _orders(names[0], {text for text, *_ in distinct})
    spans = [_spans(text, orders) for text in typed]
    return Dates(names, typed, _among_the_others(table, names[0], typed, spans), of_row)


def _among_the_others(
    table: Table, name: str, typed: list[str], spans: list[list[Span]]
) -> list[list[Span]]:
    """Settle years of two digits, if just one order puts them all among the full years."""
    short = [at for at, each in enumerate(spans) if len({span.first.year for span in each}) > 1]
    years = [each[0].first.year for each in spans if len(each) == 1 and each[0].first.year]
    if len(short) < _FEWEST_SHORT or not years:
        return spans
    usual, fits = range(min(years), max(years) + 1), {}
    for order in ORDERS:
        found = [[s for s in _spans(typed[at], [order]) if s.first.year in usual] for at in short]
        if all(each and each[0] in spans[at] for at, each in zip(short, found, strict=True)):
            fits[order] = found
    if len(fits) != 1 or any(len(each) > 1 for found in fits.values() for each in found):
        return spans
    order, found = fits.popitem()
    table.decide(
        name,
        f"Dates such as {typed[short[0]]!r} are taken as {found[0][0]}: only so do they all fall "
        "among the years of the other dates.",
        Answer(f"{ORDERS[order]} comes first", "date_order", order),
        topic="time",
    )
    settled = dict(zip(short, found, strict=True))
    return [settled.get(at, each) for at, each in enumerate(spans)]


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
    """A row's one date. Columns for year and month are surer than any date but ISO's."""
    year, number, day = map(_whole_number, parts)
    number = number if 0 < number <= 12 else _month(columns.key(str(parts[1])))
    is_padded = has_months and date == f"{year}-01-01"  # as older downloads write a bare year
    is_iso = re.fullmatch(r"\d{4}-\d\d-\d\d", date)
    is_enough = date and not is_padded and (is_iso or not (year > 999 and number))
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
    """What may come first: by the column's name, or by a date such as 25/03/2019."""
    if stated := re.search("yymm|ddmm|mmdd", columns.key(name)):
        return [order for order in ORDERS if order[0] == stated[0][0]]
    proven, possible = set(), set(ORDERS)
    for text in texts:
        if re.fullmatch(r"\d\d?\W+\w+\W+\d+", text):
            valid = {order for order in ORDERS if _days(text, [order])}
            proven |= valid if len(valid) == 1 else set()
            possible &= valid or possible
    return sorted(possible or proven) or list(ORDERS)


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
            ways = {"dmy": (year, b, a), "mdy": (year, a, b), "ymd": (a, b, year)}
            days = [Day(each, *ways[o][1:]) for o in orders for each in _in_full(ways[o][0])]
        case [month], [] | [_] if month:
            days = [Day(max([0, *(year for year in numbers if year > 999)]), month)]
        case [month], [a, b] if month:
            year, day = (a, b) if a > 31 or (b < 32 and [*orders] == ["ymd"]) else (b, a)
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
