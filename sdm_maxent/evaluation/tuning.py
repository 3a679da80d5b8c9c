"""Choosing feature classes and regularization, by held-out records or by AICc."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.core.selection import automatic_classes
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.evaluation import scores
from sdm_maxent.evaluation.folds import Folds, folds_for
from sdm_maxent.evaluation.information import aicc_of, information
from sdm_maxent.evaluation.thresholding import threshold
from sdm_maxent.evaluation.trials import Trial, pooled_scores, standard_error, try_fold, try_folds
from sdm_maxent.models.protocols import Model, Refittable, training_sample
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

RULES = ("auc", "omission", "aicc")
# Both run from the simplest model, which wins a tie. Classes come with the records that they need.
FEATURES = {"l": 0, "lq": 5, "lqh": 10, "lqph": 40}
REGULARIZATION = (4.0, 2.0, 1.0, 0.5)
INNER_FOLDS = 3
# By "auc", the defaults give way only to a lead of this much AUC and this many standard errors.
CLEAR_LEAD, CLEAR_ERRORS = 0.01, 2

Candidate = dict[str, Any]


def tune(
    model: Model,
    features: Sequence[str] | None = None,
    regularization: Sequence[float | str] | None = None,
    folds: Folds | None = None,
    by: str = "auc",
) -> Model:
    """The model refitted with the best candidate `by` a rule.

    "auc" keeps the defaults unless held-out AUC is clearly higher without them. "omission" takes
    the lowest held-out omission at the 10th percentile, and then the highest AUC. "aicc" takes
    the lowest AICc.

    `tuning_table` lists the candidates. The winner's score there flatters it, for it was picked for
    that score; `cross_validate` repeats the search within each fold, and so does not.
    """
    if by not in RULES:
        raise unknown_name("tuning rule", by, RULES)
    sample = training_sample(model)
    folds = folds_for(model) if folds is None else folds
    grid, usual = _grid(features, regularization, int(sample.presence.sum()))

    def assess(candidate: Candidate) -> tuple[dict[str, Any], list[np.ndarray]]:
        trials = try_folds(model, sample, folds, **candidate)
        row = candidate | pooled_scores(trials) | information(model.refit(sample, **candidate))
        return row, _ranks(trials)

    rows, ranks = zip(*track(in_order(assess, grid), "Tuning", len(grid)), strict=True)
    winner = _choose(by, rows, ranks, usual)
    tuned = model.refit(sample, **grid[winner])
    table = [row | {"default": n in usual, "chosen": n == winner} for n, row in enumerate(rows)]
    tuned.about_ = replace(tuned.about_, tuning=table, tuned_by=by, threshold=threshold(tuned))
    return tuned


def tuning_table(model: Refittable) -> pd.DataFrame:
    """A row for each candidate that a tuned model was chosen from."""
    return pd.DataFrame(model.about_.tuning)


def try_tuned_fold(model: Model, folds: Folds, fold: int) -> Trial[Model] | None:
    """The trial of the candidate that wins when the fold has no part in the choice."""
    sample, train, table = training_sample(model), folds.train(fold), model.about_.tuning or []
    rest, inner, by = sample.take(train), folds.within(train, INNER_FOLDS), model.about_.tuned_by
    grid = [{name: row[name] for name in ("features", "regularization")} for row in table]

    def assess(candidate: Candidate) -> tuple[dict[str, Any], list[np.ndarray]]:
        if by == "aicc":
            trial = try_fold(model, sample, folds, fold, **candidate)
            return {"aicc": aicc_of(trial.model) if trial else np.nan, "auc": np.nan}, []
        trials = try_folds(model, rest, inner, **candidate)
        return pooled_scores(trials), _ranks(trials)

    rows, ranks = zip(*map(assess, grid), strict=True)
    usual = [n for n, row in enumerate(table) if row.get("default", True)]
    return try_fold(model, sample, folds, fold, **grid[_choose(by, rows, ranks, usual)])


def _grid(
    features: Sequence[str] | None, regularization: Sequence[float | str] | None, records: int
) -> tuple[list[Candidate], list[int]]:
    """The candidates, and which of them are as near the defaults as the lists allow."""
    automatic = automatic_classes(records)

    def is_automatic(letters: str) -> bool:
        return letters.lower() == "auto" or set(letters.lower()) == automatic

    earned = [letters for letters, least in FEATURES.items() if records >= least]
    classes = dict.fromkeys(features or ["auto" if is_automatic(each) else each for each in earned])
    betas = dict.fromkeys(map(_multiplier, regularization or REGULARIZATION))
    pairs = [*product(classes, betas)]
    usual = [*product([*filter(is_automatic, classes)] or classes, betas.keys() & {1} or betas)]
    grid = [{"features": letters, "regularization": beta} for letters, beta in pairs]
    return grid, [n for n, pair in enumerate(pairs) if pair in usual]


def _multiplier(text: float | str) -> float:
    try:
        if 0 < float(text) < np.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"Each regularization to try must be a number above 0, not {text!r}.")


def _ranks(trials: Sequence[Trial[Any]]) -> list[np.ndarray]:
    return [trial.ranks(trial.scored()) for trial in trials]


def _choose(
    by: str, rows: Sequence[dict[str, Any]], ranks: Sequence[list[np.ndarray]], usual: list[int]
) -> int:
    """The winner's number. Where no score can be had, the defaults stay."""

    def lowest(among: Sequence[int], *columns: str) -> int:
        def key(n: int) -> list[float]:
            signed = [-rows[n][name] if name == "auc" else rows[n][name] for name in columns]
            return [*np.nan_to_num(np.round(signed, 9), nan=np.inf), n not in usual]

        return min(among, key=key)

    every = range(len(rows))
    if by == "aicc":
        return lowest(every, "aicc")
    if by == "omission":
        return lowest(every, "omission_10_percentile", "auc")
    default = lowest(usual, "auc")
    ahead = [n for n in every if _clearly_ahead(ranks[n], ranks[default])]
    return lowest(ahead, "auc") if ahead else default


def _clearly_ahead(ranks: list[np.ndarray], others: list[np.ndarray]) -> bool:
    """From the ranks that two candidates give the same held-out records, fold by fold."""
    if not ranks or len(ranks) != len(others):
        return False
    leads = [own - other for own, other in zip(ranks, others, strict=True)]
    lead = scores.known_mean(np.concatenate(leads))
    return lead > CLEAR_LEAD and lead > CLEAR_ERRORS * standard_error(leads)
