"""Records and background in time: each point takes the values of its own step.

A step is known by a code, the ordinal of its last day, which suits any table. 0 is none.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial, reduce

import numpy as np
import pandas as pd
from rasterio.windows import Window

from sdm_maxent.layers.series import narrowed, perhaps_series, spread_evenly, unread_dates
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Surroundings, gdal_cache
from sdm_maxent.layers.time_guides import parts_in_time
from sdm_maxent.layers.timeline import Period, describe
from sdm_maxent.limits import MAX_BACKGROUND_VALUES
from sdm_maxent.models.metadata import Fill
from sdm_maxent.models.sample import RANDOM_SHARE
from sdm_maxent.notes import Answer, Decision, ask
from sdm_maxent.progress import track
from sdm_maxent.records.dates import date_spans
from sdm_maxent.records.fates import Fate, fates_of
from sdm_maxent.sampling.background import Background, CellFinder, Census
from sdm_maxent.settings import Settings
from sdm_maxent.threads import in_order

SAMPLED_STEPS = 24  # show the gaps and the correlations of the layers
# A step's background has all the drawn cells, until there are so many steps that they must share.
WHOLE_BACKGROUNDS, FEWEST_CELLS = 12, 100
_EPOCH = date(1970, 1, 1).toordinal()


def for_the_records(layers: Layers, records: pd.DataFrame, settings: Settings) -> Layers:
    """The layers as `time` asks, once it is clear that the records can be matched to them."""
    is_usable = records["fate"] == Fate.USED
    if not settings.time and (records["date"].notna() & is_usable).any():
        for name, periods in perhaps_series(layers.bands).items():
            evidence = (
                f"The records have dates, and the layers named like {name} differ only by a year "
                f"or a month: {describe(periods)}."
            )
            answers = (
                Answer("each record should take the values of its own date", "time", "matched"),
                Answer("they are layers of their own", "time", "separate"),
            )
            ask(Decision("time", name, evidence, others=answers))
        layers = reduce(Layers.with_note, unread_dates(layers.bands), layers)
    if settings.time == "mean" and not settings.period:
        return _over_the_years(layers, _years(*date_spans(records[is_usable])))
    if not layers.series:
        return layers
    fates = dated(records[is_usable], layers)["fate"]
    if len(fates) and not (fates == Fate.USED).any():
        tally = "; ".join(
            f"{n:,} {Fate(fate).explanation}" for fate, n in fates.value_counts().items()
        )
        evidence = (
            f"The layers have {describe(layers.timeline.steps)}, and no record can be matched to "
            f"one of them: {tally}."
        )
        answers = (
            Answer("each series should be averaged", "time", "mean"),
            Answer("each step should be a layer of its own", "time", "separate"),
        )
        ask(Decision("time", "the records", evidence, others=answers))
        return layers.averaged(layers.period)
    return layers


def _over_the_years(layers: Layers, years: Period | None) -> Layers:
    """Each mean of a series over these years alone, if it has a step in them."""
    means = [narrowed(band, years) if years else band for band in layers.bands]
    return layers if means == [*layers.bands] else layers.with_bands(means)


def _years(first: np.ndarray, last: np.ndarray) -> Period | None:
    if np.isnat(first).all():
        return None
    start, end = (
        int(day.astype("M8[Y]").astype(int)) + 1970 for day in (np.nanmin(first), np.nanmax(last))
    )
    return Period(date(start, 1, 1), date(end + 1, 1, 1))


def dated(records: pd.DataFrame, layers: Layers) -> pd.DataFrame:
    """The records with the code of their `step`, and with a fate for those that have none."""
    first, last = date_spans(records)
    known, fates = np.flatnonzero(~np.isnat(first)), fates_of(records)
    steps, reasons = np.zeros(len(records), int), np.full(len(records), Fate.UNDATED.value, object)
    steps[known], is_vague = layers.timeline.match(
        *(days[known].astype(int) + _EPOCH for days in (first, last))
    )
    reasons[known] = np.where(is_vague, Fate.VAGUE_DATE.value, Fate.OUTSIDE_SERIES.value)
    return records.assign(
        step=steps, fate=np.where((fates == Fate.USED) & (steps == 0), reasons, fates)
    )


def code_of(step: Period) -> int:
    return step.end.toordinal() - 1


def years_of(codes: np.ndarray) -> np.ndarray:
    return (codes - _EPOCH).astype("M8[D]").astype("M8[Y]").astype(int) + 1970


def in_the_years_of(layers: Layers, codes: np.ndarray) -> Layers:
    """With the steps to map: those that were asked for, or else those of the records' years."""
    if layers.period or layers.steps[0].climatology:
        return layers
    days = (codes - _EPOCH).astype("M8[D]")
    return layers.during(_years(days, days))


