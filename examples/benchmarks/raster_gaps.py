"""How far gaps in real rasters move the map, for the default and for its baselines.

    python examples/benchmarks/raster_gaps.py
    python examples/benchmarks/raster_gaps.py RECORDS LAYERS [--species NAME] [--categorical NAME]

A species is fitted where a stack is complete, and that map is right. Every second layer is then cut
out of a rim, clouds or blobs, and the species is fitted and mapped again. The error is the mean
absolute change of cloglog in the gap's cells, each method against its own complete map. Draws take
turns at cutting the odd and the even layers.
"""

import argparse
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import rioxarray  # noqa: F401  (it adds the .rio accessor)
import xarray
from rasterio.windows import Window
from scipy import ndimage

import sdm_maxent as sdm

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
METHODS = {
    "default": {},
    "spatial": {"missing": "spatial"},
    "no-neighbours": {"neighbours": False},
}
SMOOTHING = {"clouds": 2, "blobs": 12}  # in cells


@dataclass(frozen=True)
class Stack:
    records: Path
    layers: Path
    species: str | None = None
    categorical: tuple[str, ...] = ()
    step: int = 1  # every so many cells are kept


AMERICA, KERGUELEN, DEMO = DATA / "south-america", DATA / "kerguelen", ROOT / "data" / "demo"
STACKS = {
    "south-america": Stack(AMERICA / "bradypus.csv", AMERICA / "layers", None, ("ecoreg",), 3),
    "kerguelen": Stack(
        KERGUELEN / "ctenocidaris.csv", KERGUELEN / "layers", None, ("geomorphology", "sediments")
    ),
    "demo": Stack(DEMO / "records.csv", DEMO / "layers", "Cloud frog", ("landcover",)),
}


def complete_part(stack: Stack) -> xarray.Dataset:
    with sdm.open_layers(stack.layers, categorical=stack.categorical, area="all") as layers:
        grid, step = layers.grid, stack.step
        values = layers.read(Window(0, 0, grid.width, grid.height))[:, ::step, ::step]
    values[:, np.isnan(values).any(axis=0)] = np.nan
    x = grid.transform.c + (np.arange(0, grid.width, step) + 0.5) * grid.transform.a
    y = grid.transform.f + (np.arange(0, grid.height, step) + 0.5) * grid.transform.e
    named = {name: (("y", "x"), layer) for name, layer in zip(layers.names, values, strict=True)}
    return xarray.Dataset(named, {"y": y, "x": x}).rio.write_crs(grid.crs or "EPSG:4326")


def gap(kind: str, land: np.ndarray, draw: int) -> np.ndarray:
    """The outer two cells of the land, or the highest 30% of smoothed white noise."""
    if kind == "rim":
        return land & ~ndimage.binary_erosion(land, iterations=2)
    noise = np.random.default_rng(draw).normal(size=land.shape)
    noise = ndimage.gaussian_filter(noise, SMOOTHING[kind])
    return land & (noise > np.quantile(noise[land], 0.7))


def suitability(stack: Stack, layers: xarray.Dataset, method: str) -> np.ndarray:
    species = {"species": stack.species} if stack.species else {}
    settings = {"categorical": stack.categorical, "area": "all"} | species | METHODS[method]
    model = sdm.fit(stack.records, layers, **settings)
    return sdm.predict_map(model, layers, area="all").values


def errors(name: str, stack: Stack, draws: int) -> list[dict]:
    complete, rows = complete_part(stack), []
    right = {method: suitability(stack, complete, method) for method in METHODS}
    land, names = ~np.isnan(right["default"]), list(complete.data_vars)
    for kind in ("rim", *SMOOTHING):
        for draw in range(min(draws, 2) if kind == "rim" else draws):
            cells, cut = gap(kind, land, draw), complete.copy(deep=True)
            for layer in names[draw % 2 :: 2]:
                cut[layer].values[cells] = np.nan
            change = {m: np.abs(suitability(stack, cut, m) - right[m]) for m in METHODS}
            rows.append(
                {"stack": name, "gap": kind} | {m: change[m][cells].mean() for m in METHODS}
            )
    return rows


def report(rows: list[dict]) -> str:
    table = pd.DataFrame(rows).groupby(["gap", "stack"], sort=False).mean()
    means = (
        table.groupby("gap", sort=False).mean().assign(stack="mean").set_index("stack", append=True)
    )
    table = pd.concat([table, means]).astype(float)
    return table.assign(ratio=table["default"] / table["spatial"]).round(3).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("records", nargs="?", type=Path)
    parser.add_argument("layers", nargs="?", type=Path)
    parser.add_argument("--species")
    parser.add_argument("--categorical", action="append", default=[])
    parser.add_argument("--step", type=int, default=1, help="keep every so many cells")
    parser.add_argument("--draws", type=int, default=4)
    options = parser.parse_args()
    stacks = STACKS
    if options.records:
        if not options.layers:
            parser.error("give the layers after the records")
        own = options.records, options.layers, options.species, tuple(options.categorical)
        stacks = {options.layers.name: Stack(*own, options.step)}
    logging.getLogger("sdm_maxent").setLevel(logging.ERROR)
    print(report([row for each in stacks.items() for row in errors(*each, options.draws)]))


if __name__ == "__main__":
    main()
