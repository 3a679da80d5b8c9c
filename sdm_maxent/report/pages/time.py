"""The section on time in the page of a fit or a projection of series."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter, MonthLocator
from matplotlib.figure import Figure

from sdm_maxent.maps.series import TIMES
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.drawing import BLUE, PAGE, PALE, SKY, add_legend, new_figure
from sdm_maxent.report.figures.maps import side_by_side, single_map
from sdm_maxent.report.text.headlines import time_name
from sdm_maxent.summaries import Summary

MOST_PANELS = 12
A_LEAP_YEAR = "2000-"  # to draw a climatology in


def time_figures(
    atlas: Atlas, summary: Summary, tables: Mapping[str, pd.DataFrame]
) -> Iterator[tuple[str, Figure]]:
    if "time" not in summary:
        return
    labels = [each["time"] for each in summary["time"]["maps"]]
    if labels and not atlas.is_withheld:
        shown = np.unique(np.linspace(0, len(labels) - 1, MOST_PANELS).round().astype(int))
        yield (
            "times",
            side_by_side(atlas, {f"{TIMES}/{labels[i]}": time_name(labels[i]) for i in shown}),
        )
    yield "through-time", steps_figure(tables.get("steps", tables["times"]), summary["area_unit"])
    for stem in ("frequency", "measured"):
        if stem in atlas:
            yield stem, single_map(atlas, stem)


def steps_figure(steps: pd.DataFrame, unit: str) -> Figure:
    """Each step's suitable area, over how much of the study area it measured."""
    is_climatology = len(steps["first_day"].iloc[0]) < len("2000-01-01")
    first, last = (
        np.array(A_LEAP_YEAR * is_climatology + steps[end], "datetime64[D]")
        for end in ("first_day", "last_day")
    )
    last = np.where(last < first, last + 366, last)  # a winter
    edges = np.column_stack([first, last + 1]).ravel()
    figure, (area, evidence) = new_figure(PAGE, 3.2, 2, sharex=True, height_ratios=(3, 2))

    def stairs(values: pd.Series) -> np.ndarray:
        """With nothing between two steps that do not meet."""
        return np.column_stack([values.astype(float), np.full(len(values), np.nan)]).ravel()[:-1]

    measured = 100 * steps["measured_share"]
    area.stairs(stairs(steps["suitable_km2"]), edges, fill=True, color=BLUE)
    area.set(ylabel=f"Suitable ({unit.replace('km2', 'km²')})", ylim=(0, None))
    area.yaxis.set_major_formatter("{x:,.8g}")
    for top, colour, label in (
        (100 + 0 * measured, "#d9730d", "a layer missing"),
        (measured + 100 * steps["estimated_share"], SKY, "estimated"),
        (measured, PALE, "measured"),
    ):
        evidence.stairs(stairs(top), edges, fill=True, color=colour, label=label)
    evidence.set(ylabel="Area (%)", ylim=(0, 100), xlim=(edges[0], edges.max()))
    ticks = MonthLocator() if is_climatology else AutoDateLocator(maxticks=13)
    words = DateFormatter("%b") if is_climatology else ConciseDateFormatter(ticks)
    evidence.xaxis.set(major_locator=ticks, major_formatter=words)
    evidence.xaxis.get_offset_text().set_fontsize(7)
    add_legend(figure, evidence.patches[::-1], loc="outside lower center", ncols=3)
    return figure
