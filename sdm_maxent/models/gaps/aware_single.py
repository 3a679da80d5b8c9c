"""The paper's single model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.models.sample import Sample


@dataclass(frozen=True)
class AwareSingle:
    """Huang and Salleb-Aouissi's model, never averaged: a gap scores like the average presence."""

    in_brief = "scores a gap like a typical record"
    in_a_paper = (
        "Missing values were not imputed: each feature was constrained over the cells and records"
        " that have it (Huang and Salleb-Aouissi 2009)."
    )

    complete: LogLinear

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        return cls(sample.problem(replace(recipe, averaging=False)).fit())

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(values, clamp)
