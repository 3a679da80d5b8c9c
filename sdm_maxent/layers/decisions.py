"""What is settled about each band: by the user, by an earlier fit, or by a look at its values."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import isfinite, isqrt
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import (
    ANY,
    WINDOW_CELLS,
    WINDOWS,
    Band,
    Excerpt,
    SharedFill,
    around,
    spread_windows,
)
from sdm_maxent.layers.classes import (
    angle_question,
    check_class_count,
    detect_type,
    is_angle,
    may_be_classes,
)
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.grid import Grid, apply, reproject, same_crs
from sdm_maxent.layers.names import fits, pairs, unmatched
from sdm_maxent.layers.nodata import FillWatch, as_typed, suspects, without_gaps
from sdm_maxent.notes import Answer, Decision, option
from sdm_maxent.threads import in_order

_AT_ONCE = 20  # bands whose excerpts are held together
_STEPS = 4  # of a series, which stand for all its steps

_GIVEN = "It was given as a setting."
_TAG = "nodata tag"  # the topic of what a file itself declared
_RETAGGED = "which marked a gap in the fit, but this file declares another nodata value"
# What a look at some steps of a series settles for all of them.
_SETTLED = "fills kept valid_range categorical is_angle watch evidence notes examined"


@dataclass
class Finding:
    """A band as its values show it to be, and what they leave open."""

    band: Band
    suspects: dict[float, str] = field(default_factory=dict)  # may be fills, on this evidence
    gaps: tuple[float, ...] = ()  # numbers that were taken for gaps, though no tag says so
    zeros: float = 0  # the share of its values that are 0, if that may be a fill
    is_gapless: bool = False  # its file marks no gap in any way
    type_question: Decision | None = None


def declare(
    bands: Sequence[Band],
    nodata: Any = (),
    categorical: Collection[str] = (),
    continuous: Collection[str] = (),
    offered: Sequence[Band] = (),
) -> list[Band]:
    """The bands with the gaps and the types that the user gives them or the others `offered`."""
    for name in sorted({*categorical} & {*continuous}):
        raise InputError(f"{name} is given as both categorical and continuous. Choose one.")
    everything = list(({b.name: b for b in offered} | {b.name: b for b in bands}).values())
    for pattern, text in pairs(nodata):
        group, is_shared = _named(pattern or "*", everything)
        names = {band.name for band in group}
        for value in _gap_values(text):
            shared = None
            if is_shared and value is not None:
                shared = _shared_fill(str(pattern), value, group)
            bands = [_declared(b, value, shared) if b.name in names else b for b in bands]
    declared = []
    for band in bands:
        if given := {band.name, band.label} & {*categorical, *continuous}:
            is_class = not given.isdisjoint(categorical)
            examined = band.examined and (band.categorical or not is_class)  # or count the classes
            band = replace(band, categorical=is_class, type_given=True, examined=examined)
        declared.append(band)
    return declared


def _named(pattern: str, bands: Sequence[Band]) -> tuple[list[Band], bool]:
    """The bands that one side of a nodata setting names, and whether it names them together."""
    if found := [b for b in bands if fits(pattern, b.name) or fits(pattern, b.label)]:
        return found, False
    if "+" not in pattern:
        raise unmatched(pattern, [band.name for band in bands])
    return [band for part in pattern.split("+") for band in _named(part, bands)[0]], True


def _gap_values(text: str) -> list[float | None]:
    # A comma may be a decimal one, so numbers are parted by a slash.
    try:
        return [None if part.lower() == "none" else float(part) for part in text.split("/")]
    except ValueError:
        raise InputError(
            f"{option('nodata')} takes a number, NAME=NUMBER or NAME=none, and {text!r} is no "
            "number."
        ) from None


def _shared_fill(given: str, value: float, bands: Sequence[Band]) -> SharedFill:
    if len({(band.transform, band.shape) for band in bands}) > 1:
        raise InputError(f"The layers {given} must have the same cells to share a nodata value.")
    return SharedFill(given, value, tuple(bands))


def _declared(band: Band, value: float | None, shared: SharedFill | None) -> Band:
    if shared:
        return replace(band, shared_fill=shared)
    if value is None:
        return replace(band, trusted=True, vouched=True)
    return replace(band, fills=(*band.fills, value))


def decisions_on(band: Band) -> Iterator[Decision]:
    """What was settled about a band, as the settings that would settle it again."""
    name = band.name
    if band.recipe:
        yield band.recipe
        for source in band.inputs:
            yield from decisions_on(source)
        if band.trusted:  # nothing was detected
            return

    def made(topic: str, *taken: Any, others: Iterable[Answer] = ()) -> Decision:
        evidence = band.evidence.get(topic, _GIVEN)
        return Decision(topic, name, evidence, Answer(*taken), tuple(others))

    def gap(value: float, given: str = name) -> tuple[str, str, str]:
        return f"{as_typed(value)} marks a gap", "nodata", f"{given}={as_typed(value)}"

    for value in dict.fromkeys(band.fills):
        yield made("nodata", *gap(value))
    if shared := band.shared_fill:
        yield made("nodata", *gap(shared.value, shared.given))
    if band.vouched:
        overruled = (Answer(*gap(value)) for value in dict.fromkeys(band.kept))
        yield made("nodata", "its values are data", "nodata", f"{name}=none", others=overruled)
    for tag in dict.fromkeys(map(as_typed, band.nodata)) if band.fills else ():
        yield Decision(_TAG, name, "Its file declares it.", Answer(*gap(float(tag))))
    if band.categorical:
        yield made("classes", "it holds classes", "categorical", name)
    elif band.type_given or "classes" in band.evidence:
        yield made("classes", "it is a measurement", "continuous", name)
    if "crs" in band.evidence and band.crs:
        yield made("crs", "that is its CRS", "layer_crs", _crs_text(band.crs.wkt))


@lru_cache(maxsize=16)
def _crs_text(wkt: str) -> str:
    return CRS.from_wkt(wkt).to_string()


def remember(bands: Sequence[Band], decisions: Iterable[Decision]) -> list[Band]:
    """The bands with what a fit settled about the layers of their names.

    What the user has declared of a band now comes first.
    """
    settled: dict[tuple[str, str], list[Decision]] = {}
    for decision in decisions:
        if decision.taken:
            settled.setdefault((decision.subject, decision.topic), []).append(decision)

    def about(band: Band, topic: str) -> list[Decision]:
        return settled.get((band.name, topic)) or settled.get((band.label, topic), [])

    def answers(band: Band, topic: str) -> list[Answer]:
        return [decision.taken for decision in about(band, topic) if decision.taken]

    remembered, shared = [], dict[Any, SharedFill]()
    for band in bands:
        for answer in () if band.type_given else answers(band, "classes"):
            band = replace(band, categorical=answer.setting == "categorical", type_given=True)
        for answer in () if band.crs else answers(band, "crs"):
            crs = CRS.from_user_input(answer.value)
            if crs.is_geographic == band.grid.fits_degrees:
                note = f"Layers with no CRS are taken to be in that of the fit, {answer.value}."
                band = band.with_crs(crs).noting(note)
        if not (band.examined or band.fills or band.vouched or band.shared_fill):
            old_tags = {_sides(answer)[1] for answer in answers(band, _TAG)}
            for decision in about(band, "nodata"):
                assert decision.taken
                given, value = _sides(decision.taken)
                if value == "none":
                    kept = tuple(float(_sides(other)[1]) for other in decision.others)
                    band = replace(band, vouched=True, kept=kept)
                elif given == decision.subject:
                    band = _with_old_fill(band, float(value), old_tags)
                else:
                    alike = [b for b in bands if decision.taken in answers(b, "nodata")]
                    key = decision.taken, band.transform, band.shape, band.origin
                    if key not in shared:
                        shared[key] = SharedFill(given, float(value), _partners(band, given, alike))
                    if len(shared[key].bands) > 1:
                        band = replace(band, shared_fill=shared[key])
        remembered.append(band)
    return remembered


def _sides(answer: Answer) -> tuple[str, str]:
    ((given, value),) = pairs(answer.value)
    return str(given), value


def _with_old_fill(band: Band, value: float, old_tags: set[str]) -> Band:
    """In a file that marks its gaps in a new way, the fit's fill may be a true value."""
    tags = set(map(as_typed, band.nodata))
    if as_typed(value) in tags:
        return band
    if tags - old_tags:
        return replace(band, suspected=(*band.suspected, value))
    note = f"As in the fit, {as_typed(value)} marks a gap in {band.label}."
    return replace(band, fills=(*band.fills, value)).noting(note)


