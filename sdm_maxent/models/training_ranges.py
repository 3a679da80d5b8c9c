"""What a model saw of each layer, which is what novelty is judged against."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sdm_maxent.models.sample import Sample

UNSAMPLED = 1e-6  # points with less than this share of the highest effort taught the model nothing


@dataclass(frozen=True)
class Seen:
    """One layer's values at the background and the records."""

    distinct: np.ndarray  # ascending
    below: np.ndarray  # the share under each of them, and then 1
    categorical: bool

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray, categorical: bool) -> Self:
        distinct, which = np.unique(x, return_inverse=True)
        below = np.append(0, np.bincount(which, weights).cumsum() / weights.sum())
        return cls(distinct, below, categorical)

    @property
    def discrete(self) -> bool:
        return self.categorical or len(self.distinct) < 2

    def quantiles(self, count: int) -> np.ndarray:
        """As many values, which stand for equal shares."""
        return self.distinct[self.below[1:].searchsorted((np.arange(count) + 0.5) / count)]


def seen_in(sample: Sample, scored: np.ndarray) -> dict[str, Seen]:
    """Each layer, over the points of the pool that were sampled and that the model `scored`."""
    points, area = sample.values.take(sample.pool, axis=1), sample.pooled(sample.area)
    sampled = sample.visited & (sample.effort >= UNSAMPLED * sample.effort.max())
    taught = scored & sampled[sample.pool]
    return {
        name: Seen.of(row[known], area[known], bool(categorical))
        for name, row, categorical, known in zip(
            sample.names, points, sample.categorical, taught & ~np.isnan(points), strict=True
        )
    }
