"""How layers go with each other and with their gaps: correlations, Little's test and VIFs.

Values have one row a layer and one column a cell, with NaN in gaps. A layer's variance inflation
factor (VIF) is 1 / (1 - R2), where R2 is from its regression on all the others.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from math import isnan
from typing import Any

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


# A layer that is a sum of others has no finite VIF. All from here on count as equal.
ENDLESS = 1e6
MOST_CELLS = 50_000


@dataclass(frozen=True)
class Dropped:
    layer: str
    vif: float
    closest: str  # the layer most like it, of those that were left then
    r: float


@dataclass(frozen=True)
class Collinearity:
    layers: list[str]  # the measurements that vary, in name order
    r: np.ndarray  # for each pair, over the cells that have both
    dropped: list[Dropped]
    max_vif: float | None
    beyond_help: list[str]  # kept layers that the other kept ones put above the limit

    def summary(self) -> dict[str, Any]:
        return {
            "layers": self.layers,
            "r": [[None if isnan(r) else r for r in row] for row in self.r.round(4).tolist()],
            "dropped": [asdict(each) for each in self.dropped],
            "max_vif": self.max_vif,
        }


def collinearity(
    values: np.ndarray, names: Sequence[str], max_vif: float | None, keep: Collection[str] = ()
) -> Collinearity:
    """The correlations of layers (one row each, NaN in gaps), and which of them to drop.

    Of layers with equal VIFs, the one with more gaps goes, and then the one whose name is later.
    """
    values = values[:, :: 1 + values.shape[1] // (MOST_CELLS + 1)].astype(float)
    varies = [len(row) and np.fmax.reduce(row) > np.fmin.reduce(row) for row in values]
    order = sorted(np.flatnonzero(varies).tolist(), key=lambda row: names[row])
    values, names = values[order], [names[row] for row in order]
    r = correlations(values) if names else np.empty((0, 0))
    if max_vif is None or len(names) < 2:
        return Collinearity(names, r, [], max_vif, [])

    inflation = _Inflation(values)
    left = list(range(len(names)))
    dropped: list[Dropped] = []
    kept = [layer for layer in left if names[layer] in keep]
    beyond_help = [layer for layer, vif in inflation.of(kept).items() if vif > max_vif]
    while True:
        vifs = inflation.of(left)
        above = [layer for layer in left if vifs[layer] > max_vif and layer not in beyond_help]
        if not above:
            return Collinearity(names, r, dropped, max_vif, [names[i] for i in beyond_help])
        blame = {layer: vifs[layer] for layer in above if layer not in kept}
        if not blame:  # only kept layers are inflated, so drop the one that does most to them
            without = {i: inflation.of([j for j in left if j != i]) for i in left if i not in kept}
            blame = {i: -max(rest[layer] for layer in above) for i, rest in without.items()}
        worst = max(blame, key=lambda i: (float(f"{blame[i]:.6g}"), inflation.gaps[i].sum(), i))
        left.remove(worst)
        likeness = np.where(np.isnan(r[worst]), inflation.through_gaps[worst], r[worst])
        closest = max(left, key=lambda layer: abs(likeness[layer]).round(9))
        dropped.append(Dropped(names[worst], vifs[worst], names[closest], float(likeness[closest])))


class _Inflation:
    """VIFs through gaps: the larger of that over all cells, by EM, and that over complete cells.

    Correlations taken pair by pair, each over other cells, can contradict each other and so
    inflate a VIF without end.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.gaps = values, np.isnan(values)
        fitted = Gaussian.fit(values, ridge=1e-8) if self.gaps.any() else None
        self.through_gaps = _scaled(fitted.covariance if fitted else np.cov(values))

    def of(self, layers: list[int]) -> dict[int, float]:
        if len(layers) < 2:
            return dict.fromkeys(layers, 1.0)
        vifs = _vifs(self.through_gaps[np.ix_(layers, layers)])
        complete = ~self.gaps[layers].any(axis=0)
        if self.gaps.any() and complete.sum() >= max(10 * len(layers), len(complete) / 10):
            vifs = np.maximum(vifs, _vifs(_scaled(np.cov(self.values[np.ix_(layers, complete)]))))
        return dict(zip(layers, vifs.tolist(), strict=True))


def _scaled(covariance: np.ndarray) -> np.ndarray:
    """Correlations. A constant is correlated with nothing."""
    spread = np.sqrt(covariance.diagonal())
    r = covariance / np.maximum(np.outer(spread, spread), np.finfo(float).tiny)
    np.fill_diagonal(r, 1)
    return r


def _vifs(r: np.ndarray) -> np.ndarray:
    """The diagonal of the inverse."""
    variances, axes = np.linalg.eigh(r)
    return np.minimum(axes**2 @ (1 / variances.clip(1e-12)), ENDLESS)
