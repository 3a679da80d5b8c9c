"""Steps in time: the days that each stands for, and the steps that several series share."""

import re
from bisect import bisect_right
from calendar import monthrange
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import multimode
from typing import TYPE_CHECKING, Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.notes import option

if TYPE_CHECKING:
    import xarray

ANY_YEAR = 2000  # a climatology's periods start in it. It has a 29 February.

_DAY = timedelta(days=1)

Span = tuple[date, date]


@dataclass(frozen=True, order=True)
class Period:
    """The days from `start` up to, but not with, `end`. In a climatology, those of any year."""

    start: date
    end: date
    climatology: bool = False


def axis_periods(axis: "xarray.DataArray", dataset: "xarray.Dataset") -> list[Period] | None:
    """The period of each step, or None if the axis is not one of dates in the years 1 to 9999."""
    about = {**axis.encoding, **axis.attrs}
    bounds = dataset.variables.get(about.get("climatology", about.get("bounds")))
    try:
        if counted := _counted(axis):
            return counted
        if not (stamps := _stamps(axis.values, about)):
            return None
        ends = [] if bounds is None else _stamps(bounds.transpose(axis.name, ...).values, about)
        spans = _bounded(ends) if len(ends) == 2 * len(stamps) else _inferred(stamps)
    except (ValueError, OverflowError):
        return None
    # Each month of a climatology runs from its first year to its last, so they overlap.
    overlap = len(spans) > 1 and (min(s[1] for s in spans) - max(s[0] for s in spans)).days > 300
    if overlap or "climatology" in about or max(stamp.year for stamp in stamps) == 1:
        folded = [_in_any_year(*span) for span in spans]
        if len(set(folded)) == len(folded) > 1:
            return folded
    return [Period(*span) for span in spans]


def _counted(axis: "xarray.DataArray") -> list[Period] | None:
    """The axes that grouping by month, day of the year or year leaves."""
    if axis.dtype.kind not in "iuf" or " since " in str(axis.attrs.get("units")):
        return None
    name = str(axis.attrs.get("units") if axis.name == "time" else axis.name).lower()
    numbers = set(axis.values.tolist())
    steps = axis.values.astype(int).tolist()
    if name in ("month", "months") and numbers <= set(range(1, 13)):
        return [Period(_first(ANY_YEAR, n), _first(ANY_YEAR, n + 1), True) for n in steps]
    if name == "dayofyear" and numbers <= set(range(1, 367)):
        eve = date(ANY_YEAR - 1, 12, 31)
        return [Period(eve + n * _DAY, eve + (n + 1) * _DAY, True) for n in steps]
    if name in ("year", "years") and numbers <= set(range(1000, 3000)):
        return [Period(date(n, 1, 1), date(n + 1, 1, 1)) for n in steps]
    return None


def _stamps(values: np.ndarray, about: dict[Any, Any]) -> list[Any]:
    """Datetimes of the axis's own calendar. There are none unless every value is one."""
    import cftime

    values = values.ravel()
    # Only a climatology counts from the year 0, which most calendars lack.
    units = re.sub(r"since +0+-", "since 0001-", str(about.get("units")))
    if values.dtype.kind == "M":
        values = values.astype("datetime64[s]")
    elif values.dtype.kind in "iuf" and " since " in units and np.isfinite(values).all():
        calendar = str(about.get("calendar", "standard")).lower()
        unit, _, origin = units.partition(" since ")
        # Months and years have no fixed length, so cftime leaves them alone.
        if months := {"month": 1, "year": 12}.get(unit.strip().lower().removesuffix("s")):
            start = cftime.num2date(0, f"days since {origin}", calendar)
            steps = np.floor(values * months + 1e-3).astype(int).tolist()
            return [_first(start.year, start.month + step) for step in steps]
        values = cftime.num2date(values, units, calendar)
    stamps = values.tolist()
    return stamps if all(hasattr(stamp, "timetuple") for stamp in stamps) else []


