"""Synthetic layers of any size, and virtual species on them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import Affine, from_bounds
from rasterio.windows import Window
from scipy import ndimage

import sdm_maxent as sdm

BOUNDS = 0, 30, 30, 57  # degrees
CELL = 0.01  # degrees, of the series
NICHE_LAYERS = ("tmp6190_ann", "pre6190_ann", "dtr6190_ann", "pre6190_l7", "cld6190_ann")
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512}
DEFLATE = {"compress": "deflate", "zlevel": 1}


def waves(seed: int, frequency: float) -> np.ndarray:
    """The frequencies and phases of a smooth random field with unit variance."""
    rng = np.random.default_rng(seed)
    return np.vstack([rng.normal(0, frequency, (2, 12)), rng.uniform(0, 2 * np.pi, 12)])[..., None]


def on_grid(field: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    across, down = field[0] * x + field[2], field[1] * y
    left, right = (
        np.vstack([np.cos(down), -np.sin(down)]),
        np.vstack([np.cos(across), np.sin(across)]),
    )
    return left.T.astype("float32") @ right.astype("float32") / np.float32(np.sqrt(6))


def at_points(field: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.cos(field[0] * x + field[1] * y + field[2]).sum(axis=0) / np.sqrt(6)


def write_layers(
    folder: Path, shape: tuple[int, int], count: int, gaps: str | None, shifted: int = 0, **profile
) -> Path:
    """Float32 layers. `gaps` is "blobs" (15% of every third layer), "clouds" (30% of every second)
    or "holes" (10% of each, a cell at a time).

    The last `shifted` layers are in another CRS, so they need warping.
    """
    folder.mkdir(parents=True)
    height, width = shape
    grain = np.random.default_rng(0).normal(0, 0.05, (512, width + count)).astype("float32")

    def write(layer: int) -> None:
        grid = {"crs": "EPSG:4326", "transform": from_bounds(*BOUNDS, width, height)}
        if layer >= count - shifted:
            box = 0, 3_503_550, 3_339_585, 7_760_119
            grid = {"crs": "EPSG:3857", "transform": from_bounds(*box, width, height)}
        form = {"count": 1, "dtype": "float32", "nodata": -9999, "bigtiff": "if_safer"}
        path = folder / f"layer{layer:02}.tif"
        with rasterio.open(path, "w", "GTiff", width, height, **form, **grid, **profile) as raster:
            for top in range(0, height, 512):
                x, y = np.arange(width) / width, np.arange(top, min(top + 512, height)) / height
                values = on_grid(waves(layer, 8), x, y) + grain[: len(y), layer : layer + width]
                values = values.round(2)
                if gaps == "holes":
                    values[np.random.default_rng([layer, top]).random(values.shape) < 0.1] = -9999
                elif gaps == "clouds" and layer % 2:
                    values[on_grid(waves(100 + layer, 60), x, y) > 0.52] = -9999
                elif gaps == "blobs" and layer % 3 == 0:
                    values[on_grid(waves(100 + layer, 15), x, y) > 1.04] = -9999
                raster.write(values, 1, window=Window(0, top, width, len(y)))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(count)))
    return folder


def write_records(path: Path, count: int) -> Path:
    """Records of a species that responds to the first three layers."""
    rng = np.random.default_rng(count)
    x, y = rng.random((2, max(40 * count, 50000)))
    first, second, third = (at_points(waves(layer, 8), x, y) for layer in range(3))
    weights = np.exp(-((first - 0.5) ** 2) + 0.8 * second - 0.5 * third)
    chosen = np.flatnonzero(rng.random(len(x)) * weights.max() < weights)[:count]
    assert len(chosen) == count
    x, y = x[chosen], y[chosen]
    left, bottom, right, top = BOUNDS
    table = {
        "species": "virtual",
        "lon": left + x * (right - left),
        "lat": top - y * (top - bottom),
    }
    pd.DataFrame(table).to_csv(path, index=False)
    return path


def write_species(path: Path, sources: Path, species: int) -> None:
    """Each species has a bell-shaped niche on three South America layers, and 20 to 500 records."""
    rng = np.random.default_rng(0)
    with sdm.open_layers(sources).select(NICHE_LAYERS) as layers:
        cells = rng.choice(layers.grid.width * layers.grid.height, 300_000, replace=False)
        values = layers.values_at(cells)
    complete = ~np.isnan(values).any(axis=0)
    cells, values = cells[complete], values[:, complete]
    values /= values.std(axis=1, keepdims=True)
    tables = []
    for number in range(species):
        niche = values[rng.choice(len(values), 3, replace=False)]
        optimum, breadth = niche[:, [rng.integers(len(cells))]], rng.uniform(0.3, 1, (3, 1))
        density = np.exp(-(((niche - optimum) / breadth) ** 2).sum(axis=0) / 2)
        count = round(np.exp(rng.uniform(np.log(20), np.log(500))))
        x, y = layers.grid.centres(rng.choice(cells, count, p=density / density.sum()))
        tables.append(pd.DataFrame({"species": f"sp{number:03}", "longitude": x, "latitude": y}))
    pd.concat(tables).to_csv(path, index=False)


def write_year(folder: Path, steps: int, side: int, cloud: float) -> None:
    """Three daily layers under the same clouds: a fixed pattern, a season, weather and noise."""
    rng = np.random.default_rng(0)

    def field(smoothing: float, coarseness: int = 1) -> np.ndarray:
        noise = ndimage.gaussian_filter(rng.normal(size=(side // coarseness,) * 2), smoothing)
        return ndimage.zoom(noise / noise.std(), side / len(noise), order=1)

    folder.mkdir(parents=True)
    patterns = {name: 2 * field(4, 8) + field(1.5) for name in ("heat", "green", "wet")}
    form = {"crs": "EPSG:4326", "transform": Affine(CELL, 0, 10, 0, -CELL, 25), "nodata": np.nan}
    form |= {"count": 1, "dtype": "float32", "compress": "deflate", "tiled": True}
    records = []
    for step in range(steps):
        day, clouds = date(2019, 1, 1) + timedelta(step), field(3, 4)
        clouds = clouds > np.quantile(clouds, 1 - cloud)
        for name, pattern in patterns.items():
            image = 15 + pattern + 3 * np.sin(step / 58) + field(4, 20)
            image = (image + rng.normal(0, 0.1, image.shape)).round(2)
            with rasterio.open(folder / f"{name}_{day}.tif", "w", "GTiff", side, side, **form) as f:
                f.write(np.where(clouds, np.nan, image).astype("float32"), 1)
        cells = rng.integers(side, size=(40, 2))
        for row, col in cells[np.argsort(np.abs(image[*cells.T] - 17))[:3]]:
            records.append(["virtual", 10 + CELL * (col + 0.5), 25 - CELL * (row + 0.5), day])
    table = pd.DataFrame(records, columns=["species", "lon", "lat", "date"])
    table.to_csv(folder.with_suffix(".csv"), index=False)
