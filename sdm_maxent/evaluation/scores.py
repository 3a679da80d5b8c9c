"""Scores of predictions at presences against predictions at background points.

`weights` are the background's: cell area times sampling effort, which is how records would fall if
the species had no preference. NaN predictions are left out, and a score that cannot be computed is
NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

from sdm_maxent.core.outputs import cumulative_shares

BOYCE_WINDOWS, BOYCE_WIDTH = 101, 0.1  # the width as a share of the predictions' range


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
    """Over how many separate Boyce windows the presences are spread, as if evenly.

    With a handful, as on a map of a few classes, the index only ranks the noise within each.
    """
    presence, both = np.asarray(presence, float), np.append(presence, background)
    counts, _ = np.histogram(presence, round(1 / BOYCE_WIDTH), (np.nanmin(both), np.nanmax(both)))
    return float(counts.sum() ** 2 / (counts @ counts))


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
