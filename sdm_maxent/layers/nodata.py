"""Deciding, once for each band, which of its numbers are gaps and whether the rest are classes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite, isqrt
from typing import Any

import numpy as np
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import (
    ANY,
    TAIL,
    WINDOW_CELLS,
    WINDOWS,
    Band,
    Sample,
    around,
    doubtful_fill,
    far_fills,
    fill_note,
    in_words,
    spread_windows,
)
from sdm_maxent.layers.classes import check_class_count, detect_type
from sdm_maxent.layers.grid import Grid, apply, reproject, same_crs
from sdm_maxent.layers.names import fits, pairs
from sdm_maxent.threads import in_order

_AT_ONCE = 20  # bands whose samples are held together


@dataclass
class Finding:
    """A band as its values show it to be."""

    band: Band
    notes: list[str] = field(default_factory=list)
    doubtful: float | None = None  # a stored number that may be a fill
    has_many_zeros: bool = False


def declare(
    bands: Sequence[Band],
    nodata: Any = (),
    categorical: Collection[str] = (),
    continuous: Collection[str] = (),
) -> list[Band]:
    """The bands with the gaps and the types that the user gives them."""
    for name in sorted({*categorical} & {*continuous}):
        raise InputError(f"{name} is given as both categorical and continuous. Choose one.")
    gaps = [(pattern, _gap_value(text)) for pattern, text in pairs(nodata)]
    declared = []
    for band in bands:
        for value in (value for pattern, value in gaps if fits(pattern or "*", band.name)):
            fills = band.fills if value is None else (*band.fills, value)
            band = replace(band, fills=fills, trusted=band.trusted or value is None)
        if band.name in (*categorical, *continuous):
            is_class = band.name in categorical
            settled = band.settled and (band.categorical or not is_class)  # or count the classes
            band = replace(band, categorical=is_class, type_given=True, settled=settled)
        declared.append(band)
    return declared


def settle(bands: Sequence[Band], region: Grid | None = None) -> list[Finding]:
    """Look at a sample of each band that has not been looked at: in `region`, if it is large."""
    sources: dict[tuple[Any, ...], list[Band]] = {}
    for band in bands:
        if not band.settled:
            sources.setdefault((band.origin, band.grid, band.lazy), []).append(band)
    batches = [
        each[i : i + _AT_ONCE] for each in sources.values() for i in range(0, len(each), _AT_ONCE)
    ]

    def examine(batch: list[Band]) -> dict[Band, Finding]:
        samples = _stored_samples(batch, region)
        return {band: _examined(replace(band, settled=True), samples.pop(0)) for band in batch}

    findings = {band: found for each in in_order(examine, batches) for band, found in each.items()}
    return [findings.get(band) or Finding(band) for band in bands]


def _gap_value(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise InputError(
            f"--nodata takes a number, NAME=NUMBER or NAME=none, and {text!r} is no number."
        ) from None


def _examined(band: Band, sample: Sample) -> Finding:
    is_whole = sum(patch.size for patch in sample.patches) == band.shape[0] * band.shape[1]
    found = Finding(band)
    sample = _without_marked_gaps(found, sample)
    if not band.trusted:
        sample = _without_far_fills(found, _within_valid_range(found, sample))
        if not is_whole:
            ends = np.union1d(sample.values[: 2 * TAIL], sample.values[-2 * TAIL :])
            found.band = replace(found.band, sampled_ends=tuple(ends.tolist()))

    if not band.type_given:
        found.band, notes = detect_type(found.band, sample)
        found.notes += notes
    if found.band.categorical:
        check_class_count(band, sample)

    if not band.trusted and len(sample.values) > 1:
        found.doubtful = None if found.band.categorical else doubtful_fill(sample)
        zeros = sample.counts[sample.values == 0].sum()
        found.has_many_zeros = zeros > sample.counts.sum() / 100 and 0 not in band.class_names
    return found


def _stored_samples(bands: Sequence[Band], region: Grid | None) -> list[Sample]:
    """Of one source's bands, window by window, since a stack's blocks hold all its bands."""
    first, known = bands[0], 0
    patches: list[list[np.ndarray]] = []
    windows = spread_windows(_part_in(first, region), first.block_shape[1], 4 * WINDOWS)
    try:
        for window in [] if first.lazy else windows:
            if len(patches) >= WINDOWS and known >= WINDOW_CELLS:  # more, if most cells are gaps
                break
            patches.append([band.read_stored(window) for band in bands])
            known += int(np.count_nonzero(~first.is_marked_gap(patches[-1][0])))
    finally:
        for band in bands:
            band.store.close()
    return [Sample([each[i] for each in patches]) for i in range(len(bands))]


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


def _without_marked_gaps(found: Finding, sample: Sample) -> Sample:
    band = found.band
    gaps = sample.values[band.is_marked_gap(sample.values)]
    unsaid = gaps[~np.isin(gaps, band.fills)]
    if len(unsaid) and not band.nodata:
        found.notes.append(
            f"{band.name} declares no nodata value; {in_words(unsaid)} is read as a gap."
        )
    return sample.without(gaps)


def _within_valid_range(found: Finding, sample: Sample) -> Sample:
    """Tags outlive a change of units, and some files give the range after scale and offset."""
    band, values = found.band, sample.values
    if band.valid_range == ANY:
        return sample
    stated = " to ".join(f"{end:g}" for end in band.valid_range)
    low, high = sorted((end - band.offset) / band.scale for end in band.valid_range)
    slack = 0.5 * (band.stored_dtype.kind in "iu")
    ranges = [band.valid_range, (low - slack, high + slack)]
    outside = [values[(values < low) | (values > high)] for low, high in ranges]
    best = int(len(outside[1]) < len(outside[0]) and not _is_few(outside[0], values))
    if not _is_few(outside[best], values):
        found.band = replace(band, valid_range=ANY)
        found.notes.append(
            f"{band.name} declares a valid range of {stated}, but much of it lies beyond that, so "
            "the range is taken to be out of date."
        )
        return sample
    found.band = replace(band, valid_range=ranges[best])
    if len(outside[best]):
        found.notes.append(
            f"{band.name} declares a valid range of {stated}; {in_words(outside[best])} is read "
            "as a gap."
        )
    return sample.without(outside[best])


def _is_few(outside: np.ndarray, values: np.ndarray) -> bool:
    return len(outside) <= max(len(values) / 10, min(TAIL, len(values) / 2))


def _without_far_fills(found: Finding, sample: Sample) -> Sample:
    band = found.band
    fills = far_fills(sample.values, sample.counts)
    fills = fills[~np.isin(fills, list(band.class_names))]
    if len(fills):
        found.band = replace(band, fills=(*band.fills, *fills.tolist()))
        found.notes.append(fill_note(band.name, fills))
    return sample.without(fills)
