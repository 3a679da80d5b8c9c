"""Layers that change in time: finding their steps, and keeping each series as one band.

Read without a date, a series gives a mean that has a value in every cell that it ever measures. So
all that concerns only space, such as the study area, treats it like any other layer.
"""

import calendar
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.bands import ANY, Band
from sdm_maxent.layers.extent import commonest_grid, joint_extent
from sdm_maxent.layers.grid import Grid, blocks_under
from sdm_maxent.layers.names import matching, pairs
from sdm_maxent.layers.sources import PROCESSED, field_matches, path_fields, source_bands
from sdm_maxent.layers.timeline import (
    ANY_YEAR,
    DAY,
    Period,
    days,
    describe,
    inferred_periods,
    label,
    middle,
    overlaps,
    span,
    whole,
)
from sdm_maxent.limits import MAX_STEPS
from sdm_maxent.notes import Answer, Decision, Note, option

TIME_FIELDS = frozenset({"date", "year", "month"})
TYPICAL_STEPS = 12  # are averaged for a series' values without a date
_BLOCK = 512
Step = TypeVar("Step")

_YEAR = r"(?:1[89]|2[0-2])\d\d"
_MONTH, _DAY = "0[1-9]|1[0-2]", "0[1-9]|[12][0-9]|3[01]"
# 2018-08-01 or 20180801, with any time of day; MODIS's A2018213; 2018-08.
_FULL_DATE = (
    rf"{_YEAR}(?:(?:[-_.]?(?:{_MONTH})[-_.]?(?:{_DAY}))(?:T?\d{{6}}|T\d\d:?\d\d)?"
    rf"|(?<=[Ay]\d{{4}})[0-3]\d\d(?:000000)?|-(?:{_MONTH}))"
)
_DATED = re.compile(rf"(?<!\d)({_FULL_DATE})(?:(?:[-_]|[-_]to[-_])({_FULL_DATE}))?(?!\d)")
# These may as well name different layers: bio_2018_12 can be December, or the twelfth variable.
_PERHAPS_DATED = re.compile(rf"(?<!\d)({_YEAR}(?:[_.]?(?:{_MONTH}))?)()(?!\d)")
_FIELD_SHAPES = {
    "year": r"\d{4}",
    "month": r"\d\d?|[a-z]{3,9}",
    "date": rf"{_DATED.pattern}|\d{{4}}(?:[-_.]?\d{{2,3}})?",
}
_MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def has_time_fields(source: Any) -> bool:
    return isinstance(source, str | Path) and bool(path_fields(Path(source)) & TIME_FIELDS)


def step_bands(
    sources: Iterable[Any], wanted: Sequence[str], time: str | None
) -> tuple[list[Band], list[str]]:
    """As `source_bands`, with a `variable` and a `period` on each band that is a step in time.

    Names that differ only by a year are steps only if the user has said what to do about `time`.
    """
    sources = list(sources)
    bands, notes = source_bands([each for each in sources if not has_time_fields(each)], wanted)
    bands = [step for band in bands for step in steps_of(band)]
    on_an_axis = {band.store for band in bands if band.period}
    bands = _dated_by_name(bands, _DATED)
    bands = _dated_by_name(bands, _PERHAPS_DATED) if time else bands
    for pattern in filter(has_time_fields, sources):
        bands += _pattern_bands(Path(pattern).expanduser(), wanted)
    bands = _with_lengths(bands, on_an_axis)
    repeats = Counter(band.name for band in bands if band.variable)
    return [_named_by_date(b) if b.period and repeats[b.name] > 1 else b for b in bands], notes


def _named_by_date(step: Band) -> Band:
    name = step.name if _undated(step.name) else step.variable
    return step.named(f"{name}_{label(period_of(step)).replace('/', '_')}")


def perhaps_series(bands: Sequence[Band]) -> dict[str, list[Period]]:
    """The series that `step_bands` would find among static layers, if it were told to."""
    static = [band for band in bands if not (band.period or band.steps or band.recipe)]
    found = defaultdict(list)
    for band in _dated_by_name(static, _PERHAPS_DATED):
        if band.period:
            found[band.variable].append(band.period)
    return {name: sorted(periods) for name, periods in found.items() if len(periods) > 1}


