"""Maps of many maps: the consensus of climate models, and the richness of species."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.maps.change import GAINED, KEPT, LOST, PAIR, ChangeMap
from sdm_maxent.maps.derived import (
    NO_CLASS,
    SHARES_OF_STEPS,
    area_of,
    caution_areas,
    evidence_areas,
    most_novel,
    novel_areas,
)
from sdm_maxent.maps.geotiff import RasterFormat, exists, read_map
from sdm_maxent.maps.writing import Map, Totals, once

Drawn = dict[str, tuple[np.ndarray, Totals]]  # by the stem of each raster


@dataclass(frozen=True, eq=False)
class Consensus:
    """A member votes in the cells where its map has a value. It is drawn on a canvas.

    Totals such as "2 suitable_km2" are a member's own. Where it has no value, it takes that of the
    consensus, so that a member never seems the least for covering less.
    """

    members: tuple[PurePath, ...]  # their folders
    formats: dict[str, RasterFormat]  # of the rasters that a lone member would give, by stem
    threshold: float | None
    layer_count: int
    extrapolation: bool  # without it, a cell is left out if it is novel in any member

    def maps(self, draft: PurePath) -> list[Map]:
        tags = {"across": "members", "models": str(len(self.members))}
        spread = RasterFormat("uncertainty", ("standard deviation of suitability",), tags=tags)
        formats = self.formats | {"spread": spread}
        if self.threshold is not None:
            tags = {"members": str(len(self.members)), "threshold": str(self.threshold)}
            formats["agreement"] = RasterFormat("agreement", ("share",), tags=tags)
        return [_Part(draft / f"{stem}.tif", form, self) for stem, form in formats.items()]

    def each(self, name: str, tile: Tile) -> Iterator[np.ndarray]:
        """The bands of each member's raster, one member at a time."""
        return (read_map(member / name, tile.window) for member in self.members)

    def draw(self, tile: Tile) -> Drawn:
        count, total, squares, votes = np.zeros((4, len(tile.positions)))
        coverage = np.full((len(self.formats["coverage"].bands), len(count)), 255, np.uint8)
        inside, evidence = np.zeros(len(count), bool), np.ones((2, len(count)), np.float32)
        cut = self.threshold or np.inf
        for member, (value,) in zip(self.members, self.each("suitability.tif", tile), strict=True):
            has, exact = ~np.isnan(value), np.nan_to_num(value).astype(float)
            count += has
            total += exact
            squares += exact**2
            votes += value >= cut
            own = read_map(member / "coverage.tif", tile.window)
            inside |= has | (own[0] > 0)
            np.copyto(coverage, own, where=has & (own[0] < coverage[0]))
            if exists(member / SHARES_OF_STEPS):
                shares = read_map(member / SHARES_OF_STEPS, tile.window)
            else:
                shares = own.cumsum(axis=0, dtype=np.uint8) == self.layer_count
            np.fmin(evidence, shares, out=evidence, where=has)
        mess = most_novel(self.each("novelty.tif", tile)) if "novelty" in self.formats else None
        mapped = (count > 0) & (True if mess is None or self.extrapolation else ~(mess[0] < 0))
        count[~mapped], coverage[:, ~mapped] = np.nan, 0
        mean = (total / count).astype(np.float32)
        suitable = mean >= cut
        totals = {
            "mapped": int(mapped.sum()),
            "partial": int((mapped & (coverage[0] < self.layer_count)).sum()),
            "mapped_km2": area_of(tile, mapped),
            "study_area_km2": area_of(tile, inside),
        }
        counts = {"cells": int(inside.sum()), "estimated": int(np.count_nonzero(coverage[1]))}
        drawn: Drawn = {
            "suitability": (mean, totals),
            "coverage": (coverage, dict(counts)),
            "spread": (np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)), {}),
        }
        if self.threshold is not None:
            totals["suitable_km2"] = area_of(tile, suitable)
            totals |= evidence_areas(tile, suitable, *evidence)
            for at, (value,) in enumerate(self.each("suitability.tif", tile)):
                own = mapped & np.where(np.isnan(value), suitable, value >= cut)
                totals[f"{at} suitable_km2"] = area_of(tile, own)
            drawn["binary"] = np.where(mapped, suitable, np.uint8(NO_CLASS)), {}
            drawn["agreement"] = votes / count, {"unanimous_km2": area_of(tile, votes == count)}
        if "caution" in self.formats:
            codes = self._caution(tile, mapped)
            drawn["caution"] = codes, caution_areas(tile, codes, suitable)
        if mess is not None:
            names = self.formats["novelty"].classes
            drawn["novelty"] = mess, novel_areas(tile, mess, names, inside, suitable)
            for at, (own, _) in enumerate(self.each("novelty.tif", tile)):
                novel = np.where(np.isnan(own), mess[0], own) < 0
                totals[f"{at} novel_km2"] = area_of(tile, novel)
        if "pair" in self.formats:
            drawn["pair"] = self._mean_pair(tile), {}
        return drawn

    def _caution(self, tile: Tile, mapped: np.ndarray) -> np.ndarray:
        codes = np.zeros(len(mapped), np.uint8)
        both = self.each("caution.tif", tile), self.each("suitability.tif", tile)
        for (own,), (value,) in zip(*both, strict=True):
            np.maximum(codes, own, out=codes, where=~np.isnan(value))
        return np.where(mapped, codes, np.uint8(NO_CLASS))

    def _mean_pair(self, tile: Tile) -> np.ndarray:
        """Both times are averaged over the same members, each with that member's gaps."""
        total, count = np.zeros((2, len(tile.positions))), np.zeros(len(tile.positions))
        for pair in self.each(PAIR, tile):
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


