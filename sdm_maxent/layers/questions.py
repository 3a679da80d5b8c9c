"""The questions that layers leave open, all asked at once. Some show only across layers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import numpy as np
from rasterio.windows import Window

from sdm_maxent.layers.bands import Band, spread_windows
from sdm_maxent.layers.decisions import Finding, examine
from sdm_maxent.layers.nodata import UnseenFill, question, with_fills
from sdm_maxent.layers.series import with_each_step
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import Answer, Decision, ask, asking_once
from sdm_maxent.threads import in_order

# Two sets of cells are the same if they share this much of their union: coasts differ a little.
_SAME = 0.9
_FEWEST_ZEROS, _MANY_ZEROS = 20, 0.01
_ZERO, _GAP = 1, 2

Result = TypeVar("Result")


def examined(layers: Layers) -> Layers:
    """The layers after a look at their values, which waits until the study area is known."""
    if all(band.examined for band in layers.bands):
        return layers
    findings = examine(layers.bands, layers.grid)
    layers = layers.with_bands([found.band for found in findings])
    with layers:
        questions = [found.type_question for found in findings if found.type_question]
        questions += _about_gaps(layers, findings)
        for each in questions:
            ask(each)
        # The run will stop, so find now what a pass over the large layers would ask later.
        large = {band.label: band.name for band in reversed(layers.bands) if band.watch}
        if questions and large and not layers.is_lazy:
            in_one_pass(layers.select(large.values()), _read_through)
    return layers


def in_one_pass(layers: Layers, work: Callable[[Layers], Result]) -> tuple[Layers, Result]:
    """Work that reads the layers, begun again with each fill that their excerpts had missed."""
    with asking_once():
        while True:
            try:
                return layers, work(layers)
            except UnseenFill as fill:
                if all(band.label != fill.label for band in layers.bands):  # it is the area's
                    raise
                filled = partial(with_fills, fills=fill.value)
                own = {b: with_each_step(b, filled) for b in layers.bands if b.label == fill.label}
                layers = layers.with_bands([own.get(band, band) for band in layers.bands])


def _read_through(layers: Layers) -> None:
    for _ in in_order(layers.read, layers.windows()):
        pass


class _Excerpts:
    """The same few windows of each layer in the study area, read when first needed."""

    def __init__(self, layers: Layers) -> None:
        self.layers = replace(layers, bands=tuple(replace(b, watch=None) for b in layers.bands))
        block_width = min(band.block_shape[1] for band in layers.bands)
        self.windows = spread_windows(Window(0, 0, *layers.grid.shape[::-1]), block_width)
        self.kinds = cache(self._kinds)

    def values(self, name: str) -> Iterator[np.ndarray]:
        return map(self.layers.select([name]).read, self.windows)

    def holds(self, band: Band, stored: float) -> bool:
        return any((values == band.measured(stored)).any() for values in self.values(band.name))

    def varies(self, name: str) -> bool:
        known = np.concatenate([values[~np.isnan(values)] for values in self.values(name)])
        return bool(len(known) and np.ptp(known))

    def zeros(self, name: str) -> np.ndarray:
        kinds = [self.kinds(name, i) for i in range(len(self.windows))]
        return np.concatenate(kinds) == _ZERO

    def _kinds(self, name: str, window: int) -> np.ndarray:
        own = self.layers.select([name])
        values = own.read(self.windows[window]).ravel()
        return (_ZERO * (values == own.bands[0].measured(0)) + _GAP * np.isnan(values)).astype("i1")


def _about_gaps(layers: Layers, findings: Sequence[Finding]) -> list[Decision]:
    if not any(found.suspects or found.zeros for found in findings):
        return []
    excerpts = _Excerpts(layers)
    firsts = list({found.band.label: found for found in reversed(findings)}.values())[::-1]
    questions = []
    for group in _groups(firsts):
        if all(found.zeros for found in group) and _are_zero_at_once(excerpts, group):
            questions.append(_about_all(group))
            for found in group:
                found.zeros = 0
                found.suspects.pop(0, None)
    for found in firsts:
        if found.zeros > _MANY_ZEROS and (ending := _ending_at_zeros(excerpts, found, firsts)):
            found.suspects[0] = f"and its zeros lie just where other layers end ({ending})"
    for found in findings:
        for value in list(found.suspects) if layers.area_given else ():
            if not excerpts.holds(found.band, value):
                del found.suspects[value]
    questions += _about_shared_zeros(excerpts, firsts)
    return questions + [
        question(found.band, value, evidence, found.gaps)
        for found in findings
        for value, evidence in found.suspects.items()
    ]


def _groups(findings: Sequence[Finding]) -> Iterator[list[Finding]]:
    """The layers that may have been exported together: all of them, or those of one file."""
    files: dict[str, list[Finding]] = {}
    for found in findings:
        files.setdefault(found.band.origin, []).append(found)
    for group in (list(findings), *files.values()):
        bands = [found.band for found in group]
        is_alike = len({(band.transform, band.shape) for band in bands}) == 1
        is_plain = all(found.is_gapless and not found.band.variable for found in group)
        if len(group) > 1 and is_alike and is_plain:
            yield group


def _are_zero_at_once(excerpts: _Excerpts, group: Sequence[Finding]) -> bool:
    """Whether the layers are all 0 in many cells, and not only because each is mostly 0."""
    zeros = np.array([excerpts.zeros(found.band.name) for found in group])
    count = zeros.sum(axis=0)
    shared = count == len(group)
    if shared.sum() < max(_FEWEST_ZEROS, _MANY_ZEROS * len(shared)):
        return False
    for own in zeros:
        others = count - own == len(group) - 1
        if not others.all() and own[~others].mean() < 0.6 * own[others].mean():
            return True
    return bool((zeros == shared).all())


def _about_all(group: Sequence[Finding]) -> Decision:
    given, names = (sign.join(found.band.name for found in group) for sign in ("+", ", "))
    evidence = (
        f"The layers {names} are all 0 in the same cells, and declare no nodata value. An export "
        "from Earth Engine is so outside its region."
    )
    answers = (
        Answer("the cells where all are 0 are gaps", "nodata", f"{given}=0"),
        Answer("they are data", "nodata", f"{given}=none"),
    )
    return Decision("nodata", given, evidence, others=answers)


def _about_shared_zeros(excerpts: _Excerpts, findings: Sequence[Finding]) -> list[Decision]:
    """Once one layer's zeros are gaps, those of others in the same cells would be suspect."""
    questions = []
    suspected = [found.band for found in findings if 0 in found.suspects]
    for found in (found for found in findings if found.zeros and 0 not in found.suspects):
        band = found.band
        for other in suspected:
            own, theirs = excerpts.zeros(band.name), excerpts.zeros(other.name)
            shared = np.count_nonzero(own & theirs)
            if shared >= max(_FEWEST_ZEROS, _SAME * theirs.sum(), own.sum() / 2):
                asked = question(band, 0, f"just where {other.label} does", found.gaps)
                is_alike = (band.transform, band.shape) == (other.transform, other.shape)
                if is_alike and shared < 0.95 * own.sum():  # its other zeros are true ones
                    both = f"{band.label}+{other.label}=0"
                    first = Answer("that marks a gap there", "nodata", both)
                    asked = replace(asked, others=(first, *asked.others[1:]))
                questions.append(asked)
                break
    return questions


