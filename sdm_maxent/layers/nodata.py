"""Nodata detection: which of a band's numbers mark gaps, though its file does not say so.

A fill value lies at one end of a layer's values. It shows by the void between it and the rest, or
by the cliff where its cells meet theirs: saturation is reached by a slope. An honest layer can
show both, so only a number that no layer could hold there is a gap without a question.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rasterio.windows import Window

from sdm_maxent.layers.bands import ANY, SENTINELS, Band, Excerpt, around, value_range
from sdm_maxent.layers.names import words
from sdm_maxent.notes import Answer, Decision, OpenQuestions, ask

_NINES = [99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_WIDE_LIMITS = [32767, 65535, 2**31 - 1, 2**32 - 1, -32767, 1 - 2**31]
_BYTE_LIMITS = {"uint8": [255], "int8": [127, -127, -128]}
_CERTAIN = [*_WIDE_LIMITS, *np.negative(_NINES), -3000, -8888, -9998, -28672, -32000, 1e10, -1e10]
_USUAL = [*_CERTAIN, *_NINES, 127, 253, 254, 255, 32766, 65534, -1, -9, -127, -128, -1000, -10000]

# Layers that are often truly 0, or full, in whole patches. This only orders a question's answers.
_AMOUNTS = {"tree", "treecover", "forest", "canopy", "ice", "snow", "water", "urban", "count"}
_AMOUNTS |= {"days", "percent", "pct", "fraction", "density", "ndvi", "evi"}

_FAMILY = 7  # MODIS gives each reason for a gap a code of its own, such as 249 to 255
_TAIL = 12  # how many of the last values show how closely they lie there
# A cliff is this many times as high as the steps behind it, and is seen in this many places.
_STEEP, _PLACES = 3, 10
_NEARBY = 256

FAR = "which stands far from its other values"
CLIFF = "and those cells meet their neighbours in a cliff"


def without_gaps(band: Band, stored: Excerpt) -> tuple[Band, Excerpt]:
    """The band with the gaps that need no question, and its excerpt without them."""
    band = replace(band, kept=(*band.kept, *_true_sentinels(stored)))
    marked = stored.values[band.is_marked_gap(stored.values)]
    unsaid, excerpt = marked[~np.isin(marked, band.fills)], stored.without(marked)
    if len(unsaid) and not band.nodata:
        band = band.noting(
            f"{band.label} declares no nodata value; {in_words(unsaid)} is read as a gap."
        )
    checked, rest = _within_valid_range(band, excerpt)
    fills = _far_fills(rest.values, rest.counts, _certain(band))
    fills = fills[~np.isin(fills, [*band.class_names, *band.kept])]
    if band.trusted:  # remember what the user vouched for, but judge the layer without it
        odd = np.setdiff1d(excerpt.values, rest.without(fills).values)[:_TAIL]
        kept = *band.kept, *odd.tolist(), *np.intersect1d(excerpt.values, SENTINELS).tolist()
        return replace(band, kept=kept), excerpt.without(np.array(kept))
    return with_fills(checked, fills), rest.without(fills)


def with_fills(band: Band, fills: ArrayLike) -> Band:
    if not (found := np.ravel(fills).tolist()):
        return band
    evidence = (
        f"In {band.label}, {in_words(found)} stands far from the other values and is a usual "
        "nodata value, so it is read as a gap."
    )
    other = Answer("it is data", "nodata", f"{band.label}=none")
    return replace(band, fills=(*band.fills, *found)).because("nodata", evidence, other)


def suspects(excerpt: Excerpt) -> dict[float, str]:
    """The values that may be fills or data, each with the evidence."""
    found: dict[float, str] = {}
    while len(found) < _FAMILY:
        if len(far := _far_fills(excerpt.values, excerpt.counts, _USUAL)):
            found |= dict.fromkeys(far.tolist(), FAR)
        elif (value := _behind_a_cliff(excerpt)) is not None:
            found[value] = CLIFF
        else:
            break
        excerpt = excerpt.without(np.array(list(found), excerpt.values.dtype))
    return found


def question(band: Band, value: float, evidence: str, gaps: Sequence[float] = ()) -> Decision:
    """Whether a value is a fill. The answer that it is not keeps the band's other `gaps`."""
    name, number = band.label, as_typed(value)
    answers = [
        Answer("that marks a gap", "nodata", f"{name}={number}"),
        Answer("it is data", "nodata", f"{name}={'/'.join([*map(as_typed, gaps), 'none'])}"),
    ]
    is_amount = bool(_AMOUNTS & {*words(name)}) and evidence in (FAR, CLIFF)
    if is_amount and value in (-1, 0, 99, 100, 365, 366):
        answers.reverse()
    text = f"{name} ({band.origin}) holds {in_words(value)}, {evidence}."
    return Decision("nodata", name, text, others=tuple(answers))


