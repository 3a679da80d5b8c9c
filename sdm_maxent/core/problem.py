"""From a table of values to the paper's problem: features, means, widths and weights."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sdm_maxent.core.averaging import (
    BETA_SHARE,
    VariancePenalty,
    natural_zero,
    restraint_in_time,
    step_levels,
)
from sdm_maxent.core.design import LayerDesign, SortedLayers
from sdm_maxent.core.features import (
    Features,
    Kind,
    default_beta,
    gap_beta,
    product_range,
    records_needed,
)
from sdm_maxent.core.gaussian import Gaussian
from sdm_maxent.core.scoring import Basis, LogLinear
from sdm_maxent.core.solver import ROUGH, TOLERANCE, Prior, Solution, minimise
from sdm_maxent.errors import InputError

KNOTS = 50
EM_TOLERANCE, EM_STEPS = 1e-3, 20  # for expected values, a rough Gaussian will do


@dataclass(frozen=True)
class Recipe:
    """The choices that every gap method shares. The defaults are Maxent's."""

    features: str = "auto"
    regularization: float = 1.0
    seed: int = 0
    averaging: bool = False
    near: LogLinear | None = None  # a like model on the same layers, for the search to start from
    tolerance: float = TOLERANCE


class Problem:
    """Without averaging, `sdm.solve(F, O, m, beta, q)` solves this. `solve()` builds no F or O.

    `background` and `presences` have one row a layer. Any rows beyond those that `names` lists are
    gap indicators, each of which becomes one always-known linear feature. On series, both
    come step after step.

    An averaged fit takes its ranges, knots and zeros from the background points that are `drawn`
    at random, so that they say nothing of the records.
    """

    def __init__(
        self,
        background: np.ndarray,
        presences: np.ndarray,
        prior: Prior,
        drawn: np.ndarray,
        names: tuple[str, ...],
        categorical: np.ndarray,
        recipe: Recipe,
    ) -> None:
        count, origin = len(names), np.empty(0)
        if recipe.averaging:
            background, presences = _within_range(background, presences, drawn, categorical)
        self.background, self.presences = background, presences
        self.prior, self.names = prior, names
        layers = SortedLayers(background)
        ascending = [layers.known(layer) for layer in range(count)]
        if recipe.averaging:
            origin = np.zeros(len(background))
            for layer in np.flatnonzero(~categorical).tolist():
                among = drawn.take(layers.order[layer, : layers.counts[layer]])
                ascending[layer] = x = ascending[layer][among] if among.any() else ascending[layer]
                origin[layer] = natural_zero(x) if len(x) else 0
        nodes = [
            _nodes(*each, recipe.averaging) for each in zip(ascending, categorical, strict=True)
        ]

        ordinary = _choose(layers, nodes, origin, presences[:count], categorical, recipe.features)
        indicators = Features.of(Kind.LINEAR, np.arange(count, len(background)), 0, 1)
        self.features = features = replace(Features.join([ordinary, indicators]), origin=origin)
        self.design = LayerDesign(layers, features)
        self._moments = LayerDesign(SortedLayers(presences), features).moments()
        _, self.m, deviation = self._moments
        unbounded = np.append(categorical, np.ones(len(indicators), bool))
        low, high = np.where(unbounded, [[-np.inf], [np.inf]], [layers.low, layers.high])
        self.basis, self._usual_penalty = Basis(features, low, high), None
        if recipe.averaging:
            within = prior.share_within_steps(background)
            self._restraint = restraint_in_time(within)
            levels = step_levels(features, presences, self.m, prior.shares, within)
            self._usual_penalty = VariancePenalty.of(
                features, nodes, ascending, presences, deviation, self._restraint, levels
            )
        self._follow(recipe)

    def _follow(self, recipe: Recipe) -> None:
        """Set all that depends on the regularization, and how to search."""
        features, (n, m, deviation), factor = self.features, self._moments, recipe.regularization
        multiplier = factor * (BETA_SHARE if recipe.averaging else 1)
        self.beta = np.where(
            features.layer < len(self.names),
            default_beta(features, n, m, deviation, recipe.features, multiplier),
            gap_beta(n, m, factor),
        )
        self.penalty = usual = self._usual_penalty
        if usual:
            smooth = features.kind <= Kind.QUADRATIC  # their deviation shrinks with the layer's
            self.beta[smooth] *= np.sqrt(np.minimum(self._restraint, 1))[features.layer[smooth]]
            self.penalty = usual.times(factor)
        self.tolerance = recipe.tolerance
        self.start = _nearest_terms(recipe.near, self.design) if recipe.near else None

    def following(self, recipe: Recipe) -> Self:
        """For a recipe that differs in its regularization and search alone. Nothing is sorted."""
        other = copy(self)
        other._follow(recipe)
        return other

    @cached_property
    def _matrices(self) -> tuple[np.ndarray, np.ndarray]:
        return self.features.evaluate(self.background)

    @property
    def F(self) -> np.ndarray:
        """One row a background cell, one column a feature, 0 where unknown."""
        return self._matrices[0].T

    @property
    def O(self) -> np.ndarray:  # noqa: E743
        """True where F is known."""
        return self._matrices[1].T

    @property
    def q(self) -> np.ndarray:
        """The prior weight of each background cell."""
        return self.prior.q

    @property
    def feature_names(self) -> list[str]:
        return self.features.names(self.names)

    def expected(self) -> Self:
        """The same features, widths and penalty, with each missing measurement at its mean."""
        if not self._expected:
            return self
        other = copy(self)
        other.design, other.m = self._expected
        other.background = other.design.layers.values
        return other

    @cached_property
    def _expected(self) -> tuple[LayerDesign, np.ndarray] | None:
        expect = expectation(self.basis, self.background)
        if (background := expect(self.background)) is self.background:
            return None
        records = LayerDesign(SortedLayers(expect(self.presences)), self.features)
        return LayerDesign(SortedLayers(background), self.features), records.moments()[1]

    def solve(
        self,
        allowed: np.ndarray | None = None,
        start: np.ndarray | None = None,
        tolerance: float = TOLERANCE,
    ) -> Solution:
        """The optimum over the `allowed` features, sought from the coefficients `start`."""
        beta = self.beta if allowed is None else np.where(allowed, self.beta, np.inf)
        posed = self.design, self.m, beta, self.prior
        start = self.start if start is None else start
        found = minimise(*posed, start, max(tolerance, self.tolerance), self.penalty, sparing=True)
        if found.violation > ROUGH:
            raise InputError(
                f"The fit stopped {found.violation:.2g} short of its optimum. Raise the "
                "regularization, or use fewer feature classes or layers."
            )
        return found

    def offsets(self, coefficients: np.ndarray) -> np.ndarray:
        """What each feature adds to the score, where it is known, besides its own term."""
        return self.beta * np.abs(coefficients) - coefficients * self.m

    def fit(self, start: np.ndarray | None = None) -> LogLinear:
        """The solution as a model. It keeps every class, so that unseen ones can be told apart."""
        found = self.solve(start=start)
        kept = (found.coefficients != 0) | (self.features.kind == Kind.CLASS)
        return LogLinear(
            self.basis.take(kept),
            found.coefficients[kept],
            self.offsets(found.coefficients)[kept],
            found.gain,
            -found.log_total,
            found.parameters,
        )


