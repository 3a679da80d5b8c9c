"""What averaging over all subsets of the layers does to a fit, as a penalty on one problem.

A layer that is left out of some fits cannot be leant on, which comes to a penalty on the variance
of its part of the score (compare Wager, Wang and Liang 2013). docs/method.md has the formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.compiled import summing_kernel
from sdm_maxent.core.algebra import dot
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


@dataclass(frozen=True)
class VariancePenalty:
    """Half the sum, over the groups, of `|coefficients @ roots|**2` within the group.

    A group is the features of one layer, or one product. Its rows of `roots` are its features at
    a few nodes along the layer, centred and scaled so that their dot products are covariances.
    """

    roots: np.ndarray  # (feature, node)
    group: np.ndarray  # for each feature
    strength: np.ndarray  # for each group

    @classmethod
    def of(
        cls,
        features: Features,
        nodes: Sequence[np.ndarray],
        background: Sequence[np.ndarray],
        presences: np.ndarray,
        deviation: np.ndarray,
        restraint: np.ndarray,
    ) -> Self:
        """Each layer has its `nodes`, its ascending `background` values and its `restraint`, a
        factor on its penalty. Each feature has its `deviation` over the presences. Features on no
        such layer, which mark gaps, are not penalised.
        """
        products = np.flatnonzero(features.kind == Kind.PRODUCT)
        group, count = features.layer.copy(), len(restraint)
        group[products] = count + np.arange(len(products))
        roots = np.zeros((len(features), max(map(len, nodes), default=0) + 1))
        roots[products, 0] = np.sqrt(deviation[products] ** 2 + LEAST_PRODUCT_VARIANCE)
        for layer, x in enumerate(nodes):
            if (own := np.flatnonzero(group == layer)).size:
                on_layer = features.take(own)
                roots[own, : len(x)] = _roots(on_layer, x, background[layer], presences[layer])
        pairs = np.sqrt(restraint[features.layer[products]] * restraint[features.other[products]])
        return cls(roots, group, np.append(restraint, pairs) * STRENGTH / presences.shape[1])

    def spared(self, coefficients: np.ndarray) -> Self:
        """Lighter on a layer that carries the model: the subsets without it would count little."""
        variances = (self._parts_and_gradient(coefficients)[0] ** 2).sum(axis=1)
        shares = variances / (variances.sum() or 1)
        return replace(self, strength=self.strength / (1 + SPARING * shares**SPARING_POWER))

    def gradient(self, coefficients: np.ndarray) -> np.ndarray:
        return self._parts_and_gradient(coefficients)[1]

    def hessian(self, features: np.ndarray) -> np.ndarray:
        roots, group = self.roots[features], self.group[features]
        return roots @ roots.T * np.where(group[:, None] == group, self.strength[group], 0)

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
    features: Features, nodes: np.ndarray, background: np.ndarray, presences: np.ndarray
) -> np.ndarray:
    """For the features of one layer."""
    is_class = features.kind[0] == Kind.CLASS
    quantiles = background[(2 * np.arange(QUANTILES) + 1) * len(background) // (2 * QUANTILES)]
    joining = BACKGROUND_RECORDS_OF_CLASSES if is_class else BACKGROUND_RECORDS
    weights = _shared_out(presences[presences == presences], nodes)
    weights += _shared_out(quantiles, nodes) * joining / len(quantiles)
    root = np.sqrt(weights / weights.sum())
    at_nodes = features.along(nodes) * root
    shapes = np.vander((nodes - nodes[0]) / np.ptp(nodes), 1 if is_class else 3, increasing=True)
    axes = np.linalg.qr(shapes * root[:, None])[0]
    forgiven = 1 - np.sqrt([0, TREND, CURVATURE])[: axes.shape[1]]
    return at_nodes - at_nodes @ axes * forgiven @ axes.T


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


def natural_zero(x: np.ndarray) -> float:
    """Where to count a layer from in squares and products, whatever zero its unit has.

    It lies towards the end of the short tail, as the true zero of rainfall or slope does.
    """
    centred = x - x.mean()
    squares = centred * centred
    spread = np.sqrt(squares.mean())
    skew = squares @ centred / len(x) / spread**3 if spread else 0
    return float(x.mean() - 2 * spread * np.tanh(4 * skew))