def as_typed(value: float) -> str:
    """The shortest text that gives a stored number again."""
    if value % 1 == 0 and abs(value) < 1e15:
        return str(int(value))
    return str(np.float32(value) if float(np.float32(value)) == value else value)


def in_words(values: ArrayLike) -> str:
    """The first few of some stored numbers."""
    numbers = np.ravel(values).tolist()
    shown = [f"{n:.0f}" if n % 1 == 0 and abs(n) < 1e11 else f"{n:.7g}" for n in numbers[:3]]
    return " and ".join(shown) + " and more" * (len(numbers) > 3)


class UnseenFill(OpenQuestions):
    """A read met a certain fill that the band's excerpt had missed. A fit can start again."""

    def __init__(self, band: Band, value: float) -> None:
        super().__init__(question(band, value, FAR))
        self.label, self.value = band.label, value

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenQuestions, self.questions


@dataclass(frozen=True)
class FillWatch:
    """A fill in a small part of a large band escapes its excerpt, but not the reads."""

    ends: tuple[float, ...]  # the excerpt's lowest and highest values

    @classmethod
    def beyond(cls, excerpt: Excerpt) -> "FillWatch":
        values = excerpt.values
        return cls(tuple(np.union1d(values[: 2 * _TAIL], values[-2 * _TAIL :]).tolist()))

    def __call__(self, band: Band, window: Window, values: np.ndarray) -> None:
        ends = np.array(self.ends, band.dtype)
        for value in value_range(values):
            is_new = len(ends) < 3 or not ends[0] <= value <= ends[-1]
            is_usual = _among(value, _USUAL) or (value == 0 and len(ends) > _TAIL)
            if not (is_new and is_usual) or value in (*band.class_names, *band.kept):
                continue
            # Judged by the cells around, since the window itself may be a single cell.
            row, col = np.unravel_index((values == value).argmax(), values.shape)
            cell = Window(window.col_off + col, window.row_off + row, 1, 1)
            band.blank_gaps(patch := band.read_stored(around(cell, band.shape, _NEARBY)))
            nearby = Excerpt([patch, ends[None]])
            if value in _far_fills(nearby.values, nearby.counts, _certain(band)):
                raise UnseenFill(band, value)
            is_open = not (band.categorical or band.vouched or (value == 0 and band.shared_fill))
            if is_open and value in suspects(nearby):
                ask(question(band, value, CLIFF, band.fills))


def _certain(band: Band) -> list[float]:
    return [*_CERTAIN, *_BYTE_LIMITS.get(band.stored_dtype.name, ())]


def _among(value: float, numbers: Sequence[float]) -> bool:
    return np.float32(value) in np.array(numbers, np.float32)


def _true_sentinels(stored: Excerpt) -> list[float]:
    """In an ocean trench, -9999 is a depth like those on either side of it."""
    found = []
    for value in SENTINELS:
        offsets = stored.values.astype(np.float64) - value
        below, above = (stored.counts[(side > 0) & (side < 50)] for side in (-offsets, offsets))
        if len(below) and len(above) and stored.counts[offsets == 0].sum() <= 10 * above.max():
            found.append(value)
    return found


