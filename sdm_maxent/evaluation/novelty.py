"""Novel conditions: MESS (Elith, Kearney and Phillips 2010), and those that nobody sampled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sdm_maxent.compiled import kernel, unsigned
from sdm_maxent.errors import InputError
from sdm_maxent.limits import HUGE
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.models.sample import Seen

if TYPE_CHECKING:
    import pandas as pd

SMALLEST_SHARE = 0.02  # of the study area
FEWEST_EXPECTED = 10  # visits that a span would have had by chance

Spans = Mapping[str, Sequence[Sequence[float]]]


def unvisited_spans(
    names: Sequence[str], visited: np.ndarray, everywhere: np.ndarray
) -> dict[str, list[list[float]]]:
    """For each layer, the least and greatest value of each long run of cells with no visit."""
    spans = {}
    for name, visits, cells in zip(names, visited, everywhere, strict=True):
        visits, cells = np.sort(visits[~np.isnan(visits)]), np.sort(cells[~np.isnan(cells)])
        if not len(visits):
            continue
        least = max(SMALLEST_SHARE, FEWEST_EXPECTED / len(visits)) * len(cells)
        starts = np.append(0, cells.searchsorted(visits, "right"))
        ends = np.append(cells.searchsorted(visits), len(cells))
        cells = np.concatenate([[-HUGE], cells[1:-1], [HUGE]])  # the outer runs have no end
        long = ends - starts > min(least, len(cells) / 4)
        if long.any():
            spans[name] = np.column_stack([cells[starts[long]], cells[ends[long] - 1]]).tolist()
    return spans


def is_unvisited(spans: Sequence[Sequence[float]], values: np.ndarray) -> np.ndarray:
    return np.logical_or.reduce([(values >= low) & (values <= high) for low, high in spans])


def any_unvisited(spans: Spans, names: Sequence[str], values: np.ndarray) -> np.ndarray:
    found = np.zeros(values.shape[1], bool)
    for name, row in zip(names, values, strict=True):
        if name in spans:
            found |= is_unvisited(spans[name], row)
    return found


UNSEEN = -100.0  # for a value within the training range that training still never met
BINS = 2**13
TOLERANCE = 0.25  # a bin across which similarity changes by more is searched instead


@dataclass(frozen=True)
class Classes:
    codes: np.ndarray

    def similarity(self, x: np.ndarray) -> np.ndarray:
        similarity = np.where(np.isin(x, self.codes), np.float32(100), np.float32(UNSEEN))
        similarity[np.isnan(x)] = np.nan
        return similarity


@dataclass(frozen=True)
class Spread:
    """A continuous layer's training values. A table stands in for most of the searching."""

    distinct: np.ndarray
    below: np.ndarray  # the share under each of them, and then 1
    table: np.ndarray  # similarity in even bins from the least to the greatest; NaN for "search"
    firsts: np.ndarray  # of `distinct`: where the search starts in each bin

    @classmethod
    def of(cls, seen: Seen) -> Self:
        distinct, below = seen.distinct, seen.below
        if len(below) != len(distinct) + 1:  # a kernel checks no index
            raise InputError("The model's record of its training values is damaged.")
        # Bins overlap a little, since a value on an edge may be rounded to either side.
        starts = np.linspace(distinct[0], distinct[-1], BINS + 1)
        step = starts[1] - starts[0]
        firsts = distinct.searchsorted(starts - 0.01 * step)
        low = 200 * below[firsts]
        high = 200 * below[distinct.searchsorted(starts + 1.01 * step, "right")]
        middle = np.minimum(low + high, 400 - low - high) / 2
        table = np.where(high - low > 2 * TOLERANCE, np.nan, middle)
        table[[0, -1]] = np.nan  # values beyond the range land here
        return cls(
            distinct, below, table.astype(np.float32), np.append(firsts, [len(distinct)] * 2)
        )

    def similarity(self, x: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(x, np.float32 if x.dtype == np.float32 else float)
        seen = np.ascontiguousarray(self.distinct, float), np.ascontiguousarray(self.below, float)
        _look_up(x, *seen, self.table, self.firsts, found := np.empty(len(x), np.float32))
        return found


@kernel
def _look_up(
    values: np.ndarray,
    distinct: np.ndarray,
    below: np.ndarray,
    table: np.ndarray,
    firsts: np.ndarray,
    found: np.ndarray,
) -> None:
    low, high = distinct[0], distinct[-1]
    scale = BINS / (high - low)
    for at in range(len(values)):
        x = np.float64(values[at])
        if not low <= x <= high:
            beyond = 100 * min(x - low, high - x) / (high - low)
            found[at] = max(beyond, -1e30) if x == x else x
            continue
        position = (x - low) * scale
        own = int(position) if 0 < position < BINS else BINS * int(position > 0)
        found[at] = table[unsigned(own)]
        if found[at] == found[at]:
            continue
        first, last = firsts[own], min(firsts[own + 2], len(distinct) - 1)
        while first < last:
            middle = (first + last) // 2
            first, last = (middle + 1, last) if distinct[middle] < x else (first, middle)
        up_to = below[first + (distinct[first] == x)]
        found[at] = 200 * max(0.0, min(up_to, 1 - below[first], 0.5))


@kernel
def _keep_least(similarity: np.ndarray, code: int, least: np.ndarray, limiting: np.ndarray) -> None:
    for at in range(len(least)):
        is_less = similarity[at] == similarity[at] and not similarity[at] >= least[at]
        limiting[at] = code if is_less and similarity[at] < 0 else limiting[at]
        least[at] = similarity[at] if is_less else least[at]


@dataclass(frozen=True)
class Reference:
    """What a model saw of each layer, at its background and records."""

    names: tuple[str, ...]
    layers: tuple[Classes | Spread, ...]
    unvisited: Spans

    @classmethod
    def of(cls, model: Scorer) -> Self:
        if not model.seen_:
            raise InputError("Novelty needs the training table, and a .lambdas file has none.")
        seen = model.seen_.values()
        layers = (Classes(each.distinct) if each.discrete else Spread.of(each) for each in seen)
        return cls(tuple(model.seen_), tuple(layers), model.about_.ground.unvisited)

    def mess(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Two rows: MESS over the layers that a cell has, and the limiting layer from 1, or 0.

        MESS is NaN where a cell has none of the layers.
        """
        result = np.zeros((2, len(values[0])), np.float32)
        least, limiting = result
        least[:] = np.nan
        for code, (layer, x) in enumerate(zip(self.layers, values, strict=True), 1):
            similarity = layer.similarity(x)
            if spans := self.unvisited.get(self.names[code - 1]):
                similarity[is_unvisited(spans, x) & (similarity >= 0)] = UNSEEN
            _keep_least(similarity, code, least, limiting)
        return result


def mess(model: Scorer, X: Any) -> "pd.DataFrame":
    """For each row of a table: `mess`, below 0 where it is novel, and then its `limiting_layer`."""
    import pandas as pd

    reference = Reference.of(model)
    values = model.values_of(X)[np.isin(model.layers_, reference.names)]
    least, limiting = reference.mess(list(values))
    names = np.array([None, *reference.names])[limiting.astype(int)]
    return pd.DataFrame({"mess": least, "limiting_layer": names}, index=getattr(X, "index", None))
