"""report.html of a fit. Maps are drawn from previews, so a raster of any size costs the same."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sdm_maxent.evaluation.trials import FEWEST_FOR_BOYCE
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.rasters.grid import Grid
from sdm_maxent.records.fates import Fate
from sdm_maxent.report import figures
from sdm_maxent.report.pages.rendering import write_page
from sdm_maxent.report.words import methods_text
from sdm_maxent.summaries.fit import FitSummary

HALF_PAGE = 4.6  # inches


def write_fit_report(
    folder: Path,
    summary: FitSummary,
    model: Maxent,
    tables: dict[str, pd.DataFrame],
    held_out: tuple[np.ndarray, ...],
    grid: Grid,
    record_cells: np.ndarray,
    class_names: Mapping[str, Mapping[int, str]],
) -> None:
    """The rasters must be in the folder already."""
    important = list(tables["importance"]["layer"].head(figures.MOST_CURVES))
    drawn = {
        "suitability": figures.map_figure(folder / "suitability.tif", grid.centres(record_cells)),
        "importance": figures.importance_figure(tables["importance"]),
        "responses": figures.response_figure(model, important, class_names),
        **_optional_figures(summary, tables, held_out),
    }
    has_gaps = any(layer["missing_cells"] for layer in summary["layers"].values())
    for name in (
        "binary",
        "uncertainty",
        "uncertainty-bootstrap",
        "novelty",
        *["coverage"] * has_gaps,
    ):
        if (path := folder / f"{name}.tif").exists():
            drawn[name] = figures.map_figure(path, width=HALF_PAGE)
    paragraph = methods_text.methods_paragraph(summary, tables)
    write_page(
        folder / "report.html",
        "fit.html",
        title=summary["species"],
        summary=summary,
        figures=drawn,
        tables={name: table.to_dict("records") for name, table in tables.items()},
        explanations={fate.value: fate.explanation for fate in Fate},
        threshold_name=methods_text.threshold_name(summary["threshold_rule"]),
        paragraph=paragraph,
        references=methods_text.references(paragraph),
        odmap=methods_text.odmap(summary, tables, grid),
        # A report is passed on, and the folders on its author's computer are nobody's business.
        inputs=[(Path(path).name, checksum) for path, checksum in summary["inputs"].items()],
        settings={name: _shown(value) for name, value in summary["settings"].items()},
    )


def _optional_figures(
    summary: FitSummary, tables: dict[str, pd.DataFrame], held_out: tuple[np.ndarray, ...]
) -> dict[str, Figure]:
    drawn = {}
    if len(held_out[0]) >= FEWEST_FOR_BOYCE:
        drawn["validation"] = figures.held_out_figure(*held_out)
    if "tuning" in tables:
        drawn["tuning"] = figures.tuning_figure(tables["tuning"])
    if "jackknife" in tables:
        drawn["jackknife"] = figures.jackknife_figure(tables["jackknife"])
    if "null-models" in tables:
        drawn["null"] = figures.null_figure(tables["null-models"]["auc"], summary["scores"]["auc"])
    return drawn


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, str) and Path(value).is_absolute():
        return Path(value).name
    return "" if value is None else str(value)
