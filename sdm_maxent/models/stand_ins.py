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
    normal: np.ndarray  # their part of the Hessian, with a ridge
    gain: float

    @staticmethod
    def may_use(features: Features) -> np.ndarray:
        return np.isin(features.kind, (Kind.LINEAR, Kind.QUADRATIC, Kind.CLASS))

    @classmethod
    def of(
        cls, features: Features, m: np.ndarray, background: np.ndarray, p: np.ndarray, gain: float
    ) -> Self:
        hessian, step = np.zeros((len(m), len(m))), 4 * FLOATS_AT_ONCE // len(m)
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
        return cls(hessian, m, index, normal, gain)

    def replace(self, coefficients: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's coefficients on its known features only, and the change of its intercept."""
        # Products are taken a row at a time, so that a row's rounding ignores the other rows.
        lost = np.ascontiguousarray(np.where(known, 0, coefficients))
        has = known[:, self.index]
        pull = (lost[:, None] @ self.hessian[:, self.index])[:, 0] * has
        normal = self.normal
        step = np.zeros_like(lost)
        batch = max(1, FLOATS_AT_ONCE // max(1, normal.size))
        for first in range(0, len(lost), batch):
            rows = slice(first, first + batch)
            system = np.where(has[rows, :, None] & has[rows, None, :], normal, np.eye(len(normal)))
            step[rows, self.index] = np.linalg.solve(system, pull[rows, :, None])[..., 0]
        # What no layer stands in for is set to its mean over presences, less half its variance:
        # the average cell is poorer than the average presence, though by no more than the gain.
        unexplained = lost - step
        variance = ((unexplained[:, None] @ self.hessian)[:, 0] * unexplained).sum(axis=1)
        shift = (unexplained * self.m).sum(axis=1) - np.minimum(variance / 2, self.gain)
        return coefficients - unexplained, shift