def _bounded(ends: Sequence[Any]) -> list[Span]:
    spans = []
    for start, end in map(sorted, zip(ends[::2], ends[1::2], strict=True)):
        if end - start >= _DAY:  # to the nearest midnight
            start, end = start + _DAY / 2, end + _DAY / 2
        spans.append(_span(start, end))
    # Some files give the last day, and not the day after it.
    meets = [(a[1] + _DAY).timetuple()[1:3] == b[0].timetuple()[1:3] for a, b in pairwise(spans)]
    is_last_day = sum(meets) > 0.8 * len(meets) and spans[0][1] - spans[0][0] > _DAY
    return [(start, end + is_last_day * _DAY) for start, end in spans]


def inferred_periods(starts: Sequence[date]) -> list[Period]:
    """The periods of steps that are each known by one day."""
    return [Period(*span) for span in _inferred(starts)]


def _inferred(stamps: Sequence[Any]) -> list[Span]:
    """A step lasts until the next, unless steps are missing between the two."""
    ordered = sorted(set(stamps))
    months = np.diff([12 * stamp.year + stamp.month for stamp in ordered])
    days = [stamp.day for stamp in ordered]
    if len(months) and months.min() > 0 and max(days) - min(days) <= 3:
        if not (months % 12).any():
            years, gaps = int(months.min()) // 12, (months // 12).tolist()
            lasts = {s: n for s, n in zip(ordered, gaps, strict=False) if n < 2 * years}
            return [(date(s.year, 1, 1), date(s.year + lasts.get(s, years), 1, 1)) for s in stamps]
        length = int(months.min())
        before = 0 if min(days) < 10 else length // 2 if min(days) < 25 else length - 1
        firsts = [(s.year, s.month - before) for s in stamps]
        return [(_first(year, month), _first(year, month + length)) for year, month in firsts]
    usual = min(multimode(b - a for a, b in pairwise(ordered)), default=_DAY)
    ends = {a: b for a, b in pairwise(ordered) if b - a <= 1.5 * usual}
    return [_span(stamp, ends.get(stamp) or stamp + usual) for stamp in stamps]


def _span(start: Any, end: Any) -> Span:
    """At least a day. The 30 February of a calendar of 360 days is the month's last day."""
    first, last = (
        date(s.year, s.month, min(s.day, monthrange(s.year, s.month)[1])) for s in (start, end)
    )
    return first, max(last, first + _DAY)


