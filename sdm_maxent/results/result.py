"""What all results share: their maps are made in passes, in memory or into a folder."""

import html
import json
import os
import shutil
import weakref
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path, PurePath
from statistics import fmean
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.files import write_csv
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.layers.timeline import DAY, Period, describe, groups, label
from sdm_maxent.maps.derived import by_evidence
from sdm_maxent.maps.geotiff import exists, memory_folder, remove
from sdm_maxent.maps.series import TIMES, TimeMaps, write_all
from sdm_maxent.maps.writing import Map, Totals
from sdm_maxent.report.qgis.projects import add_qgis_files
from sdm_maxent.results.folders import Destination
from sdm_maxent.results.manifest import SUMMARY, Manifest, TypedPaths, checksums
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import Summary, to_json
from sdm_maxent.threads import in_order, using_threads

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

    from sdm_maxent.report.figures.atlas import Atlas
    from sdm_maxent.report.figures.drawing import FigureFiles

MOST_CELLS_IN_MEMORY = 2**22  # the maps of a larger result go to a temporary folder
Pass = tuple[Layers, Sequence[Map | TimeMaps]]  # maps that are made from the same tiles
MapTotals = dict[str, Totals]  # by each map's path in the folder, without the suffix


class _Made(NamedTuple):
    folder: PurePath
    names: list[str]
    summary: Summary


