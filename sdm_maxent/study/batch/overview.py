"""The study's own files: the table, the index page, the QGIS project and the leftover records."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.records.fates import Fate, write_records
from sdm_maxent.report.qgis.projects import PROJECT, write_project, write_styles
from sdm_maxent.study.batch.batches import Outcome, Status, Task
from sdm_maxent.study.batch.plan import INDEX, OTHER_RECORDS, TABLE, Plan, View
from sdm_maxent.study.batch.stamps import fingerprint
from sdm_maxent.study.results.folders import staged
from sdm_maxent.study.results.tables import write_csv
from sdm_maxent.summaries import Summary, to_json

_FIRST = ["species", "region", "scenario", "status"]
_LAST = ["folder", "message"]
_COUNTS = ("records_read", "records_used", "records_partial", "cells_mapped", "cells_partial")

_SHIFT = ("km", "bearing")
_RANGED = ("suitable_km2", "lost_km2", "kept_km2", "gained_km2")
_EDITABLE = (TABLE, PROJECT)

Outcomes = Mapping[Path, Outcome]


def finished(view: View, outcomes: Outcomes) -> list[Task]:
    return [job.task for job in view.jobs if outcomes[job.task.stamp.folder].status.has_result]


def job_table(plan: Plan, outcomes: Outcomes) -> pd.DataFrame:
    """A row for each job, with the numbers of those that have a result."""
    rows = [_row(job.task, outcomes[job.task.stamp.folder], plan.study.out) for job in plan.jobs]
    table = pd.DataFrame(rows)
    table = table[[*_FIRST, *(name for name in table if name not in _FIRST + _LAST), *_LAST]]
    return table.astype({name: "Int64" for name in (*_COUNTS, "members") if name in table})


def _row(task: Task, outcome: Outcome, out: Path) -> dict[str, Any]:
    row = {
        "species": task.species,
        "region": task.region,
        "scenario": task.scenario,
        "status": outcome.status.value,
        "folder": outcome.folder.relative_to(out).as_posix(),
        "message": task.stamp.typed(outcome.message),
    }
    row |= {f"scenario_{name}": value for name, value in (task.fields or {}).items()}
    if outcome.status.has_result:
        return row | _numbers(task.stamp.summary())
    if outcome.status != Status.TO_DO:
        if (outcome.folder / "summary.json").exists():
            row["message"] += f" {row['folder']} still holds an earlier, outdated result."
        row["folder"] = ""
    return row


def _numbers(summary: Summary) -> dict[str, Any]:
    parts = (name.split("_") for name in _COUNTS)
    counts = {f"{part}_{key}": summary[part][key] for part, key in parts if part in summary}
    areas = {name: value for name, value in summary.items() if name.endswith("_km2")}
    change = {name: v for name, v in summary.get("change", {}).items() if name.endswith("_km2")}
    grade = {"grade": summary["verdict"]["grade"]} if "verdict" in summary else {}
    shift = {f"shift_{key}": summary["shift"][key] for key in _SHIFT if "shift" in summary}
    members = {"members": len(summary["members"])} if "members" in summary else {}
    for name, (least, most) in summary.get("member_range", {}).items():
        members |= {f"least_{name}": least, f"most_{name}": most} if name in _RANGED else {}
    scores = grade | summary.get("scores", {}) | {"threshold": summary["threshold"]}
    return counts | scores | areas | change | shift | members


def write_overview(plan: Plan, outcomes: Outcomes, table: pd.DataFrame) -> list[str]:
    """Write the files unless nothing has changed, and return notes for the user."""
    # What a run happened to find done is not a result, so the files do not tell.
    table = table.replace({"status": {Status.UP_TO_DATE.value: Status.DONE.value}})
    rest, title = _rows_in_no_folder(plan, outcomes), plan.study.title
    notes = _notes(plan, outcomes, len(rest))
    summary = {"title": title, "jobs": records_of(table), "notes": notes}
    mark = fingerprint(
        summary,
        [job.task.stamp.fingerprint for job in plan.jobs],
        [view.richness.fingerprint for view in plan.views],
        plan.grounds.rows_fingerprint(rest, plan.study.settings),
        plan.grounds.records["row"].iloc[rest].tolist(),
    )
    stamp = replace(plan.stamp, fingerprint=mark)
    if stamp.is_current(_EDITABLE):
        return notes
    with staged(stamp.folder, True, stamp.owner) as draft:
        write_csv(draft / TABLE, table)
        if len(rest):
            records = plan.grounds.records.iloc[rest]
            fates = records["fate"].replace(Fate.USED.value, Fate.NOT_MODELLED.value)
            write_records(records.assign(fate=fates), draft / OTHER_RECORDS)
            write_styles(draft / OTHER_RECORDS)
        _write_index(draft, plan, outcomes, table, notes)
        _write_project(draft, plan, outcomes)
        stamp.write(draft, summary)
        (draft / "summary.json").write_text(to_json(summary), encoding="utf-8")
        copies = stamp.keep_edits()
    return [
        *notes,
        *(f"The results changed. Your edits are kept as {name}." for name in copies),
    ]


def records_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _rows_in_no_folder(plan: Plan, outcomes: Outcomes) -> np.ndarray:
    rest = np.ones(len(plan.grounds.records), bool)
    for species in {task.species for view in plan.views for task in finished(view, outcomes)}:
        rest[plan.grounds.rows_of[species]] = False
    return np.flatnonzero(rest)


def _notes(plan: Plan, outcomes: Outcomes, other_rows: int) -> list[str]:
    notes = [*plan.notes]
    notes += [
        f"The richness map of {view.title} is outdated: no species has a result there now."
        for view in plan.views
        if not finished(view, outcomes) and view.richness_file.exists()
    ]
    if other_rows:
        notes.append(
            f"{other_rows:,} rows of no species, or of species that have no model in any region, "
            f"are in {OTHER_RECORDS}."
        )
    return notes


def _write_index(
    draft: Path, plan: Plan, outcomes: Outcomes, table: pd.DataFrame, notes: list[str]
) -> None:
    from sdm_maxent.report.pages.study import Section, write_study_page

    sections = [
        Section(
            view.title,
            records_of(
                table[(table["region"] == view.region) & (table["scenario"] == view.scenario)]
            ),
            view.richness_file if finished(view, outcomes) else None,
        )
        for view in plan.views
    ]
    write_study_page(draft / INDEX, plan.study.title, sections, notes, plan.study.out)


def _write_project(draft: Path, plan: Plan, outcomes: Outcomes) -> None:
    groups = {
        view.title: [view.richness.folder, *(task.stamp.folder for task in tasks)]
        for view in plan.views
        if (tasks := finished(view, outcomes))
    }
    if not groups:
        return
    write_project(draft / PROJECT, plan.study.title, groups, plan.study.out)