def _partners(band: Band, given: str, alike: Sequence[Band]) -> tuple[Band, ...]:
    """The bands that share a fill with one. The model need not use all those of its file."""
    same = [b for b in alike if (b.transform, b.shape) == (band.transform, band.shape)]
    beside = file_bands(band.file) if band.file else []
    return *same, *(
        other
        for other in beside
        if other.shape == band.shape
        and other.name in given.split("+")
        and all((other.file, other.number) != (b.file, b.number) for b in same)
    )


def examine(bands: Sequence[Band], region: Grid | None = None) -> list[Finding]:
    """Look at an excerpt of each band that has not been looked at: in `region`, if it is large."""
    series: dict[Any, list[Band]] = {}
    for band in bands:
        if not band.examined:
            storage = band.grid, band.stored_dtype, repr(band.nodata), band.valid_range, band.scale
            settings = band.fills, band.trusted, band.type_given, band.categorical
            series.setdefault((band.variable or band, storage, settings), []).append(band)
    sources: dict[Any, list[list[Band]]] = {}
    for steps in series.values():
        sources.setdefault((steps[0].origin, steps[0].grid, _is_left_alone(steps[0])), []).append(
            steps
        )
    batches = [
        each[i : i + _AT_ONCE] for each in sources.values() for i in range(0, len(each), _AT_ONCE)
    ]

    def look(batch: list[list[Band]]) -> dict[Band, Finding]:
        seen = [steps[:: -(-len(steps) // _STEPS)] for steps in batch]
        patches = _stored_patches([band for steps in seen for band in steps], region)
        findings = {}
        for steps, some in zip(batch, seen, strict=True):
            excerpt = Excerpt([patch for band in some for patch in patches.pop(band)])
            found = findings[steps[0]] = _examined(steps[0], excerpt, len(steps))
            settled = {name: getattr(found.band, name) for name in _SETTLED.split()}
            findings |= {step: Finding(replace(step, **settled)) for step in steps[1:]}
        return findings

    findings = {band: found for each in in_order(look, batches) for band, found in each.items()}
    return [findings.get(band) or Finding(band) for band in bands]


def class_counts(steps: Sequence[Band], region: Grid) -> tuple[np.ndarray, np.ndarray, bool]:
    """The codes in an excerpt of a class layer, their counts, and whether that is all of it."""
    first = steps[0]
    windows = spread_windows(_part_in(first, region), first.block_shape[1], 2 * WINDOWS)
    some = steps[:: -(-len(steps) // _STEPS)]
    excerpt = Excerpt([step.read(first.flipped(window)) for step in some for window in windows])
    for step in some:
        step.close()
    cells = sum(patch.size for patch in excerpt.patches)
    return excerpt.values, excerpt.counts, cells == len(steps) * first.shape[0] * first.shape[1]


def without_questions(bands: Sequence[Band], region: Grid | None = None) -> list[Band]:
    """Bands that are no layers, such as a mask or sampling effort, with their certain gaps."""
    plain = [replace(band, type_given=True, vouched=True) for band in bands]
    return [replace(found.band, watch=None) for found in examine(plain, region)]


def _examined(band: Band, stored: Excerpt, steps: int) -> Finding:
    before, (band, excerpt) = band, without_gaps(replace(band, examined=True), stored)
    gaps = np.setdiff1d(stored.values, excerpt.values).astype(np.float64)
    gaps = gaps[np.isin(gaps, [*band.nodata, *before.fills], invert=True) & (np.abs(gaps) < 1e19)]
    found = Finding(band, gaps=tuple(gaps[:_AT_ONCE].tolist()))
    cells = sum(patch.size for patch in stored.patches)
    if cells < steps * band.shape[0] * band.shape[1] and not band.trusted:
        band = replace(band, watch=FillWatch.beyond(excerpt))

    is_named = band.type_given and band.categorical
    odd = {} if is_named else suspects(excerpt)
    # Whatever the answers about fills will be, they must lead to no new question.
    plain = excerpt.without(np.array(list(odd), excerpt.values.dtype))
    if not is_named and is_angle(band, plain):
        band = replace(band, is_angle=True, kept=(*band.kept, -1))  # flat ground, in ArcGIS
        odd.pop(-1, None)
        found.type_question = None if band.type_given else angle_question(band)
    elif not band.type_given:
        band, found.type_question = detect_type(band, plain)
    if band.categorical:
        check_class_count(band, excerpt)

    if band.vouched:
        band = replace(band, kept=(*band.kept, *odd))
    elif len(excerpt.values) > 1:
        if found.type_question or not band.categorical:
            found.suspects = {v: why for v, why in odd.items() if v not in band.class_names}
        found.suspects |= {v: _RETAGGED for v in band.suspected if v in excerpt.values}
        if band.shared_fill:
            found.suspects.pop(band.shared_fill.value, None)
        elif 0 not in band.class_names:
            found.zeros = excerpt.counts[excerpt.values == 0].sum() / excerpt.counts.sum()
        found.is_gapless = not band.nodata and excerpt.counts.sum() == cells
    found.band = band
    return found


def _is_left_alone(band: Band) -> bool:
    """A Dask array is computed early only for what its reads could not tell later."""
    is_typed = band.type_given or not may_be_classes(band)
    return band.lazy and is_typed and band.valid_range == ANY


def _stored_patches(bands: Sequence[Band], region: Grid | None) -> dict[Band, list[np.ndarray]]:
    """Of one source's bands, window by window, since a stack's blocks hold all its bands."""
    first, known = bands[0], 0
    patches: dict[Band, list[np.ndarray]] = {band: [] for band in bands}
    windows = spread_windows(_part_in(first, region), first.block_shape[1], 4 * WINDOWS)
    try:
        for number, window in enumerate([] if _is_left_alone(first) else windows):
            if number >= WINDOWS and known >= WINDOW_CELLS:  # more, if most cells are gaps
                break
            for band in bands:
                patches[band].append(band.read_stored(window))
            known += int(np.count_nonzero(~first.is_marked_gap(patches[first][-1])))
    finally:
        for band in bands:
            band.close()
    return patches


def _part_in(band: Band, region: Grid | None) -> Window:
    """The stored cells around a region, with enough beyond it to judge by."""
    height, width = band.shape
    whole = Window(0, 0, width, height)
    if region is None or height * width <= WINDOWS * WINDOW_CELLS:
        return whole
    x, y = apply(region.transform, *np.meshgrid(*np.linspace(0, region.shape[::-1], 9).T))
    if region.crs and band.crs and not same_crs(region.crs, band.crs):
        x, y = reproject(x, y, region.crs, band.crs)
    cols, rows = apply(~band.transform, x, y)
    if not (isfinite(np.sum(cols + rows)) and -1 < np.median(cols) < width):  # as at a seam
        return whole
    left, top = int(cols.min()), int(rows.min())
    under = Window(left, top, int(cols.max()) + 1 - left, int(rows.max()) + 1 - top)
    return around(under, band.shape, isqrt(WINDOWS * WINDOW_CELLS))
