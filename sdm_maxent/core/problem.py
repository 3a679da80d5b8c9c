"""From a table of values to the paper's problem: features, means, widths and weights."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sdm_maxent.core.averaging import PRIOR_OF_A_PART, TOLERATED_LOSS, Solutions, random_parts
from sdm_maxent.core.design import LayerDesign, SortedLayers
from sdm_maxent.core.features import Features, Kind, default_beta, gap_beta
from sdm_maxent.core.scoring import Basis, LogLinear
from sdm_maxent.core.selection import choose_features
from sdm_maxent.core.solver import Solution, minimise
from sdm_maxent.errors import InputError
from sdm_maxent.progress import track_if_slow


@dataclass(frozen=True)
class Recipe:
    """The choices that every gap method shares."""

    features: str = "auto"
    regularization: float = 1.0
    seed: int = 0
    averaging: bool = True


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
            default_beta(features, n, self.m, deviation, recipe.features, recipe.regularization),
            gap_beta(n, self.m, recipe.regularization),
        )
        unbounded = np.append(categorical, np.ones(len(indicators), bool))
        low, high = np.where(unbounded, [[-np.inf], [np.inf]], [layers.low, layers.high])
        self.basis, self.presences = Basis(features, low, high), presences
        to_split = np.unique(ordinary.layer) if recipe.averaging else np.empty(0, int)
        self.parts = random_parts(background, q, categorical, to_split, recipe.seed)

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

    def solve(
        self,
        allowed: np.ndarray | None = None,
        start: np.ndarray | None = None,
        tolerance: float = 1e-6,
    ) -> Solution:
        """The optimum over the `allowed` features."""
        allowed = np.ones(len(self.m), bool) if allowed is None else allowed
        design, start = self.design.take(allowed), None if start is None else start[allowed]
        found = minimise(design, self.m[allowed], self.beta[allowed], self.q, start, tolerance)
        if found.violation > 1e-4:
            raise InputError(
                f"The fit stopped {found.violation:.2g} short of its optimum. Raise the "
                "regularization, or use fewer feature classes or layers."
            )
        coefficients = np.zeros(len(allowed))
        coefficients[allowed] = found.coefficients
        return replace(found, coefficients=coefficients)

    def with_values(self, background: np.ndarray, presences: np.ndarray) -> Self:
        """The same features and widths, over other values of the same points."""
        other = copy(self)
        other.background, other.design = (
            background,
            LayerDesign(SortedLayers(background), self.features),
        )
        other.m = LayerDesign(SortedLayers(presences), self.features).moments()[1]
        return other

    def solutions(
        self,
        patterns: np.ndarray | None = None,
        priors: ArrayLike = (),
        for_parts: Self | None = None,
    ) -> tuple[Solutions, np.ndarray]:
        """With all layers, with each part, and without what each gap pattern lacks; and their p."""
        patterns = self.parts[:0] if patterns is None else patterns
        lacking = np.vstack([np.zeros(len(self.names), bool), self.parts, patterns])
        problems = [self, *[for_parts or self] * len(self.parts), *[self] * len(patterns)]
        found: list[Solution] = []
        has = np.ones(len(self.basis.low), bool)
        each_once = zip(problems, lacking, strict=True)
        for problem, lacks in track_if_slow(each_once, "Solving", len(problems)):
            has[: len(lacks)] = ~lacks
            start = found[0].coefficients if found else None
            found.append(problem.solve(self.features.known(has), start))

        at_records = np.array(
            [each.coefficients @ it.m for each, it in zip(found, problems, strict=True)]
        )
        coefficients = np.array([each.coefficients for each in found])
        gains, p = np.array([each.gain for each in found]), np.array([each.p for each in found])
        solutions = Solutions(
            lacking,
            np.r_[1, [PRIOR_OF_A_PART] * len(self.parts), priors],
            gains,
            coefficients,
            gains + np.abs(coefficients) @ self.beta - at_records,
            self.presences.shape[1] / TOLERATED_LOSS,
            float(gains[0]),
            len(self.parts),
        )
        if len(found) > 1:  # a mean of log densities sums to less than 1, and gains by scaling up
            total = np.exp(solutions.whole @ np.log(p)).sum()
            solutions = replace(solutions, gain=float(solutions.whole @ gains - np.log(total)))
        return solutions, p

    def fit(self) -> LogLinear:
        return self.solutions()[0].mean(self.basis, self.m, self.beta)
