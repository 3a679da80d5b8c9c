"""The result of `compare`: every gap method on one species' data, and which one to use."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import make_folds
from sdm_maxent.evaluation.method_comparison import (
    DIRECTIONS,
    MEASURED_ONLY,
    TURNS,
    Cut,
    Recovery,
    ShiftedFill,
    Standing,
    Verdict,
    held_out_auc,
    layer_sensitivity,
    movable_layers,
    recover,
)
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.maps.derived import (
    MeasuredSuitability,
    MethodDifference,
    ShiftDifference,
    difference_sizes,
)
from sdm_maxent.maps.writing import CoverageMap, Map, Totals
from sdm_maxent.models.gaps import DEFAULT, METHODS
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.progress import track
from sdm_maxent.records.fates import Fate, write_records
from sdm_maxent.report.text.gaps import verdict_in_words
from sdm_maxent.results.manifest import Manifest, input_files, provenance
from sdm_maxent.results.result import MapTotals, Pass, Result
from sdm_maxent.sampling.background import LEAST_EFFORT, effort_at
from sdm_maxent.sampling.gaps import Plots
from sdm_maxent.sampling.records import record_counts
from sdm_maxent.sampling.training import Training, fit_notes
from sdm_maxent.summaries import ComparisonSummary, Summary
from sdm_maxent.threads import one_blas_thread

if TYPE_CHECKING:
    from sdm_maxent.report.figures.atlas import Atlas
    from sdm_maxent.report.figures.drawing import FigureFiles

PREVIEW = 450  # cells; its page has many maps


class Comparison(Result, dict[str, Any]):
    """The gap methods on one species. It is also a dict of the summary, once that is made.

    Attributes
    ----------
    models : each method's fitted model, by its name
    """

    main_map = DEFAULT

    def __init__(self, training: Training) -> None:
        assert training.region
        self.training, self._region, settings = training, training.region, training.settings
        files = input_files(
            training.records.attrs.get("source"), self._region.as_opened.files, settings
        )
        super().__init__(self._region.layers, settings, files)
        self.models = {DEFAULT: training.fit(DEFAULT)}
        self.not_fitted: dict[str, str] = {}
        self.tests: dict[str, Any] = {"held_out": None, "recovery": None}
        self.standings: dict[str, Standing] = {}
        self.shifted: dict[str, ShiftedFill] = {}
        self.by_layer: dict[str, dict[str, float]] = {}
        census = self._region.census.in_time
        if census.complete < census.cells or training.gappy.any():
            with one_blas_thread():
                self._compare()

    def _compare(self) -> None:
        training, settings = self.training, self.training.settings
        sample, labels = training.sample(DEFAULT), training.fold_labels
        folds = make_folds(sample, settings.folds, settings.fold_count, settings.seed, labels)
        alone = replace(training, settings=replace(settings, neighbours=False))
        others = [MEASURED_ONLY, *(name for name in METHODS if name != DEFAULT)]
        for name in track(others, "Fitting", len(others)):
            try:
                self.models[name] = alone.fit(DEFAULT if name == MEASURED_ONLY else name)
            except InputError as error:
                self.not_fitted[name] = str(error)

        for group, standing in held_out_auc(self.models, folds, training.gappy).items():
            self.standings[f"auc_{group}"] = standing
        self.tests["held_out"] = {"folds": folds.description}
        try:
            recovery = self._recovery()
        except InputError as error:
            self.tests["recovery"] = {"skipped": str(error)}
        else:
            self.standings["recovery_error"] = recovery.standing
            self.tests["recovery"] = {
                "rounds": TURNS * len(self.models),
                "share_cut": recovery.share_cut,
                "error_without_gaps": recovery.error_without_gaps,
            }
        if (em := self.models.get("em")) and movable_layers(em).size:
            self.shifted = {side: ShiftedFill.of(em, sign) for side, sign in DIRECTIONS.items()}
            self.by_layer = layer_sensitivity(em)

    def _recovery(self) -> Recovery:
        training, settings = self.training, self.training.settings
        if not training.gappy.any():
            raise InputError("No record or background cell lies in a gap.")
        rng = np.random.default_rng(settings.seed)
        layers, gappy = self._region.layers, training.gappy
        if gappy.all():
            raise InputError("It needs cells with every layer, and none was sampled.")
        cells, steps = training.cells, training.measured.steps
        if layers.series:  # in one step, since the others would show what is hidden in it
            step = max(
                np.unique(steps), key=lambda s: np.bincount(gappy[steps == s], None, 2).min()
            )
            cells, gappy = cells[steps == step], gappy[steps == step]
            layers = layers.at(layers.timeline.period_of(int(step)))
            if gappy.all() or not gappy.any():
                raise InputError("It needs a step with both complete cells and gaps.")
        plots = Plots.around(layers, cells[~gappy], cells[gappy], rng)
        effort = effort_at(layers, plots.cells, settings)
        complete = replace(
            training.measured.take(np.empty(0, int)),
            values=plots.at_points(plots.values),
            presence=np.zeros(len(effort), bool),
            area=layers.grid.cell_areas(plots.cells),
            effort=np.maximum(effort, LEAST_EFFORT * (effort.max() or 1)),
        )

        def cut(move: np.random.Generator) -> Cut:
            return plots.cut(plots.moved_gaps(move), settings.fill_radius)

        cuts = [partial(cut, move) for move in rng.spawn(TURNS * len(self.models))]
        return recover(self.models, complete, len(training.used), cuts, rng)

    def rounds(self, folder: PurePath) -> Iterator[list[Pass]]:
        default = self.models[DEFAULT]
        cut = default.about_.threshold or threshold(default)
        maps: list[Map] = [CoverageMap.of(folder / "coverage.tif", default)]
        for name, model in self.models.items():
            maps.append(MeasuredSuitability(folder / f"{name}.tif", model))
            if name != DEFAULT:
                path = folder / f"{name}-minus-{DEFAULT}.tif"
                maps.append(MethodDifference(path, default, cut, f"{name} less {DEFAULT}", model))
        for side, shifted in self.shifted.items():
            meaning = f"change with hidden values one standard deviation {side} the EM fill"
            path = folder / f"hidden-{side}.tif"
            maps.append(ShiftDifference(path, self.models["em"], cut, meaning, shifted))
        yield [(self._region.layers, maps)]

    def summarise(self, folder: PurePath, totals: MapTotals) -> ComparisonSummary:
        training, census = self.training, self._region.census.in_time
        records = training.fates(default := self.models[DEFAULT])
        chosen = {"features": default.features, "regularization": default.regularization}
        tests = [
            self.standings[key] for key in ("auc_all", "recovery_error") if key in self.standings
        ]
        summary: ComparisonSummary = {
            "species": training.species,
            "folder": "",
            "verdict": asdict(Verdict.of(list(self.models), tests)),
            "records": record_counts(records),
            "cells": {
                "study_area": census.cells,
                "mapped": int(totals[DEFAULT]["mapped"]),
                "partial": census.cells - census.complete,
            },
            "background": self._region.background.description,
            "methods": {
                name: self._row(name, model, totals) for name, model in self.models.items()
            },
            "not_fitted": self.not_fitted,
            "held_out": self.tests["held_out"],
            "recovery": self.tests["recovery"],
            "sensitivity": {
                "all_layers": {s: difference_sizes(totals[f"hidden-{s}"]) for s in self.shifted},
                "by_layer": self.by_layer,
            },
            "notes": [*fit_notes(training, default)],
            **provenance(self.settings.described("compare") | chosen, default.seed, self.inputs),
        }
        summary["verdict"] |= verdict_in_words(summary)
        self._tables["comparison"] = _table(summary)
        return summary

    def write_files(self, folder: Path) -> None:
        records = self.training.fates(self.models[DEFAULT]).drop(columns="point")
        write_records(records, folder / "records.gpkg")

    def manifest(self, folder: Path) -> Manifest:
        return Manifest(comparison_owner(self.training.species))

    def atlas(self, folder: PurePath) -> "Atlas":
        from sdm_maxent.report.figures.atlas import Atlas

        records = self._region.layers.grid.centres(self.training.cells[-len(self.training.used) :])
        return Atlas(folder / "coverage.tif", records, self.settings.described("compare"), PREVIEW)

    def page(self, atlas: "Atlas", files: "FigureFiles | None", summary: ComparisonSummary) -> str:
        from sdm_maxent.report.pages.reports import compare_page

        return compare_page(atlas, files, summary)

    def _row(self, name: str, model: Maxent, totals: dict[str, Totals]) -> dict[str, Any]:
        row: dict[str, Any] = {
            "records_kept": int((self.training.fates(model)["fate"] == Fate.USED).sum()),
            "cells_mapped": totals[name]["mapped"],
            "km2_mapped": totals[name]["mapped_km2"],
        }
        for test, standing in self.standings.items():
            row[test] = {
                "score": standing.score[name],
                "behind_leader": standing.behind[name],
                "margin": standing.margin[name],
                "clearly_worse": standing.is_clearly_worse(name),
            }
        if name != DEFAULT:
            row["difference"] = difference_sizes(totals[f"{name}-minus-{DEFAULT}"])
        return row


def comparison_owner(species: str) -> str:
    """Not the species' name alone, or --overwrite would replace the result of `fit`."""
    return f"sdm-maxent compare: {species}"


def _table(summary: Summary) -> pd.DataFrame:
    use = summary["verdict"]["row"]
    rows = [{"method": n, "recommended": n == use} | row for n, row in summary["methods"].items()]
    rows += [
        {"method": name, "recommended": False, "not_fitted": why}
        for name, why in summary["not_fitted"].items()
    ]
    return pd.json_normalize(rows, sep="_").replace(np.inf, np.nan).convert_dtypes()
