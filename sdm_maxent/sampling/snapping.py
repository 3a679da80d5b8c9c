"""Moving records that lie just off the study area, as coastal ones do, to its nearest cell."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from rasterio.windows import Window

from sdm_maxent.rasters.grid import Grid, apply
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.records.fates import Fate, fates_of
from sdm_maxent.records.places import coordinates_of
from sdm_maxent.sampling.distances import arc, cell_sides, grid_positions, positions

_TILE = 256
_CANDIDATES = 8  # the cell with the nearest edge is among those with the nearest centres
_MODEST_CELLS = 2
_SUGGESTION_TILES = 64  # a hint that nobody asked for must not read the rasters again


def snap(records: pd.DataFrame, layers: Layers, metres: float) -> pd.DataFrame:
    """Give each stranded record the nearest study-area cell whose edge is within `metres`.

    Its fate becomes USED and `snapped_metres` says how far it was. Its point stays where it was.
    """
    stranded = _stranded(records)
    nearest, distances = _nearest_cells(records.iloc[stranded], layers, metres)
    rescued = distances <= metres
    fates = fates_of(records)
    cells = records["cell"].to_numpy().copy()
    moved = np.array(records.get("snapped_metres", np.full(len(records), np.nan)), dtype=float)
    fates[stranded[rescued]] = Fate.USED.value
    cells[stranded[rescued]] = nearest[rescued]
    moved[stranded[rescued]] = distances[rescued]
    return records.assign(fate=fates, cell=cells, snapped_metres=moved)


def snap_suggestion(records: pd.DataFrame, layers: Layers) -> tuple[int, float] | None:
    """How many records a snap of a cell or two would rescue, at least, and the metres it needs."""
    stranded = _stranded(records)
    stranded = stranded[~beyond_the_area(records.iloc[stranded], layers)]
    if not len(stranded):
        return None
    grid = layers.grid
    middle = np.array([grid.width / 2]), np.array([grid.height / 2])
    modest = _round_up(_MODEST_CELLS * float(np.max(cell_sides(grid, *middle))))
    _, distances = _nearest_cells(records.iloc[stranded], layers, modest, _SUGGESTION_TILES)
    near = distances[distances <= modest]
    return (len(near), _round_up(near.max())) if len(near) else None


def beyond_the_area(records: pd.DataFrame, layers: Layers) -> np.ndarray:
    """The located records that only the user's own area, region or buffer leaves out."""
    outside = (records["fate"] == Fate.OUTSIDE_AREA).to_numpy()
    if not outside.any() or layers.area_layer or (outline := layers.outline) is None:
        return np.zeros(len(records), bool)
    return outside & (np.searchsorted(outline.edges, records["cell"], "right") % 2 == 0)


def _round_up(metres: float) -> float:
    """To two significant figures, and whole metres."""
    metres = max(metres, 1)
    step = 10 ** max(math.floor(math.log10(metres)) - 1, 0)
    return float(math.ceil(metres / step) * step)


def _stranded(records: pd.DataFrame) -> np.ndarray:
    is_stranded = records["fate"].isin([Fate.OFF_GRID, Fate.OUTSIDE_AREA])
    return np.flatnonzero(is_stranded & np.isfinite(coordinates_of(records)[0]))


def _columns_round_the_globe(grid: Grid) -> float:
    """After how many columns the longitudes repeat; 0 on a projected grid."""
    return 360 / grid.transform.a if grid.is_geographic else 0


def _nearest_cells(
    records: pd.DataFrame, layers: Layers, reach: float, max_tiles: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's nearest study-area cell and the metres to its edge; exact within `reach`."""
    grid = layers.grid
    nearest, distances = np.full(len(records), -1), np.full(len(records), np.inf)
    x, y = coordinates_of(records)
    places = positions(x, y, grid.crs)
    real = np.flatnonzero(np.isfinite(places).all(axis=1))
    if not len(real):
        return nearest, distances
    columns, rows = apply(~grid.transform, x[real], y[real])
    places = places[real]
    tiles = _tiles_in_reach(grid, columns, rows, reach).most_common(max_tiles)
    shore = np.concatenate(
        [np.empty(0, int), *(_shore(layers, *tile) for tile, _ in sorted(tiles))]
    )
    centres = grid_positions(grid, shore % grid.width + 0.5, shore // grid.width + 0.5)
    on_earth = np.isfinite(centres).all(axis=1)
    if not on_earth.any():
        return nearest, distances

    from scipy.spatial import KDTree

    ranks = range(1, min(_CANDIDATES, on_earth.sum()) + 1)
    _, found = KDTree(centres[on_earth]).query(places, k=list(ranks))
    turn = _columns_round_the_globe(grid)
    for cells in shore[on_earth][found].T:
        top, left = np.divmod(cells, grid.width)
        near_side = columns - turn * np.round((columns - left) / turn) if turn else columns
        edge = grid_positions(grid, np.clip(near_side, left, left + 1), np.clip(rows, top, top + 1))
        metres = arc(np.linalg.norm(edge - places, axis=1), grid.crs)
        nearer = metres < distances[real]
        nearest[real[nearer]], distances[real[nearer]] = cells[nearer], metres[nearer]
    return nearest, distances


def _tiles_in_reach(
    grid: Grid, columns: np.ndarray, rows: np.ndarray, reach: float
) -> Counter[tuple[int, int]]:
    """The tiles, by column and row, that come within reach of a record, and of how many."""
    sides = cell_sides(grid, columns, rows)
    # Twice the reach, since cells shrink towards the poles and projections shear them.
    margins = 2 * reach / np.fmax(sides, 1e-6) + 1
    size = np.array([[grid.width], [grid.height]])
    turn = _columns_round_the_globe(grid)
    tiles: Counter[tuple[int, int]] = Counter()
    for shift in sorted({-turn, 0, turn}):
        at = np.array([columns + shift, rows])
        low, high = np.maximum(at - margins, 0), np.minimum(at + margins, size - 0.5)
        boxes = (np.vstack([low, high])[:, (low <= high).all(axis=0)] // _TILE).astype(int)
        for (left, top, right, bottom), count in Counter(map(tuple, boxes.T.tolist())).items():
            for tile in product(range(left, right + 1), range(top, bottom + 1)):
                tiles[tile] += count
    return tiles


def _shore(layers: Layers, tile_column: int, tile_row: int) -> np.ndarray:
    """A tile's study-area cells that are not surrounded by others: no inland one can be nearest."""
    grid = layers.grid
    left, top = tile_column * _TILE, tile_row * _TILE
    window = Window(left, top, min(_TILE, grid.width - left), min(_TILE, grid.height - top))
    inside = ~np.isnan(layers.read(window)).all(axis=0)
    padded = np.pad(inside, 1)
    inland = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    rows, columns = np.nonzero(inside & ~inland)
    return (rows + top) * grid.width + columns + left
