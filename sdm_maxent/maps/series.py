"""Maps through time. One pass scores every step, and a result's other maps follow from the mean."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from rasterio.windows import Window

from sdm_maxent.compiled import kernel, summing_kernel
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Spread, Tile, gdal_cache
from sdm_maxent.layers.time_guides import parts_in_time
from sdm_maxent.layers.timeline import Period, groups, label
from sdm_maxent.maps.geotiff import RasterFormat, Writer, read_map, remove, writer_for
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
    threshold: float | None = None
    is_grouped: bool = False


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
        tile = Tile(layers, window)
        return tile.image(tile.suitability(model), np.nan, "float32").ravel()
    (sums,) = _add_up(layers, [_Scoring(model, "cloglog")], {}, (window, layers.steps))
    return _image(layers, window, sums.groups[_ALL].mean()).ravel()


_ALL = ""  # the group of all the steps


@dataclass
class _Mean:
    """Of a group of steps, in the cells of a window."""

    total: np.ndarray
    count: np.ndarray

    def mean(self) -> np.ndarray:
        return self.total / np.where(self.count, self.count, np.nan)


@dataclass
class _Sums:
    """A model's, over some steps in a window."""

    counts: np.ndarray  # of the steps that are suitable, measured, and measured or estimated
    groups: dict[str, _Mean] = field(default_factory=dict)
    areas: list[list[float]] = field(default_factory=list)  # each step's `_OF_A_STEP`

    def add(self, more: "_Sums") -> None:
        self.counts += more.counts
        for name, other in more.groups.items():
            if (own := self.groups.setdefault(name, other)) is not other:
                own.total += other.total
                own.count += other.count


@kernel
def _add_scored(values: np.ndarray, total: np.ndarray, count: np.ndarray) -> None:
    for at in range(len(values)):
        total[at] += values[at] if values[at] == values[at] else np.float32(0)
        count[at] += values[at] == values[at]


@summing_kernel
def _add_cells(is_in: np.ndarray, areas: np.ndarray, km2: np.ndarray) -> None:
    total = 0.0
    for at in range(len(areas)):
        total += areas[at] if is_in[at] else 0.0
    km2[0] = total


def _add_up(
    layers: Layers,
    scorings: Sequence[_Scoring],
    group_of: Mapping[Period, str],
    part: tuple[Window, Sequence[Period]],
) -> list[_Sums]:
    window, steps = part
    inside = layers.extent(window)
    size, areas = np.count_nonzero(inside), (inside * layers.grid.window_areas(window))[inside]
    sums = [_Sums(np.zeros((3, size), np.uint16)) for _ in scorings]
    for step in steps:
        tile = Tile(layers.at(step), window) if size else None
        measured = tile.coverage == len(layers.names) if tile else np.empty(0, bool)
        for scoring, own in zip(scorings, sums, strict=True):
            values, known = np.empty(0, np.float32), measured
            if tile:
                values = tile.suitability(scoring.model, scoring.output)
            if tile and tile.has_gaps:
                known = ~np.isnan(tile.values_for(scoring.model)).any(axis=0)
            for name in {_ALL, group_of[step] if scoring.is_grouped else _ALL}:
                if name not in own.groups:
                    total = np.zeros(size, np.float32 if name else float)
                    own.groups[name] = _Mean(total, np.zeros(size, np.uint16))
                _add_scored(values, own.groups[name].total, own.groups[name].count)
            suitable, km2 = values >= (scoring.threshold or np.inf), np.empty((len(_OF_A_STEP), 1))
            for count, is_in in zip(own.counts, (suitable, measured, known), strict=True):
                count += is_in
            scored = values == values
            masks = suitable, scored, measured, known, suitable & measured, suitable & known
            for is_in, area in zip(masks, km2, strict=True):
                _add_cells(is_in.view(np.uint8), areas, area)
            own.areas.append(km2.ravel().tolist())
    return sums


def _image(layers: Layers, window: Window, values: np.ndarray) -> np.ndarray:
    image = np.full((window.height, window.width), np.nan, np.float32)
    image[layers.extent(window)] = values
    return image


