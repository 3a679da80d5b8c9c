"""Range change: a projection against the present, cell by cell."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.maps.derived import NO_CLASS
from sdm_maxent.maps.geotiff import RasterFormat
from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.rasters.grid import Grid, overlap, same_crs
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.tiles import Tile

CLASSES = {0: "unsuitable in both", 1: "lost", 2: "kept", 3: "gained"}
CODES = np.array([0, 1, 3, 2], np.uint8)  # by suitable now, plus twice suitable then
SLACK = 0.01  # of a cell


@dataclass(frozen=True)
class Present:
    """The present, on the projection's own cells: resampling would blur a threshold into change."""

    source: Layers
    is_map: bool  # else it is the model's layers
    offset: tuple[int, int]  # the column and row in it of the projection's first cell

    def suitability(self, model: Scorer, tile: Tile) -> np.ndarray:
        left, top, width, height = map(int, tile.window.flatten())
        window = Window(left + self.offset[0], top + self.offset[1], width, height)
        now = Tile(self.source, window)
        if self.is_map or not len(now.positions):
            return now.block[0, tile.positions]
        return now.image(now.suitability(model), np.nan, "float32").ravel()[tile.positions]


def offset_within(present: Grid, future: Grid, label: str) -> tuple[int, int]:
    """Where one grid starts in another. They must share their cells, and some of their extent."""
    t, (left, bottom, right, top) = present.transform, future.bounds
    corners = np.array([[left - t.c, top - t.f], [right - t.c, bottom - t.f]]) / [t.a, t.e]
    column, row = map(int, corners[0].round())
    expected = [[column, row], [column + future.width, row + future.height]]
    span = max(right, present.bounds.right) - min(left, present.bounds.left)
    wraps = future.is_geographic and span > 360 + 2 * t.a  # as 0..360 against -180..180 does
    if not same_crs(present.crs, future.crs) or wraps or np.abs(corners - expected).max() > SLACK:
        raise InputError(
            f"{label} is on another grid than the layers, so they cannot be compared cell by cell. "
            "Put the layers on its grid with --grid, which takes any raster that is on it."
        )
    if overlap(Window(column, row, future.width, future.height), *present.shape) is None:
        raise InputError(f"{label} and the layers do not overlap, so there is no change to map.")
    return column, row


@dataclass(frozen=True)
class ChangeMap(Map):
    """Its totals are km2. A cell that either time lacks is nodata, never a loss or a gain."""

    model: Scorer
    threshold: float
    present: Present

    @property
    def format(self) -> RasterFormat:
        tags = {"threshold": str(self.threshold)}
        return RasterFormat("change", ("range change",), "uint8", NO_CLASS, CLASSES, tags)

    def values(self, tile: Tile) -> np.ndarray:
        now, then = self.present.suitability(self.model, tile), tile.suitability(self.model)
        codes = CODES[(now >= self.threshold) + 2 * (then >= self.threshold)]
        return np.where(np.isnan(now + then), np.uint8(NO_CLASS), codes)

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        areas = np.bincount(values, tile.areas, NO_CLASS + 1).tolist()
        named = {f"{CLASSES[code]}_km2": areas[code] for code in (1, 2, 3)}
        return named | {"compared_km2": sum(areas[:4]), "not_compared_km2": areas[NO_CLASS]}
