"""The background: one pass that counts and draws cells, and the ways to correct sampling bias."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.grid import Grid, apply, indices, nearest_turn
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Surroundings, Tile, over_tiles, over_windows, windows_of
from sdm_maxent.models.metadata import Fill
from sdm_maxent.models.sample import RANDOM_SHARE
from sdm_maxent.notes import option
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate
from sdm_maxent.sampling.placement import check_axes, locate, settle_crs
from sdm_maxent.sampling.records import read_records
from sdm_maxent.settings import Settings

# 2**64 over the plastic number and over its square. No small whole multiples of the two add up to
# nearly a whole turn, so cells that lie close together never get lottery numbers that do.
LATTICE = np.array([0xC13FA9A902A6328F, 0x91E10DA5C79E7B1C], np.uint64)


@dataclass(frozen=True)
class Census:
    """Arrays with one entry or row a layer follow the layers' names."""

    cells: int  # in the study area
    complete: int
    across_the_coast: int  # gappy cells that are left out for that
    known: np.ndarray  # how many cells have each layer
    low: np.ndarray
    high: np.ndarray
    background: np.ndarray  # cells, ascending
    background_values: np.ndarray
    probed_values: np.ndarray  # in the layers' own precision; all NaN outside the study area
    # With series, the above are of the cells that a layer ever measures. This is of a sample of the
    # steps, which are in its `steps`, and its counts are estimates.
    dated: "Census | None" = None
    steps: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def in_time(self) -> "Census":
        return self.dated or self


def take_census(layers: Layers, background: int, seed: int, probes: np.ndarray) -> Census:
    """Draw `background` cells, spread evenly over the study area, and read the cells in `probes`.

    Every cell has a lottery number made from its place and the seed, and the lowest numbers win. So
    the draw does not depend on windows, threads or the margins around the study area. The winners
    form a loose lattice, which the seed moves, so every cell has the same chance.
    """
    grid, count = layers.grid, len(layers.names)
    probes, of_probe = np.unique(probes, return_inverse=True)
    finder = CellFinder(grid, probes)
    numbers: np.ndarray = np.empty(0, np.uint64)
    drawn: np.ndarray = np.empty(0, np.int64)
    values: np.ndarray = np.empty((count, 0))
    probed = np.full((count, len(probes)), np.nan, layers.dtype)
    to_beat = np.iinfo(np.uint64).max

    def survey(tile: Tile) -> tuple[np.ndarray, ...]:
        lottery = _lottery(grid, tile.window, seed).take(tile.positions)
        best = np.flatnonzero(lottery <= to_beat)
        if len(best) > background:
            best = best[lottery[best].argpartition(background)[:background]]
        rows, cols = np.divmod(tile.positions[best], tile.shape[1])
        cells = (rows + int(tile.window.row_off)) * grid.width + cols + int(tile.window.col_off)
        here, positions = finder.within(tile.window)
        tally = [len(tile.positions), np.count_nonzero(tile.coverage == count)]
        tally += [tile.across_the_coast, *tile.known_cells]
        extremes = np.fmin.reduce(tile.block, axis=1), np.fmax.reduce(tile.block, axis=1)
        entries = lottery[best], cells, tile.block[:, tile.positions[best]]
        return np.array(tally), *extremes, here, tile.block[:, positions], *entries

    totals, (low, high) = np.zeros(count + 3, np.int64), np.full((2, count), np.nan)
    for _, (tally, least, most, here, found, *entries) in over_tiles(layers, survey, "Sampling"):
        totals += tally
        low, high = np.fmin(low, least), np.fmax(high, most)
        probed[:, here] = found
        if len(entries[0]):
            merged = zip((numbers, drawn, values), entries, strict=True)
            numbers, drawn, values = (np.concatenate(pair, axis=-1) for pair in merged)
        if len(numbers) > background:
            best = numbers.argpartition(background)[:background]
            numbers, drawn, values = numbers[best], drawn[best], values[:, best]
            to_beat = numbers.max(initial=0)
    order = drawn.argsort()
    cells, complete, across = totals[:3].tolist()
    probed = probed.take(of_probe, axis=1)
    return Census(
        cells, complete, across, totals[3:], low, high, drawn[order], values[:, order], probed
    )


def filled_values_at(
    layers: Layers, cells: np.ndarray, measured: np.ndarray, fill: Fill
) -> np.ndarray:
    """The `measured` values of cells in the study area, with gaps filled from their neighbours."""
    finder, values = CellFinder(layers.grid, cells), measured.copy()

    def look_up(place: Surroundings) -> tuple[np.ndarray, np.ndarray]:
        here, positions = finder.within(place.window)
        return here, place.filled(fill, layers.names, positions, measured[:, here])

    windows = [window for window in windows_of(layers) if len(finder.within(window)[0])]
    for _, (here, found) in over_windows(layers, windows, look_up, "Filling gaps"):
        values[:, here] = found
    return values