def _write_steps(
    layers: Layers, means: dict[PurePath, tuple[SuitabilityMap, TimeMaps | None]], spread: Spread
) -> dict[PurePath, Totals]:
    """A window is taken through the steps in order, and a group is written with its last step."""
    every = next((times.every for _, times in means.values() if times), "none")
    grouped = groups(layers.steps, every)
    group_of = {step: name for name, steps in grouped.items() for step in steps}
    scorings = [
        _Scoring(s.model, s.output, t.threshold if t else None, bool(t)) for s, t in means.values()
    ]
    totals: dict[PurePath, Totals] = defaultdict(lambda: defaultdict(float))
    writers: dict[PurePath, Writer] = {}

    def write(path: PurePath, form: RasterFormat, window: Window, *bands: np.ndarray) -> np.ndarray:
        if path not in writers:  # there may be thousands, so none stays open
            writers[path] = writer_for(path, layers.grid, form, stays_open=False)
            cleanup.callback(writers[path].close)
        writers[path].write(window, images := np.array([_image(layers, window, b) for b in bands]))
        return images

    def write_group(source: SuitabilityMap, times: TimeMaps, name: str, own: _Sums) -> None:
        path, form = (
            times.folder / TIMES / f"{name}.tif",
            _group_format(source, name, grouped[name]),
        )
        (mean,) = write(path, form, window, own.groups.pop(name).mean())
        suitable = mean >= (times.threshold or np.inf)
        totals[path]["suitable_km2"] += float((suitable * layers.grid.window_areas(window)).sum())

    def write_shares(times: TimeMaps, own: _Sums) -> None:
        scored = np.where(own.groups[_ALL].count, own.groups[_ALL].count, np.nan)
        shares = np.where(scored > 0, own.counts[1:] / len(layers.steps), np.nan)
        write(path := times.folder / "measured.tif", MEASURED, window, *shares)
        totals[path]["steps"] = len(layers.steps)
        if times.threshold is not None:
            form = RasterFormat("share", ("suitable",), tags={"threshold": str(times.threshold)})
            path = times.folder / "frequency.tif"
            (ever,) = write(path, form, window, own.counts[0] / scored) > 0
            totals[path]["ever_km2"] += float((ever * layers.grid.window_areas(window)).sum())

    parts = parts_in_time(layers, layers.steps, len(means))
    work: Any = partial(_add_up, layers, scorings, group_of)
    results: Any = in_order(work, parts, True) if spread is in_order else spread(work, parts)
    so_far: dict[tuple[PurePath, Window], _Sums] = {}
    with gdal_cache(layers), layers, ExitStack() as cleanup:
        cleanup.enter_context(closing(results))
        coming = zip(parts, track(results, "Mapping steps", len(parts)), strict=True)
        for (window, steps), sums in coming:
            for (path, (source, times)), more in zip(means.items(), sums, strict=True):
                if (own := so_far.setdefault((path, window), more)) is not more:
                    own.add(more)
                for step, row in zip(steps, more.areas, strict=True) if times else ():
                    assert times
                    for key, km2 in zip(_OF_A_STEP, row, strict=True):
                        totals[times.folder / "frequency.tif"][f"{label(step)} {key}"] += km2
                    if (name := group_of[step]) and step == grouped[name][-1]:
                        write_group(source, times, name, own)
                if steps[-1] == layers.steps[-1]:
                    write(path, source.format, window, own.groups[_ALL].mean())
                    if times:
                        write_shares(times, own)
                    del so_far[path, window]
        compress([*writers.values()])
    return {path: dict(counts) for path, counts in totals.items()}


def _group_format(source: SuitabilityMap, name: str, steps: Sequence[Period]) -> RasterFormat:
    """QGIS plays a month of any year as that month of the first year."""
    shown = (
        [step for step in steps if step.start.year == steps[0].start.year]
        if len(name) == 2
        else steps
    )
    dates = {"time": name, "start": str(shown[0].start), "end": str(shown[-1].end)}
    return replace(source.format, tags=source.format.tags | dates)
