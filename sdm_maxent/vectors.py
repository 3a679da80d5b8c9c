"""Vector files under any name. pyogrio takes a path for a URL, and drops all up to a `!`."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path

from sdm_maxent.files import replacing

_ROWS_AT_ONCE = 100_000


def gdal_path(path: str | os.PathLike[str]) -> str:
    """The name under which any of pyogrio's readers opens this file."""
    name = os.path.abspath(path)
    if name.lower().endswith(".zip"):
        return f"/vsizip/{{{name}}}"
    if vsi_path(name) == name:
        return name
    # SQLite must open a GeoPackage itself, to see the edits that are still in its -wal file.
    return f'GPKG:"{name}"' if name.lower().endswith(".gpkg") else f"/vsisubfile/0,{name}"


@contextmanager
def writable(path: Path) -> Iterator[str]:
    """A name under which pyogrio can create this GeoPackage, or add to it."""
    if (name := gdal_path(path)) == os.path.abspath(path):
        yield name
        return
    with TemporaryDirectory() as folder:
        name = os.path.join(folder, "copy.gpkg")
        if path.exists():
            shutil.copyfile(path, name)
        yield name
        shutil.copyfile(name, path)


def write_geopackage(frame: Any, path: Path, layer: str, **options: Any) -> None:
    """Write a GeoDataFrame as the one layer of a GeoPackage, replacing the file whole."""
    with replacing(path) as draft, writable(draft) as name:
        try:
            _write(frame, name, layer, options)
        except (DataLayerError, DataSourceError) as error:  # how GDAL reports a full disk
            raise OSError(f"{path} could not be written: {error}") from error


def _write(frame: Any, name: str, layer: str, options: dict[str, Any]) -> None:
    """A part at a time, since pyogrio holds several copies of what it is given."""
    if len(frame) > _ROWS_AT_ONCE:  # an index that grows with each part doubles the time
        options = {"layer_options": {"SPATIAL_INDEX": "NO"}, **options}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        for start in range(0, len(frame) or 1, _ROWS_AT_ONCE):
            pyogrio.write_dataframe(
                frame.iloc[start : start + _ROWS_AT_ONCE],
                name,
                layer=layer,
                driver="GPKG",
                append=start > 0,
                dataset_options={"VERSION": "1.2"},  # GDAL before 3.7 warns about 1.4, the default
                **options,
            )
