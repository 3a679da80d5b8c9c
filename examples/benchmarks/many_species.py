"""A study of many virtual species on the South America layers, maps only.

It is timed against the floor for as many maps. A few of the maps are checked against `fit`'s.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from measure import SDM, SHARED, floor, hardware, run_process

import sdm_maxent as sdm

LAYERS = SHARED / "south-america" / "layers"
NICHE_LAYERS = ("tmp6190_ann", "pre6190_ann", "dtr6190_ann", "pre6190_l7", "cld6190_ann")


def virtual_records(species: int) -> pd.DataFrame:
    """Each species has a bell-shaped niche on three layers, and 20 to 500 records."""
    rng = np.random.default_rng(0)
    with sdm.open_layers(LAYERS).select(NICHE_LAYERS) as layers:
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
    return pd.concat(tables)


def suitability(folder: Path) -> np.ndarray:
    with rasterio.open(folder / "suitability.tif") as raster:
        return raster.read(1)


def main(species: int = 200) -> None:
    print(f"{species} species on {hardware()}")
    with tempfile.TemporaryDirectory() as scratch:
        home, records = Path(scratch), virtual_records(species)
        records.to_csv(home / "records.csv", index=False)
        (home / "study.toml").write_text(
            f'records = "records.csv"\nlayers = {json.dumps(str(LAYERS))}\n'
            'categorical = "ecoreg"\nmap_only = true\n',
            encoding="utf-8",
        )
        study = run_process([*SDM, "run", home / "study.toml", "--out", home / "study"], cores=2)
        names = records["species"].unique()[:: max(1, species // 3)]
        options = ["--categorical=ecoreg", "--map-only", *(f"--species={name}" for name in names)]
        run_process([*SDM, "fit", home / "records.csv", LAYERS, *options, "--out", home / "fits"])
        for name in names:
            maps = (suitability(home / each / name) for each in ("study/current", "fits"))
            np.testing.assert_array_equal(*maps)
    least = floor(LAYERS, species).wall
    print(
        f"{study.wall:.1f} s, {study.peak_bytes / 1e6:.0f} MB; "
        f"{study.wall / least:.2f} times the floor ({least:.1f} s)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--species", type=int, default=200)
    main(parser.parse_args().species)
