"""How far the seed and the layers' units move a default map and its suitable area."""

import logging

import numpy as np
import pandas as pd
import xarray
from measure import ROOT, SHARED

import sdm_maxent as sdm
from sdm_maxent.evaluation import threshold

AMERICA, DEMO = SHARED / "south-america", ROOT / "data" / "demo"
DEMO_SPECIES = "Acid orchid", "Cloud frog", "Dry lark", "Summit beetle"
CASES = {"Sloth": (AMERICA / "bradypus.csv", AMERICA / "layers", {"categorical": ["ecoreg"]})} | {
    name: (DEMO / "records.csv", DEMO / "layers", {"species": name}) for name in DEMO_SPECIES
}
SEEDS = 10
EVERY_CELL = 100_000  # more than the demo has


def area_over_seeds(records, layers, settings: dict) -> dict:
    cells = []
    for seed in range(SEEDS):
        model = sdm.fit(records, layers, seed=seed, **settings)
        cells.append(int((sdm.predict_map(model, layers) >= threshold(model)).sum()))
    spread = 100 * np.std(cells, ddof=1) / np.mean(cells)
    return {"fewest suitable cells": min(cells), "most": max(cells), "sd in %": round(spread, 1)}


def change_with_every_cell(records, source, settings: dict) -> dict:
    """The largest change of any cell's suitability."""
    with sdm.open_layers(source) as opened:
        layers, classes = opened.to_xarray(), list(opened.categorical)

    def suitability(layers: xarray.Dataset, seed: int = 0) -> xarray.DataArray:
        how = {"categorical": classes, "background": EVERY_CELL, "seed": seed}
        return sdm.predict_map(sdm.fit(records, layers, **how, **settings), layers)

    measured = [name for name in layers if name not in classes]
    others = {
        "another seed": suitability(layers, 1),
        "shifted": suitability(layers.assign({n: layers[n] + 273.15 for n in measured})),
        "rescaled": suitability(layers.assign({n: layers[n] * -3.2808 for n in measured})),
    }
    usual = suitability(layers)
    return {name: round(float(abs(other - usual).max()), 4) for name, other in others.items()}


def main() -> None:
    logging.disable()
    for measure, names in ((area_over_seeds, CASES), (change_with_every_cell, DEMO_SPECIES)):
        print(pd.DataFrame([measure(*CASES[name]) for name in names], list(names)), end="\n\n")


if __name__ == "__main__":
    main()
