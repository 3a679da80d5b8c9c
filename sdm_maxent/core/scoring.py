"""Log scores of cells, each under the coefficients of its gap pattern."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdm_maxent.core.features import Features, Kind
from sdm_maxent.core.patterns import find_patterns, group_cells

CHUNK = 2**17  # cells at a time; with fewer, threads spend their time queueing for the interpreter
OWN_PASS_FROM = 4096  # cells; rarer patterns share a pass and look their coefficients up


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
        usable = ~np.isnan(values)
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
        clamp: bool,
    ) -> np.ndarray:
        """intercepts[pattern] + coefficients[pattern] . F, for each cell.

        A pattern's coefficients must be 0 for the features that it lacks. Terms are added one by
        one in a fixed order, so a cell's score is the same to the bit in any company.
        """
        weights = np.ascontiguousarray(coefficients / (self.features.one - self.features.zero))
        intercepts = intercepts - (weights * self.features.zero).sum(axis=1)
        scores = np.empty(values.shape[1])
        groups = group_cells(pattern, len(weights))
        rare = []
        for row, cells in enumerate(groups):
            if len(cells) < OWN_PASS_FROM and len(groups) > 1:
                rare.append(row)
                continue
            terms = np.flatnonzero(weights[row])
            for part in _chunks(cells):
                x = self._gather(values, part, terms, clamp)
                scores[part] = self._sum(
                    x, terms, weights[row, terms], intercepts[row], part, clamp
                )
        if rare:
            terms, by_term = np.flatnonzero(weights[rare].any(axis=0)), weights.T.copy()
            for part in _chunks(np.concatenate([groups[row] for row in rare])):
                x = self._gather(values, part, terms, clamp)
                for layer in x.values():
                    layer[np.isnan(layer)] = 0
                rows = pattern[part].astype(np.intp)
                looked_up = (by_term[j].take(rows, mode="clip") for j in terms)
                scores[part] = self._sum(x, terms, looked_up, intercepts[rows], part, clamp)
        return scores

    def _gather(
        self, values: np.ndarray, cells: np.ndarray, terms: np.ndarray, clamp: bool
    ) -> dict[int, np.ndarray]:
        gathered = {}
        for layer in {*self.features.layer[terms], *self.features.other[terms]}:
            x = values[layer].take(cells, mode="clip").astype(float, copy=False)
            gathered[layer] = x.clip(self.low[layer], self.high[layer], out=x) if clamp else x
        return gathered

    def _sum(
        self, x: Any, terms: np.ndarray, weights: Any, start: Any, cells: np.ndarray, clamp: bool
    ) -> np.ndarray:
        total = np.full(len(cells), start)
        for j, weight in zip(terms, weights, strict=True):
            term = self.features.unscaled(j, x, clamp)
            term *= weight
            total += term
        return total


def _chunks(cells: np.ndarray) -> list[np.ndarray]:
    return [cells[first : first + CHUNK] for first in range(0, len(cells), CHUNK)]


@dataclass(frozen=True)
class LogLinear:
    """One solution of the paper's problem, in which a feature adds nothing where it is unknown."""

    basis: Basis
    coefficients: np.ndarray
    offsets: np.ndarray  # what a known feature adds besides: beta * |lambda| - lambda * m
    gain: float  # the regularized training gain
    intercept: float = 0.0

    @classmethod
    def of(
        cls, basis: Basis, coefficients: np.ndarray, m: np.ndarray, beta: np.ndarray, gain: float
    ) -> Self:
        """Keep the non-zero features, and every class so that unseen ones can be told apart."""
        kept = (coefficients != 0) | (basis.features.kind == Kind.CLASS)
        offsets = beta * np.abs(coefficients) - coefficients * m
        return cls(basis.take(kept), coefficients[kept], offsets[kept], gain)

    def score(self, values: np.ndarray, clamp: bool = True) -> np.ndarray:
        patterns, pattern = find_patterns(self.basis.usable(values))
        known = np.ascontiguousarray(self.basis.features.known(patterns.T).T)
        intercepts = self.intercept + (known * self.offsets).sum(axis=1)
        return self.basis.score(values, pattern, known * self.coefficients, intercepts, clamp)
