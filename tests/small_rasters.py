"""Small rasters with known contents."""

import numpy as np
import rasterio
from rasterio.transform import Affine
from rasterio.windows import Window

DEGREES = Affine(0.5, 0, 10, 0, -0.5, 50)


def write(path, values, transform=DEGREES, crs="EPSG:4326", then=None, **profile):
    """Write one band or several. `then` is called with the open dataset."""
    values = np.asarray(values)
    values = values[None] if values.ndim == 2 else values
    count, height, width = values.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    profile = {"driver": "GTiff", "dtype": values.dtype, **profile}
    with rasterio.open(
        path, "w", count=count, height=height, width=width, transform=transform, crs=crs, **profile
    ) as dataset:
        dataset.write(values)
        if then:
            then(dataset)
    return path


def ramp(height=6, width=8, dtype="float32"):
    return np.arange(1, height * width + 1).reshape(height, width).astype(dtype)


def centres(transform, shape):
    rows, cols = np.indices(shape) + 0.5
    t = transform
    return t.c + t.a * cols + t.b * rows, t.f + t.d * cols + t.e * rows


def write_coordinates(folder, transform, shape, crs="EPSG:4326"):
    """Layers `x` and `y`, in which each cell holds its own coordinates."""
    x, y = centres(transform, shape)
    return [write(folder / "x.tif", x, transform, crs), write(folder / "y.tif", y, transform, crs)]


def write_grid(path, transform, shape, crs="EPSG:4326"):
    return write(path, np.ones(shape, "uint8"), transform, crs)


def read_all(layers):
    with layers:
        return layers.read(Window(0, 0, layers.grid.width, layers.grid.height))


def read_in_windows(layers, windows):
    values = np.zeros((len(layers.names), *layers.grid.shape), layers.dtype)
    with layers:
        for window in windows:
            values[:, *window.toslices()] = layers.read(window)
    return values
