"""What the gaps go with. Values have one row a layer and one column a cell, NaN in gaps."""

from dataclasses import dataclass

import numpy as np

from sdm_maxent.core.gaussian import RIDGE, Gaussian
from sdm_maxent.core.scoring import find_patterns, group_cells

FEWEST_CELLS = 30  # for a mean or a correlation to be worth reporting


@dataclass(frozen=True)
class LittleTest:
    statistic: float
    degrees_of_freedom: int
    p_value: float  # too small on a map, where neighbouring cells repeat each other
    effect_size: float  # how far a cell's pattern's mean is from the whole's, in deviations


def little_test(
    values: np.ndarray, continuous: np.ndarray, ridge: float = RIDGE
) -> LittleTest | None:
    """Whether the layers' means differ between gap patterns (Little 1988), if that can be asked.

    Classes have no mean, but their gaps still set patterns apart.
    """
    from scipy.special import chdtrc

    tested = continuous & (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))
    values = values[:, ~np.isnan(values[tested]).all(axis=0)]
    if not values.size:
        return None
    patterns, pattern = find_patterns(np.isnan(values))
    observed, values = ~patterns[:, tested], values[tested]
    freedom = int(observed.sum()) - len(values)
    if freedom <= 0:
        return None
    standard = _standardised(values)
    gaussian, statistic = Gaussian.fit(standard, ridge), 0.0
    for has, cells in zip(observed, group_cells(pattern, len(patterns)), strict=True):
        shift = standard[np.ix_(has, cells)].mean(axis=1) - gaussian.mean[has]
        statistic += len(cells) * shift @ np.linalg.solve(gaussian.covariance[has][:, has], shift)
    effect = np.sqrt(max(statistic - freedom, 0) / len(pattern))  # chance alone gives `freedom`
    return LittleTest(float(statistic), freedom, float(chdtrc(freedom, statistic)), float(effect))


def gap_contrasts(values: np.ndarray) -> np.ndarray:
    """[i, j] is layer j's mean where layer i is missing, less its mean where layer i is known.

    The unit is layer j's standard deviation. NaN where either side has too few cells.
    """
    known, standard = ~np.isnan(values), np.nan_to_num(_standardised(values))

    def means(side: np.ndarray) -> np.ndarray:
        counts = side.astype(float) @ known.T
        return side @ standard.T / np.where(counts >= FEWEST_CELLS, counts, np.nan)

    return means(~known) - means(known)


def correlations(values: np.ndarray) -> np.ndarray:
    """Pearson's r for each pair of layers, over the cells that have both; NaN if too few do."""
    known, x = (~np.isnan(values)).astype(float), np.nan_to_num(_standardised(values))
    counts = known @ known.T
    counts[counts < FEWEST_CELLS] = np.nan
    mean = x @ known.T / counts  # [i, j]: of layer i, where j is known too
    variance = x**2 @ known.T / counts - mean**2
    variance[variance < 1e-12] = np.nan
    return ((x @ x.T / counts - mean * mean.T) / np.sqrt(variance * variance.T)).clip(-1, 1)


def _standardised(values: np.ndarray) -> np.ndarray:
    counts = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
    centred = values - np.nansum(values, axis=1, keepdims=True) / counts
    spread = np.sqrt(np.nansum(centred**2, axis=1, keepdims=True) / counts)
    return centred / np.where(spread > 0, spread, 1)
