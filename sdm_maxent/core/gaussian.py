"""A Gaussian over the continuous layers, fitted to gappy data by EM (Schneider 2001)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sdm_maxent.compiled import summing_kernel
from sdm_maxent.core.algebra import dot, factorise, substitute
from sdm_maxent.core.scoring import find_patterns

RIDGE = 1e-3  # of each layer's variance; it keeps collinear layers invertible


@dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def fit(
        cls, values: np.ndarray, ridge: float = RIDGE, tolerance: float = 1e-4, steps: int = 200
    ) -> Self:
        """Maximise the likelihood of the observed values, less the ridge's penalty."""
        centre, variance = np.nanmean(values, axis=1), np.nanvar(values, axis=1)
        variance[variance == 0] = 1
        spread = np.sqrt(variance)
        standard = (values - centre[:, None]) / spread[:, None]
        current, table = cls(np.zeros(len(values)), np.eye(len(values))), _Table.of(standard)
        for _ in range(steps):
            previous, current = current, current._step(table, ridge)
            moved = np.append(
                current.mean - previous.mean, current.covariance - previous.covariance
            )
            if np.abs(moved).max(initial=0) < tolerance:
                break
        return cls(centre + spread * current.mean, current.covariance * np.outer(spread, spread))

    def step(self, values: np.ndarray, ridge: float = 0.0) -> Self:
        """One EM update. Without the conditional covariance it would shrink every variance."""
        return self._step(_Table.of(values), ridge)

    def _step(self, table: "_Table", ridge: float) -> Self:
        filled, unexplained = self._expect(table.gappy)
        mean = (table.sums + filled.sum(axis=0)) / table.cells
        second = (table.products + filled.T @ filled + unexplained) / table.cells
        return type(self)(mean, second - np.outer(mean, mean) + ridge * np.eye(len(mean)))

    def fill(self, values: np.ndarray) -> np.ndarray:
        """Each gap replaced by its mean, given the cell's other layers."""
        filled, cells = values.astype(float, order="C"), _by_pattern(np.isnan(values))
        filled[:, cells] = self._expect(filled.T[cells])[0].T
        return filled

    def _expect(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For cells that have a row each: their fills, and the sum of the covariances of those."""
        spread, size = np.sqrt(self.covariance.diagonal()), len(self.mean)
        precision = np.linalg.inv(self.covariance / np.outer(spread, spread))
        filled, unexplained = cells.astype(float, order="C"), np.zeros((size, size))
        room = np.empty(size, np.int64), np.empty((3, size, size))
        _condition(self.mean.astype(float), spread, precision, filled, unexplained, *room)
        return filled, unexplained


@dataclass(frozen=True)
class _Table:
    """No step changes the complete cells, so their sums stand for them."""

    cells: int
    sums: np.ndarray
    products: np.ndarray
    gappy: np.ndarray  # a row a cell

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        gaps = np.isnan(values)
        complete, gappy = values.compress(~gaps.any(axis=0), axis=1), values.T[_by_pattern(gaps)]
        return cls(values.shape[1], complete.sum(axis=1), complete @ complete.T, gappy)


def _by_pattern(gaps: np.ndarray) -> np.ndarray:
    """The cells that have gaps, with those of one pattern together."""
    cells = np.flatnonzero(gaps.any(axis=0))
    return cells[find_patterns(gaps.take(cells, axis=1))[1].argsort(kind="stable")]


@summing_kernel
def _condition(
    mean: np.ndarray,
    spread: np.ndarray,
    precision: np.ndarray,
    cells: np.ndarray,
    unexplained: np.ndarray,
    missing: np.ndarray,
    room: np.ndarray,
) -> None:
    """Fill the cells. A run of one pattern shares its regression, which is in standard units."""
    size, left, slopes, first = len(mean), room[1], room[2], 0
    while first < len(cells):
        count, end = 0, first + 1
        for layer in range(size):
            missing[count] = layer
            count += np.isnan(cells[first, layer])
        while end < len(cells) and _same_gaps(cells[first], cells[end]):
            end += 1
        factorise(precision, missing, 0, count, room[0])
        for a in range(count):
            for b in range(size):
                left[a, b], slopes[a, b] = a == b, 0
            substitute(room[0], count, left[a])
            for b in range(count):
                one, other = missing[a], missing[b]
                unexplained[one, other] += (end - first) * left[a, b] * spread[one] * spread[other]
                for layer in range(size):
                    slopes[a, layer] -= left[a, b] * precision[other, layer]
        for cell in range(first, end):
            x, known = cells[cell], room[0, 0]
            for layer in range(size):
                known[layer] = 0 if np.isnan(x[layer]) else (x[layer] - mean[layer]) / spread[layer]
            for a in range(count):
                x[missing[a]] = mean[missing[a]] + spread[missing[a]] * dot(slopes[a], known, size)
        first = end


def _same_gaps(x: np.ndarray, y: np.ndarray) -> bool:
    differing = 0
    for layer in range(len(x)):
        differing += np.isnan(x[layer]) != np.isnan(y[layer])
    return differing == 0