def values_in_steps(
    layers: Layers,
    cells: np.ndarray,
    steps: np.ndarray,
    fill: Fill = 0,
    measured: np.ndarray | None = None,
) -> np.ndarray:
    """Each cell's values in its own step. Given the `measured` ones, it fills their gaps.

    Only the windows that hold a point are read, and in each only the points' steps.
    """
    values = (
        np.full((len(layers.names), len(cells)), np.nan) if measured is None else measured.copy()
    )
    finder = CellFinder(layers.grid, np.where(steps > 0, cells, -1))
    parts = parts_in_time(layers, np.unique(steps[steps > 0]).tolist())

    def read(part: tuple[Window, Sequence[int]]) -> None:
        window, codes = part
        here, positions = finder.within(window)
        for code in codes:
            if not len(points := here[own := steps[here] == code]):
                continue
            step = layers.at(layers.timeline.period_of(code))
            if measured is None:
                values[:, points] = step.values_at(cells[points])
            else:
                fill_in = Surroundings(step, window).filled
                values[:, points] = fill_in(fill, layers.names, positions[own], measured[:, points])

    label = "Reading steps" if measured is None else "Filling gaps"
    with gdal_cache(layers), layers:
        list(track(in_order(read, parts, in_turns=bool(fill)), label, len(parts)))
    return values


def with_steps(census: Census, layers: Layers) -> Census:
    """The census of some series, with that of a sample of their steps."""
    codes = [code_of(step) for step in spread_evenly(layers.steps)[:SAMPLED_STEPS]]
    steps = np.resize(codes, len(census.background))
    values = values_in_steps(layers, census.background, steps)
    known = ~np.isnan(values)
    estimated = (census.cells * known.mean(axis=1)).round().astype(int)
    in_time = replace(
        census,
        complete=round(census.cells * known.all(axis=0).mean()),
        known=np.where(np.isin(layers.names, [*layers.series]), estimated, census.known),
        low=np.fmin.reduce(values, axis=1),
        high=np.fmax.reduce(values, axis=1),
        background_values=values,
        steps=steps,
    )
    return replace(census, dated=in_time)


def background_in_time(
    background: Background, given: pd.DataFrame | None, layers: Layers, steps: np.ndarray
) -> Background:
    """A background for each step that has records.

    Given points keep to their dates, if most have one in the series. A step that none of them is
    of takes all their places.
    """
    codes, records = np.unique(steps, return_counts=True)
    main, *mixed_in = np.split(
        np.arange(len(background.cells)), [background.group] * bool(background.group)
    )
    visits, when = np.empty((2, 0), int), "at the records' dates"  # steps and cells
    if given is not None and (own := given[given["cell"].isin(background.cells[main])]).size:
        usable = own[own["step"].isin(codes)]
        if len(usable) and (own["step"] > 0).mean() >= 0.5:
            visits = np.unique(usable[["step", "cell"]].to_numpy().T, axis=1)
            when = f"each at its own date for the {len(usable):,} that share a step with a record"
    lacking = ~np.isin(codes, visits[0])
    if visits.size and lacking.any():
        when += f", and all of them in the other {lacking.sum():,} of the steps"
    pools = [(main, lacking)] * lacking.any().item() + [(pool, codes > 0) for pool in mixed_in]
    drawn = [_in_each_step(pool, codes[at], records[at], len(layers.names)) for pool, at in pools]
    cells = np.concatenate([visits[1], *(background.cells[points] for points, _ in drawn)])
    steps = np.concatenate([visits[0], *(own for _, own in drawn)])
    effort = np.concatenate(
        [np.ones(visits.shape[1]), *(background.effort[points] for points, _ in drawn)]
    )
    group = len(cells) - len(drawn[-1][0]) if background.group else 0
    size = f"{len(cells):,} points in {len(codes):,} steps"
    return replace(
        background,
        cells=cells,
        steps=steps,
        values=values_in_steps(layers, cells, steps),
        effort=effort,
        group=group,
        description=f"{background.description}, {when} ({size})",
    )


def _in_each_step(
    pool: np.ndarray, codes: Sequence[int] | np.ndarray, records: np.ndarray, layers: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points of the pool for each step, evenly spread through it, and each one's step."""
    total = min(WHOLE_BACKGROUNDS * len(pool), MAX_BACKGROUND_VALUES // (layers + 5) // 2)
    sizes = np.maximum(total * records // records.sum(), min(FEWEST_CELLS, total // len(codes) + 2))
    sizes = np.where(len(codes) * len(pool) <= total, len(pool), sizes.clip(max=len(pool)))
    starts = np.arange(len(sizes)) * 0.6180339887498949 % 1
    picks = [
        (np.arange(n) + start) * len(pool) // n for n, start in zip(sizes, starts, strict=True)
    ]
    return pool[np.concatenate(picks).astype(int)], np.repeat(codes, sizes)


def weights_in_time(
    area: np.ndarray, steps: np.ndarray, presence: np.ndarray, mixed_in: np.ndarray
) -> np.ndarray:
    """The points' weights, scaled so that each step's background has its share of the records.

    Within a step, random cells beside a target group keep their fixed share.
    """
    _, step = np.unique(steps, return_inverse=True)
    total = partial(np.bincount, step)
    records, is_random = total(presence), mixed_in if mixed_in.size else np.zeros_like(presence)
    main, random = total(area * (~presence & ~is_random)), total(area * is_random)
    share = np.where(random > 0, np.where(main > 0, RANDOM_SHARE, 1), 0)
    of_random = records * share / np.where(random, random, 1)
    of_main = np.where(main > 0, records * (1 - share) / np.where(main, main, 1), of_random)
    return area * np.where(is_random, of_random[step], np.where(of_main, of_main, 1)[step])
