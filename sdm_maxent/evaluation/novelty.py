"""MESS (Elith, Kearney and Phillips 2010): how like the training data a cell's layers are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sdm_maxent.evaluation.thresholding import training_sample
from sdm_maxent.models.maxent import Maxent

if TYPE_CHECKING:
    import pandas as pd

UNSEEN = -100.0  # for a class that training lacked, or a new value of a layer that had only one
BINS = 2**13
TOLERANCE = 0.25  # a bin across which similarity changes by more is searched instead
UNSAMPLED = 1e-6  # points with less than this share of the highest effort taught the model nothing


@dataclass(frozen=True)
class Classes:
    codes: np.ndarray

    def similarity(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isin(x, self.codes) | np.isnan(x), np.float32(100), np.float32(UNSEEN))


@dataclass(frozen=True)
class Spread:
    """A continuous layer's training values. A table stands in for most of the searching."""

    distinct: np.ndarray
    below: np.ndarray  # the share under each of them, and then 1
    table: np.ndarray  # similarity in even bins from the least to the greatest; NaN for "search"

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray) -> Self:
        distinct, which = np.unique(x, return_inverse=True)
        below = np.append(0, np.bincount(which, weights).cumsum() / weights.sum())
        # Bins overlap a little, since a value on an edge may be rounded to either side.
        starts = np.linspace(distinct[0], distinct[-1], BINS + 1)
        step = starts[1] - starts[0]
        low = 200 * below[distinct.searchsorted(starts - 0.01 * step)]
        high = 200 * below[distinct.searchsorted(starts + 1.01 * step, "right")]
        middle = np.minimum(low + high, 400 - low - high) / 2
        table = np.where(high - low > 2 * TOLERANCE, np.nan, middle)
        table[[0, -1]] = np.nan  # values beyond the range land here
        return cls(distinct, below, table.astype(np.float32))

    def similarity(self, x: np.ndarray) -> np.ndarray:
        low, high = self.distinct[[0, -1]]
        position = (x - low) * (BINS / (high - low))
        bins = np.fmin(np.fmax(position, 0, out=position), BINS, out=position).astype(np.intp)
        similarity = self.table.take(bins, mode="clip")
        search = np.flatnonzero(np.isnan(similarity) & (x == x))
        similarity[search] = self._exactly(x[search])
        return similarity

    def _exactly(self, x: np.ndarray) -> np.ndarray:
        low, high = self.distinct[[0, -1]]
        at = self.distinct.searchsorted(x)
        up_to = self.below[at + (self.distinct.take(at, mode="clip") == x)]
        inside = 200 * np.clip(np.minimum(up_to, 1 - self.below[at]), 0, 0.5)
        beyond = 100 * np.minimum(x - low, high - x) / (high - low)
        return np.where(beyond < 0, np.maximum(beyond, -1e30), inside)


@dataclass(frozen=True)
class Reference:
    """What a model saw of each layer, at its background and records."""

    names: tuple[str, ...]
    layers: tuple[Classes | Spread, ...]

    @classmethod
    def of(cls, model: Maxent) -> Self:
        sample = training_sample(model).informed
        points, area = sample.values.take(sample.pool, axis=1), sample.pooled(sample.area)
        seen = sample.effort[sample.pool] >= UNSAMPLED * sample.effort.max()
        if model.missing == "listwise":
            seen &= ~np.isnan(points).any(axis=0)
        layers: list[Classes | Spread] = []
        for row, categorical in zip(points, sample.categorical, strict=True):
            known = seen & ~np.isnan(row)
            distinct = np.unique(row[known])
            discrete = categorical or len(distinct) < 2
            layers.append(Classes(distinct) if discrete else Spread.of(row[known], area[known]))
        return cls(sample.names, tuple(layers))

    def mess(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Two rows: MESS over the layers that a cell has, and the limiting layer from 1, or 0."""
        result = np.zeros((2, len(values[0])), np.float32)
        least, limiting = result
        least[:] = 100
        for code, (layer, x) in enumerate(zip(self.layers, values, strict=True), 1):
            similarity = layer.similarity(x)
            novel = np.flatnonzero(similarity < 0)
            limiting[novel[similarity[novel] < least[novel]]] = code
            np.fmin(least, similarity, out=least)
        return result


def mess(model: Maxent, X: Any) -> "pd.DataFrame":
    """For each row of a table: `mess`, below 0 where it is novel, and then its `limiting_layer`."""
    import pandas as pd

    reference = Reference.of(model)
    values = model.values_of(X)[np.isin(model.layers_, reference.names)]
    least, limiting = reference.mess(list(values))
    least[np.isnan(values).all(axis=0)] = np.nan
    names = np.array([None, *reference.names])[limiting.astype(int)]
    return pd.DataFrame({"mess": least, "limiting_layer": names}, index=getattr(X, "index", None))
