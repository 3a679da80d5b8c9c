"""Dropping collinear layers one at a time by their variance inflation factors (VIF).

A layer's VIF is 1 / (1 - R2), where R2 is from its regression on all the others.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from math import isnan
from typing import Any

import numpy as np

from sdm_maxent.core.gaussian import Gaussian
from sdm_maxent.evaluation.gap_statistics import correlations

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
