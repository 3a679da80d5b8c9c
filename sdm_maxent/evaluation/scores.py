"""Scores of predictions, a model's thresholds, and its scores on the training data.

`weights` are the background's: cell area times sampling effort, which is how records would fall if
the species had no preference. NaN predictions are left out, and a score that cannot be computed is
NaN.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sdm_maxent.core.outputs import cumulative_shares
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.models.protocols import Refittable, Scorer, training_sample

if TYPE_CHECKING:
    import pandas as pd

BOYCE_WINDOWS, BOYCE_WIDTH = 101, 0.1  # the width as a share of the predictions' range
SEVERAL = 5  # presences


def ranks(
    presence: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """For each presence, the share of the background that scores lower. Ties count half."""
    presence = np.asarray(presence, float)
    ascending, shares = cumulative_shares(background, weights)
    if not len(ascending):
        return np.full(len(presence), np.nan)
    below, up_to = (shares[ascending.searchsorted(presence, side)] for side in ("left", "right"))
    return np.where(np.isnan(presence), np.nan, (below + up_to) / 2)


def auc(presence: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The chance that a presence scores higher than a background point."""
    return known_mean(ranks(presence, background, weights))


def boyce(presence: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The continuous Boyce index (Hirzel et al. 2006), from -1 to 1.

    It is the rank correlation of `boyce_curve`. As in ecospat, a run of equal ratios counts once.
    """
    _, ratios = boyce_curve(presence, background, weights)
    ratios = ratios[~np.isclose(ratios, np.append(ratios[1:], np.nan), rtol=1e-9, atol=0)]
    if len(ratios) < 3:
        return np.nan
    return correlation(ranks(ratios, ratios), np.arange(len(ratios)))


def boyce_curve(
    presence: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The middles of moving windows, and each one's share of presences over that of background.

    Windows are closed, and the last ends at the highest prediction.
    """
    both = cumulative_shares(presence), cumulative_shares(background, weights)
    if not all(len(ascending) for ascending, _ in both):
        return np.empty(0), np.empty(0)
    low, high = min(each[0] for each, _ in both), max(each[-1] for each, _ in both)
    width = (high - low) * BOYCE_WIDTH
    starts = np.linspace(low, high - width, BOYCE_WINDOWS)
    ends = np.linspace(low + width, high, BOYCE_WINDOWS)
    found, expected = (
        shares[ascending.searchsorted(ends, "right")] - shares[ascending.searchsorted(starts)]
        for ascending, shares in both
    )
    held = expected > 0
    return (starts + width / 2)[held], found[held] / expected[held]


def boyce_levels(presence: ArrayLike, background: ArrayLike) -> float:
    """How many separate Boyce windows hold several presences, or would if they were spread evenly.

    With a handful, as on a map of a few classes, the index only ranks the noise within each.
    """
    presence, both = np.asarray(presence, float), np.append(presence, background)
    counts, _ = np.histogram(presence, round(1 / BOYCE_WIDTH), (np.nanmin(both), np.nanmax(both)))
    return float(max(counts.sum() ** 2 / (counts @ counts), (counts >= SEVERAL).sum()))


def omission(presence: ArrayLike, threshold: float) -> float:
    """The share of presences that score below the threshold."""
    presence = np.asarray(presence, float)
    return known_mean(np.where(np.isnan(presence + threshold), np.nan, presence < threshold))


def gains(
    presence: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """From log scores, the log of each presence's density over that of a flat map."""
    ascending, shares = cumulative_shares(background, weights)
    if not len(ascending):
        return np.full(np.shape(presence), np.nan)
    with np.errstate(divide="ignore"):  # a weight may be lost in rounding
        level = np.logaddexp.reduce(ascending + np.log(np.diff(shares)))
    return np.asarray(presence, float) - level


def gain(presence: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Maxent's unregularized gain, from log scores. A flat map has 0."""
    return known_mean(gains(presence, background, weights))


def aicc(log_likelihood: float, parameters: float, records: int) -> float:
    """Akaike's criterion for small samples (Warren and Seifert 2011)."""
    k, spare = parameters, records - parameters - 1
    return 2 * k - 2 * log_likelihood + 2 * k * (k + 1) / spare if spare > 0 else np.nan


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, or NaN if either side is constant."""
    if len(first) < 2 or not (np.ptp(first) and np.ptp(second)):
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])


def known_mean(values: np.ndarray) -> float:
    """`np.nanmean`, without its warning when nothing is known."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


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


def fit_statistics(model: Refittable) -> pd.Series:
    """AUC, gain and AICc at the records that the model was fitted on."""
    presence, background, weights = _log_scores(model)
    fitted = {
        "training_auc": auc(presence, background, weights),
        "training_gain": gain(presence, background, weights),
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
    likelihood = (gains(presence, background, weights) + np.log(own))[known].sum()
    return aicc(float(likelihood), _parameters(model), int(known.sum()))


def _parameters(model: Refittable) -> float:
    complete = model.method_.complete
    return complete.parameters or float(np.count_nonzero(complete.coefficients))


def _log_scores(model: Refittable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At the records and at the points that p is over, with the weights of those."""
    sample = training_sample(model)
    informed, log_score = sample.informed, model.log_score(sample.values)
    weights = informed.pooled(sample.area * sample.effort)
    return log_score[sample.presence], log_score[informed.pool], weights
