"""A study's index page: each species' areas with their evidence, its trends, and richness."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.drawing import COLUMN, FigureFiles, publish
from sdm_maxent.report.figures.maps import Panel, draw_maps, hatchings, richness
from sdm_maxent.report.figures.scores import trend_figure
from sdm_maxent.report.pages.rendering import render
from sdm_maxent.report.text import headlines
from sdm_maxent.report.text.findings import number, percent, size
from sdm_maxent.report.text.trends import Period, Trend, trends_of
from sdm_maxent.summaries import Summary

MOST_DRAWN = 12  # species' trends
MOST_PICTURES = 12  # scenarios' richness; more would make the page large
MOST_ZONES = 8  # columns
PREVIEW = 450  # cells


@dataclass(frozen=True)
class Section:
    """One region in one scenario."""

    title: str
    results: list[Summary]  # each job's summary, with the `link` to its page or else to its map
    richness: Path | None


def study_page(
    files: FigureFiles,
    title: str,
    sections: list[Section],
    failures: list[dict[str, Any]],
    notes: list[str],
    out: Path,
) -> str:
    """Links start from `out`, where the page will lie. `failures` are rows of the study's table."""
    results = [each for section in sections for each in section.results]
    trends: dict[str, list[Trend]] = {}
    for trend in trends_of(results):
        trends.setdefault(trend.region, []).append(trend)
    fits = [each for each in results if "records" in each]
    return render(
        "study.html",
        title=title,
        results=results,
        sections=[
            {
                "title": each.title,
                "results": each.results,
                "areas": _columns(AREAS, each.results),
                "evidence": _columns(EVIDENCE, each.results),
                "zones": _zone_columns(each.results),
                "richness": each.richness and each.richness.relative_to(out).as_posix(),
            }
            for each in sections
        ],
        trends={region: (_periods(own), own) for region, own in trends.items()},
        most_drawn=MOST_DRAWN,
        fits={(each["species"], each["region"]): each for each in fits if "verdict" in each},
        pictures=publish(files, [*_richness_figures(sections), *_trend_figures(trends)]),
        failures=failures,
        notes=notes,
        species=len({each["species"] for each in (*results, *failures)}),
    )


Cell = Callable[[Summary], str]  # which raises a KeyError for a job that has no such figure


def _area(*keys: str) -> Cell:
    return lambda job: size(job[keys[0]][keys[1]] if keys[1:] else job[keys[0]])


def _share(part: str, whole: str) -> Cell:
    return lambda job: percent(job[part] / job[whole] if job[whole] else 0)


def _score(name: str) -> Cell:
    return lambda job: number(job["scores"][name])


AREAS: dict[str, Cell] = {
    "Records used": lambda job: f"{job['records']['used']:,}",
    "Test AUC": _score("auc"),
    "Boyce index": _score("boyce"),
    "Survey AUC": _score("survey_auc"),
    "Present range": _area("change", "present_km2"),
    "Lost": _area("change", "lost_km2"),
    "Fate unknown": _area("change", "not_compared_suitable_km2"),
    "Kept": _area("change", "kept_km2"),
    "Gained": _area("change", "gained_km2"),
    "Past unknown": _area("change", "not_compared_projected_km2"),
    "Suitable": _area("suitable_km2"),
    "Least in time": _area("time", "least_suitable_km2"),
    "Most in time": _area("time", "most_suitable_km2"),
    "Protected": lambda job: percent(job["protected_share"]),
}
EVIDENCE: dict[str, Cell] = {
    "Habitat on gaps": lambda job: percent(headlines.share_on_gaps(job)),
    "Habitat that is novel": _share("suitable_novel_km2", "suitable_km2"),
    "Loss, by member": headlines.loss_range,
    "Kept by all": _area("change", "kept_by_all_km2"),
    "Unmapped area": _share("unmapped_km2", "study_area_km2"),
    "Novelty unknown": _share("novelty_unknown_km2", "study_area_km2"),
    "Novel area": _share("novel_km2", "study_area_km2"),
}
_EVEN_IF_ZERO = "Lost", "Kept", "Gained", "Suitable", "Least in time", "Protected", "Kept by all"


def _columns(cells: dict[str, Cell], results: list[Summary]) -> dict[str, list[str]]:
    """Those that say something of some species."""

    def text(cell: Cell, job: Summary) -> str:
        try:
            return cell(job)
        except KeyError:
            return ""

    columns = {heading: [text(cell, job) for job in results] for heading, cell in cells.items()}
    return {
        heading: texts
        for heading, texts in columns.items()
        if {*texts} - ({""} if heading in _EVEN_IF_ZERO else {"", "0", "0%"})
    }


def _zone_columns(results: list[Summary]) -> tuple[dict[str, list[str]], int]:
    """The habitat in the zones that hold most of it, and how many zones there are."""
    areas = [
        {zone["zone"]: headlines.habitat_of(zone) for zone in job.get("zones", ())}
        for job in results
    ]
    totals: Counter[str] = Counter()
    for own in areas:
        totals.update(own)
    shown = [name for name, _ in totals.most_common(MOST_ZONES)]
    return {name: [size(own.get(name)) for own in areas] for name in shown}, len(totals)


def _periods(trends: list[Trend]) -> list[Period]:
    return sorted({period for trend in trends for period in trend.results})


def _trend_figures(trends: dict[str, list[Trend]]) -> Iterator[tuple[str, Figure]]:
    """Of each region in which there is a course of time to draw."""
    for at, own in enumerate(trends.values(), 1):
        drawn = [*dict.fromkeys(trend.species for trend in own)][:MOST_DRAWN]
        lines: dict[str, dict[str, dict[str, float]]] = {}
        for trend in (trend for trend in own if trend.species in drawn):
            if line := {p.name: net[0] for p, net in trend.changes.items() if p.name and net}:
                lines.setdefault(trend.species, {})[trend.pathway] = line
        if any(len(line) > 1 for each in lines.values() for line in each.values()):
            periods = [period for period in _periods(own) if period.name]
            names = [period.name for period in periods]
            names.insert(sum(period.is_past for period in periods), "present")
            yield f"trends-{at}", trend_figure(lines, names)


def _richness_figures(sections: list[Section]) -> Iterator[tuple[str, Figure]]:
    """None if a species is mapped in circles round its records: richness would show their edges."""
    settings = (job["settings"] for section in sections for job in section.results)
    if any(own.get("buffer") and not own.get("exact_records") for own in settings):
        return
    files = [(at, each.richness) for at, each in enumerate(sections, 1) if each.richness]
    atlases = {at: Atlas(file, (), {}, PREVIEW) for at, file in files[:MOST_PICTURES]}
    # One scale for all, so that a colour means the same in every scenario.
    sheets = (atlas[stem] for atlas in atlases.values() for stem in _STACKS)
    most = int(np.ceil(max((np.nanmax(each.bands[0], initial=1) for each in sheets), default=1)))
    for at, atlas in atlases.items():
        for stem in _STACKS:
            panel = Panel(richness(atlas[stem], most), "", hatchings(atlas, stem))
            yield f"{stem}-{at}", draw_maps(atlas, [panel], COLUMN)


_STACKS = "richness", "summed-suitability"
