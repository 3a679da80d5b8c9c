"""What drives a model: permutation importance, response curves and the jackknife."""

from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import folds_for
from sdm_maxent.evaluation.scores import auc
from sdm_maxent.evaluation.validation import held_out_auc, try_folds
from sdm_maxent.models.protocols import Refittable, training_sample
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

SHUFFLED_VALUES, SHUFFLED_POINTS = 150_000, (1000, 6000)
CURVE_POINTS = 101


def permutation_importance(model: Refittable) -> pd.DataFrame:
    """For each layer, how far training AUC falls when it is shuffled, and that as a percentage.

    Each point that has the layer takes a random background point's value. Gaps stay gaps.
    """
    whole, rng = training_sample(model), np.random.default_rng(model.seed)
    # Work grows with layers times points, so many layers get fewer points.
    most = int(np.clip(SHUFFLED_VALUES / len(whole.names), *SHUFFLED_POINTS))
    # Few records are repeated, so that each meets many values and chance has little say.
    records = rng.permutation(np.flatnonzero(whole.presence))[: most // 4]
    records = np.tile(records, most // 4 // len(records))
    background = rng.permutation(np.flatnonzero(~whole.presence))[: most * 3 // 4]
    sample = whole.take(np.append(records, background))
    weights = (sample.area * sample.effort)[len(records) :]

    def auc_with(values: np.ndarray) -> float:
        found, cells = np.split(model.log_score(values), [len(records)])
        return auc(found, cells, weights)

    def shuffled(layer: int) -> float:
        values, row = sample.values.copy(), whole.values[layer]
        known, donors = ~np.isnan(values[layer]), np.flatnonzero(~np.isnan(row) & ~whole.presence)
        if len(donors):
            chances = (whole.area * whole.effort)[donors]
            draws = np.random.default_rng([model.seed, layer])
            values[layer, known] = draws.choice(row[donors], known.sum(), p=chances / chances.sum())
        return auc_with(values)

    layers = range(len(whole.names))
    drops = auc_with(sample.values) - np.array([*in_order(shuffled, layers)])
    lost, gaps = np.maximum(drops, 0), np.isnan(whole.values)
    table = {
        "layer": whole.names,
        "importance": 100 * lost / (lost.sum() or 1),
        "auc_drop": drops,
        "missing_in_background": gaps[:, ~whole.presence].mean(axis=1),
        "missing_at_records": gaps[:, whole.presence].mean(axis=1),
    }
    ordered = pd.DataFrame(table).sort_values("importance", ascending=False, kind="stable")
    return ordered.reset_index(drop=True)


def response_curves(model: Refittable) -> pd.DataFrame:
    """Suitability over each layer's training range, the others at the records' average."""
    sample = training_sample(model)
    typical, steps = np.full(len(sample.names), np.nan), {}
    for layer in np.flatnonzero(sample.in_background):
        row = sample.values[layer]
        known = ~np.isnan(row)
        held = row[known & sample.presence] if (known & sample.presence).any() else row[known]
        if sample.categorical[layer]:
            codes, counts = np.unique(held, return_counts=True)
            typical[layer], steps[layer] = codes[counts.argmax()], np.unique(row[known])
        else:
            typical[layer] = held.mean()
            steps[layer] = np.linspace(row[known].min(), row[known].max(), CURVE_POINTS)
    layers = np.repeat([*steps], [len(each) for each in steps.values()])
    x, values = np.concatenate([*steps.values()]), np.repeat(typical[:, None], len(layers), axis=1)
    values[layers, np.arange(len(layers))] = x
    names = np.array(sample.names, object)[layers]
    return pd.DataFrame({"layer": names, "value": x, "suitability": model.predict_values(values)})


def jackknife(model: Refittable, folds: Any = None, **how: Any) -> pd.DataFrame:
    """For each layer: regularized training gain and held-out AUC without it, and with it alone."""
    sample, folds = training_sample(model), folds_for(model, folds, **how)
    layers = np.arange(len(sample.names))

    def row(layer: int) -> dict[str, Any]:
        found: dict[str, Any] = {"layer": sample.names[layer]}
        for name, kept in (("without", layers != layer), ("alone", layers == layer)):
            part = sample.select(kept)
            try:
                found[f"gain_{name}"] = model.refit(part).method_.complete.gain
            except InputError:  # no layer is left, or none that the background has
                found[f"gain_{name}"] = np.nan
            found[f"auc_{name}"] = held_out_auc(try_folds(model, part, folds))
        return found

    return pd.DataFrame(track(in_order(row, layers.tolist()), "Jackknife", len(layers)))
