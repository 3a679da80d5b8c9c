"""Maxent's rules for the suitability from which a cell counts as suitable."""

from typing import TYPE_CHECKING

import numpy as np

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.evaluation.scores import cumulative_shares, omission
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.sample import Sample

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


def training_sample(model: Maxent) -> Sample:
    if getattr(model, "sample_", None) is None:
        raise InputError("This needs a fitted model that has its training table.")
    assert model.sample_ is not None
    return model.sample_


def apply_rules(
    presence: np.ndarray,
    background: np.ndarray,
    raw: np.ndarray,
    area: np.ndarray,
    effort: np.ndarray,
) -> dict[str, float]:
    """Each rule's threshold, from known predictions. The last three arrays are the background's."""
    candidates = np.unique(np.concatenate([presence, background]))

    def below(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        ascending, shares = cumulative_shares(values, weights)
        return shares[ascending.searchsorted(candidates)]

    def first(reached: np.ndarray) -> int:
        return int(reached.argmax()) if reached.any() else -1

    # Omission is of records, which follow effort; so the area that it is traded against does too.
    omitted, searched = below(presence), 1 - below(background, area * effort)
    mass = raw * area / (raw @ area)
    cumulative = 100 * np.append(below(background, mass)[1:], 1)
    held = mass > 0
    spread = np.exp(-mass[held] @ np.log(mass[held] * area.sum() / area[held]))
    ascending = np.sort(presence)
    chosen = {
        "max-sss": (omitted + searched).argmin(),
        "equal-ss": np.abs(omitted - searched).argmin(),
        "min-presence": candidates.searchsorted(ascending[0]),
        "10-percentile": candidates.searchsorted(ascending[len(ascending) // 10]),
        **{f"cumulative-{value}": first(cumulative >= value) for value in (1, 5, 10)},
        "balance": (6 * omitted + 0.04 * cumulative + 1.6 * searched).argmin(),
        "entropy": first(1 - below(background, area) < spread),
    }
    return {rule: float(candidates[at]) for rule, at in chosen.items()}


def rule_values(model: Maxent) -> dict[str, float]:
    """Each rule's threshold on the cloglog scale."""
    presence, scores, area, effort = _predictions(model)
    background, raw = (model.scale_.transform(scores, output) for output in ("cloglog", "raw"))
    values = apply_rules(presence, background, raw, area, effort)
    return {rule: _round_down(value) for rule, value in values.items()}


def threshold(model: Maxent, rule: str | float | None = None) -> float:
    """The cloglog threshold by a rule, by default the one that the model was fitted with."""
    rule = model.about_.threshold_rule if rule is None else rule
    if not isinstance(rule, str):
        return float(rule)
    if rule not in RULES:
        raise unknown_name("threshold rule", rule, RULES)
    return rule_values(model)[rule]


def thresholds(model: Maxent) -> "pd.DataFrame":
    """Each rule's threshold, with the shares of records left out and of background taken in."""
    import pandas as pd

    presence, scores, area, _ = _predictions(model)
    background = model.scale_.transform(scores)
    return pd.DataFrame(
        {
            "rule": rule,
            "name": RULES[rule],
            "threshold": value,
            "training_omission": omission(presence, value),
            "background_share": np.average(background >= value, weights=area),
        }
        for rule, value in rule_values(model).items()
    )


def _predictions(model: Maxent) -> tuple[np.ndarray, ...]:
    """The records' cloglog; and the log score, area and effort of the points that p is over."""
    sample = training_sample(model)
    informed, presence = sample.informed, model.predict_values(sample.presences)
    area, effort = informed.pooled(sample.area), sample.effort[informed.pool]
    if len(model.scale_.scores) < len(area):  # the method leaves holes, which the scale omits
        known = ~np.isnan(model.log_score(sample.values[:, informed.pool]))
        area, effort = area[known], effort[known]
    return presence[~np.isnan(presence)], model.scale_.scores, area, effort


def _round_down(value: float) -> float:
    """To a float32, as maps are: the record that sets a threshold must pass it there too."""
    single = np.float32(value)
    return float(single if float(single) <= value else np.nextafter(single, np.float32(0)))
