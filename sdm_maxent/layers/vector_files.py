"""Vector files that shape layers: study areas, regions, and features to make layers from."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rasterio.crs import CRS

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.grid import usable_crs

if TYPE_CHECKING:
    import geopandas

NO_POLYGONS = "holds no polygons. Points and lines enclose no area: buffer them."


def read_vector(path: Path, polygons: bool = True) -> "geopandas.GeoDataFrame":
    """A file's one table of polygons, or of any features."""
    import pyogrio

    from sdm_maxent.vectors import gdal_path

    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    what = "polygon" if polygons else "feature"
    try:
        with warnings.catch_warnings(action="ignore"):  # of dropped measures, mended rings...
            tables = [
                name
                for name, kind in pyogrio.list_layers(gdal_path(path))
                if kind and not (polygons and ("Point" in kind or "Line" in kind))
            ]
            if len(tables) == 1:
                return pyogrio.read_dataframe(gdal_path(path), layer=tables[0], on_invalid="ignore")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(
            f"{path} cannot be read as {what}s: {error} Give a GeoPackage, a GeoJSON file, or a "
            "shapefile with its .shx and .dbf."
        ) from error
    if tables:
        raise InputError(
            f"{path} has several {what} layers ({', '.join(tables)}). Export the one that you "
            "mean to a file of its own."
        )
    raise InputError(f"{path} {NO_POLYGONS if polygons else 'holds no features.'}")


def vector_files(path: Path) -> tuple[Path, ...]:
    """The files that the shapes depend on."""
    if path.is_dir():
        files = list(path.iterdir())
    elif path.suffix.lower() == ".shp":
        companions = (".shp", ".shx", ".prj")
        beside = (file for file in path.parent.iterdir() if file.stem == path.stem)
        files = [file for file in beside if file.suffix.lower() in companions]
    else:
        files = [path]
    return tuple(sorted(file.absolute() for file in files if file.is_file()))


def crs_of(table: Any) -> CRS | None:
    return usable_crs(CRS.from_wkt(table.crs.to_wkt())) if table.crs else None


def column_of(table: "geopandas.GeoDataFrame", name: str, path: str | os.PathLike[str]) -> str:
    """The column of this name, in whatever case."""
    columns = [column for column in table.columns if column != table.geometry.name]
    matches = [column for column in columns if column.lower() == name.lower()]
    if name not in columns and len(matches) != 1:
        raise InputError(f"{path}: {unknown_name('column', name, columns)}")
    return name if name in columns else matches[0]
