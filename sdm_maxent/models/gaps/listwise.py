"""What other Maxent tools do with gaps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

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