def unread_dates(bands: Sequence[Band]) -> list[Note]:
    """Notes on static layers whose names have one year each, and differ only by numbers."""
    alike = defaultdict(list)
    for band in bands:
        is_static = not (band.period or band.steps or band.recipe or "bio" in band.name.lower())
        if is_static and len(re.findall(rf"(?<!\d){_YEAR}", band.name)) == 1:
            alike[re.sub("|".join([r"\d+", *_MONTH_NAMES]), "", band.name.lower())].append(band)
    return [
        Note(
            f"{first.name} and {len(others)} more are layers of their own. If they are steps in "
            "time, give their path with {year} and {month}, or {date}, in place of the date.",
            "series",
        )
        for first, *others in alike.values()
        if len(others) > 1
    ]


def _dated_by_name(bands: Sequence[Band], pattern: re.Pattern[str]) -> list[Band]:
    """A date is in the band's own name, or else in that of its file."""

    def dated(band: Band) -> Band:
        stem = band.file.stem if band.file else ""
        if band.period:  # a netCDF file of one variable is named after the file, date and all
            is_own = band.variable == stem and stems[_undated(stem)] > 1
            return replace(band, variable=_undated(stem) or _folder(band)) if is_own else band
        for text in () if band.is_result else (band.name, stem):
            match = pattern.search(PROCESSED.sub("", text))
            if match and (period := _period(match[1], match[2])):
                name = _without(match) if text == band.name else band.name
                name = name or (stem if text != stem else "") or _folder(band)
                return replace(band, variable=name, period=period)
        return band

    stems = Counter(map(_undated, {band.file.stem for band in bands if band.file and band.period}))
    return [*map(dated, bands)]


def _folder(band: Band) -> str:
    """The name of a series whose files are named by their dates alone."""
    return band.file.absolute().parent.stem if band.file else "layer"


def _undated(name: str) -> str:
    while match := _DATED.search(name) or _PERHAPS_DATED.search(name):
        name = _without(match)
    return name


def _without(match: re.Match[str]) -> str:
    """A name less its date. R puts an X before a leading one, and MODIS an A or doy before its."""
    before = re.sub(r"(?:^X|(?<![A-Za-z])A|doy)$", "", match.string[: match.start()])
    return _tidy(before.rstrip("-_. ") + match.string[match.end() :])


def _tidy(name: str) -> str:
    return name.strip("-_. ")


def _period(first: str, last: str = "") -> Period | None:
    """None if the digits are no date."""

    def of(text: str) -> Period:
        digits = re.sub(r"\D", "", text)
        digits = digits[: 7 if len(digits) == 13 else 8]  # less the time of day
        if len(digits) == 7:
            if not 1 <= int(digits[4:]) <= 365 + calendar.isleap(int(digits[:4])):
                raise ValueError(text)
            day = date(int(digits[:4]), 1, 1) + (int(digits[4:]) - 1) * DAY
            return Period(day, day + DAY)
        return whole(*(int(part) for part in (digits[:4], digits[4:6], digits[6:]) if part))

    try:
        period = Period(of(first).start, of(last or first).end)
    except ValueError:
        return None
    return period if days(period) > 0 else None


def _pattern_bands(pattern: Path, wanted: Sequence[str]) -> list[Band]:
    """Each file or folder that a path with {date}, {year} or {month} matches is a step."""
    bands = []
    name = _tidy(re.sub(r"[-_. ]?\{\w+\}", "", pattern.stem)) or _tidy(pattern.parent.name)
    for values, paths in field_matches(pattern, _FIELD_SHAPES):
        if others := values.keys() - TIME_FIELDS:
            raise InputError(
                f"{pattern} has {{{others.pop()}}}. A series takes only {{date}}, {{year}} and "
                f"{{month}}."
            )
        if not (period := _period_of_fields(values)):
            continue  # such as rain_annual.tif beside rain_1.tif
        for band in source_bands(paths, wanted)[0]:
            variable = band.variable or band.name
            if "*" in name or "{" in name:
                variable = PROCESSED.sub("", variable)
                for text in values.values():  # only where it stands last: b12_12 is of b12
                    variable = _tidy(re.sub(rf"(.*)(?<!\d){text}(?!\d)", r"\1", variable))
            elif band.file in paths and variable.startswith(band.file.stem):
                variable = name + variable.removeprefix(band.file.stem)
            bands.append(replace(band, variable=variable, period=band.period or period))
    if not bands:
        raise InputError(
            f"No file that matches {pattern} has a date in that place. Check the path."
        )
    return bands


