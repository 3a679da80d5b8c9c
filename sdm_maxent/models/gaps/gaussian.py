"""A Gaussian over the continuous layers, fitted to gappy data by EM (Schneider 2001)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sdm_maxent.core.scoring import find_patterns, group_cells

RIDGE = 1e-3  # of each layer's variance; it keeps collinear layers invertible
BATCH = 256  # patterns inverted at once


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
        current = cls(np.zeros(len(values)), np.eye(len(values)))
        for _ in range(steps):
            previous, current = current, current.step(standard, ridge)
            moved = np.append(
                current.mean - previous.mean, current.covariance - previous.covariance
            )
            if np.abs(moved).max(initial=0) < tolerance:
                break
        return cls(centre + spread * current.mean, current.covariance * np.outer(spread, spread))

    def step(self, values: np.ndarray, ridge: float = 0.0) -> Self:
        """One EM update. Without the conditional covariance it would shrink every variance."""
        filled, unexplained = self._expect(values)
        mean = filled.mean(axis=1)
        filled -= mean[:, None]
        covariance = (filled @ filled.T + unexplained) / values.shape[1]
        return type(self)(mean, covariance + ridge * np.eye(len(mean)))

    def fill(self, values: np.ndarray) -> np.ndarray:
        """Each gap replaced by its mean, given the cell's other layers."""
        return self._expect(values)[0]

    def _expect(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The filled values, and the sum of the cells' conditional covariances."""
        filled, unexplained = values.astype(float, order="C"), np.zeros_like(self.covariance)
        spread = np.sqrt(self.covariance.diagonal())
        for cells, gaps, slopes, covariance in self._conditionals(np.isnan(values), spread):
            known = filled.take(cells, axis=1)[~gaps] - self.mean[~gaps, None]
            filled[np.ix_(gaps, cells)] = self.mean[gaps, None] + slopes[gaps][:, ~gaps] @ known
            unexplained += len(cells) * covariance
        return filled, unexplained

    def _conditionals(
        self, gaps: np.ndarray, spread: np.ndarray
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """For each pattern with gaps: its cells and gaps, the regression, and what that leaves."""
        patterns, pattern = find_patterns(gaps)
        groups, units = group_cells(pattern, len(patterns)), np.outer(spread, spread)
        precision = np.linalg.inv(self.covariance / units)
        for first in range(0, len(patterns), BATCH):
            batch = patterns[first : first + BATCH]
            both = batch[:, :, None] & batch[:, None, :]
            left = np.linalg.inv(np.where(both, precision, np.eye(len(spread)))) * both
            slopes = -(left @ precision) * (spread[:, None] / spread)
            for row in np.flatnonzero(batch.any(axis=1)):
                yield groups[first + row], batch[row], slopes[row], left[row] * units
