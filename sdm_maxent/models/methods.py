"""The seam where gap methods plug in. Nothing above it asks which one it has."""

from typing import Protocol, Self

import numpy as np

from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.models.aware import Aware
from sdm_maxent.models.baselines import AwareSingle, EmFill, Listwise, MeanFill
from sdm_maxent.models.direct_ml import DirectMl
from sdm_maxent.models.sample import Sample


class GapMethod(Protocol):
    """A frozen dataclass of arrays, so that the model file can store any of them."""

    @property
    def complete(self) -> LogLinear:
        """The model that scores complete cells."""

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self: ...

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        """Each cell's log score, which depends on that cell and the model alone."""


METHODS: dict[str, type[GapMethod]] = {
    "aware": Aware,
    "aware-single": AwareSingle,
    "listwise": Listwise,
    "mean": MeanFill,
    "em": EmFill,
    "direct-ml": DirectMl,
    "spatial": MeanFill,  # for the gaps that remain once the rasters are filled from neighbours
}
