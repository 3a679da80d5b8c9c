"""The page of the `compare` command."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sdm_maxent.maps.differences import NOTABLE
from sdm_maxent.maps.geotiff import read_preview
from sdm_maxent.models.gaps import DEFAULT, METHODS, gap_method
from sdm_maxent.records.fates import Fate
from sdm_maxent.report.figures import drawing
from sdm_maxent.report.figures.drawing import BLUE, FONT_SIZE, GREY, INK, RED, map_panel, new_figure
from sdm_maxent.report.pages.inspect import draw_gaps
from sdm_maxent.report.pages.rendering import write_page
from sdm_maxent.report.words.method_advice import worse_in
from sdm_maxent.summaries import Summary
from sdm_maxent.summaries.gaps import ComparisonSummary

WIDTH = 9.6  # inches
PREVIEW = 450  # cells
AUC_GROUPS = {
    "auc_all": "All records",
    "auc_complete": "Records in complete cells",
    "auc_gappy": "Records in gaps",
}
TEST_NUMBERS = {"auc_all": "1", "recovery_error": "2"}
SUITABILITY = {"cmap": drawing.SUITABILITY, "vmin": 0, "vmax": 1}
DIFFERENCE = {"cmap": drawing.DIVERGING, "vmin": -0.5, "vmax": 0.5}


def write_compare_page(
    folder: Path, summary: ComparisonSummary, records: tuple[np.ndarray, ...]
) -> None:
    """The folder already holds the rasters. `records` are coordinates in their CRS."""
    methods, sensitivity = summary["methods"], summary["sensitivity"]
    others = {f"{name}-minus-{DEFAULT}": name for name in methods if name != DEFAULT}
    shifts = {
        f"hidden-{side}": f"Hidden values {side} the fill" for side in sensitivity["all_layers"]
    }
    maps, spare = _maps(folder, {name: name for name in methods}, "Suitability", SUITABILITY, 1)
    draw_gaps(spare[0], folder, records, PREVIEW)
    spare[0].set_title("Your gaps (orange) and records", fontsize=FONT_SIZE + 1, color=INK)
    _bare(spare[0])
    write_page(
        folder / "report.html",
        "compare.html",
        title=f"{summary['species']}: gap methods compared",
        summary=summary,
        descriptions={name: gap_method(name).in_brief for name in METHODS},
        notable=NOTABLE,
        fates={fate: Fate(fate).explanation for fate in summary["records"]["fates"]},
        worse={name: [TEST_NUMBERS[t] for t in worse_in(each)] for name, each in methods.items()},
        auc=_standings(methods, AUC_GROUPS, "Held-out AUC (higher is better)", 1),
        recovery=_standings(
            methods, {"recovery_error": ""}, "Recovery error (lower is better)", -1
        ),
        maps=maps,
        differences=others and _maps(folder, others, f"Difference from {DEFAULT}", DIFFERENCE)[0],
        shifts=shifts and _maps(folder, shifts, "Change of suitability", DIFFERENCE)[0],
    )


def _standings(methods: Summary, tests: dict[str, str], label: str, better: int) -> Figure | None:
    """Each method's score, with its margin drawn towards the leader's line."""
    tests = {test: title for test, title in tests.items() if test in methods[DEFAULT]}
    if not tests:
        return None
    figure, panels = new_figure(min(WIDTH, 3.3 + 2.8 * len(tests)), 2.8, 1, len(tests), sharey=True)
    for axes, (test, title) in zip(panels, tests.items(), strict=True):
        results = [method[test] for method in methods.values()]
        axes.axvline(min(results, key=lambda r: r["behind_leader"])["score"], color=GREY, lw=1)
        for row, result in enumerate(results):
            score, colour = result["score"], RED if result["clearly_worse"] else BLUE
            reach = min(result["margin"], result["behind_leader"] + 0.1)
            axes.plot([score, score + better * reach], [row, row], color=colour, alpha=0.45, lw=3)
            axes.plot(score, row, "X" if result["clearly_worse"] else "o", color=colour)
        axes.set_yticks(range(len(methods)), list(methods), fontsize=FONT_SIZE)
        axes.locator_params("x", nbins=5)
        axes.set(ylim=(len(methods) - 0.5, -0.5), xlabel=label)
        axes.set_title(title, fontsize=FONT_SIZE + 1, color=INK)
    return figure


def _maps(
    folder: Path, titles: dict[str, str], label: str, colours: dict[str, Any], spare: int = 0
) -> tuple[Figure, list[Axes]]:
    """The rasters with these stems side by side on one scale, and the spare panels after them."""
    previews = [read_preview(folder / f"{stem}.tif", PREVIEW) for stem in titles]
    shape, count = drawing.map_shape(previews[0][1]), len(titles) + spare
    columns = min(count, 4 if shape > 1 and count > 6 else 3)
    rows = -(-count // columns)
    height = rows * (min((WIDTH - 0.9) / columns * shape, 4.2) + 0.35)
    figure, panels = new_figure(WIDTH, height, rows, columns)
    for axes, (bands, grid), title in zip(panels, previews, titles.values(), strict=False):
        image = map_panel(axes, bands[0], grid, **colours)
        axes.set_title(title, fontsize=FONT_SIZE + 1, color=INK)
        axes.set_facecolor("#c9ced4" if colours is DIFFERENCE else "white")  # white is 0 there
        _bare(axes)
    for axes in panels[count:]:
        axes.set_axis_off()
    extend = "both" if colours is DIFFERENCE else "neither"
    bar = figure.colorbar(image, ax=panels, shrink=min(0.9, 2.4 / height), pad=0.015, extend=extend)
    bar.set_label(label, fontsize=FONT_SIZE, color=INK)
    bar.ax.tick_params(labelsize=FONT_SIZE - 1)
    return figure, panels[len(titles) :]


def _bare(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