class CellFinder:
    """Which of some cells lie in a window, without a look at them all."""

    def __init__(self, grid: Grid, cells: np.ndarray) -> None:
        self.order = cells.argsort()
        self.rows, self.cols = np.divmod(cells[self.order], grid.width)

    def within(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Their numbers, and their flat positions in the window."""
        left, top, width, height = map(int, window.flatten())
        near = np.arange(*self.rows.searchsorted([top, top + height]))
        near = near[(self.cols[near] >= left) & (self.cols[near] < left + width)]
        return self.order[near], (self.rows[near] - top) * width + self.cols[near] - left


def _lottery(grid: Grid, window: Window, seed: int) -> np.ndarray:
    rows, cols = indices(window)
    x, y = apply(grid.transform, cols + 0.5, rows + 0.5)
    x = nearest_turn(x, 0) if grid.is_geographic else x
    # Centres lie at whole or half multiples of the cell size; the quarter keeps clear of both.
    across, down = (
        np.floor(centres / step + 0.25).astype(np.int64).view(np.uint64)
        for centres, step in ((x, grid.transform.a), (y, grid.transform.e))
    )
    shift = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return ((down * LATTICE[0] + shift)[:, None] + across * LATTICE[1]).ravel()


# Unsampled cells have next to no say in the fit, but still count in the map's normaliser.
LEAST_EFFORT = 1e-9
FEWEST_GIVEN_CELLS = 10


@dataclass(frozen=True)
class Background:
    cells: np.ndarray
    values: np.ndarray
    effort: np.ndarray
    by_area: bool  # drawn cells stand for their area; given points already follow it
    description: str
    group: int = 0  # how many of the first cells are a target group's; the rest are then random
    steps: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # with series, of each cell


def given_points(layers: Layers, settings: Settings) -> pd.DataFrame | None:
    """The target group's records or the user's points. One that cannot be used has the cell -1."""
    source = settings.background_points if settings.target_group is None else settings.target_group
    if source is None:
        return None
    points = read_records(source, settings, Role.VISITS)
    with settle_crs(layers, points) as layers:
        check_axes(points, layers)
    points = locate(points, layers, settings.max_uncertainty)
    return points.assign(cell=np.where(points["fate"] == Fate.USED, points["cell"], -1))


def choose_background(
    layers: Layers, census: Census, given: np.ndarray, given_values: np.ndarray, settings: Settings
) -> Background:
    if not len(given):
        effort = effort_at(layers, census.background, settings)
        if not effort.any():
            raise InputError(f"{settings.bias} has no effort above 0 in the study area.")
        effort = np.maximum(effort, LEAST_EFFORT * effort.max())
        drawn = "all the" if len(effort) == census.cells else f"{len(effort):,} random"
        weighted = "" if settings.bias is None else _weighting(layers, settings)
        description = f"{drawn} cells of the study area{weighted}"
        return Background(census.background, census.background_values, effort, True, description)

    inside = np.flatnonzero(~np.isnan(given_values).all(axis=0))
    cells, first = np.unique(given[inside], return_index=True)
    what = "background points" if settings.target_group is None else "target-group records"
    description = (
        f"the {len(cells):,} cells that hold {what} ({len(given):,} read, "
        f"{len(given) - len(inside):,} unusable or outside the study area)"
    )
    if len(cells) < FEWEST_GIVEN_CELLS:
        raise InputError(f"The background would be only {description}. Check that file.")
    values = given_values[:, inside[first]]
    if settings.target_group is None:
        return Background(cells, values, np.ones(len(cells)), False, description)
    description += (
        f", with {len(census.background):,} random cells for {RANDOM_SHARE:.0%} of its weight"
    )
    mixed = np.append(cells, census.background), np.hstack([values, census.background_values])
    return Background(*mixed, np.ones(len(mixed[0])), True, description, len(cells))


def _weighting(layers: Layers, settings: Settings) -> str:
    with layers.beside(settings.bias) as bias:
        ending = f": {bias.names[0]}."
        ways = [
            note.removesuffix(ending)
            for note in bias.notes
            if note not in layers.notes and note.endswith(ending)
        ]
    return ", weighted by sampling effort" + "".join(
        f" ({way[0].lower()}{way[1:]})" for way in ways
    )


def effort_at(layers: Layers, cells: np.ndarray, settings: Settings) -> np.ndarray:
    """The bias raster's values, 0 in its gaps; or 1 everywhere without one."""
    if settings.bias is None:
        return np.ones(len(cells))
    try:
        bias = layers.beside(settings.bias)
    except InputError as error:
        raise InputError(
            f"{option('bias')}: {error} For a file of records, use {option('target_group')}."
        ) from error
    with bias:
        if len(bias.names) > 1:
            raise InputError(f"{settings.bias} has {len(bias.names)} bands; a bias raster has one.")
        effort = np.nan_to_num(bias.values_at(cells)[0])
    if effort.min(initial=0) < 0:
        raise InputError(f"{settings.bias} holds {effort.min():g}, and effort cannot be negative.")
    return effort