def _period_of_fields(values: dict[str, str]) -> Period | None:
    if "date" in values:
        found = _DATED.fullmatch(text := values["date"])
        return _period(found[1], found[2]) if found else _period(text)
    year, month = values.get("year", str(ANY_YEAR)), values.get("month", "").lower()
    month = str(_MONTH_NAMES.index(month[:3]) + 1) if month[:3] in _MONTH_NAMES else month
    if not re.fullmatch(r"\d{4} (0?[1-9]|1[0-2])?", f"{year} {month}"):
        return None
    return replace(
        whole(int(year), int(month) if month else None), climatology="year" not in values
    )


def _with_lengths(bands: list[Band], on_an_axis: Collection[Any]) -> list[Band]:
    """A step that is known by one day lasts until the next: 1 January and 1 February are months."""
    series = defaultdict(list)
    for band in bands:
        if band.variable and band.period and not band.examined:
            series[band.variable].append(band)
    periods: dict[Band, Period] = {}
    for steps in series.values():
        known = [step.period for step in steps if step.period]
        is_of_an_axis = len({step.origin for step in steps}) == 1 and steps[0].store in on_an_axis
        if all(days(each) == 1 and not each.climatology for each in known) and not is_of_an_axis:
            periods |= zip(steps, inferred_periods([each.start for each in known]), strict=True)
    return [replace(band, period=periods[band]) if band in periods else band for band in bands]


def steps_of(band: Band) -> list[Band]:
    """A series as a band a step, with what was said of the whole. Any other band stays itself."""
    if not band.steps:
        return [band]
    return [
        replace(
            as_step(band, step),
            name=f"{band.name}_{number}",
            variable=band.name,
            period=step.period,
        )
        for number, step in enumerate(band.steps, 1)
    ]


def as_step(band: Band, step: Band) -> Band:
    """A step under the name, the CRS and the classes of its series."""
    step = step.with_codes(band.codes) if band.codes else step
    return replace(
        step.with_crs(band.crs),
        name=band.name,
        categorical=band.categorical,
        variable="",
        period=None,
    )


def with_each_step(band: Band, change: Callable[[Band], Band]) -> Band:
    if isinstance(band.store, MeanStore):
        store = replace(band.store, bands=tuple(map(change, band.store.bands)))
        return replace(band, store=store, steps=tuple(map(change, band.steps)))
    return change(band)


def chosen_steps(
    bands: Sequence[Band], time: str | None, period: Period | None, named: Collection[str] = ()
) -> list[Band]:
    """Steps become static layers if they are alone, or if `time` is "separate".

    A lone one takes its variable's name if that is among the `named`.
    """
    chosen = []
    for first, *others in _by_variable(bands):
        if not first.variable:
            chosen.append(first)
        elif not others:
            name = first.variable if first.variable in named else first.name
            chosen.append(replace(first, name=name, variable="", period=None))
        elif time == "separate":
            chosen += [replace(step, variable="") for step in in_period([first, *others], period)]
        else:
            chosen += [first, *others]
    return chosen


def with_windows(bands: Sequence[Band], window: Any) -> list[Band]:
    """The steps, with the days that each series is averaged over. A series' own come last."""
    for name, text in sorted(pairs(window), key=lambda pair: pair[0] is not None):
        if not re.fullmatch(r"\d+(\.0)?", text) or not 0 < float(text) <= MAX_STEPS:
            raise InputError(
                f"{option('window')} takes a number of days, or NAME=DAYS, not {text!r}."
            )
        series = sorted({band.variable for band in bands} - {""})
        if not series:
            raise no_series("window")
        names = matching([name or "*"], series)
        bands = [replace(b, days=int(float(text))) if b.variable in names else b for b in bands]
    return list(bands)


def no_series(setting: str) -> InputError:
    return InputError(
        f"{option(setting)} is for layers that change in time, and none does. Drop it."
    )


