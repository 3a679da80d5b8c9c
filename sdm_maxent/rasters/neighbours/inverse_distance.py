"""The `spatial` baseline: gaps filled from the cells around them, as a GIS does it."""

import threading

import numpy as np
from rasterio.fill import fillnodata
from rasterio.windows import Window

from sdm_maxent.rasters.layers import Layers

_one_at_a_time = threading.Lock()  # rasterio swaps the process's warning filters while it fills


def fill_from_neighbours(layers: Layers, window: Window, radius: int) -> np.ndarray:
    """A window's values, with each gap filled from the cells within `radius` cells of it.

    Measurements are weighted by inverse distance, and a class is that of the nearest cell.
    """
    halo = radius + 1
    block = layers.read(window, halo)
    for name, layer in zip(layers.names, block, strict=True):
        gaps = np.isnan(layer)
        if gaps.any() and not gaps.all():
            method = "NEAREST" if name in layers.categorical else "INV_DIST"
            with _one_at_a_time:
                filled = fillnodata(layer.copy(), ~gaps, radius, interpolation=method)
            layer[gaps] = filled[gaps]
    return block[:, halo:-halo, halo:-halo]
