"""Maps through time. One pass scores every step, and a result's other maps follow from the mean."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import PurePath
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.layers.runs import STEPS_AT_ONCE, series_windows
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import GDAL_CACHE_BYTES, Spread, Tile
from sdm_maxent.layers.timeline import Period, groups, label
from sdm_maxent.maps.geotiff import RasterFormat, read_map, remove, writer_for
from sdm_maxent.maps.writing import (
    Map,
    SuitabilityMap,
    Totals,
    compress,
    mean_of_some_steps,
    write_maps,
)
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

TIMES = "times"  # the folder of each group's map
MEASURED = RasterFormat("share", ("every layer measured", "every layer measured or estimated"))
# What is added up over the steps, for each cell.
_SUM, _SCORED, _SUITABLE, _MEASURED, _KNOWN = range(5)
_OF_A_STEP = (
    *("suitable_km2", "mapped_km2", "measured_km2", "known_km2"),
    *("suitable_measured_km2", "suitable_known_km2"),
)


@dataclass(frozen=True)
class TimeMaps:
    """times/, frequency.tif and measured.tif. The totals of frequency.tif are by step."""

    folder: PurePath
    model: Scorer
    threshold: float | None
    every: str | None


@dataclass(frozen=True)
class MeasuredMap(Map):
    """The first band of measured.tif without a model, from a sample of the steps."""

    @property
    def format(self) -> RasterFormat:
        return replace(MEASURED, bands=MEASURED.bands[:1])

    def values(self, tile: Tile) -> np.ndarray:
        return mean_of_some_steps(tile, lambda step: 1.0 * (step.coverage == len(step.block)))


@dataclass(frozen=True)
class _Scoring:
    model: Scorer
    output: str
    threshold: float | None


def write_all(
    layers: Layers, maps: Sequence[Map | TimeMaps], spread: Spread = in_order
) -> dict[PurePath, Totals]:
    """As `write_maps`, on any layers. On series, suitability is the mean over the steps."""
    plain = [each for each in maps if isinstance(each, Map)]
    scored = {id(each.model): each for each in plain if isinstance(each, SuitabilityMap)}
    if not (layers.series and scored):
        return write_maps(layers, plain, spread)
    wanted = {id(each.model): each for each in maps if isinstance(each, TimeMaps)}
    means = {
        each.path.with_name(f".mean-{each.path.name}"): (each, wanted.get(key))
        for key, each in scored.items()
    }
    try:
        totals = _write_steps(layers, means, spread)
        known = {path: each for path, (each, _) in means.items()}
        return write_maps(layers, plain, spread, partial(_take_means, known)) | totals
    finally:
        remove(*means)


def _take_means(means: dict[PurePath, SuitabilityMap], tile: Tile) -> None:
    for path, each in means.items():
        tile.take_suitability(
            each.model, each.output, read_map(path, tile.window)[0, tile.positions]
        )


def mean_suitability(layers: Layers, window: Window, model: Scorer) -> np.ndarray:
    """For every cell of a window, as `write_all` gives it."""
    if not layers.series:
        return (
            (tile := Tile(layers, window)).image(tile.suitability(model), np.nan, "float32").ravel()
        )
    scoring = [_Scoring(model, "cloglog", None)]
    return _mean(_add_up(layers, scoring, (window, layers.steps))[0][0]).ravel()


def _add_up(
    layers: Layers, scorings: Sequence[_Scoring], part: tuple[Window, Sequence[Period]]
) -> tuple[list[list[np.ndarray]], np.ndarray]:
    """For each model: its sums over some steps in a window, and each step's `_OF_A_STEP`."""
    window, steps = part
    size = window.height * window.width
    cells = np.flatnonzero(layers.extent(window))
    areas = np.zeros((len(scorings), len(steps), len(_OF_A_STEP)))
    sums = [
        [np.zeros(len(cells), np.uint16 if kind else float) for kind in range(5)] for _ in scorings
    ]
    for number, step in enumerate(steps if len(cells) else ()):
        tile = Tile(layers.at(step), window)
        measured = tile.coverage == len(layers.names)
        for scoring, own, area in zip(scorings, sums, areas, strict=True):
            values = tile.suitability(scoring.model, scoring.output)
            known = measured
            if tile.has_gaps:
                known = ~np.isnan(tile.values_for(scoring.model)).any(axis=0)
            scored, suitable = values == values, values >= (scoring.threshold or np.inf)
            np.add(own[_SUM], values, out=own[_SUM], where=True if scored.all() else scored)
            for kind, mask in enumerate((scored, suitable, measured, known), 1):
                own[kind] += mask
            masks = suitable, scored, measured, known, suitable & measured, suitable & known
            area[number] = [np.einsum("i,i", tile.areas, mask) for mask in masks]

    def image(values: np.ndarray) -> np.ndarray:
        if len(cells) < size:
            (whole := np.zeros(size, values.dtype))[cells] = values
            values = whole
        return values.reshape(window.height, window.width)

    return [[*map(image, own)] for own in sums], areas


