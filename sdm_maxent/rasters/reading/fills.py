"""Numbers that stand for gaps although their file does not say so."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.limits import HUGE
from sdm_maxent.rasters.naming import fits, pairs
from sdm_maxent.rasters.reading.bands import Band


def declare_gaps(bands: Sequence[Band], nodata: Any) -> list[Band]:
    """The bands with what `--nodata` says of them."""
    declared = list(bands)
    for pattern, text in pairs(nodata):
        value = None if text.lower() == "none" else _number(text)
        for i, band in enumerate(declared):
            if pattern is None or fits(pattern, band.name):
                declared[i] = (
                    replace(band, trusted=True)
                    if value is None
                    else replace(band, fills=(*band.fills, value))
                )
    return declared


def sentinel_notes(bands: Iterable[Band]) -> list[str]:
    """Tell of the nodata values seen in layers that declare none."""
    notes = []
    for band in bands:
        if not band.nodata and not band.lazy and band.stored_dtype.kind in "if":
            stored = band.stored_sample()
            seen = np.unique(stored[np.isin(stored, band.gap_values) | (np.abs(stored) >= HUGE)])
            if len(seen):
                listed = " and ".join(f"{value:g}" for value in seen[:3])
                notes.append(f"{band.name} declares no nodata value; {listed} is read as a gap.")
    return notes


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"--nodata takes a number, NAME=NUMBER or NAME=none, and {text!r} is no number."
        ) from None
