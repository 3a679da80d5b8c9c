"""What a gap method must offer a model, and a model the rest of the package."""

from typing import Any, Protocol, Self

import numpy as np

from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.models.about import About
from sdm_maxent.models.sample import Sample


class GapMethod(Protocol):
    """A frozen dataclass of arrays, so that the model file can store any of them."""

    in_brief: str  # for the table of `compare`
    in_a_paper: str  # for the methods paragraph; it may name settings in {braces}

    @property
    def complete(self) -> LogLinear:
        """The model that scores complete cells."""

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self: ...

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        """Each cell's log score, which depends on that cell and the model alone."""


class Scorer(Protocol):
    """All that mapping needs. A model from a .lambdas file is no more than this."""

    layers_: tuple[str, ...]
    scale_: OutputScale
    about_: About

    def get_params(self) -> dict[str, Any]: ...

    def predict_values(self, values: np.ndarray, output: str = ...) -> np.ndarray: ...
