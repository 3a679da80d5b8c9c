"""The widths beta, from the tables of Maxent 3.4.4 (Phillips and Dudik 2008)."""

import numpy as np

from sdm_maxent.core.features import Features, Kind
from sdm_maxent.core.selection import records_needed

# Records, and the factor r at each.
LINEAR = (10, 30, 100), (1.0, 0.2, 0.05)
WITH_QUADRATIC = (0, 10, 17, 30, 100), (1.3, 0.8, 0.5, 0.25, 0.05)
WITH_PRODUCT = (0, 10, 17, 30, 100), (2.6, 1.6, 0.9, 0.55, 0.05)
CLASS = (0, 10, 17), (0.65, 0.5, 0.25)
THRESHOLD = (0, 100), (2.0, 1.0)
HINGE = 0.5
FLOOR = 0.001


def default_beta(
    features: Features,
    n: np.ndarray,
    m: np.ndarray,
    deviation: np.ndarray,
    classes: str,
    multiplier: float,
) -> np.ndarray:
    """Each feature's beta, from the count, mean and deviation of the presences that have it.

    As in Maxent, the table goes by the `classes` that so many records earn, used or not.
    """
    kind, needed, r = features.kind, records_needed(classes), np.interp(n, *LINEAR)
    for which, table in (
        (n.round() >= needed["q"], WITH_QUADRATIC),
        (n.round() >= needed["p"], WITH_PRODUCT),
        (kind == Kind.CLASS, CLASS),
        (kind == Kind.THRESHOLD, THRESHOLD),
    ):
        r[which] = np.interp(n[which], *table)
    hinge = kind == Kind.HINGE
    r[hinge] = HINGE
    deviation = np.maximum(np.minimum(deviation, 0.5), hinge / np.sqrt(n))
    beta = multiplier * np.maximum(r * deviation / np.sqrt(n), FLOOR)
    return np.where((kind == Kind.CLASS) & (m > 1 - 1e-9), 0.5 / n, beta)


def gap_beta(n: np.ndarray, m: np.ndarray, multiplier: float) -> np.ndarray:
    """Wide enough that a gap is raised or lowered only when the records clearly say so."""
    return multiplier * np.maximum(1.5 * np.sqrt(np.abs(m * (1 - m)) / n), 3 / n)
