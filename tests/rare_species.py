"""Invented species with few records, on layers that anyone could download.

The files in released/rare were fitted on these by version 0.2.0, with `sdm.fit(...).save(...)`.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter

SIDE, CELL = 200, 0.004  # so that a report's square of 0.1 degrees has 625 cells


def _layers():
    rng = np.random.default_rng(3)

    def field(middle, spread):
        noise = [gaussian_filter(rng.normal(size=(SIDE, SIDE)), width) for width in (12, 1)]
        return middle + spread * (noise[0] / noise[0].std() + 0.15 * noise[1] / noise[1].std())

    spreads = {"elevation": (900, 300), "green": (5, 1), "heat": (20, 3), "rain": (1200, 200)}
    centres = (np.arange(SIDE) + 0.5) * CELL
    return xr.Dataset(
        {name: (("lat", "lon"), field(*each)) for name, each in spreads.items()},
        {"lat": 1 - centres, "lon": 20 + centres},
    )


LAYERS = _layers()
VALUES = LAYERS.to_array().to_numpy().reshape(4, -1)
LON, LAT = (each.ravel() for each in np.meshgrid(LAYERS["lon"], LAYERS["lat"]))


def records(cells):
    return pd.DataFrame({"species": "Rare frog", "longitude": LON[cells], "latitude": LAT[cells]})


def warm_and_wet(seed=0, count=4):
    weight = np.exp(VALUES[2] / 2 + VALUES[3] / 150)
    return np.random.default_rng(seed).choice(SIDE**2, count, False, weight / weight.sum())


SUMMIT = VALUES[0].argsort()[[-1, -9, -17, -25, -33]]
CASES = {
    "few": (warm_and_wet(), {}),
    "summit": (SUMMIT, {"averaging": False}),
    "buffer": (np.array([30, 40, 150, 165]) * SIDE + [35, 160, 45, 150], {"buffer": 2}),
}
