"""Filling a gap from the other layers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.models.gaps.gaussian import Gaussian
from sdm_maxent.models.gaps.mean import fill, typical_values
from sdm_maxent.models.sample import Sample


@dataclass(frozen=True)
class Imputer:
    """Conditional means for continuous layers, and the commonest class for the others."""

    gaussian: Gaussian
    continuous: np.ndarray
    typical: np.ndarray

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        continuous = ~sample.categorical
        return cls(Gaussian.fit(sample.background[continuous]), continuous, typical_values(sample))

    def fill(self, values: np.ndarray) -> np.ndarray:
        filled = fill(values, self.typical)
        filled[self.continuous] = self.gaussian.fill(values[self.continuous])
        return filled


@dataclass(frozen=True)
class EmFill:
    """Gaps take their mean given the cell's other layers, under a Gaussian fitted by EM."""

    in_brief = "fills from the other layers"
    in_a_paper = (
        "Missing values were replaced by their conditional mean under a Gaussian fitted by "
        "expectation-maximisation, or by the commonest class."
    )

    complete: LogLinear
    imputer: Imputer

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        imputer = Imputer.fit(sample)
        filled = replace(sample, values=imputer.fill(sample.values))
        return cls(filled.problem(recipe).fit(), imputer)

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(self.imputer.fill(values), clamp)
