"""Scores on the training data: AUC, gain and AICc."""

from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.evaluation import scores
from sdm_maxent.evaluation.thresholding import training_sample
from sdm_maxent.models.maxent import Maxent


def fit_statistics(model: Maxent) -> pd.Series:
    """AUC and gain at the records that the model was fitted on, and the single model's AICc."""
    presence, background, weights = _log_scores(model)
    fitted = {
        "training_auc": scores.auc(presence, background, weights),
        "training_gain": scores.gain(presence, background, weights),
    }
    return pd.Series(fitted | information(model))


def information(model: Maxent, **changes: Any) -> dict[str, float]:
    """The AICc and non-zero coefficients of the single model: an average has no such count.

    The likelihood is normalised over the background, so compare only models that share one.
    """
    if model.missing == "aware":
        changes["missing"] = "aware-single"
    single = model.refit(training_sample(model), **changes) if changes else model
    presence, background, weights = _log_scores(single)
    known, sample = ~np.isnan(presence), training_sample(single)
    own = (sample.area * sample.effort)[sample.presence] / weights[~np.isnan(background)].sum()
    likelihood = (scores.gains(presence, background, weights) + np.log(own))[known].sum()
    parameters = len(single.coefficients_)
    return {
        "single_model_aicc": scores.aicc(float(likelihood), parameters, int(known.sum())),
        "single_model_parameters": parameters,
    }


def _log_scores(model: Maxent) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At the records and at the points that p is over, with the weights of those."""
    sample = training_sample(model)
    informed, log_score = sample.informed, model.log_score(sample.values)
    weights = informed.pooled(sample.area * sample.effort)
    return log_score[sample.presence], log_score[informed.pool], weights
