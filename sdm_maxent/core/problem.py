"""From a table of values to the paper's problem: features, means, widths and weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdm_maxent.core.design import LayerDesign
from sdm_maxent.core.features import Features, Kind
from sdm_maxent.core.penalties import default_beta, gap_beta
from sdm_maxent.core.scoring import Basis, LogLinear
from sdm_maxent.core.selection import choose_features
from sdm_maxent.core.solver import Solution, minimise
from sdm_maxent.core.sorted_layers import SortedLayers
from sdm_maxent.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """The choices that every gap method shares."""

    features: str = "auto"
    regularization: float = 1.0
    seed: int = 0


class Problem:
    """`sdm.solve(F, O, m, beta, q)` solves this; `solve()` does so without building F and O.

    `background` and `presences` have one row a layer. Any rows beyond those that `names` lists are
    gap indicators, each of which becomes one always-known linear feature.
    """

    def __init__(
        self,
        background: np.ndarray,
        presences: np.ndarray,
        q: np.ndarray,
        names: tuple[str, ...],
        categorical: np.ndarray,
        recipe: Recipe,
    ) -> None:
        self.background, self.q, self.names = background, q / q.sum(), names
        layers = SortedLayers(background)
        ordinary = choose_features(layers, presences[: len(names)], categorical, recipe.features)
        indicators = Features.of(Kind.LINEAR, np.arange(len(names), len(background)), 0, 1)
        self.features = features = Features.join([ordinary, indicators])
        self.design = LayerDesign(layers, features)
        n, self.m, deviation = LayerDesign(SortedLayers(presences), features).moments()
        self.beta = np.where(
            features.layer < len(names),
            default_beta(features, n, self.m, deviation, recipe.regularization),
            gap_beta(n, self.m, recipe.regularization),
        )
        unbounded = np.append(categorical, np.ones(len(indicators), bool))
        low, high = np.where(unbounded, [[-np.inf], [np.inf]], [layers.low, layers.high])
        self.basis = Basis(features, low, high)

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
    def feature_names(self) -> list[str]:
        return self.features.names(self.names)

    def solve(self, allowed: np.ndarray | None = None, start: np.ndarray | None = None) -> Solution:
        """The optimum over the `allowed` features."""
        beta = self.beta if allowed is None else np.where(allowed, self.beta, np.inf)
        solution = minimise(self.design, self.m, beta, self.q, start)
        if solution.violation > 1e-4:
            raise InputError(
                f"The fit stopped {solution.violation:.2g} short of its optimum. Raise the "
                "regularization, or use fewer feature classes or layers."
            )
        return solution

    def fit(self) -> LogLinear:
        solution = self.solve()
        return LogLinear.of(self.basis, solution.coefficients, self.m, self.beta, solution.gain)
