"""One fold's trial: a model fitted without the fold, and what it makes of the fold's points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation import scores
from sdm_maxent.evaluation.folds import Folds
from sdm_maxent.evaluation.thresholding import threshold
from sdm_maxent.models.protocols import Model
from sdm_maxent.models.sample import Sample

FEWEST_FOR_BOYCE = 10  # records


@dataclass(frozen=True, eq=False)
class Trial(Generic[Model]):
    """Arrays have an entry for each point of the whole sample."""

    name: str
    model: Model
    sample: Sample
    trained: np.ndarray
    tested: np.ndarray

    @cached_property
    def log_score(self) -> np.ndarray:
        return self.model.log_score(self.sample.values)

    @cached_property
    def cloglog(self) -> np.ndarray:
        return self.model.scale_.transform(self.log_score)

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """Set on the training points alone."""
        rules = self.model.thresholds_
        return {
            "omission": threshold(self.model),
            "omission_min_presence": rules["min-presence"],
            "omission_10_percentile": rules["10-percentile"],
        }

    def split(self, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of the points that have a score: values at records and background, and its weights."""
        points, sample = points & ~np.isnan(self.log_score), self.sample
        cells = points & ~sample.presence
        return values[points & sample.presence], values[cells], (sample.area * sample.effort)[cells]

    def ranks(self, points: np.ndarray) -> np.ndarray:
        return scores.ranks(*self.split(self.log_score, points))

    def scored(self, among: np.ndarray | None = None) -> np.ndarray:
        """The held-out records and all the background, as in ENMeval, of one kind of cell.

        A block's own background may be suitable throughout, and would make a true map look poor.
        """
        points = self.tested | ~self.sample.presence
        return points if among is None else points & among


def try_fold(
    model: Model, sample: Sample, folds: Folds, fold: int, **changes: Any
) -> Trial[Model] | None:
    """None if what the fold leaves is too little to fit on."""
    train = folds.train(fold)
    try:
        fitted = model.refit(sample.take(train), **changes)
    except InputError:
        return None
    return Trial(folds.names[fold], fitted, sample, train, folds.test(fold))


def try_folds(model: Model, sample: Sample, folds: Folds, **changes: Any) -> list[Trial[Model]]:
    trials = (try_fold(model, sample, folds, fold, **changes) for fold in range(len(folds)))
    return [trial for trial in trials if trial]


def held_out_auc(trials: Sequence[Trial[Any]]) -> float:
    return scores.known_mean(_joined([trial.ranks(trial.scored()) for trial in trials]))


def pooled_scores(
    trials: Sequence[Trial[Any]], among: np.ndarray | None = None
) -> dict[str, float]:
    """Means over the held-out records, each scored by its own fold's model."""
    folds = [(trial, trial.scored(among)) for trial in trials]
    ranks = [trial.ranks(points) for trial, points in folds]
    records = int(np.isfinite(_joined(ranks)).sum())
    result = {"records": records, "auc": scores.known_mean(_joined(ranks))}
    result["auc_se"] = standard_error(ranks)
    result["boyce"] = result["boyce_levels"] = np.nan
    if records >= FEWEST_FOR_BOYCE:
        found, cells, weights = pooled_predictions(trials, among)
        result["boyce"] = scores.boyce(found, cells, weights)
        result["boyce_levels"] = scores.boyce_levels(found, cells)

    columns: dict[str, list[np.ndarray]] = {name: [] for name in _MEANS}
    for trial, points in folds:
        columns["gain"].append(scores.gains(*trial.split(trial.log_score, points)))
        for name, value in trial.thresholds.items():
            columns[name].append(trial.split(trial.cloglog, points)[0] < value)
        columns["auc_within_fold"].append(trial.ranks(points & trial.tested))
    return result | {name: scores.known_mean(_joined(parts)) for name, parts in columns.items()}


_MEANS = (
    *("gain", "omission", "omission_min_presence", "omission_10_percentile"),
    "auc_within_fold",
)


def pooled_predictions(
    trials: Sequence[Trial[Any]], among: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """Held-out cloglog at records and background, each fold's weighted by its count of records."""
    parts = [trial.split(trial.cloglog, trial.scored(among)) for trial in trials]
    parts = [(found, cells, w * len(found) / w.sum()) for found, cells, w in parts if len(w)]
    return tuple(_joined([part[column] for part in parts if len(part[0])]) for column in range(3))


def standard_error(ranks: list[np.ndarray]) -> float:
    """The larger of that between records and that between folds, since neighbours are alike."""
    ranks = [known for each in ranks if len(known := each[np.isfinite(each)])]
    every = _joined(ranks)
    if len(every) < 2:
        return np.nan
    variance = every.var(ddof=1) / len(every)
    if (folds := len(ranks)) > 1:
        pulls = np.array([(each - every.mean()).sum() for each in ranks]) / len(every)
        variance = max(variance, pulls @ pulls * folds / (folds - 1))
    return float(np.sqrt(variance))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0), *parts])
