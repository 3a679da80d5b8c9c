"""Figures of how well a model predicts, and of how ranges change over a study's periods."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter, MonthLocator
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sdm_maxent.evaluation import scores
from sdm_maxent.evaluation.folds import folds_for
from sdm_maxent.evaluation.validation import hold_out, pooled_predictions
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.report.figures.drawing import (
    BLUE,
    GREY,
    PAGE,
    PALE,
    PALETTE,
    RED,
    SKY,
    WIDE_COLUMN,
    PrintFigure,
    add_legend,
    new_figure,
    plain,
    set_title,
    small_multiples,
)
from sdm_maxent.summaries import Summary

TUNING_SCORES = {
    "auc": ("auc", "Held-out AUC"),
    "omission": ("omission_10_percentile", "Held-out omission, 10th percentile"),
    "aicc": ("aicc", "AICc"),
}


def validation_figure(model: Maxent, folds: Any = None, **how: Any) -> Figure:
    """The ROC and Boyce curves of held-out records. The arguments are those of `cross_validate`."""
    return held_out_figure(*pooled_predictions(hold_out(model, folds_for(model, folds, **how))))


def held_out_figure(presence: np.ndarray, background: np.ndarray, weights: np.ndarray) -> Figure:
    figure, (roc, boyce) = new_figure(PAGE, 2.6, columns=2)
    cuts = np.quantile(np.append(presence, [0, 1]), np.linspace(0, 1, 201))
    ascending, shares = scores.cumulative_shares(background, weights)
    area = 1 - shares[ascending.searchsorted(cuts)]
    found = 1 - np.sort(presence).searchsorted(cuts) / max(len(presence), 1)
    roc.plot([0, 100], [0, 100], color=GREY, linestyle=":", label="chance")
    roc.plot(100 * area, 100 * found, color=BLUE, label="the model")
    roc.set(xlabel="Background taken in, best first (%)", ylabel="Held-out records found (%)")
    add_legend(roc, loc="lower right")
    boyce.axhline(1, color=GREY, linestyle=":")
    boyce.plot(*scores.boyce_curve(presence, background, weights), color=BLUE)
    boyce.set(xlabel="Suitability", ylabel="Records found / expected by chance", xlim=(0, 1))
    boyce.set_ylim(bottom=0)
    return figure


def tuning_figure(table: pd.DataFrame, by: str = "auc") -> Figure:
    """From `tuning_table`, with the score that the rule `by` goes by."""
    score, label = TUNING_SCORES[by]
    figure, (axes,) = new_figure(WIDE_COLUMN, 2.6)
    for number, (letters, rows) in enumerate(table.groupby("features", sort=False)):
        marker, colour = "os^Dv"[number % 5], PALETTE[number % 8]
        axes.plot(rows["regularization"], rows[score], label=letters, marker=marker, color=colour)
    chosen = table[table["chosen"]]
    axes.plot(chosen["regularization"], chosen[score], "ko", ms=12, mfc="none", label="chosen")
    steps = table["regularization"].unique()
    axes.set(xscale="log", xlabel="Regularization", ylabel=label)
    axes.set_xticks(steps, [f"{step:g}" for step in steps])
    axes.minorticks_off()
    add_legend(figure, loc="outside right center")
    return figure


def null_figure(null: Any, observed: float) -> Figure:
    """The AUCs from `null_models`, and the real model's."""
    null = np.asarray(null, float)
    figure, (axes,) = new_figure(WIDE_COLUMN, 2)
    counts, edges = np.histogram(null[~np.isnan(null)], 50, (0, 1))
    axes.stairs(counts, edges, fill=True, color=GREY, label="null models")
    axes.axvline(observed, color=BLUE, linewidth=2, label="the model")
    axes.set(xlabel="Held-out AUC", ylabel="Models", xlim=(0, 1))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    add_legend(figure, loc="outside right center")
    return figure


def standings_figure(methods: Summary, tests: dict[str, str], label: str, better: int) -> Figure:
    """Each gap method's score in these tests, with its margin drawn towards the leader's line."""
    width = PAGE if len(tests) > 1 else WIDE_COLUMN
    figure, panels = new_figure(width, 0.8 + 0.2 * len(methods), 1, len(tests), sharey=True)
    for axes, (test, title) in zip(panels, tests.items(), strict=True):
        results = [method[test] for method in methods.values()]
        axes.axvline(min(results, key=lambda r: r["behind_leader"])["score"], color=GREY, lw=1)
        for row, result in enumerate(results):
            score, colour = result["score"], RED if result["clearly_worse"] else BLUE
            reach = min(result["margin"], result["behind_leader"] + 0.1)
            axes.plot([score, score + better * reach], [row, row], color=colour, alpha=0.45, lw=3)
            axes.plot(score, row, "X" if result["clearly_worse"] else "o", color=colour)
        axes.set_yticks(range(len(methods)), [*map(plain, methods)])
        axes.locator_params("x", nbins=4)
        axes.set(ylim=(len(methods) - 0.5, -0.5), xlabel=label)
        set_title(axes, title)
    return figure


def trend_figure(
    lines: Mapping[str, Mapping[str, Mapping[str, float]]],
    periods: Sequence[str],
    width: float | None = None,
) -> PrintFigure:
    """From the net share of change, by species, pathway and period. One period is "present"."""
    pathways = sorted({pathway for own in lines.values() for pathway in own})
    figure, panels = small_multiples(len(lines), width, "Change of range (%)")
    figure.remake = partial(trend_figure, lines, periods)
    keys = {}
    for axes, (species, own) in zip(panels, lines.items(), strict=True):
        axes.axhline(0, color=GREY, linestyle=":", linewidth=0.8)
        for pathway, line in own.items():
            points = ((periods.index(at), 100 * net) for at, net in {"present": 0, **line}.items())
            x, y = zip(*sorted(points), strict=True)
            number = pathways.index(pathway)
            colour, marker = PALETTE[number % 8], "os^Dv"[number % 5]
            (keys[pathway],) = axes.plot(
                x, y, color=colour, marker=marker, ms=4, label=plain(pathway, 24) or "projected"
            )
        axes.set_xticks(range(len(periods)), [*map(plain, periods)], rotation=30, ha="right")
        set_title(axes, plain(species, 32))
    across = int(figure.get_figwidth() / 1.6)
    add_legend(figure, [*keys.values()], loc="outside lower center", ncols=across)
    return figure


A_LEAP_YEAR = "2000-"  # to draw a climatology in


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
