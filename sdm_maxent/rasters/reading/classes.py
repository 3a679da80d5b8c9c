"""Which layers hold classes, and what the classes are called."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.io import DatasetReader, MemoryFile

from sdm_maxent.errors import InputError
from sdm_maxent.limits import MAX_CLASSES
from sdm_maxent.rasters.reading.bands import Band

# With a colour table, this many values are classes whatever their colours...
_SURELY_FEW = 16
# ...and this many, unless the colours form a ramp: steps under _RAMP_STEP in red + green + blue.
_FEW = 64
_RAMP_STEP = 32

# GDAL's codes for the columns of an attribute table.
_STRING_TYPE, _NAME_USAGE, _VALUE_USAGE = "2", "2", "5"


def declare_types(
    bands: Sequence[Band], categorical: Collection[str], continuous: Collection[str]
) -> list[Band]:
    """The bands with the types that the user gave them."""
    typed = []
    for band in bands:
        if band.name in categorical and band.name in continuous:
            raise InputError(
                f"{band.name} is given as both categorical and continuous. Choose one."
            )
        if band.name in categorical and not band.categorical:
            _check_class_count(band)
        is_declared = band.name in (*categorical, *continuous)
        typed.append(replace(band, categorical=band.name in categorical) if is_declared else band)
    return typed


def detect_types(bands: Sequence[Band], names: Collection[str]) -> tuple[list[Band], list[str]]:
    """The bands, those in `names` with the types that their files suggest, and notes on why."""
    typed, notes = [], []
    for band in bands:
        if band.name in names and (evidence := _evidence_of_classes(band)):
            notes.append(
                f"{band.name} is taken as categorical because it has {evidence}; "
                f"--continuous {band.name} overrides that."
            )
            band = replace(band, categorical=True)
        elif band.name in names and band.palette:
            notes.append(
                f"{band.name} has a colour table, but its values look like a scale, so it is "
                f"taken as continuous; --categorical {band.name} overrides that."
            )
        typed.append(band)
    return typed, notes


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

    try:
        table = pyogrio.read_dataframe(path, read_geometry=False).rename(columns=str.lower)
    except pyogrio.errors.DataSourceError as error:
        raise InputError(f"{path} is damaged: {error} Export it again, or remove it.") from error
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


def _distinct(band: Band) -> np.ndarray:
    values = np.unique(band.sample())
    return values[~np.isnan(values)]


def _check_class_count(band: Band) -> None:
    if not band.lazy and len(_distinct(band)) > MAX_CLASSES:
        raise InputError(
            f"{band.name} ({band.origin}) is declared categorical, but has more than "
            f"{MAX_CLASSES:,} different values, the limit for classes. If it is a measurement, "
            "leave out --categorical; otherwise merge its classes."
        )


def _evidence_of_classes(band: Band) -> str | None:
    if band.class_names and (band.lazy or _mostly_named(band)):
        return "category names"
    if band.palette and (band.scale, band.offset) == (1, 0):
        values = _distinct(band)
        if len(values) <= _SURELY_FEW or (len(values) <= _FEW and not _is_ramp(band, values)):
            return "a colour table and few different values"
    return None


def _mostly_named(band: Band) -> bool:
    """Measurements can have names for a few special codes, such as cloud and water."""
    values = _distinct(band)
    return np.isin(values, list(band.class_names)).sum() >= len(values) / 2


def _is_ramp(band: Band, values: np.ndarray) -> bool:
    colours = np.array([band.palette.get(int(value), (0, 0, 0))[:3] for value in values])
    return np.median(np.abs(np.diff(colours, axis=0)).sum(axis=1)) < _RAMP_STEP
