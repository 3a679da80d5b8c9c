"""Vector files under any name. pyogrio takes a path for a URL, and drops all up to a `!`."""

import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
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


@contextmanager
def _writable(path: Path) -> Iterator[str]:
    """A name under which pyogrio can create this GeoPackage."""
    if (name := gdal_path(path)) == os.path.abspath(path):
        yield name
        return
    with TemporaryDirectory() as folder:
        name = os.path.join(folder, "copy.gpkg")
        yield name
        shutil.copyfile(name, path)


def write_geopackage(parts: Iterable[Any], path: Path, layer: str, **options: Any) -> None:
    """Write GeoDataFrames as the one layer of a GeoPackage, replacing the file whole.

    A large table comes in parts, since pyogrio holds several copies of what it is given.
    """
    with replacing(path) as draft, _writable(draft) as name, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        options["dataset_options"] = {"VERSION": "1.2"}  # GDAL before 3.7 warns about 1.4
        try:
            for number, part in enumerate(parts):
                pyogrio.write_dataframe(part, name, layer, "GPKG", append=number > 0, **options)
        except (DataLayerError, DataSourceError) as error:  # how GDAL reports a full disk
            raise OSError(f"{path} could not be written: {error}") from error
