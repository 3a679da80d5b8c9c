"""The report.html of each command, and the figures that it shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sdm_maxent.evaluation.validation import FEWEST_FOR_BOYCE
from sdm_maxent.layers.grid import LONLAT, reproject
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.consensus import KEPT_BY
from sdm_maxent.maps.derived import NOTABLE
from sdm_maxent.maps.series import TIMES
from sdm_maxent.models.gaps import DEFAULT, METHODS, gap_method
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.notes import coded
from sdm_maxent.records.fates import XY, Fate
from sdm_maxent.report.figures import layers as layer_figures
from sdm_maxent.report.figures import scores
from sdm_maxent.report.figures.atlas import Atlas, suitability_bands, without_coordinates
from sdm_maxent.report.figures.drawing import FigureFiles, publish
from sdm_maxent.report.figures.maps import panel, side_by_side, single_map
from sdm_maxent.report.figures.scores import standings_figure, steps_figure
from sdm_maxent.report.pages.rendering import explorer, page_title, render
from sdm_maxent.report.text import methods as methods_text
from sdm_maxent.report.text import transfer as transfer_text
from sdm_maxent.report.text.gaps import AWARE_ROWS, findings, headline, worse_in
from sdm_maxent.report.text.headlines import cautions, time_name
from sdm_maxent.report.text.methods import cited_in
from sdm_maxent.report.text.odmap import fit_rows, transfer_rows
from sdm_maxent.summaries import (
    ComparisonSummary,
    FitSummary,
    InspectionSummary,
    ProjectionSummary,
    Summary,
)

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
    "present": "Present",
    "change": "Change",
    "kept": "Kept",
    "binary": "Habitat",
    "agreement": "Agreement (%)",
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
        has_news = {"coverage": has_gaps and not layers.series, "binary": summary["suitable_km2"]}
        for stem, name in SMALL_MAPS.items():
            if stem in atlas and has_news.get(stem, True):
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


PREVIEW = 700  # cells; a projection's page has more maps than a fit's, and must stay as small


def projection_page(
    atlas: Atlas,
    files: FigureFiles | None,
    summary: ProjectionSummary,
    tables: dict[str, pd.DataFrame],
) -> str:
    doubts = [*coded(summary["notes"], "redundant"), *coded(summary["notes"], "units")]
    said = transfer_text.sentences(summary)
    paragraph = " ".join(filter(None, said.values()))
    return render(
        "projection.html",
        title=page_title(summary),
        summary=summary,
        atlas=atlas,
        pictures=publish(
            files, chain(_projection_figures(atlas, summary), time_figures(atlas, summary, tables))
        ),
        explorer=explorer(atlas, VIEWS),
        cautions=[*doubts, *cautions(summary)],
        kept_by=KEPT_BY,
        dispersal_name=transfer_text.dispersal_name,
        paragraph=paragraph,
        references=cited_in(paragraph),
        odmap=transfer_rows(summary, said, atlas.footprint),
    )


def projection_atlas(
    path: PurePath, settings: dict[str, Any], model: Maxent, present_is_map: bool
) -> Atlas:
    """It marks no record, unless a map keeps to the fit's buffer and so must lose its rim."""
    whole, sample = Atlas(path, (), settings, PREVIEW), model.sample_
    if not (km := model.about_.settings.get("buffer")):
        return whole
    records, buffered = np.empty((2, 0)), settings | {"buffer": km}
    is_within = bool(model.about_.ground.buffer) and settings["area"] is None
    if sample is not None and whole.geography.is_on_earth:
        lon, lat = sample.coordinates[:, sample.presence]
        records = np.array(reproject(lon, lat, LONLAT, whole.grid.crs))
        if (whole.grid.cells_at(*records) < 0).all():  # another part of the world
            is_within = False
    if is_within:
        return Atlas(path, records, buffered, PREVIEW)
    if present_is_map:
        return Atlas(path, records, buffered, PREVIEW, within_buffer=("present", "change", "kept"))
    return whole


def _projection_figures(atlas: Atlas, summary: ProjectionSummary) -> Figures:
    if "present" in atlas and "change" in atlas:
        then = summary.get("scenario", "Projected")
        titles = {"present": "Present", "suitability": then, "change": "Change"}
        yield "map", side_by_side(atlas, titles)
    elif "suitability" in atlas:
        yield "map", single_map(atlas, "suitability")
    for stem in ("change", "kept", "novelty", "agreement", "spread"):
        if stem in atlas:
            yield stem, single_map(atlas, stem)


MOST_PANELS = 12


def time_figures(atlas: Atlas, summary: Summary, tables: Mapping[str, pd.DataFrame]) -> Figures:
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


def inspect_page(atlas: Atlas, files: FigureFiles | None, summary: InspectionSummary) -> str:
    stem = "measured" if "time" in summary else "coverage"
    return render(
        "inspect.html",
        title="What the gaps cost",
        headline=headline(summary),
        summary=summary,
        atlas=atlas,
        pictures=publish(files, [("map", single_map(atlas, stem, has_records=True))]),
        sections=findings(summary),
    )


AUC_GROUPS = {
    "auc_all": "All records",
    "auc_complete": "Records in complete cells",
    "auc_gappy": "Records in gaps",
}
TEST_NUMBERS = {"auc_all": "1", "recovery_error": "2"}


def compare_page(atlas: Atlas, files: FigureFiles | None, summary: ComparisonSummary) -> str:
    methods = summary["methods"]
    return render(
        "compare.html",
        title=f"{summary['species']}: gap methods compared",
        summary=summary,
        atlas=atlas,
        pictures=publish(files, _comparison_figures(atlas, summary)),
        descriptions={name: gap_method(name).in_brief for name in METHODS} | AWARE_ROWS,
        notable=NOTABLE,
        fates={fate: Fate(fate).explanation for fate in summary["records"]["fates"]},
        worse={name: [TEST_NUMBERS[t] for t in worse_in(each)] for name, each in methods.items()},
    )


def _comparison_figures(atlas: Atlas, summary: ComparisonSummary) -> Figures:
    methods = summary["methods"]
    if groups := {test: title for test, title in AUC_GROUPS.items() if test in methods[DEFAULT]}:
        yield "held-out", standings_figure(methods, groups, "Held-out AUC (higher is better)", 1)
    if "recovery_error" in methods[DEFAULT]:
        label = "Recovery error (lower is better)"
        yield "recovery", standings_figure(methods, {"recovery_error": ""}, label, -1)
    if atlas.is_withheld:
        return
    gaps = panel(atlas, "coverage", "Your gaps and records", has_records=True)
    yield "map", side_by_side(atlas, {name: name for name in methods}, gaps)
    if others := {f"{name}-minus-{DEFAULT}": name for name in methods if name != DEFAULT}:
        yield "differences", side_by_side(atlas, others)
    sides = summary["sensitivity"]["all_layers"]
    if shifts := {f"hidden-{side}": f"Hidden values {side} the fill" for side in sides}:
        yield "hidden-values", side_by_side(atlas, shifts)
