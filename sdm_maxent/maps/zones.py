"""Habitat and its change within polygons, from a result's rasters."""

from collections import Counter
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.rasters.areas.area import PolygonMask
from sdm_maxent.rasters.grid import Grid, overlap, tile

SIDE = 2048  # cells
CHANGES = {"lost_km2": 1, "kept_km2": 2, "gained_km2": 3}


def zone_areas(
    folder: Path, grid: Grid, threshold: float, mask: PolygonMask | None, bounds: Window
) -> dict[str, float]:
    """The areas of the cells whose centres lie in a zone, which is None if it misses the grid."""
    change = folder / "change.tif"
    areas: Counter[str] = Counter()
    for window in tile(*grid.shape, SIDE, SIDE):
        left, top, width, height = bounds.flatten()
        shared = Window(left - window.col_off, top - window.row_off, width, height)
        if not (mask and (found := overlap(shared, window.height, window.width))):
            continue
        left, top, width, height = found[0].flatten()
        part = Window(window.col_off + left, window.row_off + top, width, height)
        weights = grid.window_areas(part) * mask.inside(part)
        suitability = _read(folder / "suitability.tif", part)
        cells = {"mapped_km2": suitability == suitability, "suitable_km2": suitability >= threshold}
        if change.exists():
            codes = _read(change, part)
            cells |= {name: codes == code for name, code in CHANGES.items()}
        areas.update({name: weights[each].sum() for name, each in cells.items()})
    names = ["mapped_km2", "suitable_km2", *(CHANGES if change.exists() else ())]
    return {name: float(areas[name]) for name in names}


def _read(path: Path, window: Window) -> np.ndarray:
    with rasterio.open(path) as raster:
        return raster.read(1, window=window)
