"""What a table says against its own records: that they are not wild, or not at that place."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.records import columns
from sdm_maxent.records.coordinates import (
    convert_each,
    thousands_mark,
    to_metres,
    to_number,
)
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.points import Points
from sdm_maxent.records.tables import Table

NEAR_CENTROID = 2000  # metres
OBSCURING_BOX = 22_240  # metres: iNaturalist moves a point anywhere within 0.2 by 0.2 degrees
MANY_SPECIES = 5


def _says(pattern: str) -> Callable[[Any], bool]:
    return lambda cell: bool(re.search(pattern, columns.key(str(cell))))


_is_true = _says("^(true|t|10?|yes|y|vrai|wahr|verdadero|verdadeiro)$")
_FLAGS = [
    (Fate.FOSSIL, columns.BASIS, _says("fossil")),
    (Fate.LIVING_COLLECTION, columns.BASIS, _says("^living")),
    (Fate.CAPTIVE, columns.CAPTIVE, _is_true),
    (Fate.CAPTIVE, columns.ESTABLISHMENT, _says("^(captiv|cultivated|managed)")),
    (
        Fate.REJECTED,
        columns.VERIFICATION,
        _says("^(rejected|invalid|notaccepted|(considered)?incorrect|misidentified|erroneous)"),
    ),
    (Fate.WRONG_COUNTRY, columns.ISSUES, _says("countrycoordinatemismatch")),
    (Fate.CENTROID, columns.ISSUES, _says("centroid|coordinatescentreof")),
    (Fate.CENTROID, columns.CENTROID_DISTANCE, lambda cell: to_number(cell) < NEAR_CENTROID),
]
FLAGGED = tuple(dict.fromkeys(fate for fate, _, _ in _FLAGS))


def flagged(table: Table) -> dict[Fate, np.ndarray]:
    """The rows that carry each flag."""
    found = {fate: np.zeros(len(table.rows), bool) for fate in FLAGGED}
    for fate, names, is_set in _FLAGS:
        for at in columns.matching(table.header, names):
            found[fate] |= convert_each(is_set, table.columns[at], bool)
    return found


def uncertainty(table: Table, at: int | None, points: Points) -> np.ndarray:
    """In metres: as the column states it, or more for a point that was obscured."""
    metres = np.full(len(table.rows), np.nan)
    if at is not None:
        cells = table.columns[at]
        unit = 1000.0 if "km" in columns.words(table.header[at]) else 1.0
        digits = (re.sub(r"[^\d.,]", "", cell) for cell in set(cells) if isinstance(cell, str))
        thousands = thousands_mark(digits, points.thousands)
        metres = convert_each(lambda cell: to_metres(cell, thousands, unit), cells, float)
    if not any("private" in columns.words(table.header[axis]) for axis in points.columns):
        in_degrees = points.crs and points.crs.is_geographic
        for flags in columns.matching(table.header, columns.OBSCURED):
            obscured = convert_each(_is_true, table.columns[flags], bool)
            width = np.cos(np.radians(points.y[obscured])) if in_degrees else 1
            diagonal = np.round(OBSCURING_BOX * np.hypot(1, width))
            metres[obscured] = np.fmax(metres[obscured], diagonal)
    return metres


def at_shared_points(points: Points, species: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The usable rows at a point with many species, and many more than the file's other points.

    A herbarium or a centroid stands out so. A survey's plots, which all hold several, do not.
    """
    shared = np.zeros(len(usable), bool)
    codes, names = pd.factorize(species[usable])
    if len(names) >= MANY_SPECIES:
        place = pd.factorize(points.x[usable] + 1j * points.y[usable])[0]
        richness = np.bincount(pd.unique(place * len(names) + codes) // len(names))
        shared[usable] = (richness >= MANY_SPECIES * np.quantile(richness, 0.9))[place]
    return shared
