"""Range change, like with like: a gap in one of the two times is never a change."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple, Self

import numpy as np
from rasterio.windows import Window

from sdm_maxent.layers.distances import chord, positions
from sdm_maxent.layers.grid import LONLAT, Grid, indices, tile
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.maps.derived import NO_CLASS, MainMap, MeasuredSuitability, NoveltyMap, area_of
from sdm_maxent.maps.geotiff import BLOCK, RasterFormat, read_map
from sdm_maxent.maps.series import mean_suitability
from sdm_maxent.maps.writing import Map, Totals, View, once
from sdm_maxent.models.protocols import Scorer


class Compared(NamedTuple):
    """For each cell of a tile of the other time."""

    pair: np.ndarray  # suitability now and then; NaN in both where change is unknown
    lacking: np.ndarray  # for each layer, whether the other time is without it
    unknown: np.ndarray  # whether it lacks a layer that may have changed, and so may be novel


@dataclass(frozen=True, eq=False)
class PresentLayers:
    """Each time is given the other's gaps. Both then have the same layers in every cell, and
    estimate them from the same neighbours, so that only a change in their values can show.
    """

    layers: Layers  # on the other time's grid

    def own_map(self, path: PurePath, model: Scorer, threshold: float) -> Map:
        return MeasuredSuitability(path, model, threshold=threshold)

    def compare(self, tile: Tile, model: Scorer, shares: np.ndarray) -> Compared:
        now, then, only_now, only_then = once(tile, self.layers.identity, self._with_both_gaps)
        pair = np.full((2, tile.block.shape[1]), np.nan, np.float32)
        if len(cells := then.positions):
            one_sided = (only_now | only_then)[:, cells]
            unknown = _too_few(shares, np.isnan(then.values_for(model)), one_sided)
            if self.layers.series or tile.layers.series:  # whose clouds cannot be shared
                own = tile.image(tile.suitability(model), np.nan, "float32").ravel()
                both = mean_suitability(self.layers, tile.window, model)[cells], own[cells]
                unknown |= one_sided.any(axis=0)
            else:
                both = now.suitability(model), then.suitability(model)
            pair[:, cells] = np.where(unknown | np.isnan(both).any(axis=0), np.nan, both)
        gaps, dropped = np.isnan(tile.values_for(model)), only_now[:, tile.positions]
        lacking = gaps | dropped
        changing = lacking[shares > 0] if shares.any() else dropped
        return Compared(pair[:, tile.positions], lacking, np.logical_or.reduce(changing))

    def _with_both_gaps(self, tile: Tile) -> tuple[Tile, Tile, np.ndarray, np.ndarray]:
        """The two times' tiles, and for each where it alone has a layer."""
        tiles = tile.beside(self.layers), tile
        now, then = (np.isnan(each.block) for each in tiles)
        return _without(*tiles), _without(*tiles[::-1]), then > now, now > then


def _without(tile: Tile, other: Tile) -> Tile:
    """A tile without the values that the other lacks. It keeps neither of them alive."""
    block = np.where(np.isnan(other.block), np.nan, tile.block).reshape(-1, *tile.shape)
    own, others = tile.surroundings, other.surroundings

    def read(window: Window, halo: int, rows: Sequence[int]) -> np.ndarray:
        assert window == own.window
        if not halo:
            return block
        gaps, values = np.isnan(others.read(halo, rows)), own.read(halo, rows)
        np.copyto(values, np.nan, where=gaps)
        return values

    return Tile(View.of(own.layers, own.layers.grid, read), own.window)


@dataclass(frozen=True, eq=False)
class PresentMap:
    """A map cannot be scored again without a layer, so only complete cells can be compared."""

    layers: Layers  # on the other time's grid: the map, and the count of its layers if it has gaps

    def own_map(self, path: PurePath, model: Scorer, threshold: float) -> Map:
        return _Copy(path, model, threshold=threshold)

    def compare(self, tile: Tile, model: Scorer, shares: np.ndarray) -> Compared:
        bands = self.layers.read(tile.window).reshape(len(self.layers.names), -1)
        named = dict(zip(self.layers.names, bands[:, tile.positions], strict=True))
        everything = len(model.layers_)
        had = named.get("coverage", everything)
        both = named["suitability"], tile.suitability(model)
        known = (had == everything) & (tile.coverage == everything) & ~np.isnan(both).any(axis=0)
        pair = np.where(known, both, np.nan).astype(np.float32)
        return Compared(pair, np.isnan(tile.values_for(model)), tile.coverage < had)


Present = PresentLayers | PresentMap


@dataclass(frozen=True)
class _Copy(MeasuredSuitability):
    def values(self, tile: Tile) -> np.ndarray:
        return tile.values[tile.layers.names.index("suitability")]


