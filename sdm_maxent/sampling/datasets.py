"""Layers as an xarray Dataset, with or without the estimates in their gaps."""

import numpy as np
import xarray

from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile, over_tiles
from sdm_maxent.maps.arrays import georeferenced
from sdm_maxent.sampling.predictors import census_of
from sdm_maxent.sampling.region import tested_neighbours
from sdm_maxent.settings import Settings


def layers_dataset(layers: Layers, estimate: bool) -> xarray.Dataset:
    """The estimates are those of a fit with default settings."""
    fill = None
    if estimate:
        census = census_of(layers, Settings.background, Settings.seed, np.empty(0, np.int64))
        fill = tested_neighbours(layers, census)

    def image(tile: Tile) -> np.ndarray:
        values = tile.with_estimates(fill or 0, layers.names)
        return tile.image(values, np.nan, layers.dtype.name)

    moments = [layers.at(step) for step in layers.steps] or [layers]
    data = np.empty((len(layers.names), len(moments), *layers.grid.shape), layers.dtype)
    for number, moment in enumerate(moments):
        for window, values in over_tiles(moment, image, "Reading"):
            data[:, number][:, *window.toslices()] = values
    arrays = {}
    for band, own in zip(layers.bands, data, strict=True):
        tags, steps = {"units": band.unit} if band.unit else {}, layers.steps if band.steps else ()
        arrays[band.name] = georeferenced(
            own if steps else own[0], layers.grid, band.name, tags, steps
        )
    return xarray.Dataset(arrays)
