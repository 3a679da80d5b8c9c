"""Records and their fates, written for a GIS."""

import os
from pathlib import Path

import geopandas as gpd
import pandas as pd

from sdm_maxent.vectors import write_geopackage


def write_records(records: gpd.GeoDataFrame, path: str | os.PathLike[str]) -> None:
    """Write every record to the layer "records" of a GeoPackage, replacing the file whole."""
    taken = {"fid", "geom"}
    names = []
    for name in map(str, records.columns):
        while name.lower() in taken:  # SQLite ignores case
            name += "_"
        taken.add(name.lower())
        names.append(name)
    geometry = names[records.columns.get_loc(records.geometry.name)]
    table = gpd.GeoDataFrame(
        pd.DataFrame(records).set_axis(names, axis=1), geometry=geometry, copy=False
    )
    write_geopackage(table, Path(path), "records", geometry_type="Point")
