"""All that `fit` finds out about a model besides its map: scores, tables and further rasters."""

from pathlib import Path

import numpy as np
import pandas as pd

from sdm_maxent.evaluation import importance as drivers
from sdm_maxent.evaluation import validation
from sdm_maxent.evaluation.folds import folds_for
from sdm_maxent.evaluation.novelty import Reference
from sdm_maxent.evaluation.scores import fit_statistics, thresholds
from sdm_maxent.evaluation.validation import pooled_predictions, tuning_table, verdict
from sdm_maxent.maps.derived import BinaryMap, NoveltyMap, UncertaintyMap
from sdm_maxent.maps.writing import Map, Totals
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.report.pages.fit import write_fit_report
from sdm_maxent.sampling.records import chosen_species
from sdm_maxent.sampling.region import Region
from sdm_maxent.sampling.survey import Survey
from sdm_maxent.sampling.training import RasterTraining, Training
from sdm_maxent.study.results.notes import MUCH_UNSEEN, unseen_share
from sdm_maxent.study.results.tables import write_csv
from sdm_maxent.summaries import FitSummary


class Assessment:
    """Each table is written as a CSV file of its name."""

    def __init__(self, training: Training, model: Maxent) -> None:
        self.training, self.model, settings = training, model, training.settings
        self.notes: list[str] = []
        self.tables: dict[str, pd.DataFrame] = {}
        self.scores: dict[str, float] = fit_statistics(model).to_dict()
        if settings.survey is not None and isinstance(training, RasterTraining):
            self._score_survey(training.region)
        self._cross_validate()
        self.tables |= {
            "thresholds": thresholds(model),
            "importance": drivers.permutation_importance(model),
            "response-curves": drivers.response_curves(model),
        }
        if settings.tune:
            self.tables["tuning"] = tuning_table(model)
        if settings.jackknife:
            self.tables["jackknife"] = drivers.jackknife(model, self.folds)
        self.replicates: list[Maxent] = []
        if settings.bootstrap:
            trials = validation.resample(model, settings.bootstrap)
            self.replicates = [trial.model for trial in trials]
            self.tables["bootstrap"] = validation.bootstrap_table(trials)
        if settings.null_models:
            null = validation.null_models(model, settings.null_models, self.folds)
            self.tables["null-models"] = pd.DataFrame({"auc": null})
            self.scores["null_p_value"] = validation.p_value(self.scores["auc"], null)

    def _cross_validate(self) -> None:
        self.folds = folds = folds_for(self.model)
        trials = validation.hold_out(self.model, folds)
        self.fold_models, self.held_out = [t.model for t in trials], pooled_predictions(trials)
        self.tables["scores"] = table = validation.score_table(trials, self.training.gappy)
        pooled = table.drop(columns="held_out").iloc[0].to_dict()
        self.verdict = verdict(pooled, folds.is_spatial, flat=not self.model.coefficients_)
        if (unseen := unseen_share(self.training, self.model)) > MUCH_UNSEEN:
            self.verdict["text"] += (
                f" That says nothing of the {unseen:.0%} of the map that is unlike the background."
            )
        self.tested = int(pooled.pop("records"))
        self.scores = pooled | self.scores
        if failed := len(folds) - len(trials):
            self.notes.append(
                f"{failed} of the {len(folds)} folds left too little to fit on, and went untested."
            )

    def _score_survey(self, region: Region) -> None:
        settings = self.training.settings
        survey = Survey(settings, region.layers, chosen_species(region.records, settings))
        found = survey.scores(self.model)
        self.notes += survey.notes
        self.tables["survey"] = pd.DataFrame([found])
        self.scores |= {f"survey_{name}": found[name] for name in ("auc", "correlation", "tss")}
        if np.isnan(found["auc"]):
            self.notes.append(
                f"The survey has {found['presences']:,} presences and {found['absences']:,} "
                "absences of this species on the map, and scoring it takes both."
            )

    def maps(self, draft: Path, threshold: float) -> list[Map]:
        model, table = self.model, self.tables["thresholds"]
        rules = dict(zip(table["rule"], table["threshold"], strict=True))
        spreads = {
            "uncertainty": (self.fold_models, "folds"),
            "uncertainty-bootstrap": (self.replicates, "bootstrap replicates"),
        }
        return [
            BinaryMap(draft / "binary.tif", model, threshold, rules),
            NoveltyMap(draft / "novelty.tif", Reference.of(model)),
            *(
                UncertaintyMap(draft / f"{name}.tif", models, across)
                for name, (models, across) in spreads.items()
                if len(models) > 1
            ),
        ]

    def record_folds(self) -> pd.Series:
        """The fold of each record that was offered to the model, under the records' index."""
        folds = self.folds
        return pd.Series(np.array(folds.names)[folds.fold[folds.presence]], self.training.used)

    def finish(self, draft: Path, totals: dict[str, Totals], summary: FitSummary) -> None:
        """Add the findings to the summary, and write the tables and the report."""
        summary["verdict"] = self.verdict
        summary["scores"] = self.scores | summary["scores"]
        summary["notes"] += self.notes
        summary["validation"] = {
            "method": self.folds.method,
            "description": self.folds.description,
            "folds": len(self.folds),
            "records_tested": self.tested,
        }
        if isinstance(self.training, RasterTraining):
            by_rule = self.tables["thresholds"]
            by_rule["suitable_km2"] = by_rule["rule"].map(totals["binary"])
            layers, records = self.training.region.layers, self.training.fates(self.model)
            write_fit_report(
                draft, summary, self.model, self.tables, self.held_out, layers, records
            )
        for name, table in self.tables.items():
            write_csv(draft / f"{name}.csv", table)
