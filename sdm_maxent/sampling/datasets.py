"""Layers as an xarray Dataset, with or without the estimates in their gaps."""

import numpy as np
import xarray

from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile, over_tiles
from sdm_maxent.maps.arrays import georeferenced


def layers_dataset(layers: Layers, estimate: bool) -> xarray.Dataset:
    data = np.full((len(layers.names), *layers.grid.shape), np.nan, layers.dtype)

    def image(tile: Tile) -> np.ndarray:
        return tile.image(tile.values, np.nan, data.dtype.name)

    for window, values in over_tiles(layers, image, "Reading"):
        data[:, *window.toslices()] = values
    named = zip(layers.names, data, strict=True)
    return xarray.Dataset({name: georeferenced(own, layers.grid, name, {}) for name, own in named})
