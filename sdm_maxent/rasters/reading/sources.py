"""Finding the layers among what the user points at."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.limits import HUGE, MAX_LAYERS
from sdm_maxent.rasters.reading.bands import Band
from sdm_maxent.rasters.reading.files import file_bands

# In a folder, only these are layers. A file named outright can be anything that GDAL reads.
RASTER_SUFFIXES = frozenset(
    {".tif", ".tiff", ".asc", ".bil", ".bip", ".bsq", ".flt", ".grd", ".vrt", ".nc", ".nc4"}
    | {".img", ".rst", ".sdat", ".envi", ".jp2"}
)


def path_bands(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Band], list[str]]:
    """The layers in files and folders, and notes on the rasters that were passed over."""
    files: dict[str, list[Band]] = {}  # a file that is reached twice counts once
    notes: list[str] = []
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir() and not _is_raster(path):
            found = _folder_bands(path, notes)
        else:
            path = _main_file(path)
            found = {path: file_bands(path)}
        files |= {os.path.abspath(file): bands for file, bands in found.items()}
    return [band for bands in files.values() for band in bands], sorted(set(notes))


def in_name_order(bands: Iterable[Band]) -> list[Band]:
    named: dict[str, Band] = {}
    for band in bands:
        if band.name in named:
            raise InputError(
                f"Two layers are named {band.name!r}: in {named[band.name].origin} and in "
                f"{band.origin}. Layers are matched by name, so rename one or leave it out."
            )
        named[band.name] = band
    if not named:
        raise InputError("No layers were given. Name raster files, or a folder of them.")
    _check_count(len(named), "The input")
    return [named[name] for name in sorted(named)]


def sentinel_notes(bands: Iterable[Band]) -> list[str]:
    """Tell of the nodata values seen in layers that declare none."""
    notes = []
    for band in bands:
        if not band.nodata and not band.lazy and band.stored_dtype.kind in "if":
            stored = band.stored_sample()
            seen = np.unique(stored[np.isin(stored, band.gap_values) | (np.abs(stored) >= HUGE)])
            if len(seen):
                listed = " and ".join(f"{value:g}" for value in seen[:3])
                notes.append(f"{band.name} declares no nodata value; {listed} is read as a gap.")
    return notes


def _folder_bands(folder: Path, notes: list[str]) -> dict[Path, list[Band]]:
    try:
        paths = sorted(path for path in folder.iterdir() if _is_raster(path))
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check it.") from error
    if not paths:
        raise InputError(
            f"{folder} holds no rasters (.tif, .asc, .bil, .grd, .vrt or .nc). Folders and "
            "archives inside it are not searched: name or unpack the one that has the layers."
        )
    virtual = {path: file_bands(path) for path in paths if path.suffix.lower() == ".vrt"}
    in_folder = {path.resolve(): path for path in paths}
    passed_over = set()
    for path, bands in virtual.items():
        needed = (file.resolve() for file in bands[0].store.files[1:])
        parts = {in_folder[file] for file in needed if file in in_folder}
        if len(parts) == len(bands) > 1 and bands[0].name == f"{path.stem}_1":
            passed_over.add(path)  # the files have better names than its bands
            notes.append(f"{path.name} only stacks other files in its folder, so those are read.")
        elif parts:
            passed_over |= parts
            notes.append(f"The rasters that {path.name} is made of are not layers of their own.")
    paths = [path for path in paths if path not in passed_over]
    _check_count(len(paths), str(folder))
    return {path: virtual.get(path) or file_bands(path) for path in paths}


def _is_raster(path: Path) -> bool:
    if path.name.startswith(".") and path.name != "..":
        return False
    if path.is_dir():
        return (path / "hdr.adf").is_file()  # an ArcInfo grid
    if path.suffix.lower() == ".txt":  # as ArcGIS names its ASCII grids
        with path.open("rb") as file:
            return file.read(5).lower() == b"ncols"
    if path.suffix.lower() == ".dat":  # ENVI
        return path.with_suffix(".hdr").is_file()
    return path.suffix.lower() in RASTER_SUFFIXES


def _main_file(path: Path) -> Path:
    """R's rasters are pairs of files, and either one names the pair."""
    return path.with_suffix(".grd") if path.suffix == ".gri" else path


def _check_count(count: int, what: str) -> None:
    if count > MAX_LAYERS:
        raise InputError(
            f"{what} has {count} layers, and the limit is {MAX_LAYERS}. Choose fewer; if they are "
            "tiles of one layer, join them in a VRT."
        )
