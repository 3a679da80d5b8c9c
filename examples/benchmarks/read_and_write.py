"""The floor for any mapping tool: read every layer and write one COG, on one thread.

read_and_write.py FOLDER OUT.tif
"""

import sys
from pathlib import Path

import rasterio

for path in sorted(Path(sys.argv[1]).glob("*.tif"), reverse=True):
    with rasterio.open(path) as layer:
        values, grid = layer.read(1), {"crs": layer.crs, "transform": layer.transform}
height, width = values.shape
form = {"count": 1, "dtype": "float32", "nodata": -9999, "compress": "deflate", "level": 1}
with rasterio.open(sys.argv[2], "w", "COG", width, height, **grid, **form) as out:
    out.write(values, 1)
