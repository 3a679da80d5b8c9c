"""Maxent's output scales, and its rules for a threshold."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sdm_maxent.errors import InputError, unknown_name

OUTPUTS = ("cloglog", "logistic", "raw", "cumulative")
# A threshold counts e times less for so many standard errors of further loss, or for this share of
# the least loss if that is less: a narrow species' whole range is smaller than a standard error.
NEAR_ERRORS, NEAR_SHARE = 0.8, 0.12


@dataclass(frozen=True)
class OutputScale:
    """What the background says about the level of a log score."""

    log_total: float  # raw = exp(score - log_total)
    entropy: float
    size: int  # cells in the background
    scores: np.ndarray  # theirs; a few steps in a shared model, and none in a .lambdas file
    p: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, area: np.ndarray) -> Self:
        """Area counts in the normaliser and the entropy. Sampling effort has no part in either."""
        top = scores.max()
        mass = np.exp(scores - top) * (area / area.mean())
        log_total, p = top + np.log(mass.sum()), mass / mass.sum()
        return cls(float(log_total), float(log_total - (p * scores).sum()), len(p), scores, p)

    @cached_property
    def _cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        if not len(self.scores):
            raise InputError("Cumulative output needs the background, which this model lacks.")
        order = self.scores.argsort()
        return self.scores[order], np.minimum(100 * np.append(0, self.p[order].cumsum()), 100)

    def transform(self, scores: np.ndarray, output: str = "cloglog") -> np.ndarray:
        if output not in OUTPUTS:
            raise unknown_name("output", output, OUTPUTS)
        if output == "cumulative":
            ascending, sums = self._cumulative
            return np.where(np.isnan(scores), np.nan, sums[ascending.searchsorted(scores, "right")])
        log_raw = np.minimum(scores - self.log_total, 0)
        if output == "raw":
            return np.exp(log_raw)
        odds = np.exp(log_raw + self.entropy)
        return odds / (1 + odds) if output == "logistic" else -np.expm1(-odds)


def cumulative_shares(
    values: ArrayLike, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The known values, ascending, and the share of weight in the first 0, 1, 2... of them."""
    values = np.asarray(values, float)
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]
    sums = (np.ones(len(values)) if weights is None else np.asarray(weights, float))[order].cumsum()
    return values[order], np.append(0, sums / sums[-1:])


def apply_rules(
    presence: np.ndarray,
    background: np.ndarray,
    raw: np.ndarray,
    area: np.ndarray,
    effort: np.ndarray,
    smoothed: bool = False,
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
    lowest = partial(_near_lowest, searched, len(presence)) if smoothed else np.argmin
    chosen = {
        "max-sss": lowest(omitted + searched),
        "equal-ss": np.abs(omitted - searched).argmin(),
        "min-presence": candidates.searchsorted(ascending[0]),
        "10-percentile": candidates.searchsorted(ascending[len(ascending) // 10]),
        **{f"cumulative-{value}": first(cumulative >= value) for value in (1, 5, 10)},
        "balance": lowest(6 * omitted + 0.04 * cumulative + 1.6 * searched),
        "entropy": first(1 - below(background, area) < spread),
    }
    return {rule: _round_down(candidates[at]) for rule, at in chosen.items()}


def _near_lowest(share: np.ndarray, records: int, loss: np.ndarray) -> int:
    """The candidate with the mean `share` of those whose loss is within chance of the least.

    The least loss lies just under some record, and the slightest change makes that another one.
    """
    least, of_everywhere = loss.min(), loss[0]
    if not 0 < least < of_everywhere:
        return int(loss.argmin())
    error, level = np.sqrt(least * (of_everywhere - least) / records), np.sqrt(share.clip(0))
    weights = -np.gradient(level) * np.exp(
        (least - loss) / min(NEAR_ERRORS * error, NEAR_SHARE * least)
    )
    if not weights.sum() > 0:
        return int(loss.argmin())
    return int(np.abs(level - weights @ level / weights.sum()).argmin())


def _round_down(value: float) -> float:
    """To a float32, as maps are: the record that sets a threshold must pass it there too."""
    single = np.float32(value)
    return float(single if float(single) <= value else np.nextafter(single, np.float32(0)))