def _first(year: int, month: int) -> date:
    """The first day of a month, which may be counted on into other years."""
    return date(year + (month - 1) // 12, (month - 1) % 12 + 1, 1)


def _in_any_year(start: date, end: date) -> Period:
    first, last = start.replace(year=ANY_YEAR), end.replace(year=ANY_YEAR)
    if last <= first:
        last = _first(ANY_YEAR + 1, last.month) + (last.day - 1) * _DAY
    return Period(first, last, True)


DAY = timedelta(days=1)
LONGEST_HOLE = 3  # steps of a series. A hole up to this long is a gap; a longer one is no time.
_DATE = r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?"


def whole(year: int, month: int | None = None, day: int | None = None) -> Period:
    """A year, a month or a day."""
    if month is None:
        return Period(date(year, 1, 1), date(year + 1, 1, 1))
    start = date(year, month, 1 if day is None else day)
    return Period(
        start, date(year + month // 12, month % 12 + 1, 1) if day is None else start + DAY
    )


def parse_period(text: str) -> Period:
    """From the start of the first year, month or day to the end of the second."""
    text = re.sub(r"^(\d{4})-(\d{4})$", r"\1/\2", str(text).strip())
    found = [re.fullmatch(_DATE, part.strip()) for part in text.split("/")]
    try:
        ends = [whole(*(int(n) for n in each.groups() if n)) for each in found if each]
    except ValueError:
        ends = []
    if len(ends) != len(found) or len(ends) > 2 or ends[-1].end <= ends[0].start:
        raise InputError(
            f"{option('period')} takes FROM/TO, such as 2018-08, 2018-06/2018-09 or 2080/2090, "
            f"and not {text!r}."
        )
    return Period(ends[0].start, ends[-1].end)


def label(period: Period) -> str:
    """The shortest text for a period, as `parse_period` reads it. A climatology's has no year."""
    ends = period.start, period.end
    length = (
        4
        if all(d.month == d.day == 1 for d in ends)
        else 7
        if ends[0].day == ends[1].day == 1
        else 10
    )
    length = max(length, 7 * period.climatology)
    parts = (day.isoformat()[5 * period.climatology : length] for day in (ends[0], ends[1] - DAY))
    return "/".join(dict.fromkeys(parts))


def span(periods: Iterable[Period]) -> Period:
    own = list(periods)
    return Period(min(p.start for p in own), max(p.end for p in own), own[0].climatology)


def days(period: Period) -> int:
    return (period.end - period.start).days


def middle(period: Period) -> date:
    return period.start + (days(period) - 1) // 2 * DAY


def months_of(periods: Iterable[Period]) -> frozenset[int]:
    """The months of the year in which the periods have a day."""
    return frozenset((p.start + n * DAY).month for p in periods for n in range(min(days(p), 366)))


def in_season(step: Period, months: frozenset[int] | None) -> bool:
    return months is None or days(step) >= 360 or middle(step).month in months


def overlaps(step: Period, period: Period) -> bool:
    shifts = range(period.start.year - 1, period.end.year + 1) if step.climatology else [None]
    placed = (step if year is None else _in_year(step, year) for year in shifts)
    return any(each.start < period.end and period.start < each.end for each in placed)


def describe(periods: Sequence[Period]) -> str:
    """Such as "12 monthly steps from 2018-01 to 2018-12"."""
    lengths = [days(period) for period in periods]
    kinds = {"daily": (1, 1), "monthly": (28, 31), "yearly": (360, 366)}
    kind = [
        name for name, (low, high) in kinds.items() if low <= min(lengths) <= max(lengths) <= high
    ]
    first, last = label(periods[0]).split("/")[0], label(periods[-1]).split("/")[-1]
    steps = " ".join([f"{len(periods):,}", *kind, "step" + "s" * (len(periods) > 1)])
    dates = f"in {first}" if first == last else f"from {first} to {last}"
    return f"{steps} {dates}{' of any year' * periods[0].climatology}"


def groups(steps: Sequence[Period], every: str | None) -> dict[str, list[Period]]:
    """The steps of each map, by its file's name. "month" is the month of any year."""
    every = every or ("month" if min(map(days, steps)) < 360 else "step")
    every = "none" if every == "year" and steps[0].climatology else every
    grouped: dict[str, list[Period]] = {}
    for step in steps:
        names = {"month": f"{middle(step):%m}", "year": f"{middle(step).year:04}", "none": ""}
        grouped.setdefault(names.get(every, label(step).replace("/", "_")), []).append(step)
    return dict(sorted(grouped.items()))


def _in_year(period: Period, year: int) -> Period:
    """A climatology's period, as it falls in one year."""

    def moved(day: date) -> date:
        return date(day.year - ANY_YEAR + year, day.month, 1) + (day.day - 1) * DAY

    return Period(moved(period.start), moved(period.end))


def _days_in_any_year(ordinals: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(ordinals, return_inverse=True)
    moved = [date.fromordinal(day).replace(year=ANY_YEAR).toordinal() for day in distinct.tolist()]
    return np.array(moved, int)[which]


def indices_at(periods: Sequence[Period], ordinals: np.ndarray) -> np.ndarray:
    """The index of the period that holds each day, or -1. The periods are in order."""
    starts, ends = np.array([(p.start.toordinal(), p.end.toordinal()) for p in periods]).T

    def find(own: np.ndarray) -> np.ndarray:
        index = starts.searchsorted(own, side="right") - 1
        return np.where((index >= 0) & (own < ends[index]), index, -1)

    if not periods[0].climatology:
        return find(ordinals)
    found = find(own := _days_in_any_year(ordinals))
    return np.where(found < 0, find(own + 366), found)  # a winter runs on into the next year


@dataclass(frozen=True)
class Timeline:
    """A step is a time in which no series changes. Series may have steps of any lengths."""

    series: Mapping[str, Sequence[Period]]
    windows: Mapping[str, int]  # the days that a series is averaged over

    @cached_property
    def steps(self) -> tuple[Period, ...]:
        """Those in which every series has a step or only a short hole."""
        dated = [own for own in self.series.values() if not own[0].climatology]
        first = max((own[0].start.year for own in dated), default=ANY_YEAR)
        last = min((span(own).end.year for own in dated), default=ANY_YEAR)
        edges = set()
        for own in self.series.values():
            years = range(first - 1, last + 1) if own[0].climatology and dated else [None]
            placed = (p if year is None else _in_year(p, year) for year in years for p in own)
            edges |= {day for period in placed for day in (period.start, period.end)}
        steps = [Period(start, end, not dated) for start, end in pairwise(sorted(edges))]
        starts = np.array([step.start.toordinal() for step in steps])
        held = {name: indices_at(own, starts) >= 0 for name, own in self.series.items()}
        kept = np.logical_or.reduce([*held.values()])
        for name, own in self.series.items():
            kept &= held[name] | _in_short_hole(own, starts)
            if not own[0].climatology:  # a window must not reach back beyond the series
                ends = np.array([step.end.toordinal() for step in steps])
                kept &= ends - self.windows.get(name, 0) >= own[0].start.toordinal()
        return tuple(step for step, is_kept in zip(steps, kept, strict=True) if is_kept)

    def match(self, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For things dated from a first to a last day: each one's code, and if it is too vague.

        A code is the last day of the step or, with a window, the last day of the thing itself. It
        is 0 where the dates lie in no step.
        """
        steps = self.steps
        start, end = indices_at(steps, first), indices_at(steps, last)
        ends, lengths = self._ends, np.array([days(step) for step in steps])
        # A year holds every step of a climatology, though it may start and end in the same.
        is_held = (start == end) & (start >= 0) & (last - first <= lengths[start])
        begun = (ends - lengths + 1).searchsorted(last, "right")
        meets_a_step = steps[0].climatology | (ends.searchsorted(first) < begun)
        is_vague, codes = ~is_held & (last > first) & meets_a_step, ends[start]
        if self.windows:
            codes = (
                codes - (codes - _days_in_any_year(last)) % 366 if steps[0].climatology else last
            )
        for name, window in self.windows.items():
            own = self.series[name][0]
            is_held &= own.climatology | (last + 1 - window >= own.start.toordinal())
        return np.where(is_held, codes, 0), is_vague

    def period_of(self, code: int) -> Period:
        """The part of a step up to the day that is a code."""
        step = self.steps[self._ends.searchsorted(code)]
        return Period(step.start, date.fromordinal(code + 1), step.climatology)

    def parts(self, name: str, period: Period) -> dict[int, int]:
        """The steps of a series that give its values in a period, with the days that each has."""
        last, window = period.end.toordinal() - 1, self.windows.get(name, 1)
        own, wanted, first = self.series[name], np.arange(last + 1 - window, last + 1), 0
        if not own[0].climatology:  # asked for each step, so it must not look at them all
            first = bisect_right(own, wanted[0], hi=len(own) - 1, key=lambda p: p.end.toordinal())
            own = own[first : first + window]
        found = indices_at(own, wanted)
        indices, counts = np.unique(found[found >= 0] + first, return_counts=True)
        return dict(zip(indices.tolist(), counts.tolist(), strict=True))

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.array([step.end.toordinal() - 1 for step in self.steps])


def _in_short_hole(periods: Sequence[Period], ordinals: np.ndarray) -> np.ndarray:
    longest = LONGEST_HOLE * np.median([days(period) for period in periods])
    holes = [Period(a.end, b.start, a.climatology) for a, b in pairwise(periods)]
    short = [hole for hole in holes if 0 < days(hole) <= longest]
    return indices_at(short, ordinals) >= 0 if short else np.zeros(len(ordinals), bool)
