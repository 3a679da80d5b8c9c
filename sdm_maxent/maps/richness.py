"""How many species a cell suits, from their suitability maps."""

from dataclasses import dataclass

import numpy as np

from sdm_maxent.maps.change import GAINED, LOST
from sdm_maxent.maps.derived import area_of
from sdm_maxent.maps.geotiff import RasterFormat
from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.rasters.alignment import Alignment
from sdm_maxent.rasters.tiles import Tile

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
