"""Polygons, written for a GIS."""

import warnings
from pathlib import Path

import geopandas as gpd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError


def write_layer(frame: gpd.GeoDataFrame, path: Path, kind: str) -> None:
    """Add the rows to the layer that is named after the file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        try:
            # GDAL before 3.7 warns about version 1.4, the default.
            options = {"append": True} if path.exists() else {"dataset_options": {"VERSION": "1.2"}}
            pyogrio.write_dataframe(frame, path, path.stem, "GPKG", geometry_type=kind, **options)
        except (DataLayerError, DataSourceError) as error:  # how GDAL reports a full disk
            raise OSError(f"{path} could not be written: {error}") from error
