"""Figures of the layers: what each does in the model, and how they go together."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sdm_maxent.errors import unknown_name
from sdm_maxent.evaluation import importance as drivers
from sdm_maxent.evaluation.scores import training_sample
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.report.figures.drawing import (
    BLUE,
    FONT_SIZE,
    GREY,
    INK,
    ORANGE,
    PAGE,
    PALE,
    WIDE_COLUMN,
    PrintFigure,
    add_colour_bar,
    add_legend,
    new_figure,
    plain,
    set_title,
    small_multiples,
)
from sdm_maxent.report.text.findings import percent

MOST_BARS, MOST_CURVES, MOST_CLASSES = 25, 12, 15
MOST_CORRELATED, MOST_NUMBERED = 40, 20  # layers
# Up to 28 letters, ending at a break in the name if there is one, and never within an escape.
_LINE = re.compile(r".{1,28}$|.{12,27}[ _.-]|.{27}\\?.?")
FADED: dict[str, Any] = {"color": BLUE, "alpha": 0.35, "linewidth": 1.2, "linestyle": (0, (3, 1))}
RECORDS_AT = -0.06  # below the curve, in its units


def importance_figure(table: pd.DataFrame) -> Figure:
    """From the table of `permutation_importance`."""
    table = table.head(MOST_BARS)
    figure, (importance, gaps) = new_figure(PAGE, 0.8 + 0.2 * len(table), columns=2, sharey=True)
    rows = _layer_rows(importance, table["layer"])
    importance.barh(rows, table["importance"], 0.7, color=BLUE)
    importance.set(xlabel="Importance (%)", xlim=(0, None))
    gaps.barh(
        rows - 0.18,
        100 * table["missing_in_background"],
        0.36,
        color=PALE,
        ec=GREY,
        lw=0.3,
        label="background",
    )
    gaps.barh(rows + 0.18, 100 * table["missing_at_records"], 0.36, color=ORANGE, label="records")
    gaps.set(xlabel="Missing (%)", xlim=(0, 100))
    add_legend(gaps, loc="lower right")
    return figure


def jackknife_figure(table: pd.DataFrame) -> Figure:
    """From the table of `jackknife`."""
    table = table.sort_values("gain_alone", ascending=False).head(MOST_BARS)
    figure, panels = new_figure(PAGE, 1 + 0.2 * len(table), columns=2, sharey=True)
    rows = _layer_rows(panels[0], table["layer"])
    labels = {"gain": "Regularized training gain", "auc": "Held-out AUC"}
    for axes, (score, label) in zip(panels, labels.items(), strict=True):
        axes.plot(table[f"{score}_alone"], rows, "o", color=ORANGE, label="with the layer alone")
        axes.plot(table[f"{score}_without"], rows, "s", color=BLUE, label="without the layer")
        axes.set_xlabel(label)
        axes.grid(axis="y", color=PALE)
    add_legend(figure, list(panels[0].lines), loc="outside lower center", ncols=2)
    return figure


def correlation_figure(collinearity: Mapping[str, Any]) -> Figure:
    """From a summary's `collinearity`. Of very many layers, those that were kept come first."""
    names, r = np.array(collinearity["layers"]), np.array(collinearity["r"], float)
    is_dropped = np.isin(names, [each["layer"] for each in collinearity["dropped"]])
    shown = np.argsort(is_dropped, kind="stable")[:MOST_CORRELATED]
    r = np.where(np.tri(len(shown), k=-1), r[np.ix_(shown, shown)], np.nan)
    labels = [plain(names[at], 44) + " (dropped)" * int(is_dropped[at]) for at in shown]
    width = PAGE if len(shown) > 10 or max(map(len, labels)) > 24 else WIDE_COLUMN
    figure, (axes,) = new_figure(width, 0.85 * width)
    edges = np.arange(len(shown) + 1) - 0.5
    image = axes.pcolormesh(edges, edges, abs(r), cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(
        range(len(shown) - 1), labels[:-1], rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(1, len(shown)), labels[1:])
    axes.set(xlim=(-0.5, max(len(shown) - 1.5, 0.5)), ylim=(max(len(shown) - 0.5, 1.5), 0.5))
    for row, column in np.argwhere(np.isfinite(r) & (len(shown) <= MOST_NUMBERED)):
        colour = "white" if abs(r[row, column]) > 0.6 else INK
        text = f"{r[row, column]:z.2f}".replace("0.", ".")
        axes.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            color=colour,
            size=FONT_SIZE - 2,
            in_layout=False,
        )
    add_colour_bar(image, "Strength of correlation", ax=axes, shrink=0.5)
    return figure