def _mean(sums: Sequence[np.ndarray], kind: int = _SUM, steps: int = 0) -> np.ndarray:
    count = np.where(sums[_SCORED], steps or sums[_SCORED], np.nan)
    return (sums[kind] / count).astype(np.float32)


def _write_steps(
    layers: Layers, means: dict[PurePath, tuple[SuitabilityMap, TimeMaps | None]], spread: Spread
) -> dict[PurePath, Totals]:
    """A window is taken through all the steps before the next, so memory is that of one window."""
    every = next((times.every for _, times in means.values() if times), "none")
    grouped = groups(layers.steps, every)
    scorings = [_Scoring(s.model, s.output, t.threshold if t else None) for s, t in means.values()]
    runs = [
        (name, steps[first : first + STEPS_AT_ONCE], first + STEPS_AT_ONCE >= len(steps))
        for name, steps in grouped.items()
        for first in range(0, len(steps), STEPS_AT_ONCE)
    ]
    parts = [*product(series_windows(layers), runs)]
    totals: dict[PurePath, Totals] = defaultdict(lambda: defaultdict(float))
    writers: dict[PurePath, Any] = {}

    def write(path: PurePath, form: RasterFormat, window: Window, *bands: np.ndarray) -> None:
        if path not in writers:  # there may be thousands, so none stays open
            writers[path] = writer_for(path, layers.grid, form, stays_open=False)
            cleanup.callback(writers[path].close)
        writers[path].write(window, np.stack(bands))

    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), layers, ExitStack() as cleanup:
        work: Any = partial(_add_up, layers, scorings)
        results: Any = spread(work, [(window, steps) for window, (_, steps, _) in parts])
        cleanup.enter_context(closing(results))
        in_group, in_all = _Sums(), _Sums()
        for (window, run), (sums, areas) in zip(
            parts, track(results, "Mapping steps", len(parts)), strict=True
        ):
            name, steps, is_last = run
            in_group.add(sums)
            for (_, times), rows in zip(means.values(), areas.tolist(), strict=True):
                if times:
                    by_step = totals[times.folder / "frequency.tif"]
                    for step, row in zip(steps, rows, strict=True):
                        for key, km2 in zip(_OF_A_STEP, row, strict=True):
                            by_step[f"{label(step)} {key}"] += km2
            if not is_last:
                continue
            in_all.add(finished := in_group.take())
            for (source, times), own in zip(means.values(), finished, strict=True):
                if times and name:
                    path, mean = times.folder / TIMES / f"{name}.tif", _mean(own)
                    write(path, _group_format(source, name, grouped[name]), window, mean)
                    suitable = mean >= (times.threshold or np.inf)
                    totals[path]["suitable_km2"] += float(
                        (suitable * layers.grid.window_areas(window)).sum()
                    )
            if run is not runs[-1]:
                continue
            for (path, (source, times)), own in zip(means.items(), in_all.take(), strict=True):
                write(path, source.format, window, _mean(own))
                if times:
                    shares = (_mean(own, kind, len(layers.steps)) for kind in (_MEASURED, _KNOWN))
                    write(path := times.folder / "measured.tif", MEASURED, window, *shares)
                    totals[path]["steps"] = len(layers.steps)
                if times and times.threshold is not None:
                    form = RasterFormat(
                        "share", ("suitable",), tags={"threshold": str(times.threshold)}
                    )
                    write(
                        path := times.folder / "frequency.tif", form, window, _mean(own, _SUITABLE)
                    )
                    ever = (own[_SUITABLE] > 0) * layers.grid.window_areas(window)
                    totals[path]["ever_km2"] += float(ever.sum())
        compress([*writers.values()])
    return {path: dict(counts) for path, counts in totals.items()}


class _Sums:
    """What `_add_up` gives, added up over several runs of steps."""

    def __init__(self) -> None:
        self._sums: list[list[np.ndarray]] = []

    def add(self, more: list[list[np.ndarray]]) -> None:
        if not self._sums:
            self._sums = [[each.copy() for each in own] for own in more]
            return
        for own, others in zip(self._sums, more, strict=True):
            for total, other in zip(own, others, strict=True):
                total += other

    def take(self) -> list[list[np.ndarray]]:
        sums, self._sums = self._sums, []
        return sums


def _group_format(source: SuitabilityMap, name: str, steps: Sequence[Period]) -> RasterFormat:
    """QGIS plays a month of any year as that month of the first year."""
    shown = (
        [step for step in steps if step.start.year == steps[0].start.year]
        if len(name) == 2
        else steps
    )
    dates = {"time": name, "start": str(shown[0].start), "end": str(shown[-1].end)}
    return replace(source.format, tags=source.format.tags | dates)