def as_series(bands: Sequence[Band]) -> list[Band]:
    """The steps of each variable as one band."""
    return [_series(steps) if steps[0].variable else steps[0] for steps in _by_variable(bands)]


def _by_variable(bands: Sequence[Band]) -> list[list[Band]]:
    series = defaultdict(list)
    for band in bands:
        series[band.variable or band].append(band)
    return [*series.values()]


def in_period(steps: Sequence[Band], period: Period | None) -> list[Band]:
    kept = [step for step in steps if not period or overlaps(period_of(step), period)]
    if period and not kept:
        raise InputError(
            f"{steps[0].label} has no step in {option('period', label(period))}. It has "
            f"{describe(sorted(map(period_of, steps)))}."
        )
    return kept


def period_of(step: Band) -> Period:
    assert step.period
    return step.period


def _series(steps: list[Band]) -> Band:
    name = steps[0].variable
    if len(steps) > MAX_STEPS:
        raise InputError(f"{name} has {len(steps):,} steps, and the limit is {MAX_STEPS:,}.")
    if len({period_of(step).climatology for step in steps}) > 1:
        raise InputError(
            f"{name} has both dated steps and those of a climatology. Rename one kind."
        )
    merged = []
    for period, same in groupby(sorted(steps, key=period_of), period_of):
        first, *others = same
        if others and days(period) > 1:  # only hours of one day belong together
            raise InputError(
                f"{name} has two steps for {label(period)}: in {first.origin} and in "
                f"{others[0].origin}. Leave one out."
            )
        merged.append(replace(mean_of([first, *others]), period=period) if others else first)
    typical = mean_of(spread_evenly(merged), enough=TYPICAL_STEPS)
    averages = f" Its values are means over {first.days} days." if first.days else ""
    note = Note(
        f"{name} changes in time: it has {describe([*map(period_of, merged)])}.{averages}", "series"
    )
    return replace(typical, name=name, variable="", period=None, steps=tuple(merged)).noting(note)


def spread_evenly(steps: Sequence[Step]) -> list[Step]:
    """In an order whose first few come from all over the series, and from all its seasons."""
    turns = (np.arange(2 * len(steps)) * 0.6180339887498949 % 1 * len(steps)).astype(int)
    return [steps[at] for at in dict.fromkeys([*turns.tolist(), *range(len(steps))])]


def averaged(band: Band, period: Period | None) -> Band:
    """A series as a static layer: the mean of its steps in a period, or its commonest class."""
    steps = in_period(steps_of(band), period)
    periods, how = [*map(period_of, steps)], "commonest class" if band.categorical else "mean"
    mean = replace(mean_of(steps), name=band.name, variable="", period=span(periods))
    return mean.noting(Note(f"{band.name} is the {how} of {describe(periods)}.", "mean"))


def in_any_year(band: Band, period: Period | None) -> Band:
    """A series as each month's mean over a period; or as one mean, if its steps are longer."""
    steps = in_period(steps_of(band), period)
    if max(days(period_of(step)) for step in steps) > 31:
        return averaged(band, period)
    months = defaultdict(list)
    for step in steps:
        months[middle(period_of(step)).month].append(step)
    note = f"{band.name} is each month's mean of {label(span(map(period_of, steps)))}."
    means = [
        replace(mean_of(own), period=replace(whole(ANY_YEAR, month), climatology=True)).noting(note)
        for month, own in sorted(months.items())
    ]
    return replace(band, steps=tuple(means)).noting(note)


def averaged_steps(band: Band) -> tuple[Band, ...]:
    """Those that `averaged` made a layer of."""
    return band.store.bands if band.period and isinstance(band.store, MeanStore) else ()


def narrowed(band: Band, period: Period) -> Band:
    """What `averaged` gave, over only those of its steps that are in a period, if any are."""
    steps = averaged_steps(band)
    if any(overlaps(period_of(step), period) for step in steps):
        return averaged(replace(band, steps=steps), period)
    return band


