"""Choosing feature classes and regularization by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.evaluation.folds import Folds, folds_for
from sdm_maxent.evaluation.information import information
from sdm_maxent.evaluation.thresholding import threshold, training_sample
from sdm_maxent.evaluation.trials import Trial, held_out_auc, pooled_scores, try_fold, try_folds
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.progress import track

# Both run from the simplest model, which wins a tie. Classes come with the records that they need.
FEATURES = {"l": 0, "lq": 5, "lqh": 10, "lqph": 40}
REGULARIZATION = (4.0, 2.0, 1.0, 0.5)
INNER_FOLDS = 3

Candidate = dict[str, Any]


def tune(
    model: Maxent,
    features: Sequence[str] | None = None,
    regularization: Sequence[float] | None = None,
    folds: Folds | None = None,
) -> Maxent:
    """The model refitted with the candidate whose held-out AUC is highest.

    `tuning_table` lists the candidates. The winner's score there flatters it, for it was picked for
    that score; `cross_validate` repeats the search within each fold, and so does not.
    """
    sample = training_sample(model)
    folds = folds_for(model) if folds is None else folds
    earned = [letters for letters, least in FEATURES.items() if sample.presence.sum() >= least]
    pairs = product(features or earned, regularization or REGULARIZATION)
    candidates = [{"features": letters, "regularization": float(beta)} for letters, beta in pairs]
    rows, aucs = [], []
    for candidate in track(candidates, "Tuning", len(candidates)):
        scores = pooled_scores(try_folds(model, sample, folds, **candidate))
        aucs.append(scores["auc"])
        rows.append(candidate | scores | information(model, **candidate))
    winner = _best(candidates, aucs)
    tuned = model.refit(sample, **winner)
    table = [row | {"chosen": each is winner} for row, each in zip(rows, candidates, strict=True)]
    tuned.about_ = replace(tuned.about_, tuning=table, threshold=threshold(tuned))
    return tuned


def tuning_table(model: Maxent) -> pd.DataFrame:
    """A row for each candidate that a tuned model was chosen from."""
    return pd.DataFrame(model.about_.tuning)


def try_tuned_fold(model: Maxent, folds: Folds, fold: int) -> Trial | None:
    """The trial of the candidate that wins when the fold has no part in the choice."""
    sample, train = training_sample(model), folds.train(fold)
    rest, inner = sample.take(train), folds.within(train, INNER_FOLDS)
    candidates = [
        {name: row[name] for name in ("features", "regularization")}
        for row in model.about_.tuning or ()
    ]
    aucs = [held_out_auc(try_folds(model, rest, inner, **each)) for each in candidates]
    return try_fold(model, sample, folds, fold, **_best(candidates, aucs))


def _best(candidates: list[Candidate], aucs: list[float]) -> Candidate:
    if np.isnan(aucs).all():  # nothing can be held out: the simplest classes, penalised as usual
        return min(candidates, key=lambda each: abs(each["regularization"] - 1))
    return candidates[int(np.nanargmax(np.round(aucs, 9)))]
