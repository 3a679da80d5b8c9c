"""What a study adds to its jobs: richness maps, the table, the index page and the QGIS project."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.files import write_csv
from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.extent import cell_offset, commonest_grid, joint_extent
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.grid import Grid
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.maps.consensus import RichnessChangeMap, RichnessMap, SummedSuitability
from sdm_maxent.maps.writing import Canvas, Map
from sdm_maxent.records.fates import Fate, write_records
from sdm_maxent.report.qgis.projects import PROJECT, write_project, write_styles
from sdm_maxent.report.text.trends import trends_of
from sdm_maxent.results.folders import Destination
from sdm_maxent.results.manifest import SUMMARY, fingerprint, versions
from sdm_maxent.results.result import MapTotals, Pass, Result, save_all
from sdm_maxent.runner.batches import Job, Outcome, Status, read_summary
from sdm_maxent.runner.plan import INDEX, OTHER_RECORDS, TABLE, ZONES, Section, StudyPlan
from sdm_maxent.runner.study import CURRENT
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import Summary, to_json


def map_richness(section: Section, jobs: list[Job], spread: Spread) -> None:
    """Count the species of these finished jobs, unless that very map is there already."""
    destination = _marked(section.richness, [job.destination.manifest.fingerprint for job in jobs])
    if not destination.is_current():
        list(save_all([(_Richness(section, jobs), destination)], spread))


def _marked(destination: Destination, *parts: Any) -> Destination:
    manifest = destination.manifest
    mark = fingerprint(manifest.fingerprint, *parts)
    return replace(destination, manifest=replace(manifest, fingerprint=mark))


class _Richness(Result):
    def __init__(self, section: Section, jobs: list[Job]) -> None:
        super().__init__(None, Settings(), [])
        self.labels = {"region": section.region, "scenario": section.scenario}
        self.section, summaries = section, {job: read_summary(job.folder) for job in jobs}
        self.thresholds = {job.species: each["threshold"] for job, each in summaries.items()}
        self.compared = [job for job, summary in summaries.items() if "change" in summary]
        is_other = section.scenario != CURRENT
        self.judged = [job for job, each in summaries.items() if is_other and "novel_km2" in each]
        self.bands = [_first_band(job, "suitability.tif") for job in jobs]

    def _grid(self) -> Grid:
        """The present's, unless the scenario is of another place."""
        present = self.section.layers.grid
        cells = commonest_grid(self.bands)
        own = cells.crop(joint_extent(cells, self.bands))
        if self.section.scenario != CURRENT and not _holds(present, own):
            return own
        return present

    def rounds(self, folder: PurePath) -> Iterator[list[Pass]]:
        grid = self._grid()
        aligned = (Alignment.between(band, grid) for band in self.bands)
        species = tuple(zip(aligned, self.thresholds.values(), strict=True))
        novelty = (Alignment.between(_first_band(job, "novelty.tif"), grid) for job in self.judged)
        richness = RichnessMap(folder / "richness.tif", species, tuple(novelty))
        maps: list[Map] = [richness, SummedSuitability(folder / "summed-suitability.tif", richness)]
        if self.compared:
            changes = (Alignment.between(_first_band(t, "change.tif"), grid) for t in self.compared)
            maps.append(RichnessChangeMap(folder / "change.tif", tuple(changes)))
        yield [(Canvas.over(self.section.layers, grid), maps)]

    def summarise(self, folder: PurePath, totals: MapTotals) -> Summary:
        change = {"change": totals["change"]} if self.compared else {}
        counts = {"thresholds": self.thresholds, "cells": totals["richness"]}
        return counts | change | {"versions": versions()}


def _first_band(job: Job, name: str) -> Band:
    # As classes, change codes would survive the resampling that a species' own grid needs.
    return replace(file_bands(job.folder / name)[0], categorical=name == "change.tif")


def _holds(outer: Grid, inner: Grid) -> bool:
    if (offset := cell_offset(inner, outer)) is None:
        return False
    ends = np.add(offset, inner.shape)
    return min(offset) >= 0 and bool((ends <= outer.shape).all())


_FIRST = ["species", "region", "scenario", "status"]
_LAST = ["folder", "message"]
_COUNTS = ("records_read", "records_used", "records_partial", "cells_mapped", "cells_partial")

