"""Records that deserve a second look, judged among those of their own species."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from pyproj import CRS

from sdm_maxent.rasters.layers import Layers
from sdm_maxent.records.fates import Fate, Suspect, fates_of
from sdm_maxent.records.places import coordinates_of
from sdm_maxent.records.points import reproject
from sdm_maxent.sampling.distances import cell_metres, positions

FEWEST_CELLS = 10  # with fewer, nothing is usual or unusual for a species
COARSE = 5  # cells
_MOST_ISOLATED = 50  # so many of the outermost cells are tried
_DEGREE = 111_000  # metres


def mark_suspects(
    records: pd.DataFrame, values: np.ndarray, layers: Layers, leave_out: Collection[Suspect]
) -> pd.DataFrame:
    """One species' located records, with each usable one's reasons under `suspect`."""
    fates = fates_of(records)
    usable = np.flatnonzero(fates == Fate.USED)
    x, y = (axis[usable] for axis in coordinates_of(records))
    # Each cell counts once, so that a pile of duplicates does not make its place usual.
    cells, first, cell_of = np.unique(
        records["cell"].to_numpy()[usable], return_index=True, return_inverse=True
    )
    isolated, extreme = np.zeros((2, len(cells)), bool)
    if len(cells) >= FEWEST_CELLS:
        isolated = _isolated(positions(*layers.grid.centres(cells), layers.grid.crs))
        for layer in np.flatnonzero(~np.isin(layers.names, layers.categorical)):
            extreme |= _extreme(values[layer, usable[first]].astype(float))
    found = {
        Suspect.ISOLATED: isolated[cell_of],
        Suspect.EXTREME: extreme[cell_of],
        Suspect.SHARED: records["suspect"].to_numpy()[usable] == Suspect.SHARED,
        Suspect.ROUNDED: _rounded(x, y, records.attrs.get("source_crs"), layers),
    }
    reasons = np.full(len(records), "", object)
    for reason, is_so in found.items():
        rows = usable[is_so]
        reasons[rows] = [f"{earlier}, {reason}".removeprefix(", ") for earlier in reasons[rows]]
        if reason in leave_out:
            fates[rows] = Fate.SUSPECT.value
    return records.assign(fate=fates, suspect=reasons)


def _isolated(places: np.ndarray) -> np.ndarray:
    """Farther from the nearest other than the circle around three quarters of them is wide."""
    from_middle = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    width = 2 * np.quantile(from_middle, 0.75)
    isolated = np.zeros(len(places), bool)
    outermost = np.argsort(from_middle, kind="stable")[-_MOST_ISOLATED:]
    for index in outermost[from_middle[outermost] > width / 2]:
        isolated[index] = (np.linalg.norm(places - places[index], axis=1) <= width).sum() == 1
    return isolated


def _extreme(values: np.ndarray) -> np.ndarray:
    """Beyond the middle nine tenths by more than one and a half times their span."""
    known = values[~np.isnan(values)]
    if len(known) < FEWEST_CELLS:
        return np.zeros(len(values), bool)
    low, high = np.quantile(known, 0.05, method="higher"), np.quantile(known, 0.95, method="lower")
    margin = 1.5 * (high - low) or np.inf
    return (values < low - margin) | (values > high + margin)


def _rounded(x: np.ndarray, y: np.ndarray, source: CRS | None, layers: Layers) -> np.ndarray:
    """Whether both coordinates, as the file had them, are multiples of a coarse, round step."""
    grid = layers.grid
    coarse = COARSE * cell_metres(grid, x, y)
    x, y = reproject(x, y, grid.crs, source)
    in_degrees = bool(grid.crs and source and source.is_geographic)
    steps = (1, 0.5, 0.1, 0.01, 0.001) if in_degrees else (100_000, 10_000, 1000, 100)
    rounded = np.zeros(len(x), bool)
    for step in steps:
        is_round = [np.abs(axis / step - np.round(axis / step)) < 1e-5 for axis in (x, y)]
        rounded |= is_round[0] & is_round[1] & (step * (_DEGREE if in_degrees else 1) >= coarse)
    return rounded
