"""report.html of a fit, and its figures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sdm_maxent.evaluation.trials import FEWEST_FOR_BOYCE
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.places import coordinates_of
from sdm_maxent.report.figures import layers as layer_figures
from sdm_maxent.report.figures import scores
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.maps import single_map
from sdm_maxent.report.pages.explorer import explorer
from sdm_maxent.report.pages.pictures import publish
from sdm_maxent.report.pages.record_table import record_table
from sdm_maxent.report.pages.rendering import page_title, write_page
from sdm_maxent.report.words import methods_text
from sdm_maxent.report.words.cautions import cautions
from sdm_maxent.report.words.odmap import fit_rows
from sdm_maxent.report.words.references import cited_in
from sdm_maxent.summaries.fit import FitSummary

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


def write_fit_report(
    folder: Path,
    summary: FitSummary,
    model: Maxent,
    tables: dict[str, pd.DataFrame],
    held_out: tuple[np.ndarray, ...],
    layers: Layers,
    records: pd.DataFrame,
) -> None:
    """The rasters must be in the folder already. `records` have their last fates."""
    used = records[records["fate"] == Fate.USED]
    atlas = Atlas(folder / "suitability.tif", coordinates_of(used), summary["settings"])
    has_gaps = any(layer["missing_cells"] for layer in summary["layers"].values())
    important = list(tables["importance"]["layer"].head(layer_figures.MOST_CURVES))

    def figures() -> Figures:
        if "suitability" in atlas:
            yield "map", single_map(atlas, "suitability", has_records=True)
        for stem, name in SMALL_MAPS.items():
            if stem in atlas and (has_gaps or stem != "coverage"):
                yield name, single_map(atlas, stem)
        yield (
            "responses",
            layer_figures.response_figure(
                model, important, layers.class_names, layers.units, atlas.is_exact
            ),
        )
        yield from _charts(summary, tables, held_out)

    paragraph = methods_text.methods_paragraph(summary, tables)
    write_page(
        folder / "report.html",
        "fit.html",
        title=page_title(summary),
        summary=summary,
        atlas=atlas,
        pictures=publish(folder, figures()),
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