def mean_of(bands: Sequence[Band], weights: Sequence[float] = (), enough: int = MAX_STEPS) -> Band:
    """A band that reads as the mean of others, where they have a value."""
    first = bands[0]
    grid = first.grid
    if any(band.grid != grid for band in bands):
        grid = (cells := commonest_grid(bands)).crop(joint_extent(cells, bands))
    dtype = np.result_type(*{band.dtype for band in bands})
    store = MeanStore(tuple(bands), tuple(weights or [1] * len(bands)), grid, enough)
    decoded: dict[str, Any] = {"nodata": (), "fills": (), "shared_fill": None, "watch": None}
    decoded |= {"valid_range": ANY, "scale": 1.0, "offset": 0.0, "codes": {}, "trusted": True}
    notes = tuple(dict.fromkeys(note for band in bands for note in band.notes))
    place: dict[str, Any] = {"transform": grid.transform, "shape": grid.shape, "crs": grid.crs}
    version = "".join(band.version for band in bands)
    return replace(
        first, version=version, store=store, stored_dtype=dtype, notes=notes, **place, **decoded
    )


def time_decisions(band: Band) -> list[Decision]:
    """How a layer comes of steps in time, which a projection must do alike."""
    if not (band.period or band.steps):
        return []
    time = "matched" if band.steps else "mean" if isinstance(band.store, MeanStore) else "separate"
    answers = [Answer("the steps are used so", "time", time)]
    if band.steps and band.days:
        answers.append(Answer("it is averaged so", "window", f"{band.name}={band.days}"))
    if band.period and not band.period.climatology:
        answers.append(Answer("those are its dates", "period", label(band.period)))
    return [Decision("time", band.name, "It comes from a series.", each) for each in answers]


def settled(band: Band) -> Band:
    """The band whose gaps and type were decided on: of a series or its mean, the first step."""
    return (
        as_step(band, settled(band.store.bands[0])) if isinstance(band.store, MeanStore) else band
    )


@dataclass(frozen=True, eq=False)
class MeanStore:
    """The weighted mean of the first `enough` bands. The rest only fill what those lack."""

    bands: tuple[Band, ...]
    weights: tuple[float, ...]
    grid: Grid
    enough: int
    # By block: finding the cells that only the rest have may take a read of them all.
    _seldom: dict[Window, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @cached_property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(file for band in self.bands for file in band.store.files))

    def read(self, window: Window, out: np.ndarray) -> None:
        out[:] = self._mean(window)
        if len(self.bands) <= self.enough:
            return
        for block, part, place in blocks_under(window, self.grid.shape, _BLOCK):
            if np.isnan(out[place]).any():
                if block not in self._seldom:
                    self._seldom[block] = self._seldom_in(block, out if block == window else None)
                cells, values = self._seldom[block]
                if len(cells):
                    image = np.full((block.height, block.width), np.nan, out.dtype)
                    image.flat[cells] = values
                    np.fmax(out[place], image[part], out=out[place])

    def close(self) -> None:
        for band in self.bands:
            band.close()

    def _read(self, band: Band, window: Window) -> np.ndarray:
        if band.grid == self.grid and band.is_upright:
            return band.read(window)
        values = np.empty((window.height, window.width), band.dtype)
        Alignment.between(band, self.grid).read([band], window, [values])
        return values

    def _mean(self, window: Window) -> np.ndarray:
        total, weight = np.zeros((2, window.height, window.width))
        votes: dict[float, np.ndarray] = defaultdict(lambda: np.zeros_like(total, np.float32))
        for band, own in zip(self.bands[: self.enough], self.weights, strict=False):
            known = (values := self._read(band, window)) == values
            weight += known * own
            if band.categorical:
                for code in np.unique(values[known]).tolist():
                    votes[code] += (values == code) * np.float32(own)
            else:
                total += np.where(known, values, 0) * np.float64(own)
        if votes:
            codes = sorted(votes)
            total = np.take(codes, np.argmax([votes[code] for code in codes], axis=0)) * weight
        return total / np.where(weight, weight, np.nan)

    def _seldom_in(self, block: Window, mean: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        cells = np.flatnonzero(np.isnan(self._mean(block) if mean is None else mean))
        values = np.full(len(cells), np.nan)
        for band in self.bands[self.enough :]:
            if not len(open_ := np.flatnonzero(np.isnan(values))):
                break
            values[open_] = self._read(band, block).take(cells[open_])
        return cells[~np.isnan(values)], values[~np.isnan(values)]
