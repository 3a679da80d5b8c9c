"""Synthetic layers of any size, and a virtual species on them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import from_bounds
from rasterio.windows import Window

BOUNDS = 0, 30, 30, 57  # degrees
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
