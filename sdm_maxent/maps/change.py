"""Range change, from the rasters of a projection."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from sdm_maxent.maps.derived import NO_CLASS, area_of
from sdm_maxent.maps.geotiff import RasterFormat
from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.maps.views import once, read_map
from sdm_maxent.rasters.grid import Grid, indices
from sdm_maxent.rasters.tiles import Tile

LOST, KEPT, GAINED = 1, 2, 3
CLASSES = {0: "unsuitable in both", LOST: "lost", KEPT: "kept", GAINED: "gained"}
CODES = np.array([0, LOST, GAINED, KEPT], np.uint8)  # by suitable now, plus twice suitable then

NOVEL, OUT_OF_REACH, UNKNOWN = 1, 2, 3
CAVEATS = {0: "none", NOVEL: "novel conditions", OUT_OF_REACH: "out of reach", UNKNOWN: "unknown"}

PAIR = "pair.tif"


@dataclass(frozen=True)
class ChangeMap(Map):
    """Painted on a canvas, from the rasters that lie beside it. Its totals are km2.

    The totals "now 0" to "then 2" add up to a vector through the centre of each time's range.
    """

    threshold: float
    has_novelty: bool
    within_reach: Callable[[np.ndarray], np.ndarray] | None  # of present habitat, for some cells

    @property
    def format(self) -> RasterFormat:
        tags = {"threshold": str(self.threshold), "caveats": json.dumps(CAVEATS)}
        return RasterFormat("change", ("range change", "caveat"), "uint8", NO_CLASS, CLASSES, tags)

    def values(self, tile: Tile) -> np.ndarray:
        now, then = self._read(PAIR, tile)
        codes = CODES[(now >= self.threshold) + 2 * (then >= self.threshold)]
        codes[np.isnan(now)] = NO_CLASS
        present, novel = once(tile, self, self._present_and_novel)
        caveats = np.where(codes == NO_CLASS, np.uint8(UNKNOWN), np.uint8(0))
        caveats[np.isnan(present) & np.isnan(self._read("suitability.tif", tile)[0])] = NO_CLASS
        caveats[novel & ((codes == LOST) | (codes == GAINED))] = NOVEL
        if self.within_reach and len(gained := np.flatnonzero(codes == GAINED)):
            cells = cells_in(tile.layers.grid, tile.window)[gained]
            caveats[gained[~self.within_reach(cells)]] = OUT_OF_REACH
        return np.stack([codes, caveats])

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        codes, caveats = values
        present, novel = once(tile, self, self._present_and_novel)
        lost, kept, gained = (codes == code for code in (LOST, KEPT, GAINED))
        cells = {
            "lost_km2": lost,
            "kept_km2": kept,
            "gained_km2": gained,
            "compared_km2": codes != NO_CLASS,
            "not_compared_km2": caveats == UNKNOWN,
            "not_compared_suitable_km2": (caveats == UNKNOWN) & (present >= self.threshold),
        }
        if self.has_novelty:
            cells |= {"lost_novel_km2": lost & novel, "gained_novel_km2": gained & novel}
        if self.within_reach:
            cells["gained_within_reach_km2"] = gained & (caveats != OUT_OF_REACH)
        return {name: area_of(tile, mask) for name, mask in cells.items()} | _centres(tile, codes)

    def _present_and_novel(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        (present,) = self._read("present.tif", tile)
        mess = self._read("novelty.tif", tile)[0] if self.has_novelty else np.zeros_like(present)
        return present, mess < 0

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
