"""Solutions of one problem on different sets of layers, and how much each counts in their mean.

The sets are random parts of the layers, and those that common gap patterns leave. A mean of log
scores is again log-linear, so it costs no more to map than one solution.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.core.features import Kind
from sdm_maxent.core.scoring import Basis, LogLinear

SPLITS = 2, 3  # the layers are dealt into halves, and again into thirds
PRIOR_OF_A_PART = 3  # against 1 for all layers, whose fit has to earn its weight
# A solution's weight falls by e when its log likelihood is this far from that of a cell's own.
TOLERATED_LOSS = 24


def random_parts(
    values: np.ndarray, q: np.ndarray, categorical: np.ndarray, useful: np.ndarray, seed: int
) -> np.ndarray:
    """Random halves and thirds of the `useful` layers, each as a row of those that it lacks."""
    ordered = sorted(useful, key=lambda layer: _signature(values[layer], q, categorical[layer]))
    rng, lacking = np.random.default_rng(seed), np.zeros((0, len(categorical)), bool)
    for count in SPLITS:
        if count <= len(ordered):
            split = np.zeros((count, len(categorical)), bool)
            split[:, ordered] = rng.permutation(len(ordered)) % count != np.arange(count)[:, None]
            lacking = np.vstack([lacking, split])
    return lacking


def _signature(x: np.ndarray, q: np.ndarray, categorical: bool) -> float:
    """Something to order layers by that ignores their names, positions, scales and class codes.

    It differs widely between real layers, so that a few gaps or a fold seldom change the parts.
    """
    known = ~np.isnan(x)
    x, q = x[known], q[known] / q[known].sum()
    if categorical:
        shares = np.bincount(np.unique(x, return_inverse=True)[1], q)
        return -float(shares @ shares)
    return float(q @ np.abs(x - q @ x) / (q @ np.abs(x)))


@dataclass(frozen=True)
class Solutions:
    """One row a solution. The first has all layers."""

    lacking: np.ndarray  # (solution, layer)
    priors: np.ndarray  # its weight before the evidence
    gains: np.ndarray
    coefficients: np.ndarray  # (solution, feature)
    intercepts: np.ndarray  # each solution is the log of a density ratio, so all share one scale
    sharpness: float  # how fast a log weight falls as the gain strays from that of a cell's own
    gain: float  # the regularized training gain of their mean for complete cells
    parts: int = 0  # how many of them are on a random part of the layers

    def take(self, features: np.ndarray) -> Self:
        return replace(self, coefficients=self.coefficients[:, features])

    def weights(self, lacks: np.ndarray) -> np.ndarray:
        """For each row of lacking layers: those about as informative as its own count most."""
        covers = ~(self.lacking & ~lacks[:, None]).any(axis=2)
        own_gain = np.where(covers, self.gains, np.inf).min(axis=1, keepdims=True)
        weights = self.priors * np.exp(-self.sharpness * np.abs(self.gains - own_gain))
        return weights / weights.sum(axis=1, keepdims=True)

    @property
    def whole(self) -> np.ndarray:
        """The weights for a cell that lacks nothing."""
        return self.weights(self.lacking[:1])[0]

    def mean(self, basis: Basis, m: np.ndarray, beta: np.ndarray | float = 0) -> LogLinear:
        """The model of complete cells. With `beta`, a term's penalty counts where it is known.

        It keeps every class, so that unseen ones can be told apart.
        """
        weights = self.whole
        coefficients = weights @ self.coefficients
        offsets = beta * (weights @ np.abs(self.coefficients)) - coefficients * m
        kept = (coefficients != 0) | (basis.features.kind == Kind.CLASS)
        return LogLinear(
            basis.take(kept),
            coefficients[kept],
            offsets[kept],
            self.gain,
            float(weights @ self.intercepts - offsets.sum()),
            # Degrees of freedom are linear in the fit, so a mean has the mean of its members'.
            float(weights @ np.count_nonzero(self.coefficients, axis=1)),
            self.parts,
        )
