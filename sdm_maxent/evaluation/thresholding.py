"""A model's threshold by each of Maxent's rules."""

from typing import TYPE_CHECKING

import numpy as np

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.evaluation.scores import omission
from sdm_maxent.models.protocols import Refittable, Scorer, training_sample

if TYPE_CHECKING:
    import pandas as pd

RULES = {  # with the names that Maxent gives them
    "max-sss": "Maximum training sensitivity plus specificity",
    "equal-ss": "Equal training sensitivity and specificity",
    "min-presence": "Minimum training presence",
    "10-percentile": "10 percentile training presence",
    "cumulative-1": "Fixed cumulative value 1",
    "cumulative-5": "Fixed cumulative value 5",
    "cumulative-10": "Fixed cumulative value 10",
    "balance": "Balance training omission, predicted area and threshold value",
    "entropy": "Equate entropy of thresholded and original distributions",
}


def threshold(model: Scorer, rule: str | float | None = None) -> float:
    """The cloglog threshold by a rule, by default the one that the model was fitted with."""
    rule = model.about_.threshold_rule if rule is None else rule
    if not isinstance(rule, str):
        return float(rule)
    if rule not in RULES:
        raise unknown_name("threshold rule", rule, RULES)
    if rule not in model.thresholds_:
        raise InputError(
            f"The rule {rule} needs the training table, and a .lambdas file has none. Give the "
            "threshold as a number."
        )
    return model.thresholds_[rule]


def thresholds(model: Refittable) -> "pd.DataFrame":
    """Each rule's threshold, with the shares of records left out and of background taken in."""
    import pandas as pd

    sample = training_sample(model).informed
    cloglog, area = model.predict_values(training_sample(model).values), sample.pooled(sample.area)
    presence, background = cloglog[sample.presence], cloglog[sample.pool]
    return pd.DataFrame(
        {
            "rule": rule,
            "name": RULES[rule],
            "threshold": value,
            "training_omission": omission(presence, value),
            "background_share": area @ (background >= value) / (area @ ~np.isnan(background)),
        }
        for rule, value in model.thresholds_.items()
    )
