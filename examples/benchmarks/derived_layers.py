"""Terrain, a distance and shares on 30 million cells, against GDAL's programs.

python examples/benchmarks/derived_layers.py FOLDER

Both sides read the same files and write every layer as an uncompressed GeoTIFF, on one thread.
"""

import os
import subprocess
import sys
from pathlib import Path

HEIGHT, WIDTH, CELL, CLASSES = 5000, 6000, 30, 6
LEFT, TOP = 4e5, 5e6
TILED = "-co TILED=YES"
EXTENT = f"-te {LEFT} {TOP - HEIGHT * CELL} {LEFT + WIDTH * CELL} {TOP}"
CALC = "gdal_calc.py --quiet --overwrite --co TILED=YES -A"

GDAL = {
    "terrain": [
        *(
            f"gdaldem {m} -q -compute_edges {TILED} dem.tif {m}.tif"
            for m in ("slope", "aspect", "TPI")
        ),
        *(f"{CALC} aspect.tif --outfile {f}.tif --calc {f}(radians(A))" for f in ("cos", "sin")),
    ],
    "distance": [
        f"gdal_rasterize -q -burn 1 -ot Byte {EXTENT} -tr {CELL} {CELL} rivers.fgb rivers.tif",
        f"gdal_proximity.py -q -distunits GEO {TILED} rivers.tif proximity.tif",
    ],
    "shares": [
        command
        for code in range(CLASSES)
        for command in (
            f"{CALC} cover.tif --outfile is.tif --calc A=={code}",
            f"gdalwarp -q -overwrite -r average -ot Float32 -tr 150 150 {TILED} is.tif {code}.tif",
        )
    ],
}
OURS = {
    "terrain": {"sources": "dem.tif", "terrain": "dem", "layer": "dem_*"},
    "distance": {"sources": "dem.tif", "distance_to": "rivers.fgb"},
    "shares": {"sources": "cover.tif", "shares": "cover", "grid": "0.tif"},
}


def create(path, count, dtype, grid):
    import rasterio

    where = {"crs": grid.crs, "transform": grid.transform, "interleave": "band"}
    return rasterio.open(
        path, "w", "GTiff", *grid.shape[::-1], count, dtype=dtype, tiled=True, **where
    )


def make_inputs():
    import geopandas
    import numpy as np
    import shapely
    from rasterio.transform import Affine
    from scipy.ndimage import zoom

    from sdm_maxent.layers.grid import Grid

    rng = np.random.default_rng(0)
    grid = Grid("EPSG:32633", Affine(CELL, 0, LEFT, 0, -CELL, TOP), WIDTH, HEIGHT)
    for name, dtype, top in (("dem", "float32", 900), ("cover", "uint8", CLASSES)):
        coarse = top * rng.random((HEIGHT // 25, WIDTH // 25), "float32")
        with create(f"{name}.tif", 1, dtype, grid) as raster:
            raster.write(zoom(coarse, 25, order=1).astype(dtype), 1)
    # 300 winding rivers of 20 km
    heading = rng.uniform(0, 7, (300, 1)) + rng.normal(0, 0.2, (300, 200)).cumsum(axis=1)
    paths = 100 * np.stack([np.cos(heading), np.sin(heading)], axis=-1).cumsum(axis=1)
    paths += rng.uniform(grid.bounds[:2], grid.bounds[2:], (300, 1, 2))
    geopandas.GeoSeries(shapely.linestrings(paths), crs=grid.crs).to_file("rivers.fgb")


def make_ours(task):
    import rasterio

    import sdm_maxent as sdm

    with rasterio.Env(GDAL_CACHEMAX=64 * 2**20), sdm.open_layers(**OURS[task]) as layers:
        layers = layers.select(set(layers.names) - {"dem"})
        with create("ours.tif", len(layers.names), "float32", layers.grid) as raster:
            for window in layers.windows():
                raster.write(layers.read(window), window=window)


def measured(commands):
    """The CPU seconds of some commands, and their peak memory in MB."""
    usages = []
    for command in commands:
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
        assert status == 0, command
        usages.append(usage)
    return sum(u.ru_utime + u.ru_stime for u in usages), max(u.ru_maxrss for u in usages) / 1024


if __name__ == "__main__":
    script, folder, *task = (os.path.abspath(sys.argv[0]), *sys.argv[1:])
    Path(folder).mkdir(exist_ok=True)
    os.chdir(folder)
    if task:
        make_inputs() if task == ["inputs"] else make_ours(*task)
    else:
        measured([[sys.executable, script, ".", "inputs"]])
        for name, commands in GDAL.items():
            theirs = measured(map(str.split, commands))
            ours = measured([[sys.executable, script, ".", name]])
            print(
                "{}: ours {:.1f} s, {:.0f} MB; GDAL {:.1f} s, {:.0f} MB".format(
                    name, *ours, *theirs
                )
            )
