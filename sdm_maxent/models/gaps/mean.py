"""The plainest way to fill a gap."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.models.sample import Sample


@dataclass(frozen=True)
class MeanFill:
    """Gaps take the background's mean, or its commonest class."""

    in_brief = "fills with the layer's mean"
    in_a_paper = "Missing values were replaced by the background's mean or commonest class."

    complete: LogLinear
    typical: np.ndarray

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        typical = typical_values(sample)
        filled = replace(sample, values=fill(sample.values, typical))
        return cls(filled.problem(recipe).fit(), typical)

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(fill(values, self.typical), clamp)


def typical_values(sample: Sample) -> np.ndarray:
    typical = np.empty(len(sample.names))
    for layer, row in enumerate(sample.background):
        known = row[~np.isnan(row)]
        if sample.categorical[layer]:
            codes, counts = np.unique(known, return_counts=True)
            typical[layer] = codes[counts.argmax()]
        else:
            typical[layer] = known.mean()
    return typical


def fill(values: np.ndarray, typical: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), typical[:, None], values)
