"""All that is found out about a model from its training table, and from any survey."""

from pathlib import PurePath

import numpy as np
import pandas as pd

from sdm_maxent.evaluation import importance, validation
from sdm_maxent.evaluation.folds import folds_for
from sdm_maxent.evaluation.scores import fit_statistics, thresholds
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.derived import BinaryMap, UncertaintyMap
from sdm_maxent.maps.writing import Map
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.results.result import MapTotals
from sdm_maxent.sampling.survey import Survey
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import FitSummary

MUCH_UNSAMPLED = 0.1  # share of the study area


class Assessment:
    """Each table is saved as a CSV file of its name."""

    def __init__(
        self, model: Maxent, layers: Layers | None, settings: Settings, species: list[str]
    ) -> None:
        self.model = model
        self.notes: list[str] = []
        self.tables: dict[str, pd.DataFrame] = {}
        self.scores: dict[str, float] = fit_statistics(model).to_dict()
        if layers and settings.survey is not None:
            self._score_survey(Survey(settings, layers, species))
        self._cross_validate()
        self.tables |= {
            "thresholds": thresholds(model),
            "importance": importance.permutation_importance(model),
            "response-curves": importance.response_curves(model),
        }
        if model.about_.tuning:
            self.tables["tuning"] = validation.tuning_table(model)
        if settings.jackknife:
            self.tables["jackknife"] = importance.jackknife(model, self.folds)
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
        about = self.model.about_
        assert about.facts and about.gappy is not None
        self.folds = folds = folds_for(self.model)
        trials = validation.hold_out(self.model, folds)
        self.fold_models = [trial.model for trial in trials]
        self.held_out = validation.pooled_predictions(trials)
        self.tables["scores"] = table = validation.score_table(trials, about.gappy)
        pooled = table.drop(columns="held_out").iloc[0].to_dict()
        self.verdict = validation.verdict(pooled, folds.is_spatial, not self.model.coefficients_)
        if (unseen := about.facts["unsampled_share"]) > MUCH_UNSAMPLED:
            self.verdict["text"] += (
                f" That says nothing of the {unseen:.0%} of the map that is unlike the background."
            )
        self.tested = int(pooled.pop("records"))
        self.scores = pooled | self.scores
        if failed := len(folds) - len(trials):
            self.notes.append(
                f"{failed} of the {len(folds)} folds left too little to fit on, and went untested."
            )

    def _score_survey(self, survey: Survey) -> None:
        found = survey.scores(self.model)
        self.notes += survey.notes
        self.tables["survey"] = pd.DataFrame([found])
        self.scores |= {f"survey_{name}": found[name] for name in ("auc", "correlation", "tss")}
        if np.isnan(found["auc"]):
            self.notes.append(
                f"The survey has {found['presences']:,} presences and {found['absences']:,} "
                "absences of this species on the map, and scoring it takes both."
            )

    def maps(self, folder: PurePath, model: Scorer, threshold: float) -> list[Map]:
        table = self.tables["thresholds"]
        rules = dict(zip(table["rule"], table["threshold"], strict=True))
        spreads = {
            "uncertainty": (self.fold_models, "folds"),
            "uncertainty-bootstrap": (self.replicates, "bootstrap replicates"),
        }
        return [
            BinaryMap(folder / "binary.tif", model, threshold, rules),
            *(
                UncertaintyMap(folder / f"{name}.tif", models, across, model)
                for name, (models, across) in spreads.items()
                if len(models) > 1
            ),
        ]

    def add_to(self, summary: FitSummary, totals: MapTotals) -> None:
        summary["verdict"] = self.verdict
        summary["notes"] += self.notes
        summary["validation"] = {
            "method": self.folds.method,
            "description": self.folds.description,
            "folds": len(self.folds),
            "records_tested": self.tested,
        }
        if "binary" in totals:
            by_rule = self.tables["thresholds"]
            by_rule["suitable_km2"] = by_rule["rule"].map(totals["binary"])
