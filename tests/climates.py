"""A small landscape of cells of 1 km2, with a vole that likes the middle of its heat."""

import json

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import Affine
from small_rasters import write

KM = Affine(1000, 0, 4321000, 0, -1000, 3210000)
CRS, SHAPE = "EPSG:3035", (30, 40)
ROWS, COLS = np.indices(SHAPE).astype("float32")
NOW = {
    "heat": 10 + COLS / 4 + np.sin(ROWS / 5),
    "rain": 900 + 10 * ROWS + 40 * np.cos(COLS / 6),
    "soil": 6 + np.sin(ROWS / 7 + COLS / 9),
}


def write_stack(folder, layers):
    for name, values in layers.items():
        write(folder / f"{name}.tif", values.astype("float32"), KM, CRS)
    return folder


def climate(warming=0, wetting=1):
    return {"heat": NOW["heat"] + warming, "rain": NOW["rain"] * wetting}


def holed(values, place):
    values = values.copy()
    values[place] = np.nan
    return values


def records(species="vole", best=15, seed=0):
    liking = np.exp(-(((NOW["heat"] - best) / 1.2) ** 2) / 2 + NOW["rain"] / 400 + NOW["soil"] / 2)
    chances = liking.ravel().astype(float)
    cells = np.random.default_rng(seed).choice(chances.size, 50, False, chances / chances.sum())
    x, y = rasterio.transform.xy(KM, *np.divmod(cells, SHAPE[1]))
    return pd.DataFrame({"species": species, "x": x, "y": y})


def bands(path):
    with rasterio.open(path) as raster:
        return raster.read()


def summary(folder):
    return json.loads((folder / "summary.json").read_bytes())
