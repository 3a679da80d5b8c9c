"""The `compare` command: every gap method on one species' data, and which one to use."""

from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import make_folds
from sdm_maxent.evaluation.method_comparison import (
    DIRECTIONS,
    MEASURED_ONLY,
    TURNS,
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
from sdm_maxent.report.pages.gaps import write_compare_page
from sdm_maxent.report.text.gaps import verdict_in_words
from sdm_maxent.sampling.background import LEAST_EFFORT, effort_at
from sdm_maxent.sampling.gaps import Plots
from sdm_maxent.sampling.records import one_species, record_counts
from sdm_maxent.sampling.training import Rasters, RasterTraining
from sdm_maxent.settings import Settings
from sdm_maxent.study.results.folders import check_free
from sdm_maxent.study.results.jobs import Results, run_jobs
from sdm_maxent.study.results.notes import fit_notes
from sdm_maxent.study.results.provenance import checksums, closing, input_files, seen_from
from sdm_maxent.study.results.species import account_for_the_rest, species_folders
from sdm_maxent.study.results.tables import write_csv
from sdm_maxent.summaries import ComparisonSummary, Summary
from sdm_maxent.threads import one_blas_thread, using_threads


def compare_methods(
    records: Any, layers: Any, out: str | PathLike[str], **settings: Any
) -> ComparisonSummary:
    """Compare the gap methods for one species. `["verdict"]["use"]` names the one to use."""
    chosen = Settings().updated(settings, "compare")
    with using_threads(chosen.threads):
        source = Rasters(records, layers, chosen)
        species = one_species(source.records, chosen)
        return compare(source, records, Path(out)).summaries[species]


def compare(source: Rasters, occurrences: Any, out: Path) -> Results[str]:
    """One species goes straight into `out`. Of several, one that fails does not stop the rest."""
    names, settings = source.species, source.settings
    folders = species_folders(names, out) if len(names) > 1 else {names[0]: out}
    for name, folder in folders.items():
        check_free(folder, settings.overwrite, _owner(name))
    records = source.placed()
    inputs = checksums(input_files(occurrences, source.layer_files, settings))
    with one_blas_thread():
        results = run_jobs(
            track(names, "Species", len(names)) if len(names) > 1 else names,
            lambda name: Comparison(source.training(name), folders[name], inputs),
            settings.overwrite,
            together=1,  # each has maps enough of its own
        )
    account_for_the_rest(records, results, out, settings.overwrite)
    return results


class Comparison:
    """The job that makes one species' comparison."""

    def __init__(self, training: RasterTraining, folder: Path, inputs: dict[str, str]) -> None:
        self.training, self.folder, self.inputs = training, folder, inputs
        self.owner: str | None = _owner(training.species)
        self.layers = training.region.layers
        self.models = {DEFAULT: training.fit(DEFAULT)}
        self.not_fitted: dict[str, str] = {}
        self.tests: dict[str, Any] = {"held_out": None, "recovery": None}
        self.standings: dict[str, Standing] = {}
        self.shifted: dict[str, ShiftedFill] = {}
        self.by_layer: dict[str, dict[str, float]] = {}
        census = training.region.census
        if census.complete < census.cells:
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
        layers, gappy = training.region.layers, training.gappy
        if gappy.all():
            raise InputError("It needs cells with every layer, and none was sampled.")
        plots = Plots.around(layers, training.cells[~gappy], training.cells[gappy], rng)
        effort = effort_at(layers, plots.cells, settings)
        complete = replace(
            training.measured.take(np.empty(0, int)),
            values=plots.at_points(plots.values),
            presence=np.zeros(len(effort), bool),
            area=layers.grid.cell_areas(plots.cells),
            effort=np.maximum(effort, LEAST_EFFORT * (effort.max() or 1)),
        )
        moves = rng.spawn(TURNS * len(self.models))
        cuts = (plots.cut(plots.moved_gaps(move), settings.fill_radius) for move in moves)
        return recover(self.models, complete, len(training.used), cuts, rng)

    def maps(self, draft: Path) -> list[Map]:
        default = self.models[DEFAULT]
        cut = default.about_.threshold or threshold(default)
        maps: list[Map] = [CoverageMap.of(draft / "coverage.tif", default)]
        for name, model in self.models.items():
            maps.append(MeasuredSuitability(draft / f"{name}.tif", model))
            if name != DEFAULT:
                path = draft / f"{name}-minus-{DEFAULT}.tif"
                maps.append(MethodDifference(path, default, cut, f"{name} less {DEFAULT}", model))
        for side, shifted in self.shifted.items():
            meaning = f"change with hidden values one standard deviation {side} the EM fill"
            path = draft / f"hidden-{side}.tif"
            maps.append(ShiftDifference(path, self.models["em"], cut, meaning, shifted))
        return maps

    def finish(self, draft: Path, totals: dict[str, Totals]) -> ComparisonSummary:
        training, census = self.training, self.training.region.census
        records = training.fates(self.models[DEFAULT])
        write_records(records, draft / "records.gpkg")
        tests = [
            self.standings[key] for key in ("auc_all", "recovery_error") if key in self.standings
        ]
        summary: ComparisonSummary = {
            "species": training.species,
            "folder": self.folder.name,
            "verdict": asdict(Verdict.of(list(self.models), tests)),
            "records": record_counts(records),
            "cells": {
                "study_area": census.cells,
                "mapped": int(totals[DEFAULT]["mapped"]),
                "partial": census.cells - census.complete,
            },
            "background": training.region.background.description,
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
            "notes": fit_notes(training, self.models[DEFAULT]),
            **closing(
                training.settings_of(self.models[DEFAULT]),
                "compare",
                seen_from(self.folder, self.inputs),
            ),
        }
        summary["verdict"] |= verdict_in_words(summary)
        write_csv(draft / "comparison.csv", _table(summary))
        cells = training.cells[-len(training.used) :]
        write_compare_page(draft, summary, training.region.layers.grid.centres(cells))
        return summary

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


def _owner(species: str) -> str:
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
