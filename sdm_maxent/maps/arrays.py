"""A map as a georeferenced xarray.DataArray."""

from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import rioxarray  # noqa: F401  (it adds the .rio accessor)
import xarray
from rasterio.windows import Window

from sdm_maxent.maps.painting import Map
from sdm_maxent.rasters.grid import apply
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.tiles import Tile, over_tiles


def map_array(layers: Layers, source: Map) -> xarray.DataArray:
    grid, form = layers.grid, source.format
    x, y = apply(grid.transform, np.arange(grid.width) + 0.5, np.arange(grid.height) + 0.5)
    data = _lazy(layers, source) if layers.is_lazy else _computed(layers, source)
    array = xarray.DataArray(data, {"y": y, "x": x}, ("y", "x"), form.bands[0], form.tags)
    array.rio.write_transform(grid.transform, inplace=True)
    array.rio.write_nodata(form.nodata, inplace=True)
    return array if grid.crs is None else array.rio.write_crs(grid.crs, inplace=True)


def _image(source: Map, tile: Tile) -> np.ndarray:
    return tile.image(source.values(tile), source.format.nodata, source.format.dtype)[0]


def _computed(layers: Layers, source: Map) -> np.ndarray:
    data = np.empty(layers.grid.shape, source.format.dtype)
    for window, image in over_tiles(layers, partial(_image, source), "Mapping"):
        data[window.toslices()] = image
    return data


def _lazy(layers: Layers, source: Map) -> Any:
    import dask.array

    def paint(window: Window) -> np.ndarray:
        return _image(source, Tile(layers, window))

    def chunk(window: Window) -> Any:
        shape = window.height, window.width
        return dask.array.from_delayed(dask.delayed(paint)(window), shape, source.format.dtype)

    rows = groupby(layers.windows(), key=lambda window: window.row_off)
    return dask.array.block([[chunk(window) for window in row] for _, row in rows])
