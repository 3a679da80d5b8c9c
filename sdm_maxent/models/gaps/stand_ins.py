"""Passing the terms of layers that a cell lacks to the layers that it has."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sdm_maxent.core.features import Features, Kind

RIDGE = 0.02
FLOOR = 3e-5
SMALLEST_CLASS = 0.01  # share of the records in a class that may stand in
FLOATS_AT_ONCE = 2**20


@dataclass(frozen=True)
class StandIns:
    """One Newton step from a solution, with the missing features' coefficients forced to 0.

    The dual's Hessian is the features' covariance under p, so the step is a regression of the lost
    terms on the linear, quadratic and class features that remain. It costs microseconds where a new
    solution costs milliseconds, and works for patterns that training never met.
    """

    hessian: np.ndarray
    m: np.ndarray
    index: np.ndarray  # the features that may stand in
    inverse: np.ndarray  # of their part of the Hessian, with a ridge
    gain: float

    @staticmethod
    def may_use(features: Features) -> np.ndarray:
        return np.isin(features.kind, (Kind.LINEAR, Kind.QUADRATIC, Kind.CLASS))

    @classmethod
    def of(
        cls, features: Features, m: np.ndarray, background: np.ndarray, p: np.ndarray, gain: float
    ) -> Self:
        hessian, step = np.zeros((len(m), len(m))), FLOATS_AT_ONCE // len(m)
        for first in range(0, len(p), step):
            F, O = features.evaluate(background[:, first : first + step])
            weighted = (F - m[:, None]) * O * np.sqrt(p[first : first + step])
            hessian += weighted @ weighted.T
        rare = (features.kind == Kind.CLASS) & (m < SMALLEST_CLASS)
        index = np.flatnonzero(cls.may_use(features) & ~rare)
        # By layer: a ridge on each feature alone would flatten a square that is nearly linear.
        same_layer = features.layer[index, None] == features.layer[index]
        normal = hessian[np.ix_(index, index)] * (1 + RIDGE * same_layer) + FLOOR * np.eye(
            len(index)
        )
        return cls(hessian, m, index, np.linalg.inv(normal), gain)

    def replace(self, coefficients: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's coefficients on its known features only, and the change of its intercept."""
        # Products are taken a row at a time, so that a row's rounding ignores the other rows.
        lost = np.ascontiguousarray(np.where(known, 0, coefficients))
        step = np.zeros_like(lost)
        pull = lost[:, None] @ self.hessian[:, self.index]
        step[:, self.index] = self._regress(pull, ~known[:, self.index])
        # What no layer stands in for is set to its mean over presences, less half its variance:
        # the average cell is poorer than the average presence, though by no more than the gain.
        unexplained = lost - step
        variance = ((unexplained[:, None] @ self.hessian)[:, 0] * unexplained).sum(axis=1)
        shift = (unexplained * self.m).sum(axis=1) - np.minimum(variance / 2, self.gain)
        return coefficients - unexplained, shift

    def _regress(self, pull: np.ndarray, lacking: np.ndarray) -> np.ndarray:
        """Regress on all the stand-ins, then hold the lacking ones at 0: a far smaller system."""
        free, counts = (pull @ self.inverse)[:, 0], lacking.sum(axis=1)
        holding = np.zeros_like(free)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // FLOATS_AT_ONCE):
                held = lacking[rows].nonzero()[1].reshape(len(rows), count)
                system, at = self.inverse[held[:, :, None], held[:, None]], (rows[:, None], held)
                holding[at] = np.linalg.solve(system, free[at][..., None])[..., 0]
        return np.where(lacking, 0, free - (holding[:, None] @ self.inverse)[:, 0])
