"""The baselines that drop or fill gaps before an ordinary fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.core.gaussian import Gaussian
from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.errors import InputError
from sdm_maxent.models.sample import Sample


@dataclass(frozen=True)
class Listwise:
    """Complete records and cells only, which leaves holes in the map."""

    in_brief = "drops whatever has a gap"
    in_a_paper = "Records and cells that lacked any layer were left out."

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


class SpatialFill(MeanFill):
    """The tiles come filled from their neighbours, and the gaps that remain take the mean."""

    in_brief = "fills from neighbouring cells"
    in_a_paper = (
        "Missing values were filled from cells up to {fill_radius} cells away, and beyond that "
        "with the background's mean or commonest class."
    )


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
