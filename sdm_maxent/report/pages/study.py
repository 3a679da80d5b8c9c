"""A study's index page."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sdm_maxent.report.figures import legends
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.drawing import COLUMN
from sdm_maxent.report.figures.maps import Panel, draw_maps
from sdm_maxent.report.figures.trends import trend_figure
from sdm_maxent.report.pages.pictures import publish
from sdm_maxent.report.pages.rendering import write_page
from sdm_maxent.report.pages.trends import trends_of
from sdm_maxent.summaries import Summary

MOST_PICTURES = 12  # of richness; more would make the page large
PREVIEW = 450  # cells


@dataclass(frozen=True)
class Section:
    """One region in one scenario."""

    title: str
    jobs: list[dict[str, Any]]  # rows of the study's table
    richness: Path | None


def write_study_page(
    path: Path, title: str, sections: list[Section], notes: list[str], out: Path
) -> None:
    """Links start from `out`, where the page will lie."""
    results = [[_result(job, out) for job in each.jobs if job["folder"]] for each in sections]
    every = [result for section in results for result in section]
    trends = trends_of(every)
    figures = [
        *_richness_figures(sections, results),
        *(
            (f"trends-{at}", trend_figure(each.lines))
            for at, each in enumerate(trends, 1)
            if each.lines
        ),
    ]
    write_page(
        path,
        "study.html",
        title=title,
        sections=[
            {
                "title": each.title,
                "results": own,
                "columns": {name for job in own for name in job if job[name] is not None},
                "richness": each.richness and each.richness.relative_to(out).as_posix(),
            }
            for each, own in zip(sections, results, strict=True)
        ],
        trends=trends,
        verdicts={(r["species"], r["region"]): r["verdict"] for r in every if "verdict" in r},
        pictures=publish(path.parent, figures),
        failures=[
            job | {"section": each.title}
            for each in sections
            for job in each.jobs
            if not job["folder"]
        ],
        notes=notes,
        species=len({job["species"] for each in sections for job in each.jobs}),
    )


def _result(job: dict[str, Any], out: Path) -> Summary:
    """What the page needs of a job's summary, with a link to its page or else to its map."""
    summary = json.loads((out / job["folder"] / "summary.json").read_bytes())
    file = "report.html" if (out / job["folder"] / "report.html").exists() else "suitability.tif"
    settings = summary["settings"]
    kept = ("verdict", "outcomes", "area_unit")
    return {
        **job,
        **{key: summary[key] for key in kept if key in summary},
        "link": f"{job['folder']}/{file}",
        "shows_circles": bool(settings.get("buffer")) and not settings.get("exact_records"),
    }


def _richness_figures(
    sections: list[Section], results: list[list[Summary]]
) -> list[tuple[str, Figure]]:
    """None if a species is mapped in circles round its records: richness would show their edges."""
    if any(result["shows_circles"] for section in results for result in section):
        return []
    files = [(at, each.richness) for at, each in enumerate(sections, 1) if each.richness]
    atlases = {at: Atlas(file, (), {}, PREVIEW) for at, file in files[:MOST_PICTURES]}
    counts = {at: atlas["richness"].bands[0] for at, atlas in atlases.items()}
    # One scale for all, so that a colour means the same in every scenario.
    most = int(max((np.nanmax(each, initial=1) for each in counts.values()), default=1))
    return [
        (f"richness-{at}", draw_maps(atlas, [Panel(legends.richness(counts[at], most))], COLUMN))
        for at, atlas in atlases.items()
    ]
