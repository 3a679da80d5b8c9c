"""Another time against the present, like with like: a gap in one of them is never a change."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from sdm_maxent.maps.derived import MeasuredSuitability, NoveltyMap, area_of
from sdm_maxent.maps.geotiff import RasterFormat
from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.maps.views import View, once
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.tiles import Tile

UNKNOWN = " unknown"  # among novelty's totals, whose other keys are the names of layers


class Compared(NamedTuple):
    """For each cell of a tile of the other time."""

    pair: np.ndarray  # suitability now and then; NaN in both where change is unknown
    lacking: np.ndarray  # for each layer, whether the other time is without it
    unknown: np.ndarray  # whether it is without too much to say how novel it is


@dataclass(frozen=True, eq=False)
class PresentLayers:
    """Each time is given the other's gaps. Both then have the same layers in every cell, and
    estimate them from the same neighbours, so that only a change in their values can show.
    """

    layers: Layers  # on the other time's grid

    def own_map(self, path: Path, model: Scorer, threshold: float) -> Map:
        return MeasuredSuitability(path, model, threshold=threshold)

    def compare(self, tile: Tile, model: Scorer, shares: np.ndarray) -> Compared:
        now, then, only_now, only_then = once(tile, self.layers.identity, self._with_both_gaps)
        pair = np.full((2, tile.block.shape[1]), np.nan, np.float32)
        if len(cells := then.positions):
            one_sided = (only_now | only_then)[:, cells]
            unknown = _too_few(shares, np.isnan(then.values_for(model)), one_sided)
            both = now.suitability(model), then.suitability(model)
            pair[:, cells] = np.where(unknown | np.isnan(both).any(axis=0), np.nan, both)
        gaps, dropped = np.isnan(tile.values_for(model)), only_now[:, tile.positions]
        return Compared(pair[:, tile.positions], gaps | dropped, _too_few(shares, gaps, dropped))

    def _with_both_gaps(self, tile: Tile) -> tuple[Tile, Tile, np.ndarray, np.ndarray]:
        """The two times' tiles, and for each where it alone has a layer."""
        layers, own, block = tile.layers, tile.window, tile.block.reshape(-1, *tile.shape)

        @cache
        def read(window: Window, halo: int) -> tuple[np.ndarray, np.ndarray]:
            then = block if (window, halo) == (own, 0) else layers.read(window, halo)
            both = np.stack([self.layers.read(window, halo), then])
            gaps = np.isnan(both)
            np.copyto(both, np.nan, where=gaps[0] | gaps[1])
            return both, gaps[::-1] & ~gaps

        def at(time: int) -> Tile:
            return Tile(View.of(layers, layers.grid, lambda *place: read(*place)[0][time]), own)

        only_now, only_then = read(own, 0)[1].reshape(2, len(block), -1)
        return at(0), at(1), only_now, only_then


@dataclass(frozen=True, eq=False)
class PresentMap:
    """A map cannot be scored again without a layer, so only complete cells can be compared."""

    layers: Layers  # on the other time's grid: the map, and the count of its layers if it has gaps

    def own_map(self, path: Path, model: Scorer, threshold: float) -> Map:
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
        return Compared(np.full((2, gaps.shape[1]), np.nan), gaps, np.logical_and.reduce(gaps))


@dataclass(frozen=True, kw_only=True)
class ProjectedSuitability(MeasuredSuitability):
    outlook: Outlook

    def values(self, tile: Tile) -> np.ndarray:
        return np.where(self.outlook.abstains(tile), np.float32(np.nan), super().values(tile))


@dataclass(frozen=True)
class ProjectedNovelty(NoveltyMap):
    """No data where the layers that change are absent, since the rest would look familiar."""

    outlook: Outlook

    def values(self, tile: Tile) -> np.ndarray:
        model = self.outlook.model
        rows = dict(zip(model.layers_, tile.values_for(model), strict=True))
        mess = self.reference.mess([rows[name] for name in self.reference.names])
        mess[:, self.outlook.compared(tile).unknown | self.outlook.abstains(tile)] = np.nan
        return mess

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        mapped = ~np.isnan(tile.suitability(self.outlook.model)) & ~self.outlook.abstains(tile)
        return super().totals(tile, values) | {UNKNOWN: area_of(tile, mapped & np.isnan(values[0]))}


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
