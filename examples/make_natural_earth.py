"""Make the package's copy of Natural Earth's 1:10 million land and borders (public domain).

    python examples/make_natural_earth.py ne_10m_land.shp ne_10m_admin_0_boundary_lines_land.shp

conda-forge's cartopy_offlinedata holds both files.
"""

import sys

import geopandas as gpd
import numpy as np
import shapely

from sdm_maxent.layers.coast import FILE, STEP
from sdm_maxent.layers.polygons import polygon_parts

LAND_TOLERANCE, BORDER_TOLERANCE = 0.002, 0.01  # degrees


def packed(name: str, shapes: np.ndarray) -> dict[str, np.ndarray]:
    """Steps from vertex to vertex are small whole numbers, which compress well."""
    _, vertices, offsets = shapely.to_ragged_array(shapes)
    steps = np.diff(np.rint(vertices / STEP).astype(np.int32), axis=0, prepend=np.int32(0))
    return {name: steps.T.copy()} | {f"{name}_{n}": each for n, each in enumerate(offsets)}


def main(land_file: str, border_file: str) -> None:
    land = gpd.read_file(land_file).query("featurecla != 'Null island'").geometry.to_numpy()
    land = shapely.simplify(polygon_parts(land), LAND_TOLERANCE)
    land = polygon_parts(shapely.set_precision(land, STEP))
    borders = shapely.get_parts(gpd.read_file(border_file).geometry.to_numpy())
    borders = shapely.simplify(borders, BORDER_TOLERANCE)
    np.savez_compressed(FILE, **packed("land", land), **packed("borders", borders))


if __name__ == "__main__":
    main(*sys.argv[1:])