_LONG = ("model", "layers", "inputs", "collinearity", "versions")
_SHIFT = ("km", "bearing")
_RANGED = ("suitable_km2", "lost_km2", "kept_km2", "gained_km2", "novel_km2")

Outcomes = Mapping[Path, Outcome]


def finished(section: Section, outcomes: Outcomes) -> list[Job]:
    return [each.job for each in section.jobs if outcomes[each.job.folder].status.has_result]


def _summaries(plan: StudyPlan, outcomes: Outcomes) -> dict[Job, Summary]:
    """Of the jobs that have a result, without the long parts that no overview needs."""

    def brief(job: Job) -> Summary:
        summary = read_summary(job.folder)
        page = "suitability.tif" if job.settings.map_only else "report.html"
        link = (job.folder / page).relative_to(plan.study.out).as_posix()
        return {key: summary[key] for key in summary if key not in _LONG} | {"link": link}

    return {job: brief(job) for section in plan.sections for job in finished(section, outcomes)}


def job_table(plan: StudyPlan, outcomes: Outcomes) -> pd.DataFrame:
    """A row for each job, with the numbers of those that have a result."""
    summaries = _summaries(plan, outcomes)
    trends = {
        (trend.species, trend.region, trend.results[period]["scenario"]): net and net[0]
        for trend in trends_of(summaries.values())
        for period, net in trend.changes.items()
    }
    rows = [_row(each.job, outcomes[each.job.folder], plan.study.out) for each in plan.jobs]
    for row, each in zip(rows, plan.jobs, strict=True):
        row |= _numbers(summaries[each.job]) if each.job in summaries else {}
        if (key := (row["species"], row["region"], row["scenario"])) in trends:
            row["trend_share"] = trends[key]
    table = pd.DataFrame(rows)
    table = table[[*_FIRST, *(name for name in table if name not in _FIRST + _LAST), *_LAST]]
    return table.astype({name: "Int64" for name in (*_COUNTS, "members") if name in table})


def _row(job: Job, outcome: Outcome, out: Path) -> dict[str, Any]:
    row = {
        "species": job.species,
        "region": job.labels["region"],
        "scenario": job.labels["scenario"],
        "status": outcome.status.value,
        "folder": outcome.folder.relative_to(out).as_posix(),
        "message": job.typed(str(outcome.error or "")),
    }
    row |= {
        f"scenario_{name}": value for name, value in job.labels.get("scenario_fields", {}).items()
    }
    if not outcome.status.has_result and outcome.status != Status.TO_DO:
        if (outcome.folder / "summary.json").exists():
            row["message"] += f" {row['folder']} still holds an earlier, outdated result."
        row["folder"] = ""
    return row


def _numbers(summary: Summary) -> dict[str, Any]:
    parts = (name.split("_") for name in _COUNTS)
    counts = {f"{part}_{key}": summary[part][key] for part, key in parts if part in summary}
    areas = _areas(summary) | _areas(summary.get("change", {}))
    areas |= {f"time_{name}": km2 for name, km2 in _areas(summary.get("time", {})).items()}
    areas |= {"protected_share": summary["protected_share"]} if "zones" in summary else {}
    shift = {f"shift_{key}": summary["shift"][key] for key in _SHIFT if "shift" in summary}
    members = {"members": len(summary["members"])} if "members" in summary else {}
    for name, (least, most) in summary.get("member_range", {}).items():
        members |= {f"least_{name}": least, f"most_{name}": most} if name in _RANGED else {}
    scores = _grades(summary) | summary.get("scores", {}) | {"threshold": summary["threshold"]}
    return counts | scores | areas | shift | members


def _areas(facts: Summary) -> dict[str, float]:
    areas: dict[str, float] = {}
    for name, km2 in facts.items():
        if name == "suitable_by_evidence_km2":
            areas |= {f"suitable_{kind}_km2": part for kind, part in km2.items()}
        elif name.endswith("_km2"):
            areas[name] = km2
    return areas


def _grades(summary: Summary) -> dict[str, str]:
    """A projection has its model's grade, and may have that of its own survey."""
    is_fit = "records" in summary
    keys = (
        {"grade": "verdict"} if is_fit else {"grade": "model_verdict", "transfer_grade": "verdict"}
    )
    return {name: summary[key]["grade"] for name, key in keys.items() if key in summary}