def _ending_at_zeros(excerpts: _Excerpts, found: Finding, findings: Sequence[Finding]) -> str:
    """Some layers whose gaps are this one's zeros, if most others have gaps or zeros there."""
    name = found.band.name
    others = [each.band.name for each in findings if each is not found and not each.band.lazy]
    own = [excerpts.kinds(name, i) for i in range(len(excerpts.windows))]
    counts = np.array([np.count_nonzero(each == _ZERO) for each in own])
    if counts.sum() < _FEWEST_ZEROS:
        return ""
    ending, unlike = [], 0
    for other in others:
        missed, stray = np.zeros((2, 2))  # by its gaps, and by its gaps and zeros
        for i in np.argsort(-counts).tolist():  # so honest zeros are cleared after a read or two
            theirs = excerpts.kinds(other, i)
            for way, blank in enumerate((theirs == _GAP, theirs > 0)):
                missed[way] += np.count_nonzero((own[i] == _ZERO) & ~blank)
                stray[way] += np.count_nonzero((own[i] == 0) & blank)
            agrees = counts.sum() - missed >= _SAME * (counts.sum() + stray)
            if not agrees.any():
                break
        unlike += not agrees.any()
        if 2 * unlike > len(others):
            return ""
        if agrees[0] and excerpts.varies(other):  # a constant layer is dropped anyway
            ending.append(other)
    return ", ".join(ending[:3])
