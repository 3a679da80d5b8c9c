"""The report's figures, as matplotlib Figures that can be changed and saved."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.evaluation import drivers, scores
from sdm_maxent.evaluation.folds import folds_for
from sdm_maxent.evaluation.thresholding import training_sample
from sdm_maxent.evaluation.trials import pooled_predictions
from sdm_maxent.evaluation.validation import hold_out
from sdm_maxent.maps.geotiff import read_preview
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.report.figures import drawing
from sdm_maxent.report.figures.drawing import (
    BLUE,
    FONT_SIZE,
    GREY,
    INK,
    ORANGE,
    PALE,
    new_figure,
    plain,
)
from sdm_maxent.report.words.findings import percent

__all__ = [
    "importance_figure",
    "jackknife_figure",
    "map_figure",
    "null_figure",
    "response_figure",
    "tuning_figure",
    "validation_figure",
]

MOST_BARS, MOST_CURVES, MOST_CLASSES = 25, 12, 15
CLASS_COLOURS = {"binary": (PALE, BLUE), "change": (PALE, drawing.RED, BLUE, drawing.PALETTE[6])}
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": FONT_SIZE - 1}


def map_figure(path: str | PathLike[str], points: Any = None, width: float = 7.5) -> Figure:
    """Any raster that `fit` or `predict` wrote. `points` are (x, y) in its CRS."""
    with rasterio.open(path) as raster:
        tags = raster.tags()
    (values, *_), grid = read_preview(Path(path), round(120 * width))
    kind = tags.get("kind", "")
    figure, (axes,) = new_figure(width, min((width - 1.3) * drawing.map_shape(grid), 6.5) + 0.6)
    if kind in CLASS_COLOURS:
        colours, labels = CLASS_COLOURS[kind], json.loads(tags["classes"]).values()
        palette = ListedColormap(colours)
        drawing.map_panel(axes, values, grid, cmap=palette, vmin=0, vmax=len(colours) - 1)
        keys = [Patch(color=c, label=text) for c, text in zip(colours, labels, strict=True)]
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), **LEGEND)
    else:
        image = drawing.map_panel(axes, values, grid, **_ramp(kind, values, tags))
        if kind == "coverage" and image.colorbar:
            image.colorbar.set_ticks(MaxNLocator(8, integer=True))
    if points is not None:
        drawing.map_points(axes, *np.asarray(points, float))
    return figure


def _ramp(kind: str, values: np.ndarray, tags: dict[str, str]) -> dict[str, Any]:
    if kind == "suitability":
        return {"label": "Suitability", "cmap": drawing.SUITABILITY, "vmin": 0, "vmax": 1}
    if kind == "coverage":
        count = int(tags["layer_count"])
        steps = colormaps["YlOrBr_r"](np.linspace(0, 0.65, count - 1))
        ramp = ListedColormap([*steps, PALE])
        return {"label": "Layers with a value", "cmap": ramp, "vmin": 0.5, "vmax": count + 0.5}
    if kind == "uncertainty":
        top = np.nanmax(values, initial=0.05)
        return {"label": "Standard deviation", "cmap": "magma_r", "vmin": 0, "vmax": top}
    if kind == "novelty":
        # The pale middle is cut out, so that slightly novel and barely familiar cells differ.
        sides = colormaps[drawing.DIVERGING](np.r_[0.05:0.25:64j, 0.6:0.95:64j])
        norm = TwoSlopeNorm(0, float(np.clip(np.nanmin(values, initial=0), -100, -20)), 100)
        return {"label": "MESS (novel below 0)", "cmap": ListedColormap(sides), "norm": norm}
    raise InputError("That is not a raster that `fit` or `predict` wrote.")


def validation_figure(model: Maxent, folds: Any = None, **how: Any) -> Figure:
    """The ROC and Boyce curves of held-out records. The arguments are those of `cross_validate`."""
    return held_out_figure(*pooled_predictions(hold_out(model, folds_for(model, folds, **how))))


def held_out_figure(presence: np.ndarray, background: np.ndarray, weights: np.ndarray) -> Figure:
    figure, (roc, boyce) = new_figure(8, 3.1, columns=2)
    cuts = np.quantile(np.append(presence, [0, 1]), np.linspace(0, 1, 201))
    ascending, shares = scores.cumulative_shares(background, weights)
    area = 1 - shares[ascending.searchsorted(cuts)]
    found = 1 - np.sort(presence).searchsorted(cuts) / max(len(presence), 1)
    roc.plot([0, 100], [0, 100], color=GREY, linestyle=":", label="chance")
    roc.plot(100 * area, 100 * found, color=BLUE, label="the model")
    roc.set(xlabel="Background taken in, best first (%)", ylabel="Held-out records found (%)")
    roc.legend(loc="lower right", **LEGEND)
    boyce.axhline(1, color=GREY, linestyle=":")
    boyce.plot(*scores.boyce_curve(presence, background, weights), color=BLUE)
    boyce.set(xlabel="Suitability", ylabel="Records found / expected by chance", xlim=(0, 1))
    boyce.set_ylim(bottom=0)
    return figure


def importance_figure(table: pd.DataFrame) -> Figure:
    """From the table of `permutation_importance`."""
    table = table.head(MOST_BARS)
    figure, (importance, gaps) = new_figure(8, 1 + 0.25 * len(table), columns=2, sharey=True)
    rows = _layer_rows(importance, table)
    importance.barh(rows, table["importance"], 0.7, color=BLUE)
    importance.set(xlabel="Importance (%)", xlim=(0, None))
    gaps.barh(
        rows - 0.18, 100 * table["missing_in_background"], 0.36, color=GREY, label="background"
    )
    gaps.barh(rows + 0.18, 100 * table["missing_at_records"], 0.36, color=ORANGE, label="records")
    gaps.set(xlabel="Missing (%)", xlim=(0, 100))
    gaps.legend(loc="lower right", **LEGEND)
    return figure


def jackknife_figure(table: pd.DataFrame) -> Figure:
    """From the table of `jackknife`."""
    table = table.sort_values("gain_alone", ascending=False).head(MOST_BARS)
    figure, panels = new_figure(8, 1.2 + 0.25 * len(table), columns=2, sharey=True)
    rows = _layer_rows(panels[0], table)
    labels = {"gain": "Regularized training gain", "auc": "Held-out AUC"}
    for axes, (score, label) in zip(panels, labels.items(), strict=True):
        axes.plot(table[f"{score}_alone"], rows, "o", color=ORANGE, label="with the layer alone")
        axes.plot(table[f"{score}_without"], rows, "s", color=BLUE, label="without the layer")
        axes.set_xlabel(label)
        axes.grid(axis="y", color=PALE)
    figure.legend(handles=list(panels[0].lines), loc="outside lower center", ncols=2, **LEGEND)
    return figure


def _layer_rows(axes: Axes, table: pd.DataFrame) -> np.ndarray:
    rows = np.arange(len(table))
    axes.set_yticks(rows, [plain(name, 44) for name in table["layer"]])
    axes.set_ylim(len(table) - 0.4, -0.6)
    return rows


def response_figure(
    model: Maxent,
    layers: Sequence[str] | None = None,
    class_names: Mapping[str, Mapping[int, str]] | None = None,
) -> Figure:
    """Response curves over the data's spread: by default, of the twelve most important layers."""
    sample, curves = training_sample(model), drivers.response_curves(model)
    if layers is None:
        layers = list(drivers.permutation_importance(model)["layer"].head(MOST_CURVES))
    columns = min(3, len(layers))
    rows = -(-len(layers) // columns)
    figure, panels = new_figure(0.6 + 2.8 * columns, 0.3 + 2 * rows, rows, columns, sharey=True)
    for axes, name in zip(panels, layers, strict=False):
        if name not in sample.names:
            raise unknown_name("layer in the model", name, sample.names)
        layer, curve = sample.names.index(name), curves[curves["layer"] == name]
        x, known = sample.values[layer], ~np.isnan(sample.values[layer])
        records, cells = x[known & sample.presence], x[known & ~sample.presence]
        if sample.categorical[layer]:
            labels = (class_names or {}).get(name) or dict(enumerate(model.labels_.get(name, ())))
            _classes(axes, curve, records, labels)
        elif len(curve):
            _curve(axes, curve, records, cells)
        missing = 1 - known[~sample.presence].mean()
        gaps = f"missing in {percent(missing)} of the background" if missing else ""
        axes.set_title(plain(name, 42), fontsize=FONT_SIZE - 0.5, color=INK)
        axes.set_xlabel(gaps, fontsize=FONT_SIZE - 1.5, color="#5b6773")
    for axes in panels[len(layers) :]:
        axes.remove()
    for axes in panels[::columns]:
        axes.set(ylabel="Suitability", ylim=(0, 1.02), yticks=(0, 0.5, 1))
    return figure


def _curve(axes: Axes, curve: pd.DataFrame, records: np.ndarray, cells: np.ndarray) -> None:
    counts, edges = np.histogram(cells, 40)
    axes.stairs(0.35 * counts / counts.max(), edges, fill=True, color=PALE)
    ticks = np.sort(records)[:: 1 + len(records) // 300]
    axes.plot(ticks, np.full(len(ticks), 0.03), "|", color=ORANGE, markersize=7)
    axes.plot(curve["value"], curve["suitability"], color=BLUE, linewidth=1.8)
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
    crowded = sum(map(len, names)) > 26
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    axes.set_xticks(at, names, fontsize=FONT_SIZE - 2, **slant)


def tuning_figure(table: pd.DataFrame) -> Figure:
    """From `tuning_table`."""
    figure, (axes,) = new_figure(6, 3)
    for number, (letters, rows) in enumerate(table.groupby("features", sort=False)):
        marker, colour = "os^Dv"[number % 5], drawing.PALETTE[number % 8]
        axes.plot(rows["regularization"], rows["auc"], label=letters, marker=marker, color=colour)
    steps = table["regularization"].unique()
    axes.set(xscale="log", xlabel="Regularization", ylabel="Held-out AUC")
    axes.set_xticks(steps, [f"{step:g}" for step in steps])
    axes.minorticks_off()
    figure.legend(loc="outside right center", **LEGEND)
    return figure


def null_figure(null: Any, observed: float) -> Figure:
    """The AUCs from `null_models`, and the real model's."""
    null = np.asarray(null, float)
    figure, (axes,) = new_figure(6, 2.4)
    axes.hist(
        null[~np.isnan(null)], np.linspace(0, 1, 51).tolist(), color=GREY, label="null models"
    )
    axes.axvline(observed, color=BLUE, linewidth=2, label="the model")
    axes.set(xlabel="Held-out AUC", ylabel="Models", xlim=(0, 1))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.legend(loc="outside right center", **LEGEND)
    return figure
