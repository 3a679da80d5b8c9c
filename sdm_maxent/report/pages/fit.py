"""report.html of a fit, with its figures and its table of records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sdm_maxent.evaluation.validation import FEWEST_FOR_BOYCE
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.records.fates import XY, Fate
from sdm_maxent.report.figures import layers as layer_figures
from sdm_maxent.report.figures import scores
from sdm_maxent.report.figures.atlas import Atlas, suitability_bands, without_coordinates
from sdm_maxent.report.figures.drawing import FigureFiles, publish
from sdm_maxent.report.figures.maps import single_map
from sdm_maxent.report.pages.explorer import explorer
from sdm_maxent.report.pages.rendering import page_title, render
from sdm_maxent.report.pages.time import time_figures
from sdm_maxent.report.text import methods as methods_text
from sdm_maxent.report.text.headlines import cautions
from sdm_maxent.report.text.methods import cited_in
from sdm_maxent.report.text.odmap import fit_rows
from sdm_maxent.summaries import FitSummary

MOST_ROWS = 500
LONGEST_TEXT = 120  # characters


@dataclass(frozen=True)
class RecordTable:
    rows: list[dict[str, Any]]
    count: int  # of all the records
    needing_a_look: int


def record_table(records: pd.DataFrame, is_exact: bool) -> RecordTable:
    """A public identifier leads to the record's place, so only a row that needs a look has one."""
    suspect = records.get("suspect", pd.Series("", records.index)).fillna("")
    needs_a_look = (records["fate"] != Fate.USED) | (suspect != "")
    # The kinds of trouble take turns, or a million duplicates would crowd out one fossil.
    kind = pd.Series(
        2 * pd.factorize(records["fate"])[0] + (suspect != "").to_numpy(), dtype="int8"
    )
    turn = kind.groupby(kind).cumcount().to_numpy()
    chosen = np.lexsort([np.where(needs_a_look, turn, 0), ~needs_a_look])[:MOST_ROWS]
    shown, look = records.iloc[chosen], needs_a_look.iloc[chosen]
    names = shown.get("id", pd.Series("", shown.index)).fillna("").astype(str)
    table = pd.DataFrame(
        {
            "row": shown["row"],
            "id": (names if is_exact else without_coordinates(names).where(look, "")).str[
                :LONGEST_TEXT
            ],
            "fate": shown["fate"],
            "suspect": suspect.iloc[chosen],
            "reason": shown.get("reason", pd.Series("", shown.index)).fillna(""),
            "suitability": suitability_bands(shown["suitability"]),
            "needs_a_look": look,
        }
    )
    if is_exact:
        table["suitability"] = shown["suitability"].map("{:.3f}".format, na_action="ignore")
        table["x"], table["y"] = (
            along.map("{:.8g}".format, na_action="ignore") for along in (shown[name] for name in XY)
        )
    table = table.assign(is_used=table["fate"] == Fate.USED, is_plain=table["suspect"] == "")
    table = table.sort_values(["is_plain", "is_used", "fate", "row"]).astype(object)
    return RecordTable(
        table.where(table.notna(), "").to_dict("records"), len(records), int(needs_a_look.sum())
    )


Figures = Iterator[tuple[str, Figure]]

# By the stems of their rasters.
VIEWS = {
    "suitability": "Suitability",
    "binary": "Habitat",
    "coverage": "Gaps",
    "novelty": "Novelty",
}
SMALL_MAPS = {
    "binary": "habitat",
    "coverage": "gaps",
    "novelty": "novelty",
    "uncertainty": "uncertainty",
    "uncertainty-bootstrap": "uncertainty-bootstrap",
}


def fit_page(
    atlas: Atlas,
    files: FigureFiles | None,
    summary: FitSummary,
    model: Maxent,
    tables: dict[str, pd.DataFrame],
    held_out: tuple[np.ndarray, ...],
    layers: Layers,
    records: pd.DataFrame,
) -> str:
    """`records` have their last fates."""
    used = records[records["fate"] == Fate.USED]
    has_gaps = any(layer["missing_cells"] for layer in summary["layers"].values())
    important = list(tables["importance"]["layer"].head(layer_figures.MOST_CURVES))

    def figures() -> Figures:
        if "suitability" in atlas:
            yield "map", single_map(atlas, "suitability", has_records=True)
        for stem, name in SMALL_MAPS.items():
            if stem in atlas and (stem != "coverage" or (has_gaps and not layers.series)):
                yield name, single_map(atlas, stem)
        yield (
            "responses",
            layer_figures.response_figure(
                model, important, layers.class_names, layers.units, atlas.is_exact
            ),
        )
        yield from time_figures(atlas, summary, tables)
        yield from _charts(summary, tables, held_out)

    paragraph = methods_text.methods_paragraph(summary, tables)
    return render(
        "fit.html",
        title=page_title(summary),
        summary=summary,
        atlas=atlas,
        pictures=publish(files, figures()),
        explorer=explorer(atlas, VIEWS),
        cautions=cautions(summary),
        corrects_bias=methods_text.corrects_bias(summary),
        has_gaps=has_gaps,
        units=layers.units,
        record_table=record_table(records, atlas.is_exact),
        tables={name: table.to_dict("records") for name, table in tables.items()},
        explanations={fate.value: fate.explanation for fate in Fate},
        threshold_name=methods_text.threshold_name(summary["threshold_rule"]),
        paragraph=paragraph,
        references=cited_in(paragraph),
        odmap=fit_rows(summary, tables, atlas.footprint, layers.units, used.get("date")),
    )


def _charts(
    summary: FitSummary, tables: dict[str, pd.DataFrame], held_out: tuple[np.ndarray, ...]
) -> Figures:
    yield "importance", layer_figures.importance_figure(tables["importance"])
    if len(held_out[0]) >= FEWEST_FOR_BOYCE:
        yield "validation", scores.held_out_figure(*held_out)
    if len(summary.get("collinearity", {}).get("layers", ())) > 1:
        yield "correlations", layer_figures.correlation_figure(summary["collinearity"])
    if "tuning" in tables:
        yield "tuning", scores.tuning_figure(tables["tuning"], summary["settings"]["tune_by"])
    if "jackknife" in tables:
        yield "jackknife", layer_figures.jackknife_figure(tables["jackknife"])
    if "null-models" in tables:
        null = tables["null-models"]["auc"]
        yield "null-models", scores.null_figure(null, summary["scores"]["auc"])