class Result(ABC):
    """Maps, tables, a summary and a report. Each is made when it is first asked for."""

    main_map = "suitability"

    def __init__(self, layers: Layers | None, settings: Settings, files: list[Path]) -> None:
        self.layers, self.settings, self.files = layers, settings, files
        self.labels: Mapping[str, Any] = {}  # further entries for the summary, from a study
        self.typed = TypedPaths.of(Path.cwd())
        self._tables: dict[str, pd.DataFrame] = {}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return json.loads(to_json(self._made.summary))

    @property
    def notes(self) -> list[str]:
        """What was assumed or noticed, in sentences."""
        return self.summary["notes"]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each table that is saved as a CSV file, by the file's name."""
        return self._made and self._tables

    @property
    def maps(self) -> list[str]:
        """The names that `raster` and `plot` take."""
        return self._made.names

    def raster(self, name: str, band: int = 1) -> "xarray.DataArray":
        """A band of one of the `maps`, with NaN where it has no value."""
        from sdm_maxent.maps.arrays import read_array

        return read_array(self._path(name), band)

    def plot(self, name: str | None = None, width: float | None = None) -> "Figure":
        """One of the `maps` as the report shows it, by default the main one. Width is in inches."""
        from sdm_maxent.report.figures.maps import shown_map

        self._path(name := name or self.main_map)
        return shown_map(self.atlas(self._made.folder), name, width, name == self.main_map)

    @cached_property
    def times(self) -> "xarray.DataArray":
        """Of series: the maps of the months, years or steps, along a dimension "time"."""
        import xarray

        names = [name for name in self.maps if name.startswith(f"{TIMES}/")]
        if not names:
            raise InputError("This result has no maps through time, since no layer is a series.")
        labels = pd.Index([PurePath(name).name for name in names], name="time")
        return xarray.concat([*map(self.raster, names)], labels, combine_attrs="drop_conflicts")

    @cached_property
    def report(self) -> str:
        """The text of report.html."""
        if not self.has_report:
            raise InputError("This result has no report, since it has no evaluation or no rasters.")
        return self.page(self.atlas(self._made.folder), None, self._made.summary)

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the folder that the command writes. The maps are streamed, whatever their size."""
        folder = Path(out).expanduser()
        self.typed = TypedPaths.of(Path.cwd(), folder.absolute())
        with using_threads(self.settings.threads):
            (summary,) = save_all([(self, Destination(folder, self.manifest(folder), overwrite))])
        vars(self)["summary"] = json.loads(to_json(summary))
        return folder

    def _repr_html_(self) -> str | None:
        if not self.has_report:
            return None
        style = "width: 100%; height: 900px; border: 0"
        page = html.escape(self.report)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    # What each kind of result supplies.

    @abstractmethod
    def rounds(self, folder: PurePath) -> Iterator[list[Pass]]:
        """The maps to make in the folder. A round may read those of the rounds before it."""

    @abstractmethod
    def summarise(self, folder: PurePath, totals: MapTotals) -> Summary:
        """The summary, once the maps are made. It may add tables."""

    def atlas(self, folder: PurePath) -> "Atlas":
        """The maps, as far as a page may show them."""
        raise NotImplementedError

    def page(self, atlas: "Atlas", files: "FigureFiles | None", summary: Any) -> str:
        """The report."""
        raise NotImplementedError

    def write_files(self, folder: Path) -> None:  # noqa: B027
        """Write what is neither a map, a table, the report nor the summary."""

    def manifest(self, folder: Path) -> Manifest:
        return Manifest()

    @property
    def has_report(self) -> bool:
        return self.layers is not None and not self.settings.map_only

    @cached_property
    def inputs(self) -> dict[str, str]:
        """The checksum of each input file. A plan, which has them already, sets it."""
        return checksums(self.files)

    def _finish(self, folder: PurePath, totals: MapTotals) -> Summary:
        return self.typed({**self.summarise(folder, totals), **self.labels})

    @cached_property
    def _made(self) -> _Made:
        folder, size = memory_folder(), self.layers.grid.shape if self.layers else (0, 0)
        steps = len(self.layers.steps) if self.layers else 0
        if size[0] * size[1] * (1 + steps // 8) > MOST_CELLS_IN_MEMORY:
            folder = Path(mkdtemp(prefix="sdm-maxent-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with using_threads(self.settings.threads):
            (totals,) = _make_maps([(self, folder)], in_order)
            weakref.finalize(self, remove, *(folder / f"{name}.tif" for name in totals))
            summary = self._finish(folder, totals)
        return _Made(folder, [name for name in totals if exists(folder / f"{name}.tif")], summary)

    def _path(self, name: str) -> PurePath:
        if name not in self.maps:
            raise unknown_name("map in this result", name, self.maps)
        return self._made.folder / f"{name}.tif"


def map_property(name: str, doc: str) -> "cached_property[xarray.DataArray]":
    """The attribute of a result that gives one of its maps."""

    def read(result: Result) -> "xarray.DataArray":
        return result.raster(name)

    read.__doc__ = doc
    return cached_property(read)


def tables_in(summary: Summary) -> dict[str, pd.DataFrame]:
    """The entries of a summary that are saved as CSV files too."""
    rows = {name: summary[name] for name in ("members", "zones") if name in summary}
    rows |= {"survey": [summary["survey"]]} if "survey" in summary else {}
    return {name: pd.DataFrame(own) for name, own in rows.items()}


def save_all(
    jobs: Sequence[tuple[Result, Destination]], spread: Spread = in_order
) -> Iterator[Summary]:
    """Write results that share their passes. Each folder appears, whole, as it is finished."""
    with ExitStack() as unfinished:
        stages = [unfinished.enter_context(ExitStack()) for _ in jobs]
        drafts = [
            (result, stage.enter_context(destination.staged()))
            for (result, destination), stage in zip(jobs, stages, strict=True)
        ]
        made = zip(drafts, _make_maps(drafts, spread), stages, jobs, strict=True)
        for (result, draft), totals, stage, (_, destination) in made:
            summary = result._finish(draft, totals)
            if "folder" in summary:
                summary = {**summary, "folder": destination.folder.name}
            result.write_files(draft)
            for name, table in result._tables.items():
                write_csv(draft / f"{name}.csv", table)
            if result.has_report:
                from sdm_maxent.report.figures.drawing import FigureFiles

                page = result.page(
                    result.atlas(draft), FigureFiles(draft, result.settings), summary
                )
                (draft / "report.html").write_text(page, encoding="utf-8")
            add_qgis_files(draft, summary.get("species") or destination.folder.name)
            (draft / SUMMARY).write_text(to_json(summary), encoding="utf-8")
            stage.close()
            yield summary


def _make_maps(results: Sequence[tuple[Result, PurePath]], spread: Spread) -> list[MapTotals]:
    """Layers that several results read alike are read once for all of them."""
    totals: dict[PurePath, Totals] = {}
    rounds = (result.rounds(folder) for result, folder in results)
    for passes in zip_longest(*rounds, fillvalue=list[Pass]()):
        alike: dict[Any, list[Pass]] = defaultdict(list)
        for each in chain(*passes):
            alike[each[0].identity].append(each)
        for group in alike.values():
            totals |= write_all(group[0][0], [*chain(*(maps for _, maps in group))], spread)
    return [
        {
            path.relative_to(folder).with_suffix("").as_posix(): counts
            for path, counts in totals.items()
            if path.is_relative_to(folder)
        }
        for _, folder in results
    ]


def time_facts(
    layers: Layers, every: str | None, totals: MapTotals, records: Iterable[int] | None = None
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Of series: the summary's entry, and times.csv and steps.csv. `records` are codes of steps."""
    if "measured" not in totals:
        return {}, {}
    by_step = totals["frequency"]
    held = Counter(
        layers.timeline.period_of(code).start for code in ([] if records is None else records)
    )

    def row(name: str, steps: list[Period], suitable: float) -> dict[str, Any]:
        measured, known = (
            sum(by_step[f"{label(step)} {key}_km2"] for step in steps)
            for key in ("measured", "known")
        )
        whole = len(steps) * totals["suitability"]["mapped_km2"] or 1
        ends = (
            str(day)[5 * steps[0].climatology :] for day in (steps[0].start, steps[-1].end - DAY)
        )
        counted = {} if records is None else {"records": sum(held[step.start] for step in steps)}
        return {
            "time": name,
            **dict(zip(("first_day", "last_day"), ends, strict=True)),
            "steps": len(steps),
            "suitable_km2": suitable if has_threshold else None,
            **counted,
            "measured_share": min(measured / whole, 1),
            "estimated_share": (known - measured) / whole,
        }

    has_threshold = "suitable_km2" in totals["suitability"]
    steps = [row(label(s), [s], by_step[f"{label(s)} suitable_km2"]) for s in layers.steps]
    times = [
        row(name, own, totals[f"{TIMES}/{name}"]["suitable_km2"])
        for name, own in groups(layers.steps, every).items()
        if name
    ]
    tables = {"times": pd.DataFrame(times or steps)}
    if times and len(times) < len(steps):
        tables["steps"] = pd.DataFrame(steps)
    overall = row("", [*layers.steps], 0)
    facts = {
        "mapped": describe(layers.steps),
        "series": {name: describe(own) for name, own in layers.timeline.series.items()},
        "window_days": dict(layers.timeline.windows),
        **{
            key: overall[key]
            for key in ("steps", "first_day", "last_day", "measured_share", "estimated_share")
        },
        **(_suitable(layers.steps, times or steps, by_step) if has_threshold else {}),
        "maps": times,
    }
    return {"time": facts}, tables


def _suitable(
    steps: Sequence[Period], rows: list[dict[str, Any]], by_step: Totals
) -> dict[str, Any]:
    """The mean map hides a migrant's habitat, so these are of each step's or group's own map."""
    sums = [
        fmean(by_step[f"{label(step)} suitable{part}_km2"] for step in steps)
        for part in ("_measured", "_known", "")
    ]
    facts = {
        "suitable_in_any_step_km2": by_step["ever_km2"],
        "suitable_in_average_step_km2": sums[-1],
        "suitable_by_evidence_km2": by_evidence(sums),
    }
    for end, pick in (("least", min), ("most", max)):
        row = pick(rows, key=lambda row: row["suitable_km2"])
        facts |= {f"{end}_suitable_km2": row["suitable_km2"], f"{end}_time": row["time"]}
    return facts
