"""What averaging over all subsets of the layers does to a fit, as a penalty on one problem.

A layer that is left out of some fits cannot be leant on, which comes to a penalty on the variance
of its part of the score (compare Wager, Wang and Liang 2013). docs/method.md has the formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.compiled import summing_kernel
from sdm_maxent.core.algebra import FLOATS_AT_ONCE, dot
from sdm_maxent.core.design import write_columns
from sdm_maxent.core.features import Features, Kind

STRENGTH = 180  # over the number of records
BETA_SHARE = 0.8  # of Maxent's widths, since the variances do a part of their work
TREND, CURVATURE = 0.2, 0.5  # how much these count in a layer's variance; any other shape counts 1
# A layer's penalty is divided by 1 + SPARING * (its share of the variances) ** SPARING_POWER.
SPARING, SPARING_POWER = 100, 4
# Variances are over the records, joined by a background that weighs as much as so many of them.
# A class without records would otherwise be free to fall, and a layer may have many such classes.
BACKGROUND_RECORDS, BACKGROUND_RECORDS_OF_CLASSES = 0.5, 30
QUANTILES = 2000  # that stand for that background
LEAST_PRODUCT_VARIANCE = 1e-5
HARDLY_WITHIN_STEPS = 0.02  # at this share of its variance, a series is held as a static layer is
LEVEL_STRENGTH = 30  # over the number of records, on the variance of the steps' levels


@dataclass(frozen=True)
class VariancePenalty:
    """Half the sum, over the groups, of `|coefficients @ roots|**2` within the group.

    A group is the features of one layer, or one product. Its rows of `roots` are its features at
    a few nodes along the layer, centred and scaled so that their dot products are covariances.
    On series, half of `|coefficients @ levels|**2` is added.
    """

    roots: np.ndarray  # (feature, node)
    group: np.ndarray  # for each feature
    strength: np.ndarray  # for each group
    levels: np.ndarray  # (feature, step)

    @classmethod
    def of(
        cls,
        features: Features,
        nodes: Sequence[np.ndarray],
        background: Sequence[np.ndarray],
        presences: np.ndarray,
        deviation: np.ndarray,
        restraint: np.ndarray,
        levels: np.ndarray,
    ) -> Self:
        """Each layer has its `nodes`, its ascending `background` values and its `restraint`, a
        factor on its penalty. Each feature has its `deviation` over the presences. Features on no
        such layer, which mark gaps, are not penalised.
        """
        products = np.flatnonzero(features.kind == Kind.PRODUCT)
        group, count = features.layer.copy(), len(restraint)
        group[products] = count + np.arange(len(products))
        # One row a layer, and past its last node, NaN with no weight.
        places = np.full((count, max(map(len, nodes), default=0) + 3), np.nan)
        weights, is_class = np.zeros(places.shape), np.zeros(count, bool)
        is_class[features.layer[features.kind == Kind.CLASS]] = True
        for layer in np.unique(features.layer[features.layer < len(nodes)]).tolist():
            x, given = nodes[layer], (background[layer], presences[layer], is_class[layer])
            places[layer, : len(x)], weights[layer, : len(x)] = x, _node_weights(x, *given)
        roots = _roots(features, places, weights, is_class)
        roots[products] = 0
        roots[products, 0] = np.sqrt(deviation[products] ** 2 + LEAST_PRODUCT_VARIANCE)
        pairs = np.sqrt(restraint[features.layer[products]] * restraint[features.other[products]])
        strength = np.append(restraint, pairs) * STRENGTH / presences.shape[1]
        return cls(roots, group, strength, levels)

    def times(self, factor: float) -> Self:
        return replace(self, strength=self.strength * factor, levels=self.levels * np.sqrt(factor))

    def spared(self, coefficients: np.ndarray) -> Self:
        """Lighter on a layer that carries the model: the subsets without it would count little."""
        variances = (self._parts_and_gradient(coefficients)[0] ** 2).sum(axis=1)
        shares = variances / (variances.sum() or 1)
        return replace(self, strength=self.strength / (1 + SPARING * shares**SPARING_POWER))

    def gradient(self, coefficients: np.ndarray) -> np.ndarray:
        return self._parts_and_gradient(coefficients)[1] + self.levels @ (
            coefficients @ self.levels
        )

    def hessian(self, features: np.ndarray) -> np.ndarray:
        roots, group, levels = self.roots[features], self.group[features], self.levels[features]
        strength = np.where(group[:, None] == group, self.strength[group], 0)
        return roots @ roots.T * strength + levels @ levels.T

    def _parts_and_gradient(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A group's part of the score is given at its nodes."""
        found = np.zeros((len(self.strength), self.roots.shape[1])), np.empty(len(coefficients))
        _add_pulls(self.roots, self.group, self.strength, coefficients, *found)
        return found


