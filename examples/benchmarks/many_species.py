"""A study of many virtual species on the South America layers, maps only.

It is timed against separate `fit --map-only` runs of a sample of the species, and with two workers
on two cores against one worker on one core.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from measure import SDM, SHARED, hardware, run_process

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


def main(species: int = 200, sampled: int = 10) -> None:
    print(f"{species} species on {hardware()}")
    with tempfile.TemporaryDirectory() as scratch:
        home, records = Path(scratch), virtual_records(species)
        records.to_csv(home / "records.csv", index=False)
        (home / "study.toml").write_text(
            f'records = "records.csv"\nlayers = {json.dumps(str(LAYERS))}\n'
            'categorical = "ecoreg"\nmap_only = true\n',
            encoding="utf-8",
        )
        run = [*SDM, "run", home / "study.toml", "--workers"]
        two = run_process([*run, 2, "--out", home / "two"], cores=2)
        one = run_process([*run, 1, "--out", home / "one"], cores=1)

        # The sample takes the middle species of each band of record counts.
        by_size = records["species"].value_counts().index.to_numpy()
        sample = [band[len(band) // 2] for band in np.array_split(by_size, min(sampled, species))]
        seconds = []
        for name in sample:
            records[records["species"] == name].to_csv(home / "own.csv", index=False)
            options = ["--categorical", "ecoreg", "--map-only", "--out", home / "fits"]
            seconds.append(run_process([*SDM, "fit", home / "own.csv", LAYERS, *options], 2).wall)
            for study in ("one", "two"):
                np.testing.assert_array_equal(
                    suitability(home / study / "current" / name), suitability(home / "fits" / name)
                )
    separate = species * np.mean(seconds)

    print(
        f"Separate fits, two cores  {separate:6.1f} s  (from {len(sample)}, whose maps are equal)"
    )
    for label, usage in (("Two workers, two cores", two), ("One worker, one core", one)):
        used = f"{usage.cpu:.1f} s of CPU, {usage.peak_bytes / 1e9:.2f} GB"
        print(f"{label:24}  {usage.wall:6.1f} s  ({used})")
    print(f"Study / separate fits:     {two.wall / separate:.2f}  (target: at most 0.33)")
    print(f"Speed-up from two workers: {one.wall / two.wall:.2f}  (target: at least 1.6)")
    print(f"Peak memory:               {two.peak_bytes / 1e9:.2f} GB  (target: under 2)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--species", type=int, default=200)
    parser.add_argument("--sampled", type=int, default=10, help="how many to fit separately")
    main(**vars(parser.parse_args()))
