"""How well clouds in a series are estimated.

    python examples/benchmarks/series_gaps.py values      # against hidden cells
    python examples/benchmarks/series_gaps.py maps        # against the map of a complete series

"Space alone" is the same estimator without the other steps.
"""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import rasterio
import xarray
from measure import SHARED

import sdm_maxent as sdm
from sdm_maxent.layers.reach import measure_series

SERIES = SHARED / "series"
CELL = 0.01  # degrees. Several series have no coordinates, so all are laid inland.


@contextmanager
def space_alone() -> Iterator[None]:
    def without_time(*arguments):
        return replace(measure_series(*arguments), in_time={})

    with patch("sdm_maxent.sampling.region.measure_series", without_time):
        yield


def opened(cube: np.ndarray, times) -> sdm.Layers:
    _, height, width = cube.shape
    axes = {"time": times, "lat": 20 - CELL * np.arange(height), "lon": CELL * np.arange(width)}
    data = xarray.DataArray(cube.astype("float32"), axes, name="layer").to_dataset()
    return sdm.open_layers(data, layer_crs=4326, nodata="layer=none", continuous="layer")


def estimated(cube: np.ndarray, times) -> np.ndarray:
    found = opened(cube, times).to_xarray(estimate=True)["layer"]
    return found.sel(time=times, method="ffill").to_numpy()


def stacked(files) -> np.ndarray:
    def read(path):
        with rasterio.open(path) as raster:
            return raster.read(masked=True).astype("float32").filled(np.nan)

    return np.concatenate([read(path) for path in sorted(files)])


def daily() -> np.ndarray:
    return stacked((SERIES / "maine/daily").glob("*.tif"))


def complete_series() -> dict[str, np.ndarray]:
    with xarray.open_dataset(SERIES / "pacific-sst.nc") as pacific:
        sst = pacific["sst"].to_numpy()[:120]
    return {
        "Pacific temperature": sst,
        "NDVI": stacked([SERIES / "ndvi/ndvi.grd"]),
        "Maine monthly temperature": stacked((SERIES / "maine/monthly").glob("*.sst.*.tif")),
        "Maine monthly chlorophyll": np.log(stacked((SERIES / "maine/monthly").glob("*chlor*"))),
    }


def months(count: int) -> pd.DatetimeIndex:
    return pd.date_range("2000-01-01", periods=count, freq="MS")


def under_real_clouds(cube: np.ndarray) -> np.ndarray:
    """Those of the open sea off Maine, a day's for each step, mirrored to fit."""
    count, height, width = cube.shape
    clouds = np.isnan(daily()[:, 40:, 40:])
    clouds = np.pad(clouds, ((0, 0), (0, height), (0, width)), "symmetric")[:, :height, :width]
    return np.where(clouds[np.arange(count) * 7 % len(clouds)], np.nan, cube)


def compared(cube: np.ndarray, times, true: np.ndarray) -> dict[str, float]:
    hidden, found = np.isnan(cube) & ~np.isnan(true), estimated(cube, times)
    with space_alone():
        alone = estimated(cube, times)
    both = hidden & ~np.isnan(found + alone)
    return {
        "error": np.abs(found - true)[both].mean(),
        "space alone": np.abs(alone - true)[both].mean(),
        "estimated": np.isfinite(found[hidden]).mean(),
        "estimated in space alone": np.isfinite(alone[hidden]).mean(),
    }


def land_temperature(site: str) -> dict[str, float]:
    """The mean over the six published gaps of up to about half the image."""
    with xarray.open_dataset(SERIES / f"land-temperature/{site}.nc") as data:
        times, rows = data["time"].to_numpy(), []
        (day,) = np.flatnonzero(times == np.datetime64(data.attrs["test_date"]))
        for gappy, published in zip(data["test_input"][:6], data["filled_ssgp"], strict=False):
            cube, true = data["lst"].to_numpy().copy(), np.full(data["lst"].shape, np.nan)
            true[day], cube[day] = cube[day], gappy
            ssgp = np.nanmean(np.abs(published.to_numpy() - true[day])[np.isnan(cube[day])])
            rows.append(compared(cube, times, true) | {"SSGP": ssgp})
    return pd.DataFrame(rows).mean().to_dict()


def values() -> pd.DataFrame:
    rows = {site: land_temperature(site) for site in ("Madrid", "StPetersburg")}
    with xarray.open_dataset(SERIES / "alaska-ndvi.nc") as data:
        for share in (20, 50):
            arrays = (data[name].to_numpy() for name in (f"ndvi_masked{share}", "time", "ndvi"))
            rows[f"Alaska, {share}%"] = compared(*arrays)
    true = daily()
    cube = true.copy()
    cube[::3] = np.where(np.isnan(np.roll(true, 11, axis=0)), np.nan, true)[::3]
    rows["Maine daily"] = compared(cube, pd.date_range("2018-08-01", periods=len(true)), true)
    for name, true in complete_series().items():
        rows[name] = compared(under_real_clouds(true), months(len(true)), true)
    table = pd.DataFrame(rows).T
    return table.assign(ratio=table["error"] / table["space alone"])


def virtual_records(cube: np.ndarray, times, seed: int) -> pd.DataFrame:
    """A species with a Gaussian response, whose optimum the seed chooses."""
    rng = np.random.default_rng(seed)
    optimum = np.nanquantile(cube, rng.uniform(0.2, 0.8))
    weights = np.nan_to_num(np.exp(-0.5 * ((cube - optimum) / (0.5 * np.nanstd(cube))) ** 2))
    weights = weights.ravel().astype(float)
    drawn = rng.choice(cube.size, 400, replace=False, p=weights / weights.sum())
    step, row, col = np.unravel_index(drawn, cube.shape)
    places = {"lon": CELL * col, "lat": 20 - CELL * row}
    return pd.DataFrame({"species": "virtual", **places, "date": times[step].strftime("%Y-%m-%d")})


def maps() -> pd.DataFrame:
    def mapped(cube: np.ndarray) -> tuple[np.ndarray, int]:
        model = sdm.fit(records, layers := opened(cube, times), area="all")
        used = int((model.records_["fate"] == "used").sum())
        return sdm.predict_map(model, layers, area="all").to_numpy(), used

    rows = []
    for name, true in complete_series().items():
        times, cube = months(len(true)), under_real_clouds(true)
        for seed in range(3):
            records = virtual_records(true, times, seed)
            (right, count), (found, used) = mapped(true), mapped(cube)
            with space_alone():
                alone, _ = mapped(cube)
            hidden = np.isnan(cube) & ~np.isnan(true)
            errors = (np.nanmean(np.abs(each - right)[hidden]) for each in (found, alone))
            rows.append([name, *errors, count - used])
    table = pd.DataFrame(rows, columns=["series", "error", "space alone", "records lost"])
    table = table.groupby("series").mean()
    return table.assign(ratio=table["error"] / table["space alone"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["values", "maps"])
    logging.disable(logging.WARNING)
    table = values() if parser.parse_args().what == "values" else maps()
    print(table.round(3).to_string())
