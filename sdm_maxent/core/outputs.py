"""From log scores to Maxent's output scales."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sdm_maxent.errors import InputError, unknown_name

OUTPUTS = ("cloglog", "logistic", "raw", "cumulative")


@dataclass(frozen=True)
class OutputScale:
    """What the background says about the level of a log score."""

    log_total: float  # raw = exp(score - log_total)
    entropy: float
    size: int  # cells in the background
    scores: np.ndarray  # theirs; empty for a model that came without its training table
    p: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, area: np.ndarray) -> Self:
        """Area counts in the normaliser and the entropy. Sampling effort has no part in either."""
        top = scores.max()
        mass = np.exp(scores - top) * (area / area.mean())
        log_total, p = top + np.log(mass.sum()), mass / mass.sum()
        return cls(float(log_total), float(log_total - (p * scores).sum()), len(p), scores, p)

    @cached_property
    def _cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        if not len(self.scores):
            raise InputError("Cumulative output needs the background, which this model lacks.")
        order = self.scores.argsort()
        return self.scores[order], np.minimum(100 * np.append(0, self.p[order].cumsum()), 100)

    def transform(self, scores: np.ndarray, output: str = "cloglog") -> np.ndarray:
        if output not in OUTPUTS:
            raise unknown_name("output", output, OUTPUTS)
        if output == "cumulative":
            ascending, sums = self._cumulative
            return np.where(np.isnan(scores), np.nan, sums[ascending.searchsorted(scores, "right")])
        log_raw = np.minimum(scores - self.log_total, 0)
        if output == "raw":
            return np.exp(log_raw)
        odds = np.exp(log_raw + self.entropy)
        return odds / (1 + odds) if output == "logistic" else -np.expm1(-odds)
