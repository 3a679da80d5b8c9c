"""Maps of how far one treatment of the gaps lies from another."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from sdm_maxent.evaluation.gaps.sensitivity import ShiftedFill
from sdm_maxent.maps.geotiff import RasterFormat
from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.rasters.tiles import Tile

NOTABLE = 0.1  # a difference of suitability
GROUPS = "complete", "gappy", "habitat", "gappy_habitat"


@dataclass(frozen=True)
class _DifferenceMap(Map):
    base: Scorer
    threshold: float  # habitat is what either map puts at or above this
    meaning: str

    @property
    def format(self) -> RasterFormat:
        return RasterFormat("difference", (self.meaning,), tags={"output": "cloglog"})

    @abstractmethod
    def suitability(self, tile: Tile) -> np.ndarray: ...

    def values(self, tile: Tile) -> np.ndarray:
        return self.suitability(tile) - tile.suitability(self.base)

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        gappy, size = tile.coverage < len(tile.layers.names), np.abs(values)
        totals: Totals = {}
        habitat = tile.suitability(self.base) + np.maximum(values, 0) >= self.threshold
        for group, members in zip(GROUPS, (~gappy, gappy, habitat, gappy & habitat), strict=True):
            known = size[members & (size == size)]
            totals[f"{group}_cells"] = len(known)
            totals[f"{group}_sum"] = float(known.sum(dtype=float))
            totals[f"{group}_notable"] = int(np.count_nonzero(known > NOTABLE))
        return totals


@dataclass(frozen=True)
class MethodDifference(_DifferenceMap):
    model: Scorer

    def suitability(self, tile: Tile) -> np.ndarray:
        return tile.suitability(self.model)


@dataclass(frozen=True)
class ShiftDifference(_DifferenceMap):
    shifted: ShiftedFill

    def suitability(self, tile: Tile) -> np.ndarray:
        return self.shifted.predict_values(tile.values_for(self.base)).astype(np.float32)


def difference_sizes(totals: Totals) -> dict[str, dict[str, float]]:
    """For each group of cells: the mean size of a difference, and the notable share."""
    return {
        group: {
            "mean": totals[f"{group}_sum"] / cells,
            "share_notable": totals[f"{group}_notable"] / cells,
        }
        for group in GROUPS
        if (cells := totals[f"{group}_cells"])
    }
