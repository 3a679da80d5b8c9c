"""Numbers that stand for gaps although their file does not say so.

A fill lies at one end of a layer's values. It is told from data by the void between it and the
rest, or else by the cliff where its cells meet theirs: saturation is reached by a slope.
"""

import numpy as np
from numpy.typing import ArrayLike

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.naming import as_argument
from sdm_maxent.rasters.reading.samples import Sample

_TYPE_LIMITS = [127, 255, 32767, 65535, 2**31 - 1, 2**32 - 1, -127, -128, -32767, 1 - 2**31]
_NINES = [99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_OTHERS = [253, 254, 32766, 65534, -1, -9, -1000, -3000, -8888, -9998, -10000, -28672, -32000]
_USUAL = np.array([*_TYPE_LIMITS, *_NINES, *np.negative(_NINES), *_OTHERS, 1e10, -1e10], np.float32)

# MODIS gives each reason for a gap a code of its own, such as 249 to 255.
_FAMILY = 7
# How many of the last values show how closely they lie there.
TAIL = 12
# A cliff is this many times as high as the steps behind it, and is seen in this many places.
_STEEP, _PLACES = 3, 10

CLIFF = "and those cells meet their neighbours in a cliff, as a fill does"


class UnseenFill(InputError):
    """A read met a fill that the layer's sample had missed."""

    def __init__(self, name: str, origin: str, value: float) -> None:
        super().__init__(name, origin, value)
        self.name, self.value = name, value

    def __str__(self) -> str:
        name, origin, value = self.args
        return str(doubt(name, origin, value, "which stands far from its other values"))


def is_usual(value: float) -> bool:
    return np.float32(value) in _USUAL


def far_fills(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Those of a layer's different values, ascending, that are usual fills far from the rest."""
    for inward in (1, -1):
        if size := _far_end(values[::inward].astype(np.float64), counts[::inward]):
            rest = far_fills(values[::inward][size:][::inward], counts[::inward][size:][::inward])
            return np.sort(np.concatenate([values[::inward][:size], rest]))
    return values[:0]


def doubtful_fill(sample: Sample) -> float | None:
    """A common value at one end that may be a fill, though its size does not prove it."""
    values, counts = sample.values.astype(np.float64), sample.counts
    if len(values) <= TAIL:
        return None
    for end, near, far in ((0, 1, -1), (-1, -2, 0)):
        value, span = values[end], abs(values[near] - values[far])
        stands_apart = abs(value - values[near]) > max(span / 5, 2 * span / (len(values) - 2))
        is_common = counts[end] >= max(_PLACES, counts.sum() / 1000)
        if is_common and (stands_apart or is_usual(value)) and _is_cliff(sample, value, span):
            return float(value)
    return None


def doubt(name: str, origin: str, value: float, evidence: str) -> InputError:
    exact = int(value) if value % 1 == 0 else value
    as_gap, as_data = (as_argument(f"{name}={answer}") for answer in (exact, "none"))
    return InputError(
        f"{name} ({origin}) holds {in_words(value)}, {evidence}. If that marks a gap, give "
        f"--nodata {as_gap}; if it is data, --nodata {as_data}."
    )


def fill_note(name: str, fills: ArrayLike) -> str:
    return (
        f"In {name}, {in_words(fills)} stands far from the other values, so it is read as a gap; "
        f"--nodata {as_argument(f'{name}=none')} overrides that."
    )


def in_words(values: ArrayLike) -> str:
    """The first few of some stored numbers."""
    numbers = np.ravel(values).tolist()
    shown = [f"{n:.0f}" if n % 1 == 0 and abs(n) < 1e11 else f"{n:.7g}" for n in numbers[:3]]
    return " and ".join(shown) + " and more" * (len(numbers) > 3)


def _far_end(values: np.ndarray, counts: np.ndarray) -> int:
    """How many of the first values are fills."""
    if len(values) < 3 or not is_usual(values[0]):
        return 0
    is_limit = values[0] in (255, 32767, 65535)
    family = int((np.abs(values - values[0]) < _FAMILY).sum()) if is_limit else 1
    for size in dict.fromkeys([1, family]):
        rest = values[size:]
        if len(rest) < 2:
            break
        void, span = abs(values[size - 1] - rest[0]), np.ptp(rest)
        if void > span:
            return size
        # Nearer, it must not pass for the last of a thinning tail.
        if len(rest) > TAIL and counts[:size].sum() >= 3:
            spacing = np.median(np.abs(np.diff(rest[:TAIL])))
            if void > max(span / 20, 20 * spacing):
                return size
    return 0


def _is_cliff(sample: Sample, value: float, span: float) -> bool:
    """Whether the drop from the value to its neighbours dwarfs the next step in the same line."""
    drops, steps = [], []
    for first, middle, last in sample.runs(3):
        for edge, behind in ((first, last), (last, first)):
            there = (edge == value) & (middle != value) & (behind != value)
            drops.append(np.abs(middle[there] - value))
            steps.append(np.abs(middle[there] - behind[there]))
    drop, step = (np.concatenate([[], *each]) for each in (drops, steps))
    drop, step = drop[drop > 0], step[step > 0]
    # One outlying cell of a layer that was made finer has many copies, but only four neighbours.
    if len(drop) < _PLACES or (len(np.unique(drop)) <= 4 and not is_usual(value)):
        return False
    if len(step) < _PLACES:  # in a layer that was made finer, the next cells are copies
        changes = [np.abs(first - second) for first, second in sample.runs(2)]
        step = np.concatenate([each[each > 0] for each in changes])
    return bool(np.median(drop) > max(_STEEP * np.median(step), span / 20))
