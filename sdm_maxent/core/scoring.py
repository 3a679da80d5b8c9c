"""Log scores of cells, each under the coefficients of its gap pattern."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sdm_maxent.core.collapsed import Collapsed
from sdm_maxent.core.features import Features, Kind
from sdm_maxent.core.patterns import find_patterns, group_cells

RARE_AT_ONCE = 2**16


@dataclass(frozen=True)
class Basis:
    """Features, with the training range of each layer for clamping."""

    features: Features
    low: np.ndarray  # minus and plus infinity for a categorical layer
    high: np.ndarray

    def take(self, which: np.ndarray) -> Self:
        return type(self)(self.features.take(which), self.low, self.high)

    def usable(self, values: np.ndarray) -> np.ndarray:
        """Where each layer can be scored: neither in a gap nor in a class unseen in training."""
        usable = values == values
        classes = self.features.take(self.features.kind == Kind.CLASS)
        for layer in np.unique(classes.layer):
            usable[layer] = np.isin(values[layer], classes.zero[classes.layer == layer])
        return usable

    def score(
        self,
        values: np.ndarray,
        pattern: np.ndarray,
        coefficients: np.ndarray,
        intercepts: np.ndarray,
        common: np.ndarray,
        clamp: bool,
    ) -> np.ndarray:
        """intercepts[pattern] + coefficients[pattern] . F, for each cell.

        A pattern's coefficients must be 0 for the features that it lacks. Each `common` pattern has
        a fast pass of its own, and the rest share one. The two round differently, so `common` must
        follow from the pattern and the model, never from how many cells have it here.
        """
        values = np.ascontiguousarray(values)
        weights = np.ascontiguousarray(coefficients / (self.features.one - self.features.zero))
        intercepts = intercepts - (weights * self.features.zero).sum(axis=1)
        passes = np.where(common, common.cumsum(), 0).astype(np.uint16)
        rare, *groups = group_cells(passes.take(pattern, mode="clip"), common.sum() + 1)
        scores = np.empty(values.shape[1])
        for row, cells in zip(np.flatnonzero(common), groups, strict=True):
            collapsed = Collapsed(self.features, weights[row], self.low, self.high, clamp)
            scores[cells] = collapsed.sum(values, cells) + intercepts[row]

        terms, by_term = np.flatnonzero(weights[~common].any(axis=0)), weights.T.copy()
        for first in range(0, len(rare), RARE_AT_ONCE):
            cells = rare[first : first + RARE_AT_ONCE]
            x, rows = values.take(cells, axis=1).astype(float), pattern[cells].astype(np.intp)
            if clamp:
                x.clip(self.low[:, None], self.high[:, None], out=x)
            x[np.isnan(x)] = 0
            total = intercepts[rows]
            for j in terms.tolist():
                term = self.features.unscaled(j, x, clamp)
                term *= by_term[j].take(rows, mode="clip")
                total += term
            scores[cells] = total
        return scores


@dataclass(frozen=True)
class LogLinear:
    """A solution of the paper's problem, or a mean of some. An unknown feature adds nothing."""

    basis: Basis
    coefficients: np.ndarray
    offsets: np.ndarray  # what a known feature adds besides: beta * |lambda| - lambda * m
    gain: float  # the regularized training gain
    intercept: float = 0.0
    parameters: float | None = None  # for AICc; None if it is the count of non-zero coefficients
    parts: int = 0  # how many fits on random parts of the layers it is averaged over

    def score(self, values: np.ndarray, clamp: bool = True) -> np.ndarray:
        patterns, pattern = find_patterns(self.basis.usable(values))
        known = np.ascontiguousarray(self.basis.features.known(patterns.T).T)
        intercepts = self.intercept + (known * self.offsets).sum(axis=1)
        coefficients, common = known * self.coefficients, (~patterns).sum(axis=1) <= 1
        return self.basis.score(values, pattern, coefficients, intercepts, common, clamp)