@summing_kernel
def _add_pulls(
    roots: np.ndarray,
    group: np.ndarray,
    strength: np.ndarray,
    coefficients: np.ndarray,
    parts: np.ndarray,
    gradient: np.ndarray,
) -> None:
    nodes = roots.shape[1]
    for j, coefficient in enumerate(coefficients):
        for node in range(nodes if coefficient else 0):
            parts[group[j], node] += coefficient * roots[j, node]
    for j, own in enumerate(group):
        gradient[j] = strength[own] * dot(roots[j], parts[own], nodes)


def _roots(
    features: Features, nodes: np.ndarray, weights: np.ndarray, is_class: np.ndarray
) -> np.ndarray:
    """Each feature at its layer's nodes, without its mean and a part of its trend and curvature."""
    count, root = len(features), np.sqrt(weights)
    roots = np.empty((count, nodes.shape[1]))
    write_columns(features, nodes, np.arange(count), np.ones(count), np.zeros(count), roots)
    along = np.nan_to_num(nodes - nodes[:, :1])
    along /= np.maximum(along.max(axis=1, keepdims=True), np.finfo(float).tiny)
    axes = np.linalg.qr(np.stack([root, root * along, root * along**2], axis=2))[0]
    forgiven = 1 - np.sqrt(np.where(is_class[:, None], [0, 1, 1], [0, TREND, CURVATURE]))
    _forgive(roots, features.layer, root, axes.transpose(0, 2, 1).copy(), forgiven)
    return roots


@summing_kernel
def _forgive(
    rows: np.ndarray, layers: np.ndarray, root: np.ndarray, axes: np.ndarray, shares: np.ndarray
) -> None:
    """Weight each row, and take away shares of what lies along its layer's orthonormal axes."""
    nodes = rows.shape[1]
    for j, layer in enumerate(layers):
        for node in range(nodes):
            rows[j, node] *= root[layer, node]
        for shape in range(axes.shape[1]):
            part = shares[layer, shape] * dot(rows[j], axes[layer, shape], nodes)
            for node in range(nodes):
                rows[j, node] -= part * axes[layer, shape, node]


def _node_weights(
    nodes: np.ndarray, background: np.ndarray, presences: np.ndarray, is_class: bool
) -> np.ndarray:
    quantiles = background[np.arange(1, 2 * QUANTILES, 2) * len(background) // (2 * QUANTILES)]
    joining = BACKGROUND_RECORDS_OF_CLASSES if is_class else BACKGROUND_RECORDS
    weights = _shared_out(presences[presences == presences], nodes)
    weights += _shared_out(quantiles, nodes) * joining / QUANTILES
    return weights / weights.sum()


def _shared_out(x: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """How many values are at each node, if each is split between the two that it lies between."""
    position = np.interp(x, nodes, np.arange(len(nodes)))
    below = np.minimum(position.astype(np.intp), len(nodes) - 2)
    upper = position - below
    return np.bincount(below, 1 - upper, len(nodes)) + np.bincount(below + 1, upper, len(nodes))


def restraint_in_time(within: np.ndarray) -> np.ndarray:
    """The factor on a layer's penalty, from the share of its variance that lies `within` steps.

    The fit learns from that share alone, so the penalty shrinks with it. But a slope that is learnt
    from next to nothing would set the level of whole steps, so near 0 the penalty grows again.
    """
    return within + HARDLY_WITHIN_STEPS * (1 - within) / np.maximum(within, 1e-4)


def step_levels(
    features: Features, presences: np.ndarray, m: np.ndarray, shares: np.ndarray, within: np.ndarray
) -> np.ndarray:
    """How far each step's records lie from the mean `m`, weighted for `VariancePenalty`.

    With a normaliser each, the steps' levels cost nothing: a slope learnt within steps could rate
    April's records 50,000 times below August's, and put the rest down to effort. So a weak penalty
    keeps the records of all steps at like scores. The `presences` come step after step.
    """
    if len(shares) == 1:
        return np.empty((len(m), 0))
    n = presences.shape[1]
    counts, sums = (shares * n).round().astype(int), []
    for some in np.array_split(np.arange(len(m)), 1 + len(m) * n // FLOATS_AT_ONCE):
        centred = np.empty((len(some), n))
        write_columns(features, presences, some, np.ones(len(some)), -m[some], centred)
        sums.append(np.add.reduceat(centred, counts.cumsum() - counts, axis=1))
    between = 1 - np.minimum(within[features.layer], within[features.other])
    return np.concatenate(sums) / counts * np.sqrt(np.outer(between, shares) * LEVEL_STRENGTH / n)


def natural_zero(x: np.ndarray) -> float:
    """Where to count a layer from in squares and products, whatever zero its unit has.

    It lies towards the end of the short tail, as the true zero of rainfall or slope does.
    """
    centred = x - x.mean()
    squares = centred * centred
    spread = np.sqrt(squares.mean())
    skew = squares @ centred / len(x) / spread**3 if spread else 0
    return float(x.mean() - 2 * spread * np.tanh(4 * skew))
