"""A study's index page, with each species' change of range over the scenarios."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sdm_maxent.report.figures import maps as legends
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.drawing import COLUMN, FigureFiles, publish
from sdm_maxent.report.figures.maps import Panel, draw_maps
from sdm_maxent.report.figures.scores import trend_figure
from sdm_maxent.report.pages.rendering import render
from sdm_maxent.summaries import Summary

MOST_DRAWN = 12  # species
_PERIOD = re.compile(r"(?<!\d)(19|2\d)\d\d([-_ ]?(19|2\d)\d\d)?(?!\d)")  # 2070, or 2041-2060


@dataclass(frozen=True)
class Trends:
    """Of one region."""

    region: str
    periods: dict[str, list[str]]  # of each pathway
    results: dict[str, dict[tuple[str, str], Summary]]  # by species, then pathway and period

    @property
    def lines(self) -> dict[str, dict[str, dict[str, float]]]:
        """The net change by species, pathway and period, if there is a course of time to draw."""
        lines: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for species, results in [*self.results.items()][:MOST_DRAWN]:
            for (pathway, period), result in results.items():
                if period and (net := result["outcomes"][0]["net_share"]) is not None:
                    lines[species][pathway][period] = net
        return lines if any(len(periods) > 1 for periods in self.periods.values()) else {}


def trends_of(results: list[Summary]) -> list[Trends]:
    regions: dict[str, dict[str, dict[tuple[str, str], Summary]]] = defaultdict(dict)
    for result in results:
        if "outcomes" in result:
            by_species = regions[result["region"] or ""].setdefault(result["species"], {})
            by_species[_pathway_and_period(result["scenario"])] = result
    return [Trends(region, _periods(found), found) for region, found in regions.items()]


def _pathway_and_period(scenario: str) -> tuple[str, str]:
    """The years in a scenario's name are its period, and the rest is its pathway."""
    if not (years := _PERIOD.search(scenario)):
        return scenario, ""
    return f"{scenario[: years.start()]}{scenario[years.end() :]}".strip(" _-,"), years[0]


def _periods(by_species: dict[str, dict[tuple[str, str], Summary]]) -> dict[str, list[str]]:
    periods = defaultdict(list)
    for pathway, period in sorted({key for results in by_species.values() for key in results}):
        periods[pathway].append(period)
    return dict(periods)


MOST_PICTURES = 12  # of richness; more would make the page large
PREVIEW = 450  # cells


@dataclass(frozen=True)
class Section:
    """One region in one scenario."""

    title: str
    jobs: list[dict[str, Any]]  # rows of the study's table
    richness: Path | None


def study_page(
    files: FigureFiles, title: str, sections: list[Section], notes: list[str], out: Path
) -> str:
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
    return render(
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
        pictures=publish(files, figures),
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
