"""What a raster's metadata says of its numbers: gaps, valid ranges, dates and class names."""

import re
from collections.abc import Mapping
from math import inf
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.io import DatasetReader, MemoryFile

from sdm_maxent.errors import InputError
from sdm_maxent.layers.names import words
from sdm_maxent.layers.timeline import Period, axis_periods

# GDAL's codes for the columns of an attribute table.
_STRING_TYPE, _NAME_USAGE, _VALUE_USAGE = "2", "2", "5"
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"  # Fortran writes 1.d+20


def band_periods(dataset: DatasetReader) -> list[Period] | None:
    """Of a netCDF variable that GDAL or QGIS has converted, whose time axis is left in tags."""
    tags = dataset.tags()
    for name in re.findall(r"[^{,}]+", tags.get("NETCDF_DIM_EXTRA", "")):
        stamps = [float(dataset.tags(i).get(f"NETCDF_DIM_{name}", "nan")) for i in dataset.indexes]
        if len(set(stamps)) == dataset.count > 1:
            import xarray

            own = (key for key in tags if key.startswith(f"{name}#"))
            about = {key.partition("#")[2]: tags[key] for key in own}
            return axis_periods(xarray.DataArray(stamps, name=name, attrs=about), xarray.Dataset())
    return None


def declared_gaps(*tag_sets: Mapping[str, Any]) -> tuple[float, ...]:
    """The fill values among a band's tags, its file's, or an array's attributes."""
    keys = ("_fillvalue", "fillvalue", "fill_value", "missing_value", "nodata", "nodata_value")
    return tuple(value for key in keys for value in _tagged(key, tag_sets))


def valid_range(*tag_sets: Mapping[str, Any]) -> tuple[float, float]:
    if len(ends := _tagged("valid_range", tag_sets)) == 2:
        return min(ends), max(ends)
    low, high = _tagged("valid_min", tag_sets), _tagged("valid_max", tag_sets)
    return min(low, default=-inf), max(high, default=inf)


def is_divisor(scale: float, unit: str, name: str, valid: tuple[float, float]) -> bool:
    """Some MODIS products divide by their scale. It shows where multiplying is impossible."""
    if scale not in (10, 100, 1000, 10000):
        return False
    said = {*words(f"{unit} {name}")}
    is_ratio = not said.isdisjoint({"ndvi", "evi", "reflectance", "refl", "albedo"})
    is_angle = unit.lower() in ("degree", "degrees") and 720 < valid[1] * scale < inf
    return is_ratio or is_angle or scale == np.floor(valid[1]) == 10000


def is_sidecar(path: Path) -> bool:
    return path.name.lower().endswith(".aux.xml")


def is_statistics(path: Path) -> bool:
    """Whether the file is a sidecar with no more than what QGIS writes on opening a raster."""

    def says_more(element: ElementTree.Element) -> bool:
        key, domain = element.get("key", ""), element.get("domain")
        if element.tag == "Histograms" or "STATISTICS_" in key or domain == "IMAGE_STRUCTURE":
            return False
        has_content = element.tag == "ColorTable" or bool((element.text or "").strip())
        return has_content or any(map(says_more, element))

    if not is_sidecar(path):
        return False
    try:
        return not says_more(ElementTree.fromstring(path.read_bytes().decode(errors="replace")))
    except ElementTree.ParseError:
        return False


def file_class_names(path: Path, dataset: DatasetReader) -> list[dict[int, str]]:
    """For each band, the label of each code."""
    # rasterio has no call for category names or attribute tables, but a VRT spells both out.
    with MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        document = ElementTree.fromstring(memory.read().decode(errors="replace"))
    return [
        _categories(band)
        or _attribute_table(band)
        or flag_names(dataset.tags(index))
        or _value_table_names(value_table(path))
        for index, band in enumerate(document.findall("VRTRasterBand"), 1)
    ]


def flag_names(attributes: Mapping[str, Any]) -> dict[int, str]:
    """Class names as the CF conventions give them."""
    codes = attributes.get("flag_values", ())
    codes = re.findall(r"-?\d+(?:\.\d*)?", codes) if isinstance(codes, str) else np.ravel(codes)
    labels = str(attributes.get("flag_meanings", "")).split()
    return _labelled(codes, labels) if len(codes) == len(labels) else {}


def value_table(path: Path) -> Path:
    """Where ArcGIS keeps a raster's attribute table."""
    return path.with_name(path.name + ".vat.dbf")


def _categories(band: ElementTree.Element) -> dict[int, str]:
    labels = [category.text for category in band.iterfind("CategoryNames/Category")]
    return _labelled(range(len(labels)), labels)


def _attribute_table(band: ElementTree.Element) -> dict[int, str]:
    fields = band.findall("GDALRasterAttributeTable/FieldDefn")
    rows = [[cell.text for cell in row] for row in band.iterfind("GDALRasterAttributeTable/Row")]
    text = [i for i, field in enumerate(fields) if field.findtext("Type") == _STRING_TYPE]
    usages = [field.findtext("Usage") for field in fields]
    if not text or "3" in usages:  # rows with a minimum are ranges of a continuous layer
        return {}
    label = next((i for i in text if usages[i] == _NAME_USAGE), text[0])
    is_code = [
        usage == _VALUE_USAGE or field.findtext("Name", "").lower() in ("value", "id")
        for field, usage in zip(fields, usages, strict=True)
    ]
    codes = [row[is_code.index(True)] for row in rows] if any(is_code) else range(len(rows))
    return _labelled(codes, [row[label] for row in rows])


def _value_table_names(path: Path) -> dict[int, str]:
    if not path.is_file():
        return {}
    import pyogrio

    from sdm_maxent.vectors import gdal_path

    try:
        table = pyogrio.read_dataframe(gdal_path(path), read_geometry=False)
    except pyogrio.errors.DataSourceError as error:
        raise InputError(f"{path} is damaged: {error} Export it again, or remove it.") from error
    table = table.rename(columns=str.lower)
    text = table.select_dtypes(exclude=["number", "datetime", "bool"])
    if "value" not in table or text.empty:
        return {}
    return _labelled(table["value"], text.iloc[:, 0].fillna(""))


def _labelled(codes: Any, labels: Any) -> dict[int, str]:
    return {
        int(float(code)): label.strip()
        for code, label in zip(codes, labels, strict=True)
        if label and label.strip() and re.fullmatch(r"-?\d+(\.0*)?", str(code))
    }


def _tagged(key: str, tag_sets: tuple[Mapping[str, Any], ...]) -> list[float]:
    """The numbers under a key, in whatever case, in the first set of tags that has it."""
    value = next((tags[k] for tags in tag_sets for k in tags if str(k).lower() == key), "")
    text = " ".join(map(str, np.ravel(value).tolist()))
    return [float(re.sub("[dD]", "e", number)) for number in re.findall(_NUMBER, text)]
