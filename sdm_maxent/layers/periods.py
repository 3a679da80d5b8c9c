"""The days that each step of a time axis stands for, by the CF conventions."""

import re
from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import multimode
from typing import TYPE_CHECKING, Any

import numpy as np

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
    name, numbers = str(axis.name).lower(), set(axis.values.tolist())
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
            years = int(months.min()) // 12
            return [(date(s.year, 1, 1), date(s.year + years, 1, 1)) for s in stamps]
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