KEPT_BY = {  # by the name of its area, each class of the present's habitat
    "lost_by_all_km2": "lost in every member",
    "kept_by_some_km2": "kept by some members",
    "kept_where_mapped_km2": "kept by all that map it",
    "kept_by_all_km2": "kept by every member",
}


@dataclass(frozen=True)
class KeptMap(Map):
    """What the members keep of the present's habitat, in the cells where change is known."""

    consensus: Consensus
    change: ChangeMap

    @property
    def format(self) -> RasterFormat:
        classes: dict[int, str] = dict(enumerate(("not present habitat", *KEPT_BY.values())))
        return RasterFormat("kept", ("kept",), "uint8", NO_CLASS, classes)

    def values(self, tile: Tile) -> np.ndarray:
        codes = self.change.codes(tile)
        voters, votes = np.zeros((2, len(codes)), int)
        for _, then in self.consensus.each(PAIR, tile):
            voters += then == then
            votes += then >= self.change.threshold
        rules = codes == NO_CLASS, (codes != LOST) & (codes != KEPT), votes == 0, votes < voters
        return np.select([*rules, voters < len(self.consensus.members)], [NO_CLASS, 0, 1, 2, 3], 4)

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        totals = {name: area_of(tile, values == code) for code, name in enumerate(KEPT_BY, 1)}
        codes, now = self.change.codes(tile), (values > 0) & (values != NO_CLASS)
        by_the_mean = (codes == KEPT) | (codes == GAINED)
        for at, (_, own) in enumerate(self.consensus.each(PAIR, tile)):
            then = np.where(np.isnan(own), by_the_mean, own >= self.change.threshold)
            cells = {"lost": now & ~then, "kept": now & then, "gained": (values == 0) & then}
            totals |= {f"{at} {name}_km2": area_of(tile, mask) for name, mask in cells.items()}
        return totals


NODATA, NO_CHANGE_KNOWN = 2**16 - 1, -(2**15)


@dataclass(frozen=True)
class RichnessMap(Map):
    """Potential richness. A species counts where its map reaches its threshold, never in a hole.

    So the second band counts the species that are mapped at all. Where none is, all are nodata.
    """

    species: tuple[tuple[Alignment, float], ...]  # each map, aligned to the grid, and its threshold
    novelty: tuple[Alignment, ...] = ()  # of a scenario: the species' MESS, for a third band

    @property
    def format(self) -> RasterFormat:
        bands = "potential richness", "species mapped", "species in novel conditions"
        tags = {"maximum": str(len(self.species))}
        return RasterFormat(
            "richness", bands[: 2 + bool(self.novelty)], "uint16", NODATA, tags=tags
        )

    def stacked(self, tile: Tile) -> np.ndarray:
        """The sum of suitabilities, and then the bands."""
        return once(tile, id(self), self._stack)

    def _stack(self, tile: Tile) -> np.ndarray:
        sums = np.zeros((1 + len(self.format.bands), *tile.shape), np.float32)
        for alignment, threshold in self.species:
            suitability = _read(alignment, tile)
            sums[0] += np.fmax(suitability, 0)
            sums[1] += suitability >= threshold
            sums[2] += suitability == suitability
        for alignment in self.novelty:
            sums[3] += _read(alignment, tile) < 0
        return sums.reshape(len(sums), -1)[:, tile.positions]

    def values(self, tile: Tile) -> np.ndarray:
        counts = self.stacked(tile)[1:]
        return np.where(counts[1], counts, NODATA).astype(np.uint16)

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        mapped = values[1] != NODATA
        partial = mapped & (values[1] < len(self.species))
        novel = {"novel": int((mapped & (values[2] > 0)).sum())} if self.novelty else {}
        return {"mapped": int(mapped.sum()), "partial": int(partial.sum()), **novel}


@dataclass(frozen=True)
class SummedSuitability(Map):
    """It needs no threshold, and so does not count each marginal species as a whole one."""

    richness: RichnessMap

    @property
    def format(self) -> RasterFormat:
        tags = self.richness.format.tags | {"summed": "suitability"}
        return RasterFormat("richness", ("sum of suitabilities",), tags=tags)

    def values(self, tile: Tile) -> np.ndarray:
        total, _, mapped, *_ = self.richness.stacked(tile)
        return np.where(mapped, total, np.float32(np.nan))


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
