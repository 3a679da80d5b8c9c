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
_is_false = _says("^(false|f|00?|no|n|faux|falsch|falso)$")
_is_obscured = _says("^(obscured|private)$")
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
    (Fate.ESCAPEE, "exoticcode", _says("^x$")),
    (Fate.ON_LAND, "flags", lambda cell: "ON_LAND" in str(cell).upper()),
    (Fate.DROPPED, "flags", lambda cell: "NOT_MARINE" in str(cell).upper()),
    (Fate.OUTLIER, columns.OUTLIER, _is_true),
]
# Everyday words, which are flags only in the files of one portal.
_PORTAL_FLAGS = [
    (columns.EBIRD, (Fate.REJECTED, "approved", _is_false)),
    (columns.OBIS, (Fate.DROPPED, "dropped", _is_true)),
    (columns.MOVEBANK, (Fate.OUTLIER, "visible", _is_false)),
]
FLAGGED = (Fate.DOUBTFUL, *dict.fromkeys(fate for fate, _, _ in _FLAGS))


def _rows(table: Table, names: str, is_set: Callable[[Any], bool]) -> np.ndarray:
    found = np.zeros(len(table.rows), bool)
    for at in columns.matching(table.header, names):
        found |= convert_each(is_set, table.columns[at], bool)
    return found


def flagged(table: Table) -> dict[Fate, np.ndarray]:
    """The rows that carry each flag."""
    own = [flag for portal, flag in _PORTAL_FLAGS if columns.matching(table.header, portal)]
    found: dict[Fate, np.ndarray] = {}
    for fate, names, is_set in (*_FLAGS, *own):
        found[fate] = _rows(table, names, is_set) | found.get(fate, False)
    found[Fate.OUTLIER] &= ~_rows(table, "manuallymarkedvalid", _is_true)
    return found


def _metres(table: Table, at: int | None, points: Points) -> np.ndarray:
    if at is None:
        return np.full(len(table.rows), np.nan)
    cells = table.columns[at]
    unit = 1000.0 if columns.key(table.header[at]).endswith("km") else 1.0
    digits = (re.sub(r"[^\d.,]", "", cell) for cell in set(cells) if isinstance(cell, str))
    thousands = thousands_mark(digits, points.thousands if unit == 1 else "")
    return convert_each(lambda cell: to_metres(cell, thousands, unit), cells, float)


def uncertainty(table: Table, at: int | None, points: Points) -> np.ndarray:
    """In metres: as stated, or more for a point that was obscured or that stands for a trip."""
    metres = _metres(table, at, points)
    if np.any(points.private):
        own = table.first_filled(columns.UNCERTAINTY.replace("publicpositionalaccuracy", ""))
        metres = np.where(points.private, _metres(table, own, points), metres)
    metres = np.fmax(metres, _metres(table, table.first_filled(columns.TRAVELLED), points))
    obscured = _rows(table, columns.OBSCURED, lambda cell: _is_true(cell) or _is_obscured(cell))
    obscured &= np.logical_not(points.private)
    in_degrees = points.crs and points.crs.is_geographic
    width = np.cos(np.radians(points.y[obscured])) if in_degrees else 1
    metres[obscured] = np.fmax(metres[obscured], np.round(OBSCURING_BOX * np.hypot(1, width)))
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