def _layer_rows(axes: Axes, names: pd.Series) -> np.ndarray:
    rows = np.arange(len(names))
    axes.set_yticks(rows, [plain(name, 44) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    return rows


def response_figure(
    model: Maxent,
    layers: Sequence[str] | None = None,
    class_names: Mapping[str, Mapping[int, str]] | None = None,
    units: Mapping[str, str] | None = None,
    exact_records: bool = False,
    width: float | None = None,
) -> PrintFigure:
    """Response curves over the data's spread: by default, of the twelve most important layers.

    Each record's own value is marked only with `exact_records`: it would lead to the record's cell.
    The `width` is in inches.
    """
    sample, curves = training_sample(model), drivers.response_curves(model)
    if layers is None:
        layers = list(drivers.permutation_importance(model)["layer"].head(MOST_CURVES))
    figure, panels = small_multiples(len(layers), width, "Suitability")
    figure.remake = partial(response_figure, model, layers, class_names, units, exact_records)
    for axes, name in zip(panels, layers, strict=True):
        if name not in sample.names:
            raise unknown_name("layer in the model", name, sample.names)
        layer, curve = sample.names.index(name), curves[curves["layer"] == name]
        x, known = sample.values[layer], ~np.isnan(sample.values[layer])
        records, cells = x[known & sample.presence], x[known & ~sample.presence]
        if sample.categorical[layer]:
            labels = (class_names or {}).get(name) or dict(enumerate(model.labels_.get(name, ())))
            _classes(axes, curve, records, labels)
        elif len(curve):
            _curve(axes, curve, records, cells, exact_records)
        unit, missing = (units or {}).get(name), 1 - known[~sample.presence].mean()
        label = plain(name, 48) + (f" ({plain(unit, 20)})" if unit else "")
        axes.set_xlabel("\n".join(_LINE.findall(label)))
        if missing:
            set_title(axes, f"missing in {percent(missing)} of the background")
            axes.title.set_fontsize(FONT_SIZE - 2)
    panels[0].set(ylim=(2 * RECORDS_AT, 1.02), yticks=(0, 0.5, 1))
    records_key = "records" if exact_records else "records: all, and the middle half"
    keys = [
        Patch(color=PALE, label="background"),
        Line2D([], [], color=ORANGE, lw=3, label=records_key),
        Line2D([], [], label="beyond the records", **FADED),
    ]
    add_legend(
        figure, keys, loc="outside lower center", ncols=min(3, int(figure.get_figwidth() / 1.6))
    )
    return figure


def _curve(
    axes: Axes, curve: pd.DataFrame, records: np.ndarray, cells: np.ndarray, is_exact: bool
) -> None:
    low, high = curve["value"].iloc[[0, -1]]
    edges = np.asarray(MaxNLocator(30, steps=[1, 2, 5, 10]).tick_values(low, high))
    counts, _ = np.histogram(cells, edges)
    axes.stairs(0.35 * counts / max(counts.max(), 1), edges, fill=True, color=PALE)
    # At round values, since the curve's own ends may be a record's.
    x = np.linspace(edges[0], edges[-1], 5 * len(counts) + 1)
    y = np.interp(x, curve["value"], curve["suitability"], np.nan, np.nan)
    if len(records):
        whole, middle = (
            edges[np.digitize(np.quantile(records, shares), edges[1:-1]) + np.arange(2)]
            for shares in ([0, 1], [0.25, 0.75])
        )
        if is_exact:
            ticks = np.sort(records)[:: 1 + len(records) // 300]
            axes.plot(ticks, np.full(len(ticks), RECORDS_AT), "|", color=ORANGE, markersize=5)
        else:
            for ends, thickness in ((whole, 1), (middle, 4)):
                axes.plot(ends, [RECORDS_AT] * 2, color=ORANGE, lw=thickness, solid_capstyle="butt")
        among = slice(*np.abs(x - whole[:, None]).argmin(axis=1) + np.arange(2))
        axes.plot(x[among], y[among], color=BLUE, linewidth=1.5, gid="among records")
    axes.plot(x, y, **FADED)
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _classes(
    axes: Axes, curve: pd.DataFrame, records: np.ndarray, labels: Mapping[int, str]
) -> None:
    ordered = np.sort(records)
    held = ordered.searchsorted(curve["value"], "right") - ordered.searchsorted(curve["value"])
    shown = curve.assign(held=held).nlargest(MOST_CLASSES, "held").sort_values("value")
    at = np.arange(len(shown))
    axes.bar(at, shown["suitability"], 0.7, color=np.where(shown["held"] > 0, BLUE, PALE))
    names = [plain(labels.get(int(code), f"{code:g}"), 14) for code in shown["value"]]
    crowded = sum(map(len, names)) > 22
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    axes.set_xticks(at, names, fontsize=FONT_SIZE - 2, **slant)
