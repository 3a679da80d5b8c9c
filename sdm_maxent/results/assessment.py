"""How good a model is: by its training table, and by any survey."""

from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.evaluation import importance, scores, validation
from sdm_maxent.evaluation.folds import folds_for
from sdm_maxent.evaluation.scores import fit_statistics, thresholds
from sdm_maxent.layers.grid import tile
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.change import cells_in
from sdm_maxent.maps.derived import BinaryMap, UncertaintyMap
from sdm_maxent.maps.geotiff import read_map
from sdm_maxent.maps.writing import Map
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.report.text.findings import number
from sdm_maxent.report.text.headlines import GRADES
from sdm_maxent.results.result import MapTotals
from sdm_maxent.sampling.background import CellFinder
from sdm_maxent.sampling.survey import Survey
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import FitSummary, Summary

MUCH_UNSAMPLED = 0.1  # share of the study area


class Assessment:
    """Each table is saved as a CSV file of its name."""

    def __init__(self, model: Maxent, settings: Settings) -> None:
        self.model = model
        self.notes: list[str] = []
        self.tables: dict[str, pd.DataFrame] = {}
        self.scores: dict[str, float] = fit_statistics(model).to_dict()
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
        self.verdict["basis"] = "cross-validation"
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


CELLS_COMPARED = 100_000  # with a survey's presences; of a larger map, an even sample
DATED_CELLS_COMPARED = 10_000
SIDE = 1024  # cells
MOST_MISSED = 2 / 3  # of a survey's presences, for a map that is any better than weak
FINDINGS = {
    "good": "does well",
    "fair": "does fairly well",
    "tentative": "does better than chance, on few presences",
    "weak": "is an unreliable guide",
    "unproven": "is not clearly better than chance",
}


class SurveyTest:
    """A map against an independent survey. Without absences, its own cells stand in for them."""

    def __init__(
        self, model: Scorer, layers: Layers, settings: Settings, species: list[str]
    ) -> None:
        """`species` are the run's, since a survey that names none is about a lone one."""
        self.model, self.grid, name = model, layers.grid, model.about_.species or ""
        self.survey = Survey(settings, layers, species or [name])
        if len(species) < 2:
            self.survey.require_any([name])
        self.sites = self.survey.visits(name)

    def add_to(self, summary: Any, folder: PurePath, fitted: np.ndarray | None = None) -> None:
        """Its scores, and the verdict if it can bear one. `fitted` are the cells of the records."""
        found = summary["survey"] = self._scores(folder / "suitability.tif", summary)
        summary["notes"] += self.survey.notes
        presences = self.sites["cell"][self.sites["present"] == 1]
        groups = [found["presences"], *[found["absences"]] * bool(found["absences"])]
        if min(groups) < validation.FEWEST_TO_JUDGE:
            summary["notes"].append(
                f"The survey has {found['presences']:,} presences and {found['absences']:,} "
                "absences of this species on the map, which are too few to grade it by."
            )
        elif fitted is not None and (reused := presences.isin(fitted).mean()) > 0.5:
            summary["notes"].append(
                f"{reused:.0%} of the survey's presences lie in cells that the model was fitted "
                "on, so its scores are not independent and do not set the grade."
            )
        else:
            summary["verdict"] = _survey_verdict(found, summary)

    def _scores(self, path: PurePath, summary: Summary) -> dict[str, float]:
        cells, present = (self.sites[name].to_numpy() for name in ("cell", "present"))
        is_dated = "step" in self.sites and "members" not in summary and (present == 1).any()
        stride = -(
            -summary["cells"]["mapped"] // (DATED_CELLS_COMPARED if is_dated else CELLS_COMPARED)
        )
        cloglog, others, around = self._read(path, cells, max(stride, 1))
        if is_dated:  # each site on its own date, and the other cells on the presences' dates
            steps, score = self.sites["step"].to_numpy(), self.survey.suitability_in_steps
            cloglog = score(self.model, cells, steps)
            around = score(self.model, others, np.resize(steps[present == 1], len(others)))
        cut = summary["threshold"] or np.nan
        found = validation.survey_scores(cloglog, present, cut)
        seen, absent = (cloglog[(present == answer) & ~np.isnan(cloglog)] for answer in (1, 0))
        areas = self.grid.cell_areas(others)
        ranks = [scores.ranks(seen, absent), scores.ranks(absent, seen)]
        boyce = levels = np.nan
        if not len(absent):
            ranks = [scores.ranks(seen, around, areas)]
            if len(seen) >= validation.FEWEST_FOR_BOYCE:
                boyce, levels = scores.boyce(seen, around, areas), scores.boyce_levels(seen, around)
        return found | {
            "unmapped_sites": len(cells) - len(seen) - len(absent),
            "auc": scores.known_mean(ranks[0]),
            "auc_se": float(np.hypot.reduce([validation.standard_error([own]) for own in ranks])),
            "in_habitat": int((seen >= cut).sum()) if cut == cut else np.nan,
            "omission": scores.omission(seen, cut),
            "boyce": boyce,
            "boyce_levels": levels,
        }

    def _read(self, path: PurePath, cells: np.ndarray, stride: int) -> tuple[np.ndarray, ...]:
        """The map's values in some cells; and one in `stride` of its own cells, with theirs."""
        finder, found, drawn = CellFinder(self.grid, cells), np.full(len(cells), np.nan), []
        for window in tile(*self.grid.shape, SIDE, SIDE):
            (values,), (here, positions) = read_map(path, window), finder.within(window)
            found[here] = values[positions]
            mapped = np.flatnonzero(values == values)
            picks = np.arange(stride // 2, len(mapped), stride)
            drawn.append((cells_in(self.grid, window)[mapped[picks]], values[mapped[picks]]))
        return found, *map(np.concatenate, zip(*drawn, strict=True))


def _survey_verdict(found: Summary, summary: Summary) -> dict[str, str]:
    """By the rules of cross-validation, whose verdict it replaces."""
    if (before := summary.get("verdict")) and before["grade"] == "no pattern":
        return before
    grade = validation.verdict({**found, "records": found["presences"]}, True, False)["grade"]
    if found["omission"] > MOST_MISSED:
        grade = max(grade, "weak", key=GRADES.index)
    sites, figures = f"{found['presences']:,} presences", f"AUC {found['auc']:.2f}"
    if found["absences"]:
        sites += f" and {found['absences']:,} absences"
    else:
        figures += " against the map's cells"
        figures += f", Boyce index {found['boyce']:z.2f}" if np.isfinite(found["boyce"]) else ""
    text = f"On an independent survey of {sites}, the map {FINDINGS[grade]} ({figures})."
    if np.isfinite(found["omission"]):
        text += (
            f" {found['in_habitat']:,} of the {found['presences']:,} presences lie in its habitat."
        )
    if found["unmapped_sites"]:
        text += f" Sites that are not mapped: {found['unmapped_sites']:,}."
    if not before:
        return {"grade": grade, "text": text, "basis": "survey"}
    auc = number(summary["scores"]["auc"])
    text += f" By cross-validation alone the grade is '{before['grade']}' (AUC {auc})."
    return {"grade": grade, "text": text, "basis": "survey", "cross_validated": before["grade"]}
