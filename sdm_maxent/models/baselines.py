"""The paper's single model, and the usual ways around gaps that it is compared with."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.errors import InputError
from sdm_maxent.models.gaussian import Gaussian
from sdm_maxent.models.sample import Sample


@dataclass(frozen=True)
class AwareSingle:
    """Huang and Salleb-Aouissi's model: a gap scores like the average presence."""

    complete: LogLinear

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        return cls(sample.problem(recipe).fit())

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(values, clamp)


@dataclass(frozen=True)
class Listwise:
    """Complete records and cells only, which leaves holes in the map."""

    complete: LogLinear

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        kept = sample.take(~np.isnan(sample.values).any(axis=0))
        records, cells = kept.presence.sum(), (~kept.presence).sum()
        if min(records, cells) < 2:
            raise InputError(
                f"Only {records} records and {cells} background cells have every layer, too few "
                "for the listwise method. The default method, 'aware', uses the others too."
            )
        return cls(kept.problem(recipe).fit())

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return np.where(np.isnan(values).any(axis=0), np.nan, self.complete.score(values, clamp))


@dataclass(frozen=True)
class MeanFill:
    """Gaps take the background's mean, or its commonest class."""

    complete: LogLinear
    typical: np.ndarray

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        typical = typical_values(sample)
        filled = replace(sample, values=_fill(sample.values, typical))
        return cls(filled.problem(recipe).fit(), typical)

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(_fill(values, self.typical), clamp)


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
        filled = _fill(values, self.typical)
        filled[self.continuous] = self.gaussian.fill(values[self.continuous])
        return filled


@dataclass(frozen=True)
class EmFill:
    """Gaps take their mean given the cell's other layers, under a Gaussian fitted by EM."""

    complete: LogLinear
    imputer: Imputer

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        imputer = Imputer.fit(sample)
        filled = replace(sample, values=imputer.fill(sample.values))
        return cls(filled.problem(recipe).fit(), imputer)

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(self.imputer.fill(values), clamp)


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


def _fill(values: np.ndarray, typical: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), typical[:, None], values)
