"""Raster files as bands."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader
from rasterio.transform import Affine

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.grid import LONLAT, nearest_turn
from sdm_maxent.rasters.reading.bands import Band, numbered
from sdm_maxent.rasters.reading.handles import FileStore, RasterFile
from sdm_maxent.rasters.reading.quirks import (
    check_length,
    check_text,
    gdal_address,
    is_uncompressed,
)
from sdm_maxent.rasters.reading.tags import (
    declared_gaps,
    file_class_names,
    is_statistics,
    valid_range,
    value_table,
)

# The `kind` tags of the maps that this program writes.
RESULT_KINDS = frozenset(
    {"suitability", "coverage", "binary", "change", "uncertainty", "novelty", "difference"}
    | {"richness", "caution", "agreement", "spread"}
)


def file_bands(path: Path) -> list[Band]:
    """The layers in a raster file. Leaves no handle open."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    address = str(path.absolute())
    with _open(path, address) as dataset:
        files = _needed_files(path, dataset)
        # Not dataset.subdatasets, which puts a folder named NETCDF in lower case.
        listing = {} if dataset.count else dataset.tags(ns="SUBDATASETS")
        variables = [name for key, name in listing.items() if key.endswith("_NAME")]
        bands = _bands(path, address, dataset, files)
        if dataset.driver == "AAIGrid":
            check_text(path, dataset.shape)
        is_raw = is_uncompressed(path, dataset)
    found = {}
    for address in variables:
        with _open(path, address) as dataset:
            if variable_bands := _bands(
                path, address, dataset, files
            ):  # not so for bounds variables
                found[address.rsplit(":", 1)[-1].strip('"').rsplit("/", 1)[-1]] = variable_bands
    for variable, steps in found.items():
        name = variable if len(found) > 1 else path.stem
        name = re.sub(r"^Band(?=\d+$)", lambda _: f"{path.stem}_", name)  # GDAL's stand-in name
        names = numbered(name, [None] * len(steps))
        for band, name in zip(steps, names, strict=True):
            bands.append(replace(band, name=name, description=variable, number=len(bands) + 1))
    if not bands:
        raise InputError(
            f"{path} does not say where its cells lie, or they are not on a regular grid. "
            "Keep its .tfw or .hdr file beside it, give the coordinates of a NetCDF file their CF "
            "attributes, or export it again as a GeoTIFF."
        )
    if is_raw:
        check_length(path, files, bands)
    return bands


def usable_crs(crs: CRS | None) -> CRS | None:
    """The CRS, unless it is a placeholder that ties nothing to the Earth."""
    return crs if crs and (crs.is_geographic or crs.is_projected) else None


@contextmanager
def _open(path: Path, address: str) -> Iterator[DatasetReader]:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(gdal_address(address))
        with dataset:
            yield dataset
    except RasterioIOError as error:
        raise InputError(
            f"{path} cannot be read as a raster: {error.__cause__ or error} Give a GeoTIFF, .asc, "
            ".bil, .grd, VRT or NetCDF file, with the files that belong to it beside it."
        ) from error


def _bands(path: Path, address: str, dataset: DatasetReader, files: tuple[Path, ...]) -> list[Band]:
    if not dataset.count or dataset.transform.is_identity or dataset.transform.is_degenerate:
        return []
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError(f"{path} holds complex numbers. Export the part that you need.")
    # Among the whole numbers of a text grid, GDAL would read "nan" as 0.
    as_floats = dataset.driver == "AAIGrid" and dataset.dtypes[0] != "float32"
    file = RasterFile(address, files, {"DATATYPE": "Float64"} if as_floats else {})
    crs, transform = _georeference(path, dataset)
    alpha = _alpha_band(dataset)
    class_names = file_class_names(path, dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    names = numbered(path.stem, [dataset.descriptions[index - 1] for index in indexes])
    file_tags = dataset.tags()
    is_result = file_tags.get("kind") in RESULT_KINDS and all(dataset.descriptions)
    bands = []
    for name, index in zip(names, indexes, strict=True):
        i = index - 1
        flags = set(dataset.mask_flag_enums[i])
        has_mask = not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)
        tags = dataset.tags(index), file_tags
        nodata = dataset.nodatavals[i], *declared_gaps(*tags)
        has_palette = dataset.colorinterp[i] == ColorInterp.palette
        bands.append(
            Band(
                name,
                origin=str(path),
                store=FileStore(file, index, has_mask, alpha),
                crs=crs,
                transform=transform,
                shape=dataset.shape,
                block_shape=dataset.block_shapes[i],
                stored_dtype=np.dtype(dataset.dtypes[i]),
                nodata=tuple(tag for tag in nodata if tag is not None),
                valid_range=valid_range(*tags),
                scale=dataset.scales[i] or 1.0,
                offset=dataset.offsets[i],
                class_names=class_names[i],
                palette=_palette(dataset, index) if has_palette else {},
                file=path,
                number=index,
                description=dataset.descriptions[i] or "",
                unit=(dataset.units[i] or tags[0].get("units", "")).strip(),
                is_result=is_result,
                trusted=is_result,
            )
        )
    return bands


