"""What a gap method must offer a model, and a model the rest of the package."""

from typing import Any, Protocol, Self, TypeVar

import numpy as np

from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.errors import InputError
from sdm_maxent.models.metadata import About
from sdm_maxent.models.sample import TRAINING_SUFFIX, Sample, Seen


class GapMethod(Protocol):
    """A frozen dataclass of arrays, so that the model file can store any of them.

    Its fields are all that scoring uses, and hold nothing of single training points.
    """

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
    """All that mapping needs. A shared model, or one from a .lambdas file, is no more than this."""

    layers_: tuple[str, ...]
    scale_: OutputScale
    about_: About

    @property
    def thresholds_(self) -> dict[str, float]:
        """The cloglog threshold by each rule that the model knows."""

    @property
    def seen_(self) -> dict[str, Seen]:
        """What it knows of its layers' training values."""

    def get_params(self) -> dict[str, Any]: ...

    def values_of(self, X: Any) -> np.ndarray: ...

    def log_score(self, values: np.ndarray) -> np.ndarray: ...

    def predict_values(self, values: np.ndarray, output: str = ...) -> np.ndarray: ...


class Refittable(Scorer, Protocol):
    """What evaluation needs besides: the training table, and a like model of another."""

    seed: int
    sample_: Sample | None
    method_: GapMethod

    def refit(
        self, sample: Sample, near: Self | None = None, rough: bool = False, **changes: Any
    ) -> Self: ...


Model = TypeVar("Model", bound=Refittable)


def training_sample(model: Refittable) -> Sample:
    if (sample := getattr(model, "sample_", None)) is None:
        raise InputError(
            "This needs a fitted model with its training table, which `fit` saves as "
            f"model.sdm{TRAINING_SUFFIX}. Put that file beside model.sdm. A .lambdas file has none."
        )
    return sample
