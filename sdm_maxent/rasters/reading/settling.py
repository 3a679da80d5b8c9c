"""Deciding, once for each band, which of its numbers are gaps and whether the rest are classes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sdm_maxent.rasters.reading.bands import Band
from sdm_maxent.rasters.reading.classes import declare_types, detect_types
from sdm_maxent.rasters.reading.fills import declare_gaps, sentinel_notes


def settle(
    bands: Sequence[Band],
    nodata: Any = (),
    categorical: Collection[str] = (),
    continuous: Collection[str] = (),
) -> tuple[list[Band], list[str]]:
    """The bands as the user declares them, or else as their values show, with notes."""
    new = [band for band in bands if not band.settled]
    try:
        typed = declare_types(declare_gaps(bands, nodata), categorical, continuous)
        undeclared = {band.name for band in new} - {*categorical, *continuous}
        typed, notes = detect_types(typed, undeclared)
        notes += sentinel_notes(new)
    finally:
        for band in new:
            band.store.close()
    return [band if band.settled else replace(band, settled=True) for band in typed], notes