def expectation(basis: Basis, background: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """What puts each missing measurement of a table at its mean given the others, within range."""
    layers = np.flatnonzero(np.isfinite(basis.high - basis.low))
    if not np.isnan(background).any(axis=1)[layers].any():
        return lambda values: values
    gaussian = Gaussian.fit(background[layers], tolerance=EM_TOLERANCE, steps=EM_STEPS)

    def expect(values: np.ndarray) -> np.ndarray:
        filled, ends = values.copy(), (basis.low[layers, None], basis.high[layers, None])
        filled[layers] = gaussian.fill(values[layers]).clip(*ends)
        return filled

    return expect


def _nearest_terms(model: LogLinear, design: LayerDesign) -> np.ndarray | None:
    """The model's coefficients, each moved to the feature of its kind whose knot is nearest."""
    features, layers = design.features, design.layers
    terms = model.basis.features
    if not len(features) or bool(terms.origin.size) != bool(features.origin.size):
        return None

    def places(each: Features) -> np.ndarray:
        """A whole number for the kind, direction and layers, and a fraction for the knot."""
        kind, count = 2 * each.kind + (each.one < each.zero), len(layers.low)
        knot = (each.zero - layers.low[each.layer]) / layers.extent[each.layer]
        return (kind * count + each.layer) * count + each.other + np.nan_to_num(knot).clip(0, 1) / 4

    own, wanted = places(features), places(terms)
    order = own.argsort()
    nearest = order[np.interp(wanted, own[order], np.arange(len(own))).round().astype(int)]
    slopes = model.coefficients / (terms.one - terms.zero) * (abs(own[nearest] - wanted) < 0.5)
    return np.bincount(nearest, slopes, len(own)) * design.width


def _within_range(
    background: np.ndarray, presences: np.ndarray, drawn: np.ndarray, categorical: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both tables, with measurements clamped to the range of the drawn points."""
    low, high = np.full((2, len(background), 1), np.nan)
    measured = np.flatnonzero(~categorical)
    reference = background[measured].compress(drawn, axis=1)
    low[measured, 0], high[measured, 0] = np.fmin.reduce(reference, 1), np.fmax.reduce(reference, 1)
    low[np.isnan(low)], high[np.isnan(high)] = -np.inf, np.inf
    return background.clip(low, high), presences.clip(low, high)


def _nodes(x: np.ndarray, categorical: bool, mirrored: bool) -> np.ndarray:
    """From ascending values: the classes; or the least value, the knots and the greatest.

    Knots lie midway between neighbouring values, at quantiles, so a skewed layer loses no detail.
    """
    if categorical or not len(x):
        return x[np.diff(x, prepend=-np.inf) > 0]
    ranks = (2 * np.arange(KNOTS) + 1) * len(x) // (2 * KNOTS)
    above = x.searchsorted(x[ranks], "right")
    if mirrored:  # the same knots for a depth as for a height
        above[KNOTS // 2 :] = x.searchsorted(x[-1 - ranks[: KNOTS // 2]])
    above = np.unique(above[(above > 0) & (above < len(x))])
    knots = (x[above - 1] + x[above]) / 2
    margin = 1e-6 * (x[-1] - x[0])  # a narrower hinge is lost in rounding
    inside = (knots > x[0] + margin) & (knots < x[-1] - margin)
    return np.concatenate([x[:1], knots[inside], x[-1:]])


def _choose(
    layers: SortedLayers,
    nodes: list[np.ndarray],
    origin: np.ndarray,
    presences: np.ndarray,
    categorical: np.ndarray,
    classes: str,
) -> Features:
    """The features that each layer's own records earn. Fewer than two earn none."""
    needed = {letter: max(n, 2) for letter, n in records_needed(classes).items()}
    observed = (~np.isnan(presences)).astype(float)
    together = observed @ observed.T
    records = together.diagonal()
    usable = (records >= 2) & (layers.high > layers.low)[: len(records)]
    parts = []
    for layer in np.flatnonzero(usable).tolist():
        x, knots = nodes[layer], nodes[layer][1:-1]
        if categorical[layer]:
            parts.append(Features.of(Kind.CLASS, layer, x, x + 1))
            continue
        if records[layer] >= needed["l"]:
            parts.append(Features.of(Kind.LINEAR, layer, x[0], x[-1]))
        if records[layer] >= needed["h"]:
            ends = x[[-1, 0]].repeat(len(knots))
            parts.append(Features.of(Kind.HINGE, layer, np.concatenate([knots, knots]), ends))
        if records[layer] >= needed["t"]:
            inside = (knots > np.nanmin(presences[layer])) & (knots < np.nanmax(presences[layer]))
            parts.append(Features.of(Kind.THRESHOLD, layer, knots[inside], knots[inside] + 1))

    continuous = usable & ~categorical
    needed_together = np.where(np.eye(len(records)), needed["q"], needed["p"])
    a, b = np.triu(np.outer(continuous, continuous) & (together >= needed_together)).nonzero()
    if origin.size:
        low, high = product_range(layers.low - origin, layers.high - origin, a, b)
    else:  # as in Maxent, each is scaled by the range that it has in the background
        low, high = np.empty((2, len(a)))
        for j in range(len(a)):
            product = layers.values[a[j]] * layers.values[b[j]]
            low[j], high[j] = np.fmin.reduce(product), np.fmax.reduce(product)
    kind = np.where(a == b, Kind.QUADRATIC, Kind.PRODUCT)
    return Features.join([*parts, Features.of(kind, a, low, high, b).take(high > low)])
