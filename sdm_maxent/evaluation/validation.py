"""How well a model predicts what it was not fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation import scores
from sdm_maxent.evaluation.folds import FEWEST_BACKGROUND, Folds, folds_for
from sdm_maxent.evaluation.thresholding import threshold
from sdm_maxent.evaluation.trials import Trial, held_out_auc, pooled_scores, try_fold, try_folds
from sdm_maxent.evaluation.tuning import try_tuned_fold
from sdm_maxent.models.protocols import Model, Refittable, Scorer, training_sample
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

FEWEST_APART = 10  # records that complete cells and gappy cells each need to be scored apart


def cross_validate(model: Refittable, folds: Any = None, **how: Any) -> pd.DataFrame:
    """Held-out scores: of "all" records, of complete and gappy cells apart, and of each fold.

    `folds` and `how` are those of `folds_for`. A tuned model is tuned afresh within each fold.
    """
    trials = hold_out(model, folds_for(model, folds, **how))
    return score_table(trials, np.isnan(training_sample(model).values).any(axis=0))


def hold_out(model: Model, folds: Folds) -> list[Trial[Model]]:
    """The trial of each fold that leaves enough to fit on."""
    if model.about_.tuning:
        attempt = partial(try_tuned_fold, model, folds)
    else:
        attempt = partial(try_fold, model, training_sample(model), folds)
    trials = track(in_order(attempt, range(len(folds))), "Cross-validating", len(folds))
    return [trial for trial in trials if trial]


def score_table(trials: Sequence[Trial[Any]], gappy: np.ndarray) -> pd.DataFrame:
    rows = {"all": pooled_scores(trials)}
    if trials and gappy.any():
        background = ~trials[0].sample.presence
        for name, among in (("complete cells", ~gappy), ("gappy cells", gappy)):
            if (among & background).sum() >= FEWEST_BACKGROUND:
                row = pooled_scores(trials, among)
                rows |= {name: row} if row["records"] >= FEWEST_APART else {}
    rows |= {f"fold {trial.name}": pooled_scores([trial]) for trial in trials}
    return pd.DataFrame({"held_out": name} | row for name, row in rows.items())


def bootstrap(model: Refittable, replicates: int = 20) -> pd.DataFrame:
    """For each resample of the records: its threshold, and scores at the records that it lacks."""
    return bootstrap_table(resample(model, replicates))


def resample(model: Model, replicates: int) -> list[Trial[Model]]:
    """Trials of models fitted on records drawn with replacement."""
    sample = training_sample(model)
    records, background = np.flatnonzero(sample.presence), np.flatnonzero(~sample.presence)

    def replicate(number: int) -> Trial[Model] | None:
        drawn = np.random.default_rng([model.seed, number]).choice(records, len(records))
        points = np.concatenate([background, drawn])
        trained = np.bincount(points, minlength=len(sample.presence)) > 0
        try:
            fitted = model.refit(sample.take(points))
        except InputError:  # listwise, with too few complete records among those drawn
            return None
        return Trial(str(number + 1), fitted, sample, trained, ~trained | ~sample.presence)

    trials = track(in_order(replicate, range(replicates)), "Bootstrapping", replicates)
    return [trial for trial in trials if trial]


def bootstrap_table(trials: Sequence[Trial[Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"replicate": int(trial.name), "threshold": trial.thresholds["omission"]}
        | pooled_scores([trial])
        for trial in trials
    )


def null_models(
    model: Refittable, replicates: int = 99, folds: Any = None, **how: Any
) -> np.ndarray:
    """The cross-validated AUC of models of as many records, drawn at random from the background.

    This is Raes and ter Steege's (2007) test, on held-out records. Draws follow area and effort.
    """
    folds = folds_for(model, folds, **how)
    sample = replace(training_sample(model), coordinates=folds.coordinates)
    background = np.flatnonzero(~sample.presence)
    scored = ~np.isnan(model.log_score(sample.values))
    chances = (sample.area * sample.effort * scored)[background]
    chances /= chances.sum()
    records = int((sample.presence & scored).sum())
    # Without replacement, as there is one record a cell, unless that would flatten the chances.
    crowded = records * chances.max() > 1

    def null(number: int) -> float:
        rng = np.random.default_rng([model.seed, number])
        points = np.append(background, rng.choice(background, records, crowded, chances))
        made_up = replace(sample.take(points), presence=np.arange(len(points)) >= len(background))
        return held_out_auc(try_folds(model, made_up, folds.like(made_up, model.seed)))

    return np.array([*track(in_order(null, range(replicates)), "Null models", replicates)])


def p_value(observed: float, null: np.ndarray) -> float:
    """The share of models, the real one among them, that score at least as high as it does."""
    null = null[~np.isnan(null)]
    if np.isnan(observed) or not len(null):
        return np.nan
    return (1 + int((null >= observed - 1e-12).sum())) / (1 + len(null))


def score_survey(model: Scorer, X: Any, present: Any) -> pd.Series:
    """Scores on independent sites: a table of their layers, and 1 or 0 for each (NaN: unknown)."""
    values, present = model.values_of(X), np.asarray(present, float)
    if present.shape != values.shape[1:] or not np.isin(present[present == present], (0, 1)).all():
        raise InputError("The survey needs a 1 (present) or a 0 (absent) for each row of X.")
    cut = threshold(model) if model.thresholds_ else np.nan
    return pd.Series(survey_scores(model.predict_values(values), present, cut))


def survey_scores(cloglog: np.ndarray, present: np.ndarray, cut: float) -> dict[str, float]:
    found, absent = (cloglog[(present == seen) & ~np.isnan(cloglog)] for seen in (1, 0))
    sensitivity, specificity = 1 - scores.omission(found, cut), scores.omission(absent, cut)
    seen = np.arange(len(found) + len(absent)) < len(found)
    return {
        "presences": len(found),
        "absences": len(absent),
        "auc": scores.auc(found, absent),
        "correlation": scores.correlation(np.append(found, absent), seen.astype(float)),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "tss": sensitivity + specificity - 1,
    }
