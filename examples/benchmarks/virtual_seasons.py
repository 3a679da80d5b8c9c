"""How near the monthly maps come to a known truth, by how the background is placed in time.

Species live on the Gulf of Maine's monthly layers, with a Gaussian response to temperature and a
log-linear one to chlorophyll. A month's records follow its effort and its amount of habitat. The
score is the KL divergence of the map from the truth within a month, averaged over the twelve.
"""

import logging
from argparse import ArgumentParser
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import xarray
from measure import SHARED

import sdm_maxent as sdm

MAINE = SHARED / "series" / "maine"
OPTIMA, TOLERANCE = (8, 12, 16, 20), 3  # °C
CHLOROPHYLL = 0.5  # the power of it that density follows
EFFORT = {"even": np.ones(12), "summer": np.array([1, 1, 1, 2, 5, 15, 25, 25, 15, 5, 2, 1])}
RECORDS = 100, 1000


def layer(layers: xarray.Dataset, word: str) -> xarray.DataArray:
    return next(layers[name] for name in layers if word in str(name).lower())


def records_on(density: xarray.DataArray, count: int, rng: np.random.Generator) -> pd.DataFrame:
    p = density.fillna(0).values.astype(float)
    month, row, col = np.unravel_index(rng.choice(p.size, count, p=p.ravel() / p.sum()), p.shape)
    days = (density["time"].values[month] + np.timedelta64(14, "D")).astype("M8[D]").astype(str)
    places = {"longitude": density["x"].values[col], "latitude": density["y"].values[row]}
    return pd.DataFrame(places | {"date": days})


def divergence(truth: xarray.DataArray, raw: xarray.DataArray) -> float:
    """Over the cells in which the truth is known."""
    found = truth.copy(data=np.broadcast_to(raw, truth.shape)).where(truth.notnull())
    p, q = (each / each.sum(["y", "x"]) for each in (truth, found))
    return float((p * np.log(p / q)).sum(["y", "x"]).mean())


def models(records: pd.DataFrame, layers: xarray.Dataset) -> dict[str, sdm.Maxent]:
    """Pooling keeps the default's background, which follows the records' dates, as one sample."""
    default = sdm.fit(records, layers)
    return {
        "annual means": sdm.fit(records, layers, time="mean"),
        "pooled": default.refit(replace(default.sample_, steps=np.empty(0, int))),
        "default": default,
    }


def repeated_image(layers: xarray.Dataset, gaps: bool, background: int) -> dict[str, float]:
    """The change from the sunfish's static map of August, with one record a cell."""
    august = layers.isel(time=7, drop=True)
    august = august if gaps else august.where(august.to_array().notnull().all("variable"))
    series = august.expand_dims(time=layers["time"].values)
    fates = sdm.fit(MAINE / "sunfish.csv", august).records_.query("fate == 'used'")
    records = fates[["species", "date", "geometry"]]
    static, *others = (
        sdm.predict_map(sdm.fit(records, each, background=background, seed=seed), each)
        for each, seed in ((august, 0), (august, 1), (series, 0))
    )
    changes = zip(("another seed", "repeated"), (abs(m - static) for m in others), strict=True)
    return {"gaps": gaps, "background": background} | {
        f"{name}, {how}": float(getattr(change, how)())
        for name, change in changes
        for how in ("mean", "max")
    }


def main() -> None:
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("--draws", type=int, default=5, help="of records, for each case")
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    logging.disable()
    with sdm.open_layers(MAINE / "monthly") as opened:
        layers = opened.to_xarray()
    cases = product((False, True), (2000, 10_000))
    print(pd.DataFrame(repeated_image(layers, *case) for case in cases).round(4).to_string())
    rng, rows = np.random.default_rng(options.seed), []
    for effort, count, optimum, _ in product(EFFORT, RECORDS, OPTIMA, range(options.draws)):
        warmth = np.exp(-(((layer(layers, "sst").astype(float) - optimum) / TOLERANCE) ** 2) / 2)
        truth = warmth * layer(layers, "chl") ** CHLOROPHYLL
        records = records_on(truth * EFFORT[effort][:, None, None], count, rng)
        scores = {
            name: divergence(truth, sdm.predict_map(model, layers, "raw"))
            for name, model in models(records, layers).items()
        }
        rows.append({"effort": effort, "records": count} | scores)
    table = pd.DataFrame(rows).groupby(["effort", "records"]).mean()
    for name in ("annual means", "pooled"):
        table[f"default / {name}"] = table["default"] / table[name]
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