def _too_few(shares: np.ndarray, gaps: np.ndarray, one_sided: np.ndarray) -> np.ndarray:
    """Whether a cell lacks the layers that carry half of the change.

    A layer that only one time has is no evidence, however well it can be estimated. If no layer is
    seen to change, any such layer may be the one that does.
    """
    if not shares.any():
        return np.logical_or.reduce(one_sided)
    lacking = np.zeros(gaps.shape[1])
    for layer in np.flatnonzero(shares):
        lacking[gaps[layer] | one_sided[layer]] += shares[layer]
    return lacking >= 0.5


def change_shares(model: Scorer, now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Each layer's share of the change: how far it alone moves suitability in a sample of cells."""
    moves, before = np.zeros(len(now)), model.predict_values(now)
    for layer, differs in enumerate(np.abs(then - now) > 0):
        if differs.any():
            changed = now[:, differs]
            changed[layer] = then[layer, differs]
            moves[layer] = np.nansum(np.abs(model.predict_values(changed) - before[differs]))
    return moves / (moves.sum() or 1)


@dataclass(frozen=True, eq=False)
class Outlook:
    """One model on the layers of another time or place."""

    model: Scorer
    present: Present | None
    shares: np.ndarray  # of the change, for each layer; all 0 if that is not known
    own: tuple[int, ...] = ()  # a member's layers that the others do not share

    def compared(self, tile: Tile) -> Compared:
        return once(tile, self, self._compare)

    def abstains(self, tile: Tile) -> np.ndarray:
        """Where a member has nothing to say: the soil that all share is no forecast."""
        if not self.own:
            return np.zeros(len(tile.positions), bool)
        return np.logical_and.reduce(self.compared(tile).lacking[list(self.own)])

    def _compare(self, tile: Tile) -> Compared:
        if self.present and len(tile.positions):
            return self.present.compare(tile, self.model, self.shares)
        gaps = np.isnan(tile.values_for(self.model))
        return Compared(np.full((2, gaps.shape[1]), np.nan), gaps, gaps.any(axis=0))


@dataclass(frozen=True, kw_only=True)
class ProjectedSuitability(MainMap):
    outlook: Outlook

    def values(self, tile: Tile) -> np.ndarray:
        return np.where(self.outlook.abstains(tile), np.float32(np.nan), super().values(tile))


@dataclass(frozen=True)
class ProjectedNovelty(NoveltyMap):
    """A cell that lacks a layer may be known to be novel, but never to be familiar."""

    outlook: Outlook

    def values(self, tile: Tile) -> np.ndarray:
        mess = super().values(tile)
        unknown = self.outlook.compared(tile).unknown & (mess[0] >= 0)
        mess[:, unknown | self.outlook.abstains(tile)] = np.nan
        return mess


@dataclass(frozen=True)
class PairMap(Map):
    """The two times as they are compared. It is a step to the change map, and is not kept."""

    outlook: Outlook
    threshold: float

    @property
    def format(self) -> RasterFormat:
        return RasterFormat("difference", ("now", "then"))

    def values(self, tile: Tile) -> np.ndarray:
        return np.where(self.outlook.abstains(tile), np.nan, self.outlook.compared(tile).pair)

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        now, then = values >= self.threshold
        cells = {"lost_km2": now & ~then, "kept_km2": now & then, "gained_km2": ~now & then}
        return {name: area_of(tile, mask) for name, mask in cells.items()}


LOST, KEPT, GAINED = 1, 2, 3
CLASSES = {0: "unsuitable in both", LOST: "lost", KEPT: "kept", GAINED: "gained"}
CODES = np.array([0, LOST, GAINED, KEPT], np.uint8)  # by suitable now, plus twice suitable then

NOVEL, OUT_OF_REACH, NOT_COMPARED = 1, 2, 3
CAVEATS = {
    0: "none",
    NOVEL: "novel conditions",
    OUT_OF_REACH: "out of reach",
    NOT_COMPARED: "unknown",
}

PAIR = "pair.tif"


@dataclass(frozen=True)
class ChangeMap(Map):
    """Drawn on a canvas, from the rasters that lie beside it. Its totals are km2.

    The totals "now 0" to "then 2" add up to a vector through the centre of each time's range.
    """

    threshold: float
    has_novelty: bool
    within_reach: Callable[[np.ndarray], np.ndarray] | None  # of present habitat, for some cells

    @property
    def format(self) -> RasterFormat:
        tags = {"threshold": str(self.threshold), "caveats": json.dumps(CAVEATS)}
        return RasterFormat("change", ("range change", "caveat"), "uint8", NO_CLASS, CLASSES, tags)

    def codes(self, tile: Tile) -> np.ndarray:
        return once(tile, (self, "codes"), self._codes)

    def _codes(self, tile: Tile) -> np.ndarray:
        """Unknown also where the other time's gaps would move a cell across the threshold.

        So the classes agree with present.tif and suitability.tif, and add up to their areas.
        """
        pair, (own, _) = self._read(PAIR, tile), once(tile, self, self._maps_and_novel)
        now, then = suitable = pair >= self.threshold
        unknown = np.isnan(pair + own) | (suitable != (own >= self.threshold))
        return np.where(unknown.any(axis=0), np.uint8(NO_CLASS), CODES[now + 2 * then])

    def values(self, tile: Tile) -> np.ndarray:
        codes, (own, novel) = self.codes(tile), once(tile, self, self._maps_and_novel)
        caveats = np.where(codes == NO_CLASS, np.uint8(NOT_COMPARED), np.uint8(0))
        caveats[np.isnan(own).all(axis=0)] = NO_CLASS
        caveats[novel & ((codes == LOST) | (codes == GAINED))] = NOVEL
        if self.within_reach and len(gained := np.flatnonzero(codes == GAINED)):
            cells = cells_in(tile.layers.grid, tile.window)[gained]
            caveats[gained[~self.within_reach(cells)]] = OUT_OF_REACH
        return np.stack([codes, caveats])

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        codes, caveats = values
        (present, projected), novel = once(tile, self, self._maps_and_novel)
        unknown = caveats == NOT_COMPARED
        lost, kept, gained = (codes == code for code in (LOST, KEPT, GAINED))
        cells = {
            "lost_km2": lost,
            "kept_km2": kept,
            "gained_km2": gained,
            "compared_km2": codes != NO_CLASS,
            "not_compared_km2": unknown,
            "not_compared_suitable_km2": unknown & (present >= self.threshold),
            "not_compared_projected_km2": unknown & (projected >= self.threshold),
            "present_km2": present >= self.threshold,
        }
        if self.has_novelty:
            parts = {"lost": lost, "kept": kept, "gained": gained}
            cells |= {f"{name}_novel_km2": part & novel for name, part in parts.items()}
        if self.within_reach:
            cells["gained_within_reach_km2"] = gained & (caveats != OUT_OF_REACH)
        return {name: area_of(tile, mask) for name, mask in cells.items()} | _centres(tile, codes)

    def _maps_and_novel(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        own = np.vstack([self._read(name, tile) for name in ("present.tif", "suitability.tif")])
        mess = self._read("novelty.tif", tile)[0] if self.has_novelty else np.zeros_like(own[0])
        return own, mess < 0

    def _read(self, name: str, tile: Tile) -> np.ndarray:
        return read_map(self.path.with_name(name), tile.window)


def cells_in(grid: Grid, window: Window) -> np.ndarray:
    rows, cols = indices(window)
    return (rows[:, None] * grid.width + cols).ravel()


def _centres(tile: Tile, codes: np.ndarray) -> Totals:
    """Directions from the Earth's centre have a mean across the date line and the poles too."""
    grid, habitat = tile.layers.grid, np.flatnonzero((codes > 0) & (codes != NO_CLASS))
    if grid.crs is None or not len(habitat):
        return {}
    lon, lat = np.radians(grid.lonlat(cells_in(grid, tile.window)[habitat]))
    vectors = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    vectors *= tile.areas[habitat]
    return {
        f"{time} {axis}": float(total)
        for time, other in (("now", GAINED), ("then", LOST))
        for axis, total in enumerate(np.nansum(vectors[:, codes[habitat] != other], axis=1))
    }


@dataclass(frozen=True)
class Ball:
    centre: np.ndarray
    radius: float

    @classmethod
    def around(cls, points: np.ndarray) -> Self:
        centre = points.mean(axis=0)
        return cls(centre, float(np.linalg.norm(points - centre, axis=1).max()))

    def gap_to(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.centre, axis=-1) - self.radius


class DispersalLimit:
    """Distances run straight from centre to centre of cells, across seas and any other barrier."""

    def __init__(self, present: PurePath, grid: Grid, threshold: float, km: float) -> None:
        self.present, self.grid, self.threshold = present, grid, threshold
        self.limit = chord(1000 * km, LONLAT) + 1e-3  # a cell at just that distance is reached
        shores = ((window, self._shore(window)) for window in tile(*grid.shape, BLOCK, BLOCK))
        self.blocks = [(window, Ball.around(shore)) for window, shore in shores if len(shore)]

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        from scipy.spatial import KDTree

        points, reached = self._points(cells), np.zeros(len(cells), bool)
        own = Ball.around(points)
        for window, ball in self.blocks:
            if ball.gap_to(own.centre) > own.radius + self.limit:
                continue
            if len(near := np.flatnonzero(~reached & (ball.gap_to(points) <= self.limit))):
                tree = KDTree(self._shore(window))
                distances, _ = tree.query(points[near], distance_upper_bound=self.limit)
                reached[near] = np.isfinite(distances)
        return reached

    def _shore(self, window: Window) -> np.ndarray:
        """The places of the habitat's outer cells, among which is the nearest to any other cell."""
        from scipy.ndimage import binary_erosion

        habitat = (read_map(self.present, window) >= self.threshold).reshape(window.height, -1)
        outer = habitat & ~binary_erosion(habitat, np.ones((3, 3)))
        return self._points(cells_in(self.grid, window)[outer.ravel()])

    def _points(self, cells: np.ndarray) -> np.ndarray:
        return np.nan_to_num(positions(*self.grid.lonlat(cells), LONLAT))