def _zone_table(summaries: Iterable[Summary]) -> pd.DataFrame:
    return pd.DataFrame(
        {key: summary[key] for key in ("species", "region", "scenario")}
        | _grades(summary)
        | zone
        | {"protected_share": summary["protected_share"]}
        for summary in summaries
        for zone in summary.get("zones", ())
    )


def write_overview(plan: StudyPlan, outcomes: Outcomes, table: pd.DataFrame) -> list[str]:
    """Write the files unless nothing has changed, and return notes for the user."""
    # What a run happened to find done is not a result, so the files do not tell.
    table = table.replace({"status": {Status.UP_TO_DATE.value: Status.DONE.value}})
    rest, title = _rows_in_no_folder(plan, outcomes), plan.study.title
    notes, summaries = _notes(plan, outcomes, len(rest)), _summaries(plan, outcomes)
    caveats = [*dict.fromkeys(filter(None, (t.caveat for t in trends_of(summaries.values()))))]
    summary = {"title": title, "jobs": records_of(table), "notes": notes + caveats}
    destination = _marked(
        plan.overview,
        summary,
        [each.job.destination.manifest.fingerprint for each in plan.jobs],
        [section.richness.manifest.fingerprint for section in plan.sections],
        plan.inputs.rows_fingerprint(rest, plan.study.settings),
        plan.inputs.records["row"].iloc[rest].tolist(),
    )
    if destination.is_current():
        return notes + caveats
    with destination.staged(copies := list[str]()) as draft:
        write_csv(draft / TABLE, table)
        if len(zones := _zone_table(summaries.values())):
            write_csv(draft / ZONES, zones)
        if len(rest):
            records = plan.inputs.records.iloc[rest]
            fates = records["fate"].replace(Fate.USED.value, Fate.NOT_MODELLED.value)
            write_records(records.assign(fate=fates), draft / OTHER_RECORDS)
            write_styles(draft / OTHER_RECORDS)
        _write_index(draft, plan, summaries, table, notes)
        _write_project(draft, plan, outcomes)
        (draft / SUMMARY).write_text(to_json(summary), encoding="utf-8")
    return [
        *notes,
        *caveats,
        *(f"The results changed. Your edits are kept as {name}." for name in copies),
    ]


def records_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _rows_in_no_folder(plan: StudyPlan, outcomes: Outcomes) -> np.ndarray:
    rest = np.ones(len(plan.inputs.records), bool)
    for species in {
        job.species for section in plan.sections for job in finished(section, outcomes)
    }:
        rest[plan.inputs.rows_of[species]] = False
    return np.flatnonzero(rest)


def _notes(plan: StudyPlan, outcomes: Outcomes, other_rows: int) -> list[str]:
    notes = [*plan.notes]
    notes += [
        f"The richness map of {section.title} is outdated: no species has a result there now."
        for section in plan.sections
        if not finished(section, outcomes) and section.richness_file.exists()
    ]
    if other_rows:
        notes.append(
            f"{other_rows:,} rows of no species, or of species that have no model in any region, "
            f"are in {OTHER_RECORDS}."
        )
    return notes


def _write_index(
    draft: Path,
    plan: StudyPlan,
    summaries: dict[Job, Summary],
    table: pd.DataFrame,
    notes: list[str],
) -> None:
    from sdm_maxent.report.figures.drawing import FigureFiles
    from sdm_maxent.report.pages import study

    sections = []
    for section in plan.sections:
        results = [summaries[each.job] for each in section.jobs if each.job in summaries]
        sections.append(
            study.Section(section.title, results, section.richness_file if results else None)
        )
    files, failures = (
        FigureFiles(draft, plan.study.settings),
        records_of(table[table["folder"] == ""]),
    )
    page = study.study_page(files, plan.study.title, sections, failures, notes, plan.study.out)
    (draft / INDEX).write_text(page, encoding="utf-8")


def _write_project(draft: Path, plan: StudyPlan, outcomes: Outcomes) -> None:
    groups = {
        section.title: [section.richness.folder, *(job.folder for job in jobs)]
        for section in plan.sections
        if (jobs := finished(section, outcomes))
    }
    if not groups:
        return
    write_project(draft / PROJECT, plan.study.title, groups, plan.study.out)
