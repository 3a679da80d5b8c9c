"""Where a map rests on little: on minor layers alone, or on conditions that nobody searched."""

from dataclasses import dataclass

import numpy as np

from sdm_maxent.evaluation.unvisited import any_unvisited
from sdm_maxent.maps.derived import NO_CLASS, area_of
from sdm_maxent.maps.geotiff import RasterFormat
from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.rasters.tiles import Tile

THIN, UNSAMPLED = 1, 2
CLASSES = {0: "none", THIN: "thin evidence", UNSAMPLED: "unsampled conditions"}


@dataclass(frozen=True)
class CautionMap(Map):
    """Evidence is thin where the layers that a cell lacks carry over half of the importance."""

    model: Scorer
    threshold: float
    importance: dict[str, float]

    @property
    def format(self) -> RasterFormat:
        return RasterFormat("caution", ("caution",), "uint8", NO_CLASS, CLASSES)

    def values(self, tile: Tile) -> np.ndarray:
        model, values = self.model, tile.values_for(self.model)
        lacking = np.zeros(values.shape[1], np.float32)
        for name, row in zip(model.layers_, values, strict=True):
            if (gaps := np.isnan(row)).any():
                lacking[gaps] += self.importance.get(name, 0)
        codes = (lacking > sum(self.importance.values()) / 2).astype(np.uint8) * np.uint8(THIN)
        codes[any_unvisited(model.about_.ground.unvisited, model.layers_, values)] = UNSAMPLED
        codes[np.isnan(tile.suitability(model))] = NO_CLASS
        return codes

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        return caution_areas(tile, values, tile.suitability(self.model) >= self.threshold)


def caution_areas(tile: Tile, codes: np.ndarray, suitable: np.ndarray) -> Totals:
    return {
        "thin_evidence_km2": area_of(tile, suitable & (codes == THIN)),
        "unsampled_km2": area_of(tile, suitable & (codes == UNSAMPLED)),
        "unsampled_mapped_km2": area_of(tile, codes == UNSAMPLED),
    }
