"""Layers as an xarray Dataset, with or without the estimates in their gaps."""

from collections.abc import Sequence

import numpy as np
import xarray
from rasterio.windows import Window

from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile, gdal_cache, over_tiles
from sdm_maxent.layers.time_guides import parts_in_time
from sdm_maxent.maps.arrays import georeferenced
from sdm_maxent.sampling.predictors import census_of
from sdm_maxent.sampling.region import tested_neighbours
from sdm_maxent.settings import Settings
from sdm_maxent.threads import in_order


def layers_dataset(layers: Layers, estimate: bool) -> xarray.Dataset:
    """The estimates are those of a fit with default settings."""
    fill = None
    if estimate:
        census = census_of(layers, Settings.background, Settings.seed, np.empty(0, np.int64))
        fill = tested_neighbours(layers, census)

    def image(tile: Tile) -> np.ndarray:
        values = tile.with_estimates(fill or 0, layers.names)
        return tile.image(values, np.nan, layers.dtype.name)

    def images(part: tuple[Window, Sequence[int]]) -> np.ndarray:
        window, steps = part
        return np.stack([image(Tile(layers.at(step), window)) for step in steps], axis=1)

    data = np.empty((len(layers.names), len(layers.steps) or 1, *layers.grid.shape), layers.dtype)
    if layers.series:
        parts = parts_in_time(layers, range(len(layers.steps)))
        with gdal_cache(layers), layers:
            for (window, some), values in zip(parts, in_order(images, parts, True), strict=True):
                data[:, some[0] : some[-1] + 1][..., *window.toslices()] = values
    else:
        for window, values in over_tiles(layers, image, "Reading"):
            data[:, 0][..., *window.toslices()] = values
    arrays = {}
    for band, own in zip(layers.bands, data, strict=True):
        tags, steps = {"units": band.unit} if band.unit else {}, layers.steps if band.steps else ()
        arrays[band.name] = georeferenced(
            own if steps else own[0], layers.grid, band.name, tags, steps
        )
    return xarray.Dataset(arrays)
