"""How many species a cell suits, from their suitability maps."""

from dataclasses import dataclass

import numpy as np

from sdm_maxent.maps.geotiff import RasterFormat
from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.rasters.alignment import Alignment
from sdm_maxent.rasters.tiles import Tile

NODATA = 2**16 - 1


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
        counts, suitability = np.zeros((2, *tile.shape), np.uint16), np.empty(tile.shape, "float32")
        for alignment, threshold in self.species:
            alignment.read([alignment.source], tile.window, [suitability])
            alignment.source.store.close()  # hundreds would use up the open files
            counts[0] += suitability >= threshold
            counts[1] += suitability == suitability
        inside = counts.reshape(2, -1)[:, tile.positions]
        inside[:, inside[1] == 0] = NODATA
        return inside

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        mapped = values[1] != NODATA
        partial = mapped & (values[1] < len(self.species))
        return {"mapped": int(mapped.sum()), "partial": int(partial.sum())}
