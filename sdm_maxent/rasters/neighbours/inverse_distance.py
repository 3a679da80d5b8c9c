"""The `spatial` baseline: gaps filled from the cells around them, as a GIS does it."""

import threading

import numpy as np
from rasterio.fill import fillnodata
from rasterio.windows import Window

from sdm_maxent.rasters.layers import Layers

_one_at_a_time = threading.Lock()  # rasterio swaps the process's warning filters while it fills


def fill_from_neighbours(layers: Layers, window: Window, radius: int) -> np.ndarray:
    """A window's values, with each gap filled from the cells within `radius` cells of it."""
    halo = radius + 1
    block = layers.read(window, halo)
    own = block[:, halo:-halo, halo:-halo]
    inside = ~np.isnan(own).all(axis=0)
    for name, image, part in zip(layers.names, block, own, strict=True):
        if (np.isnan(part) & inside).any():
            fill_image(image, radius, name in layers.categorical)
    return own


def fill_image(image: np.ndarray, radius: int, is_class: bool) -> None:
    """In place. Measurements are weighted by inverse distance; a class is the nearest cell's."""
    gaps = np.isnan(image)
    if not gaps.all():
        method = "NEAREST" if is_class else "INV_DIST"
        with _one_at_a_time:
            filled = fillnodata(image.copy(), ~gaps, radius, interpolation=method)
        image[gaps] = filled[gaps]
