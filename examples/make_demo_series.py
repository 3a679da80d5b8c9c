"""Write data/demo/seasons: a year of cloudy monthly layers, and a bird that moves with them.

It is made from the demo's island, so run make_demo.py first. All of it is synthetic.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from scipy.ndimage import gaussian_filter

DEMO = Path(__file__).parent.parent / "data" / "demo"
FOLDER, YEAR, COARSER = DEMO / "seasons", 2024, 4
RECORDS = [18, 18, 22, 30, 40, 55, 60, 50, 35, 25, 20, 17]  # people look more in some months

rng = np.random.default_rng(5)


def noise(shape, scale):
    field = gaussian_filter(rng.standard_normal(shape), scale)
    return field / field.std()


def main():
    with rasterio.open(DEMO / "layers" / "elevation.tif") as raster:
        middles = slice(COARSER // 2, None, COARSER)
        elevation = raster.read(1, masked=True, out_dtype="float32").filled(np.nan)[
            middles, middles
        ]
        crs, transform = raster.crs, raster.transform * rasterio.Affine.scale(COARSER)
    shape, is_land = elevation.shape, ~np.isnan(elevation)
    height, east = elevation / np.nanmax(elevation), np.linspace(-1, 1, shape[1])
    local = noise(shape, 1.5), noise(shape, 2)

    def write(name, values, scale):
        profile = {"height": shape[0], "width": shape[1], "crs": crs, "transform": transform}
        options = {"dtype": "int16", "nodata": -9999, "compress": "deflate", "predictor": 2}
        with rasterio.open(FOLDER / "layers" / name, "w", count=1, **profile, **options) as out:
            out.write(np.nan_to_num(values / scale, nan=-9999).round().astype("int16"), 1)
            out.scales = [scale]

    (FOLDER / "layers").mkdir(parents=True, exist_ok=True)
    rows = []
    for month, count in enumerate(RECORDS, 1):
        summer = np.cos((month - 1) * np.pi / 6)  # the island lies south of the equator
        temperature = 23 + 4.5 * summer - 14 * height + 0.6 * local[0] + 0.4 * noise(shape, 8)
        greenness = 0.55 + 0.15 * summer * east + 0.08 * local[1] + 0.03 * noise(shape, 6)
        density = np.exp(-(((temperature - 17) / 2) ** 2) / 2 + 6 * greenness)[is_land]
        cells = rng.choice(np.flatnonzero(is_land), count, p=density / density.sum())
        row, col = np.array(np.divmod(cells, shape[1])) + rng.uniform(0.1, 0.9, (2, count))
        x, y = transform.c + transform.a * col, transform.f + transform.e * row
        dates = [f"{YEAR}-{month:02}-{day:02}" for day in np.sort(rng.integers(1, 29, count))]
        rows += zip(x.round(4), y.round(4), dates, strict=True)

        is_cloudy = noise(shape, 4) + 1.2 * height > 1.0 - 0.35 * summer
        write(f"temperature_{YEAR}-{month:02}.tif", np.where(is_cloudy, np.nan, temperature), 0.1)
        write(
            f"greenness_{YEAR}-{month:02}.tif",
            np.where(is_cloudy | ~is_land, np.nan, greenness),
            0.01,
        )
    table = pd.DataFrame(rows, columns=["longitude", "latitude", "date"])
    table.insert(0, "species", "Hill warbler")
    table.to_csv(FOLDER / "records.csv", index=False)


if __name__ == "__main__":
    main()