def _palette(dataset: DatasetReader, index: int) -> dict[int, tuple[int, ...]]:
    try:
        return dataset.colormap(index)
    except ValueError:  # a band can claim a palette and have none
        return {}


def _georeference(path: Path, dataset: DatasetReader) -> tuple[CRS | None, Affine]:
    crs, t = usable_crs(dataset.crs), dataset.transform
    if dataset.driver != "netCDF" or (crs and crs.is_projected):
        return crs, t
    longitudes = _longitudes(path, dataset)
    if _are_centres(longitudes, t.c, t.a, dataset.width):
        return crs or CRS.from_string(LONLAT), t
    if _are_centres(longitudes, t.f, t.e, dataset.height):
        # GDAL takes the last dimension for x, even in a file ordered longitude, latitude.
        return crs or CRS.from_string(LONLAT), Affine(t.d, t.e, t.f, t.a, t.b, t.c)
    return crs, t


def _longitudes(path: Path, dataset: DatasetReader) -> np.ndarray:
    """The values of a NetCDF variable's longitude axis, if it has one."""
    for key, units in dataset.tags().items():
        variable, _, attribute = key.partition("#")
        if attribute == "units" and re.fullmatch("degrees?_?e(ast)?", units.lower()):
            address = f'NETCDF:"{path.absolute()}":{variable}'
            with suppress(InputError), _open(path, address) as axis:  # a lone number will not open
                if axis.count == axis.height == 1:
                    return axis.read(1)[0]
    return np.empty(0)


def _are_centres(longitudes: np.ndarray, edge: float, step: float, count: int) -> bool:
    if len(longitudes) != count:
        return False
    ends = edge + step * np.array([0.5, count - 0.5])
    errors = nearest_turn(np.sort(ends) - np.sort(longitudes[[0, -1]]), 0)
    return bool(np.abs(errors).max() < abs(step) / 2)


def _alpha_band(dataset: DatasetReader) -> int | None:
    """The band that hides cells. GDAL calls the last of any four byte bands alpha, so look."""
    index = dataset.count
    if index == 1 or dataset.colorinterp[-1] != ColorInterp.alpha:
        return None
    if "alpha" not in (dataset.descriptions[-1] or "alpha").lower():
        return None
    if index != 4:
        return index
    values = dataset.read(index, out_shape=(min(dataset.height, 64), min(dataset.width, 64)))
    shown = values[values != 0]
    return index if np.isin(shown, (255, 32767, 65535)).sum() >= shown.size / 2 else None


def _needed_files(path: Path, dataset: DatasetReader) -> tuple[Path, ...]:
    files = [path.absolute(), *map(Path, dataset.files), value_table(path).absolute()]
    if dataset.driver == "RRASTER":  # which may have been opened through stand-ins
        files.append(path.absolute().with_suffix(".gri"))
    for source in map(Path, dataset.files[1:] if dataset.driver == "VRT" else ()):
        # A mosaic can have thousands of GeoTIFF tiles, which hold all their values themselves.
        if source.suffix.lower() in (".vrt", ".grd", ".bil", ".asc") and source.is_file():
            with _open(source, str(source)) as inner:
                files += _needed_files(source, inner)
    needed = [file for file in files if file.is_file() and file.suffix.lower() != ".ovr"]
    return tuple(file for file in dict.fromkeys(needed) if not is_statistics(file))
