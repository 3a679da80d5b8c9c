"""Records and their fates, written for a GIS."""

import os
import warnings
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from sdm_maxent.files import replacing


def write_records(records: gpd.GeoDataFrame, path: str | os.PathLike[str]) -> None:
    """Write every record to the layer "records" of a GeoPackage, replacing the file whole."""
    path = Path(path)
    taken = {"fid", "geom"}
    names = []
    for name in map(str, records.columns):
        while name.lower() in taken:  # SQLite ignores case
            name += "_"
        taken.add(name.lower())
        names.append(name)
    geometry = names[records.columns.get_loc(records.geometry.name)]
    table = gpd.GeoDataFrame(pd.DataFrame(records).set_axis(names, axis=1), geometry=geometry)
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        try:
            pyogrio.write_dataframe(
                table.reset_index(drop=True),
                draft,
                layer="records",
                driver="GPKG",
                geometry_type="Point",
                dataset_options={"VERSION": "1.2"},  # GDAL before 3.7 warns about 1.4, the default
            )
        except (DataLayerError, DataSourceError) as error:  # how GDAL reports a full disk
            raise OSError(f"{path} could not be written: {error}") from error
