"""Maps as georeferenced xarray.DataArrays, and back."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import PurePath
from typing import Any

import numpy as np
import rasterio
import rioxarray  # noqa: F401  (it adds the .rio accessor)
import xarray
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.grid import Grid, apply
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile, over_tiles
from sdm_maxent.layers.timeline import Period
from sdm_maxent.maps.geotiff import RasterFormat, create
from sdm_maxent.maps.writing import Map


def map_array(layers: Layers, source: Map) -> xarray.DataArray:
    """A map's first band: in memory, or lazy if the layers are. Of series, one for each step."""
    form, draw = source.format, _lazy if layers.is_lazy else _computed
    data = (
        np.stack([draw(layers.at(s), source) for s in layers.steps])
        if layers.series
        else draw(layers, source)
    )
    tags = {"kind": form.kind, **form.tags}
    return georeferenced(data, layers.grid, form.bands[0], tags, layers.steps)


def read_array(path: PurePath, band: int = 1) -> xarray.DataArray:
    """A band of one of our rasters, as float32 with NaN where it has no data."""
    with rasterio.open(path) as raster:
        if band not in raster.indexes:
            raise InputError(f"{path.stem} has no band {band}; it has {raster.count}.")
        data = raster.read(band, masked=True, out_dtype="float32").filled(np.nan)
        grid = Grid(raster.crs, raster.transform, raster.width, raster.height)
        return georeferenced(data, grid, raster.descriptions[band - 1], raster.tags())


def write_array(path: PurePath, array: xarray.DataArray) -> None:
    """The reverse of `read_array`. An array of the user's own counts as suitability."""
    if "time" in array.dims:
        array = array.mean("time", keep_attrs=True)
    if (array := array.squeeze()).ndim != 2:
        raise InputError(f"A map has two dimensions, not {', '.join(map(str, array.dims))}.")
    tags = {name: str(value) for name, value in array.attrs.items() if name != "_FillValue"}
    kind: Any = tags.pop("kind", "suitability")
    form = RasterFormat(kind, (kind,), classes=json.loads(tags.pop("classes", "{}")), tags=tags)
    array = array.transpose(array.rio.y_dim, array.rio.x_dim)
    grid = Grid(array.rio.crs, array.rio.transform(recalc=True), *array.shape[::-1])
    with create(path, grid, form) as raster:
        raster.write(array.to_numpy().astype(np.float32), 1)


def georeferenced(
    data: Any, grid: Grid, name: str, tags: Mapping[str, str], steps: Sequence[Period] = ()
) -> xarray.DataArray:
    """A step's time is its first day."""
    x, y = apply(grid.transform, np.arange(grid.width) + 0.5, np.arange(grid.height) + 0.5)
    times = {"time": np.array([step.start for step in steps], "M8[s]")} if steps else {}
    axes = {**times, "y": y, "x": x}
    array = xarray.DataArray(data, axes, [*axes], name, dict(tags))
    array.rio.write_transform(grid.transform, inplace=True)
    array.rio.write_nodata(np.nan, inplace=True)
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

    def draw(window: Window) -> np.ndarray:
        return _image(source, Tile(layers, window))

    def chunk(window: Window) -> Any:
        shape = window.height, window.width
        return dask.array.from_delayed(dask.delayed(draw)(window), shape, source.format.dtype)

    rows = groupby(layers.windows(), key=lambda window: window.row_off)
    return dask.array.block([[chunk(window) for window in row] for _, row in rows])