def _within_valid_range(band: Band, excerpt: Excerpt) -> tuple[Band, Excerpt]:
    """Tags outlive a change of units, and some files give the range after scale and offset."""
    if band.valid_range == ANY:
        return band, excerpt
    values = excerpt.values
    stated = f"{band.label} declares a valid range of " + "{:g} to {:g}".format(*band.valid_range)
    low, high = sorted((end - band.offset) / band.scale for end in band.valid_range)
    slack = 0.5 * (band.stored_dtype.kind in "iu")
    for valid in dict.fromkeys([band.valid_range, (low - slack, high + slack)]):
        outside = values[(values < valid[0]) | (values > valid[1])]
        if not len(outside):
            return replace(band, valid_range=valid), excerpt
        is_few = len(outside) <= max(len(values) / 10, min(_TAIL, len(values) / 2))
        if is_few and not np.isin(outside, band.kept).any() and _are_codes(excerpt, outside):
            band = replace(band, valid_range=valid)
            note = f"{stated}; {in_words(outside)} is read as a gap."
            return band.noting(note), excerpt.without(outside)
    note = f"{stated}, but its values run on beyond that, so the range is taken to be out of date."
    return replace(band, valid_range=ANY).noting(note), excerpt


def _are_codes(excerpt: Excerpt, outside: np.ndarray) -> bool:
    """Whether some values at the ends are apart from the others, and do not continue them."""
    drop, step = _drops_and_steps(excerpt, outside)
    inside = np.setdiff1d(excerpt.values, outside).astype(np.float64)
    voids = np.maximum(inside[0] - outside, outside - inside[-1])
    is_far = voids.min() > max(np.ptp(inside) / 5, 3 * np.ptp(inside) / len(inside))
    if is_far or not (len(drop) and len(step)):
        return True
    return bool(np.median(drop) > _STEEP * np.median(step))


def _far_fills(values: np.ndarray, counts: np.ndarray, usual: Sequence[float]) -> np.ndarray:
    """Those of a layer's different values, ascending, that are `usual` and far from the rest."""
    for inward in (1, -1):
        ordered, tally = values[::inward], counts[::inward]
        if len(values) >= 3 and _among(ordered[0], usual):
            size = _far_end(ordered.astype(np.float64), tally)
            if size:
                rest = _far_fills(ordered[size:][::inward], tally[size:][::inward], usual)
                return np.sort(np.concatenate([ordered[:size], rest]))
    return values[:0]


def _far_end(values: np.ndarray, counts: np.ndarray) -> int:
    """How many of the first values lie beyond a void."""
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
        if len(rest) > _TAIL and counts[:size].sum() >= 3:
            spacing = np.median(np.abs(np.diff(rest[:_TAIL])))
            if void > max(span / 20, 20 * spacing):
                return size
    return 0


def _behind_a_cliff(excerpt: Excerpt) -> float | None:
    """A common value at one end, if the drop from it dwarfs the next step in the same line."""
    values, counts = excerpt.values.astype(np.float64), excerpt.counts
    for end, near, far in ((0, 1, -1), (-1, -2, 0)) if len(values) > _TAIL else ():
        value, span = values[end], abs(values[near] - values[far])
        stands_apart = abs(value - values[near]) > max(span / 5, 2 * span / (len(values) - 2))
        is_usual = _among(value, _USUAL)
        if counts[end] < max(_PLACES, counts.sum() / 1000) or not (stands_apart or is_usual):
            continue
        drop, step = _drops_and_steps(excerpt, excerpt.values[[end]])
        # One outlying cell of a layer that was made finer has many copies, but four neighbours.
        is_seen = len(drop) >= _PLACES and (is_usual or len(np.unique(drop)) > 4)
        if is_seen and np.median(drop) > max(_STEEP * np.median(step), span / 20):
            return float(value)
    return None


def _drops_and_steps(excerpt: Excerpt, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the cells of some values to their other neighbours, and from those to the next."""
    drops, steps = [], []
    marks = Excerpt([np.isin(patch, values) for patch in excerpt.patches])
    for cells, marked in zip(excerpt.runs(3), marks.runs(3), strict=True):
        for edge, behind in ((0, 2), (2, 0)):
            there = marked[edge] & ~marked[1] & ~marked[behind]
            drops.append(np.abs(cells[1][there] - cells[edge][there]))
            steps.append(np.abs(cells[1][there] - cells[behind][there]))
    drop, step = (np.concatenate([[], *each]) for each in (drops, steps))
    drop, step = drop[drop > 0], step[step > 0]
    if len(step) < _PLACES:  # in a layer that was made finer, the next cells are copies
        changes = [np.abs(first - second) for first, second in excerpt.runs(2)]
        step = np.concatenate([[], *(each[each > 0] for each in changes)])
    return drop, step
