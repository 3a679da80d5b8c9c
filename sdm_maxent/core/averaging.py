"""Solutions of one problem on different sets of layers, and how much each counts in their mean.

The sets are random halves of the layers, and those that common gap patterns leave. A mean of log
scores is again log-linear, so it costs no more to map than one solution.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Solutions:
    """One row a solution. The first has all layers."""

    lacking: np.ndarray  # (solution, layer)
    priors: np.ndarray  # its weight before the evidence
    sharpness: np.ndarray  # how fast the log of that falls as its gain strays from a cell's own
    gains: np.ndarray
    coefficients: np.ndarray  # (solution, feature)
    intercepts: np.ndarray  # each solution is the log of a density ratio, so all share one scale

    def take(self, features: np.ndarray) -> Self:
        return replace(self, coefficients=self.coefficients[:, features])

    def weights(self, lacks: np.ndarray) -> np.ndarray:
        """For each row of lacking layers: those about as informative as its own count most."""
        covers = ~(self.lacking & ~lacks[:, None]).any(axis=2)
        own_gain = np.where(covers, self.gains, np.inf).min(axis=1, keepdims=True)
        weights = self.priors * np.exp(-self.sharpness * np.abs(self.gains - own_gain))
        return weights / weights.sum(axis=1, keepdims=True)
