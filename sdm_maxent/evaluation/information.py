"""Scores on the training data: AUC, gain and AICc."""

from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.evaluation import scores
from sdm_maxent.models.protocols import Refittable, training_sample


def fit_statistics(model: Refittable) -> pd.Series:
    """AUC, gain and AICc at the records that the model was fitted on."""
    presence, background, weights = _log_scores(model)
    fitted = {
        "training_auc": scores.auc(presence, background, weights),
        "training_gain": scores.gain(presence, background, weights),
    }
    return pd.Series(fitted | information(model))


def information(model: Refittable) -> dict[str, float]:
    """The model's AICc and parameters; and those of one plain fit, as other tools would count.

    The likelihood is normalised over the background, so compare only models that share one.
    """
    plain: dict[str, Any] = {"averaging": False}
    if model.get_params()["missing"] == "aware":
        plain |= {"missing": "aware-single"}
    single = model.refit(training_sample(model), **plain)
    return {
        "aicc": aicc_of(model),
        "parameters": _parameters(model),
        "single_model_aicc": aicc_of(single),
        "single_model_parameters": round(_parameters(single)),
    }


def aicc_of(model: Refittable) -> float:
    presence, background, weights = _log_scores(model)
    known, sample = ~np.isnan(presence), training_sample(model)
    own = (sample.area * sample.effort)[sample.presence] / weights[~np.isnan(background)].sum()
    likelihood = (scores.gains(presence, background, weights) + np.log(own))[known].sum()
    return scores.aicc(float(likelihood), _parameters(model), int(known.sum()))


def _parameters(model: Refittable) -> float:
    complete = model.method_.complete
    return complete.parameters or float(np.count_nonzero(complete.coefficients))


def _log_scores(model: Refittable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At the records and at the points that p is over, with the weights of those."""
    sample = training_sample(model)
    informed, log_score = sample.informed, model.log_score(sample.values)
    weights = informed.pooled(sample.area * sample.effort)
    return log_score[sample.presence], log_score[informed.pool], weights
