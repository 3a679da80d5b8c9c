"""One species' records and background, ready to fit, whether from rasters or from tables."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import MAX_FOLDS
from sdm_maxent.evaluation.thresholding import threshold
from sdm_maxent.models.about import About, FoldPlan
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.sample import Sample
from sdm_maxent.records.coordinates import to_text
from sdm_maxent.records.fates import Fate
from sdm_maxent.study.settings import Settings
from sdm_maxent.summaries import LayerFacts


class Source(Protocol):
    """The inputs of a run, opened."""

    species: list[str]  # those to model
    layer_files: tuple[Path, ...]

    def placed(self) -> pd.DataFrame:
        """Every row with its fate so far. This reads the layers, and refuses what no fit suits."""

    def training(self, species: str) -> "Training": ...


class TooFewRecords(InputError):
    def __init__(self, message: str, records: pd.DataFrame | None = None) -> None:
        super().__init__(message)
        self.records = records


@dataclass(frozen=True, eq=False)
class Training(ABC):
    species: str
    settings: Settings
    records: pd.DataFrame  # the species' rows of all the records, under the same index
    used: np.ndarray  # that index for each presence, in the sample's order

    def __post_init__(self) -> None:
        if (count := len(self.used)) < self.settings.min_records:
            why = self._why_so_few() if count < len(self.records) else ""
            raise TooFewRecords(
                f"{self.species} has {count} usable record{'s' * (count != 1)}, and a model "
                f"needs at least {self.settings.min_records}. {why}".strip(),
                self.records,
            )

    @property
    @abstractmethod
    def measured(self) -> Sample:
        """The training table, with no gap filled."""

    @property
    @abstractmethod
    def background_facts(self) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def collinearity(self) -> dict[str, Any]:
        """The layers' correlations, and those that were dropped for them."""

    def sample(self, missing: str) -> Sample:
        """The training table as this gap method takes it."""
        return self.measured

    @property
    def gappy(self) -> np.ndarray:
        return np.isnan(self.measured.values).any(axis=0)

    def fit(self, missing: str | None = None) -> Maxent:
        settings, missing = self.settings, missing or self.settings.missing
        sample = self.sample(missing)
        model = Maxent(
            missing,
            settings.features or "auto",
            settings.regularization or 1.0,
            np.array(sample.names)[sample.categorical].tolist(),
            settings.clamp,
            settings.seed,
            settings.averaging,
        ).fit_sample(sample)
        model.about_ = self._about(missing)
        if settings.tune:
            from sdm_maxent.evaluation.tuning import tune

            # What the user set is kept, even where it equals the default.
            return tune(
                model,
                [settings.features] if settings.features else settings.tune_features,
                [settings.regularization]
                if settings.regularization
                else settings.tune_regularization,
                by=settings.tune_by,
            )
        model.about_ = replace(model.about_, threshold=threshold(model))
        return model

    def settings_of(self, model: Maxent) -> Settings:
        """The settings as they were used: with what defaults or tuning chose."""
        used = copy(self.settings)  # `replace` would refuse both beside --tune
        vars(used).update(features=model.features, regularization=model.regularization)
        return used

    def fates(self, model: Maxent) -> pd.DataFrame:
        """The species' records once the model is fitted, with its suitability at each used one."""
        suitability = model.predict_values(self.sample(model.missing).presences)
        records = self.records.assign(suitability=np.nan)
        records.loc[self.used, "suitability"] = suitability
        records.loc[self.used[np.isnan(suitability)], "fate"] = Fate.INCOMPLETE.value
        return records.drop(columns="cell", errors="ignore")

    @property
    def layer_facts(self) -> dict[str, LayerFacts]:
        sample = self.measured
        gaps = np.isnan(sample.presences).sum(axis=1)
        return {
            name: {"type": "categorical" if classes else "continuous", "missing_records": count}
            for name, classes, count in zip(sample.names, sample.categorical, gaps, strict=True)
        }

    @property
    def fold_labels(self) -> list[str] | None:
        """The user's own fold for each presence."""
        if (name := self.settings.fold_column) is None:
            return None
        # A column whose name the records already use was read under another.
        labels = self.records.get(f"{name}_in_file", self.records[name])[self.used]
        source = self.records.attrs.get("source", "The records")
        if labels.isna().any():
            row = self.records["row"][labels.index[labels.isna()]].min()
            raise InputError(f"{source}: row {row} has nothing under {name}. Give it a fold.")
        if not 2 <= labels.nunique() <= MAX_FOLDS:
            raise InputError(
                f"{source}: {name} puts the records of {self.species} in {labels.nunique():,} "
                f"folds, and cross-validation takes 2 to {MAX_FOLDS}. Check --fold-column."
            )
        return [to_text(label) or "" for label in labels]

    def _about(self, missing: str) -> About:
        settings = self.settings
        return About(
            self.species,
            folds=FoldPlan(settings.folds, settings.fold_count, self.fold_labels),
            threshold_rule=settings.threshold or About.threshold_rule,
        )

    def _why_so_few(self) -> str:
        return ""
