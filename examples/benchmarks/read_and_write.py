"""The floor for any mapping tool: read every layer and write a COG for each map, on one thread.

read_and_write.py LAYERS OUT MAPS
"""

import sys
from pathlib import Path

import rasterio

for path in sorted(Path(sys.argv[1]).glob("*.tif"), reverse=True):
    with rasterio.open(path) as layer:
        values, grid = layer.read(1), {"crs": layer.crs, "transform": layer.transform}
height, width = values.shape
form = {"count": 1, "dtype": "float32", "nodata": -9999, "compress": "deflate", "level": 1}
for number in range(int(sys.argv[3])):
    path = Path(sys.argv[2], f"{number}.tif")
    with rasterio.open(path, "w", "COG", width, height, **grid, **form) as out:
        out.write(values, 1)
