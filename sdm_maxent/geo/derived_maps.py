"""The maps that follow from suitability: suitable area, and where to distrust it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdm_maxent.evaluation.novelty import Reference
from sdm_maxent.geo.geotiff import RasterFormat
from sdm_maxent.geo.maps import Map, SuitabilityMap, Totals
from sdm_maxent.geo.tiles import Tile
from sdm_maxent.models.maxent import Maxent

NO_CLASS = 255


@dataclass(frozen=True)
class MeasuredSuitability(SuitabilityMap):
    """Suitability, with the areas that are mapped and suitable among its totals."""

    threshold: float | None = None

    @property
    def format(self) -> RasterFormat:
        form = super().format
        known = {} if self.threshold is None else {"threshold": str(self.threshold)}
        # The entropy tells this model's map from that of another with the same settings.
        return replace(
            form, tags=form.tags | known | {"entropy": f"{self.model.scale_.entropy:.9g}"}
        )

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        areas = {"mapped_km2": area_of(tile, values == values)}
        if self.threshold is not None:
            areas["suitable_km2"] = area_of(tile, values >= self.threshold)
        return super().totals(tile, values) | areas


@dataclass(frozen=True)
class BinaryMap(Map):
    """Its totals are the km2 that each of the other `rules` would call suitable."""

    model: Maxent
    threshold: float
    rules: dict[str, float]

    @property
    def format(self) -> RasterFormat:
        classes, tags = {0: "unsuitable", 1: "suitable"}, {"threshold": str(self.threshold)}
        return RasterFormat("binary", ("suitable",), "uint8", NO_CLASS, classes, tags)

    def values(self, tile: Tile) -> np.ndarray:
        cloglog = tile.suitability(self.model)
        return np.where(cloglog == cloglog, cloglog >= self.threshold, np.uint8(NO_CLASS))

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        cloglog = tile.suitability(self.model)
        return {rule: area_of(tile, cloglog >= value) for rule, value in self.rules.items()}


@dataclass(frozen=True)
class UncertaintyMap(Map):
    models: list[Maxent]  # two or more
    across: str

    @property
    def format(self) -> RasterFormat:
        tags = {"across": self.across, "models": str(len(self.models))}
        return RasterFormat("uncertainty", ("standard deviation of suitability",), tags=tags)

    def values(self, tile: Tile) -> np.ndarray:
        values = tile.values_for(self.models[0])
        mean, squares = np.zeros((2, values.shape[1]))
        for count, model in enumerate(self.models, 1):  # Welford's update: one map at a time
            step = model.predict_values(values) - mean
            mean += step / count
            squares += step**2 * (1 - 1 / count)
        return np.sqrt(squares / (len(self.models) - 1))


@dataclass(frozen=True)
class NoveltyMap(Map):
    """Its totals are the km2 that are novel, by the code of the limiting layer."""

    reference: Reference

    @property
    def format(self) -> RasterFormat:
        classes = dict(enumerate(("nothing novel", *self.reference.names)))
        return RasterFormat("novelty", ("MESS", "limiting layer"), classes=classes)

    def values(self, tile: Tile) -> np.ndarray:
        return self.reference.mess(
            [tile.values[tile.layers.names.index(n)] for n in self.reference.names]
        )

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        novel = np.flatnonzero(values[0] < 0)
        areas = np.bincount(values[1, novel].astype(int) - 1, tile.areas[novel])
        return {self.reference.names[layer]: float(areas[layer]) for layer in areas.nonzero()[0]}


def area_of(tile: Tile, cells: np.ndarray) -> float:
    """The km2 of the tile's cells in a mask."""
    return float(np.einsum("i,i", tile.areas, cells))


def novel_areas(totals: Totals) -> dict[str, Any]:
    """The totals of a `NoveltyMap`, for a summary."""
    by_layer = dict(sorted(totals.items(), key=lambda entry: -entry[1]))
    return {"novel_km2": sum(totals.values()), "novel_km2_by_layer": by_layer}


def split_totals(totals: Totals) -> tuple[Totals, dict[str, float | None]]:
    """The totals of a `MeasuredSuitability` as counts of cells, and areas."""
    areas = {name: totals.get(name) for name in ("mapped_km2", "suitable_km2")}
    return {name: count for name, count in totals.items() if name not in areas}, areas
