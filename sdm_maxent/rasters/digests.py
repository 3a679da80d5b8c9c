"""Checksums of what a file says, for files whose bytes are a poor guide to that."""

from hashlib import sha256
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.reading.files import file_bands
from sdm_maxent.rasters.reading.tags import is_sidecar

_FACTS = ("name", "unit", "nodata", "valid_range", "scale", "offset", "class_names", "palette")


def content_digest(path: Path) -> str | None:
    """A checksum to use in place of that of the file's bytes, or None if those will do.

    QGIS rewrites a raster's sidecar to add statistics, and keeps the edits to an open GeoPackage in
    another file.
    """
    if is_sidecar(path):
        content = _sidecar_content(path)
    else:
        content = _tables(path) if path.suffix.lower() == ".gpkg" else []
    return sha256(repr(content).encode()).hexdigest() if content else None


def _sidecar_content(path: Path) -> list[Any]:
    try:
        bands = file_bands(path.with_suffix("").with_suffix(""))
    except InputError:  # it is a part of a VRT, and no layer by itself
        return []
    return [
        [band.crs, *band.transform, *(getattr(band, fact) for fact in _FACTS)] for band in bands
    ]


def _tables(path: Path) -> list[Any]:
    import pyogrio

    from sdm_maxent.vectors import gdal_path

    try:
        names = [name for name, kind in pyogrio.list_layers(gdal_path(path)) if kind]
        tables = [pyogrio.raw.read(gdal_path(path), layer=name) for name in names]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):  # it holds a raster
        return []
    return [
        (about["crs"], [column.tolist() for column in (about["fields"], shapes, *columns)])
        for about, _, shapes, columns in tables
    ]
