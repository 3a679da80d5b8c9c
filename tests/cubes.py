"""Small series with a known truth."""

import numpy as np
import pandas as pd
import rioxarray  # noqa: F401  (it adds the .rio accessor)
import xarray as xr
from scipy.ndimage import gaussian_filter

SHAPE = 30, 40
Y, X = -20 - 0.1 * (np.arange(SHAPE[0]) + 0.5), -30 + 0.1 * (np.arange(SHAPE[1]) + 0.5)
MONTHS = pd.date_range("2018-01-01", periods=12, freq="MS")


def field(seed, scale=3):
    values = gaussian_filter(np.random.default_rng(seed).standard_normal(SHAPE), scale)
    return (values / values.std()).astype(np.float32)


def cube(values, times=None, name="heat"):
    axes = {"y": Y, "x": X} if times is None else {"time": times, "y": Y, "x": X}
    return xr.DataArray(np.asarray(values), axes, [*axes], name).rio.write_crs(4326)


def seasons(times=MONTHS):
    """Warm in July, and with a pattern that moves."""
    angles = (pd.DatetimeIndex(times).day_of_year - 196) / 365 * 2 * np.pi
    return cube([15 + 4 * np.cos(a) + 3 * field(1) + np.sin(a) * field(2) for a in angles], times)


def numbered(times):
    """Each step holds its own number, from 0, plus a slope that makes it a measurement."""
    return cube([step + field(3) / 100 for step in range(len(times))], times, "step")


def records_on(density, counts, seed=0, species="Swift"):
    """So many records in each step, dated on its tenth day."""
    rng, rows = np.random.default_rng(seed), []
    for image, count in zip(density, np.broadcast_to(counts, len(density)), strict=True):
        p = np.nan_to_num(image.values.ravel().astype(float))
        row, col = np.divmod(rng.choice(p.size, count, p=p / p.sum()), SHAPE[1])
        day = str(image["time"].values + np.timedelta64(9, "D"))[:10]
        rows += [(species, x, y, day) for x, y in zip(X[col], Y[row], strict=True)]
    return pd.DataFrame(rows, columns=["species", "longitude", "latitude", "date"])


def liking(heat, best=16):
    return np.exp(-((heat - best) ** 2) / 8)


def write_steps(folder, array, name="{name}_{time:%Y-%m-%d}.tif"):
    for image in array:
        path = folder / name.format(name=array.name, time=pd.Timestamp(image["time"].values))
        path.parent.mkdir(parents=True, exist_ok=True)
        image.drop_vars("time").rename(None).rio.write_nodata(np.nan).rio.to_raster(path)
    return folder
