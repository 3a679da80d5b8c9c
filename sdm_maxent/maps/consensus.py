"""Maps of many maps: the consensus of climate models, and the richness of species."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.maps.change import GAINED, LOST, PAIR, UNKNOWN
from sdm_maxent.maps.derived import NO_CLASS, area_of, caution_areas, most_novel, novel_areas
from sdm_maxent.maps.geotiff import RasterFormat, read_map
from sdm_maxent.maps.writing import Map, Totals, once

Drawn = dict[str, tuple[np.ndarray, Totals]]  # by the stem of each raster


@dataclass(frozen=True, eq=False)
class Consensus:
    """A member votes in the cells where its map has a value. It is drawn on a canvas."""

    members: tuple[PurePath, ...]  # their folders
    formats: dict[str, RasterFormat]  # of the rasters that a lone member would give, by stem
    threshold: float | None
    layer_count: int

    def maps(self, draft: PurePath) -> list[Map]:
        tags = {"across": "members", "models": str(len(self.members))}
        spread = RasterFormat("uncertainty", ("standard deviation of suitability",), tags=tags)
        formats = self.formats | {"spread": spread}
        if self.threshold is not None:
            tags = {"members": str(len(self.members)), "threshold": str(self.threshold)}
            formats["agreement"] = RasterFormat("agreement", ("share",), tags=tags)
        return [_Part(draft / f"{stem}.tif", form, self) for stem, form in formats.items()]

    def draw(self, tile: Tile) -> Drawn:
        count, total, squares, votes = np.zeros((4, len(tile.positions)))
        coverage = np.full((len(self.formats["coverage"].bands), len(count)), 255, np.uint8)
        for member in self.members:
            (value,) = read_map(member / "suitability.tif", tile.window)
            has, exact = ~np.isnan(value), np.nan_to_num(value).astype(float)
            count += has
            total += exact
            squares += exact**2
            votes += value >= (self.threshold or np.inf)
            own = read_map(member / "coverage.tif", tile.window)
            np.copyto(coverage, own, where=has & (own[0] < coverage[0]))
        mapped = count > 0
        count[~mapped], coverage[:, ~mapped] = np.nan, 0
        mean = (total / count).astype(np.float32)
        totals = {
            "mapped": int(mapped.sum()),
            "partial": int((mapped & (coverage[0] < self.layer_count)).sum()),
            "mapped_km2": area_of(tile, mapped),
        }
        drawn: Drawn = {
            "suitability": (mean, totals),
            "coverage": (
                coverage,
                {"cells": totals["mapped"], "estimated": int(np.count_nonzero(coverage[1]))},
            ),
            "spread": (np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)), {}),
        }
        if self.threshold is not None:
            suitable = mean >= self.threshold
            totals["suitable_km2"] = area_of(tile, suitable)
            drawn["binary"] = np.where(mapped, suitable, np.uint8(NO_CLASS)), {}
            drawn["agreement"] = votes / count, {"unanimous_km2": area_of(tile, votes == count)}
        if "caution" in self.formats:
            drawn["caution"] = self._caution(tile, mean)
        if "novelty" in self.formats:
            drawn["novelty"] = self._most_novel(tile, mapped)
        if "pair" in self.formats:
            drawn["pair"] = self._mean_pair(tile), {}
        return drawn

    def _caution(self, tile: Tile, mean: np.ndarray) -> tuple[np.ndarray, Totals]:
        codes = np.zeros(len(mean), np.uint8)
        for member in self.members:
            (own,) = read_map(member / "caution.tif", tile.window)
            (value,) = read_map(member / "suitability.tif", tile.window)
            np.maximum(codes, own, out=codes, where=~np.isnan(value))
        codes[np.isnan(mean)] = NO_CLASS
        return codes, caution_areas(tile, codes, mean >= (self.threshold or np.inf))

    def _most_novel(self, tile: Tile, mapped: np.ndarray) -> tuple[np.ndarray, Totals]:
        least = most_novel(read_map(member / "novelty.tif", tile.window) for member in self.members)
        totals = novel_areas(tile, least, self.formats["novelty"].classes)
        return least, totals | {UNKNOWN: area_of(tile, mapped & np.isnan(least[0]))}

    def _mean_pair(self, tile: Tile) -> np.ndarray:
        """Both times are averaged over the same members, each with that member's gaps."""
        total, count = np.zeros((2, len(tile.positions))), np.zeros(len(tile.positions))
        for member in self.members:
            pair = read_map(member / PAIR, tile.window)
            total += np.nan_to_num(pair)
            count += ~np.isnan(pair[0])
        return total / np.where(count, count, np.nan)


@dataclass(frozen=True)
class _Part(Map):
    form: RasterFormat
    consensus: Consensus

    @property
    def format(self) -> RasterFormat:
        return self.form

    def values(self, tile: Tile) -> np.ndarray:
        return once(tile, self.consensus, self.consensus.draw)[self.path.stem][0]

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        return once(tile, self.consensus, self.consensus.draw)[self.path.stem][1]


NODATA, NO_CHANGE_KNOWN = 2**16 - 1, -(2**15)


@dataclass(frozen=True)
class RichnessMap(Map):
    """A species counts where its map reaches its threshold, and never in a hole of that map.

    So the second band counts the species that are mapped at all. Where none is, both are nodata.
    """

    species: tuple[tuple[Alignment, float], ...]  # each map, aligned to the grid, and its threshold

    @property
    def format(self) -> RasterFormat:
        bands, tags = ("richness", "species mapped"), {"maximum": str(len(self.species))}
        return RasterFormat("richness", bands, "uint16", NODATA, tags=tags)

    def values(self, tile: Tile) -> np.ndarray:
        counts = np.zeros((2, *tile.shape), np.uint16)
        for alignment, threshold in self.species:
            suitability = _read(alignment, tile)
            counts[0] += suitability >= threshold
            counts[1] += suitability == suitability
        inside = counts.reshape(2, -1)[:, tile.positions]
        inside[:, inside[1] == 0] = NODATA
        return inside

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        mapped = values[1] != NODATA
        partial = mapped & (values[1] < len(self.species))
        return {"mapped": int(mapped.sum()), "partial": int(partial.sum())}


@dataclass(frozen=True)
class RichnessChangeMap(Map):
    """From each species' change map, and not the two richness maps, whose gaps may differ."""

    species: tuple[Alignment, ...]

    @property
    def format(self) -> RasterFormat:
        bands = ("change in richness", "species lost", "species gained", "species compared")
        tags = {"maximum": str(len(self.species))}
        return RasterFormat("difference", bands, "int16", NO_CHANGE_KNOWN, tags=tags)

    def values(self, tile: Tile) -> np.ndarray:
        counts = np.zeros((4, *tile.shape), np.int16)
        for alignment in self.species:
            codes = _read(alignment, tile)
            counts[1:] += np.array([codes == LOST, codes == GAINED, codes == codes])
        counts[0] = counts[2] - counts[1]
        counts[:, counts[3] == 0] = NO_CHANGE_KNOWN
        return counts.reshape(4, -1)[:, tile.positions]

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        net, compared = values[0], values[3] > 0
        cells = {"poorer": compared & (net < 0), "richer": net > 0, "compared": compared}
        return {f"{name}_km2": area_of(tile, mask) for name, mask in cells.items()}


def _read(alignment: Alignment, tile: Tile) -> np.ndarray:
    values = np.empty(tile.shape, np.float32)
    alignment.read([alignment.source], tile.window, [values])
    alignment.source.store.close()  # hundreds would use up the open files
    return values
