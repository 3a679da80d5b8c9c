"""Vector files under any name. pyogrio takes a path for a URL, and drops all up to a `!`."""

import io
import os
import warnings
from pathlib import Path
from typing import Any

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path

from sdm_maxent.files import replacing


def gdal_path(path: str | os.PathLike[str]) -> str:
    """The name under which any of pyogrio's readers opens this file."""
    name = os.path.abspath(path)
    if name.lower().endswith(".zip"):
        return f"/vsizip/{{{name}}}"
    if vsi_path(name) == name:
        return name
    # SQLite must open a GeoPackage itself, to see the edits that are still in its -wal file.
    return f'GPKG:"{name}"' if name.lower().endswith(".gpkg") else f"/vsisubfile/0,{name}"


def write_geopackage(frame: Any, path: Path, layer: str, **options: Any) -> None:
    """Write a GeoDataFrame as the one layer of a GeoPackage, replacing the file whole."""
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        name = os.path.abspath(draft)
        in_memory = None if vsi_path(name) == name else io.BytesIO()
        try:
            pyogrio.write_dataframe(
                frame,
                in_memory or name,
                layer=layer,
                driver="GPKG",
                dataset_options={"VERSION": "1.2"},  # GDAL before 3.7 warns about 1.4, the default
                **options,
            )
        except (DataLayerError, DataSourceError) as error:  # how GDAL reports a full disk
            raise OSError(f"{path} could not be written: {error}") from error
        if in_memory:
            draft.write_bytes(in_memory.getbuffer())
