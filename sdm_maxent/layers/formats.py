"""Raster files as bands, with checks for those that GDAL would misread."""

import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any
from uuid import uuid4
from weakref import WeakSet
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader, MemoryFile
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.files import (
    WebFile,
    archive_of,
    check_length,
    exists,
    gdal_name,
    gdal_web_name,
    open_bytes,
    web_name,
)
from sdm_maxent.layers.arrays import netcdf_bands
from sdm_maxent.layers.bands import Band, numbered
from sdm_maxent.layers.grid import usable_crs
from sdm_maxent.layers.tags import (
    band_periods,
    declared_gaps,
    file_class_names,
    is_sidecar,
    is_statistics,
    valid_range,
    value_table,
)

_CHUNK_BYTES = 2**22
_HEADER = rb"(?i)\A(?:\s*(?:n(?:cols|rows|odata)|[xy]ll|cellsize|d[xy])\w*\s+\S+)*\s*"
_LONGEST_WRAP = 20  # values on a line, in programs that break rows


def gdal_address(address: str) -> str:
    """Where GDAL can open a raster. Some R versions end the lines of a .grd file with a space."""
    path = Path(address)
    if path.suffix.lower() != ".grd" or not path.with_suffix(".gri").is_file():
        return address
    header = path.read_bytes()
    mended = re.sub(rb"[ \t]+(?=\r?$)", b"", header, flags=re.MULTILINE)
    if mended == header:
        return address
    cells = path.with_suffix(".gri")
    return "/vsisparse/" + _stand_ins(mended, str(cells), cells.stat().st_size)[0].name


@cache
def _stand_ins(header: bytes, cells: str, size: int) -> list[MemoryFile]:
    """A .grd and .gri in memory, which point to the mended header and to the cells on disk."""
    folder, text = uuid4().hex, MemoryFile(header)
    files = []
    for name, source, length in (("a.grd", text.name, len(header)), ("a.gri", cells, size)):
        document = Element("VSISparseFile")
        SubElement(document, "Length").text = str(length)
        region = SubElement(document, "SubfileRegion")
        SubElement(region, "Filename").text = source
        SubElement(region, "RegionLength").text = str(length)
        files.append(MemoryFile(tostring(document, "utf-8"), dirname=folder, filename=name))
    return [*files, text]


def _is_uncompressed(dataset: DatasetReader) -> bool:
    packed_bits = dataset.count and "NBITS" in dataset.tags(1, ns="IMAGE_STRUCTURE")
    zipped = dataset.tags(ns="ENVI").get("file_compression") == "1"
    return dataset.driver in ("EHdr", "ENVI", "RRASTER") and not packed_bits and not zipped


def check_text(path: Path, shape: tuple[int, int]) -> None:
    """GDAL reads R's NA as 0, and pours any count of numbers into the header's shape."""
    height, width = shape
    total = first = 0
    with open_bytes(path) as file:
        while text := file.read(_CHUNK_BYTES) + file.readline():
            if b"NA" in text and re.search(rb"NA\b", text):
                raise InputError(
                    f"{path} marks gaps with NA, which an ASCII grid does not allow. Replace every "
                    "NA, in the header too, with -9999."
                )
            if not total:
                text = re.sub(_HEADER, b"", text, count=1)
                first = len(re.split(rb"[\r\n]", text, maxsplit=1)[0].split())
            is_word = np.frombuffer(b" " + text, np.uint8) > ord(" ")
            total += int(np.count_nonzero(is_word[1:] & ~is_word[:-1]))
    # Rows may be broken over lines anywhere, but lines as long as a column show a swapped header.
    if total != height * width or (first == height != width and height > _LONGEST_WRAP):
        raise InputError(
            f"{path} does not match its header, which says {width:,} columns and {height:,} rows: "
            f"its first row has {first:,} values, and it has {total:,} in all. It is cut short or "
            "its header is wrong; correct ncols and nrows, or export it again."
        )


_IDLE_HANDLES = 4  # of one file
_MOST_IDLE = 256  # of all. Each holds buffers, and a series may have thousands of files.

_lock = threading.Lock()
_all_idle: WeakSet[DatasetReader] = WeakSet()


class RasterFile:
    """A raster that threads can read side by side, each through a handle of its own."""

    def __init__(
        self, origin: str, address: str, files: tuple[Path, ...], options: dict[str, str]
    ) -> None:
        self.origin = origin
        self.address = address
        self.files = files
        self.options = options
        self._idle: dict[int, DatasetReader] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RasterFile, (self.origin, self.address, self.files, self.options)

    @contextmanager
    def handle(self) -> Iterator[DatasetReader]:
        """Borrow a handle: the one this thread last had, for its cached blocks, or any idle one."""
        thread = threading.get_ident()
        with _lock:
            dataset = self._idle.pop(thread, None)
            if dataset is None and self._idle:
                _, dataset = self._idle.popitem()
            if dataset is not None:
                _all_idle.discard(dataset)
        try:
            with rasterio.env.env_ctx_if_needed():  # sends GDAL's messages to the log
                if dataset is None:
                    dataset = self._open()
                yield dataset
        except RasterioIOError as error:
            if not self.files:  # GDAL's message would hold the whole address
                raise _request_failed(self.origin) from None
            raise InputError(
                f"{self.origin} cannot be read to its end: {error.__cause__ or error} "
                "It, or a file that it needs, is cut short, damaged or gone; copy or export it "
                "again."
            ) from error
        finally:
            if dataset is not None:
                self._give_back(thread, dataset)

    def close(self) -> None:
        with _lock:
            while self._idle:
                self._drop(next(iter(self._idle)))

    def _open(self) -> DatasetReader:
        # GDAL would list the folder each time, and that of a series may hold thousands of files.
        is_tiff = self.address.lower().endswith((".tif", ".tiff")) and self.files
        with rasterio.Env(**{"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"} if is_tiff else {}):
            return rasterio.open(gdal_address(self.address), **self.options)

    def _give_back(self, thread: int, dataset: DatasetReader) -> None:
        with _lock:
            # Layers are read in turn, so closing the oldest handle would close each before its use.
            # A file's spare handles get less room, or they would crowd out other files' only ones.
            if len(_all_idle) >= _most_idle() // (2 if self._idle else 1):
                dataset.close()
                return
            self._idle[thread] = dataset
            _all_idle.add(dataset)
            if len(self._idle) > _IDLE_HANDLES:
                self._drop(next(iter(self._idle)))

    def _drop(self, thread: int) -> None:
        dataset = self._idle.pop(thread)
        _all_idle.discard(dataset)
        dataset.close()


@dataclass(frozen=True)
class FileStore:
    file: RasterFile
    index: int
    has_mask: bool
    alpha: int | None

    @property
    def files(self) -> tuple[Path, ...]:
        return self.file.files

    def read(self, window: Window, out: np.ndarray) -> None:
        with self.file.handle() as dataset:
            dataset.read(self.index, window=window, out=out)
            if self.has_mask:
                out[dataset.read_masks(self.index, window=window) == 0] = np.nan
            if self.alpha:
                out[dataset.read(self.alpha, window=window) == 0] = np.nan

    def close(self) -> None:
        self.file.close()


def _most_idle() -> int:
    """At most half of the files that the process may open, which on macOS are 256."""
    if sys.platform == "win32":
        return _MOST_IDLE
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_IDLE if limit == resource.RLIM_INFINITY else min(limit // 2, _MOST_IDLE)


# The `kind` tags of the maps that this program writes.
RESULT_KINDS = frozenset(
    {"suitability", "coverage", "binary", "change", "uncertainty", "novelty", "difference"}
    | {"richness", "caution", "agreement", "spread", "share", "kept"}
)


def file_bands(path: Path) -> list[Band]:
    """The layers in a raster file. Leaves no handle open."""
    if not exists(path):
        raise InputError(f"{path} does not exist. Check the path.")
    bands = netcdf_bands(path) if path.suffix.lower() in (".nc", ".nc4") else _gdal_bands(path)
    if not bands:
        raise InputError(
            f"{path} does not say where its cells lie, or they are not on a regular grid. "
            "Keep its .tfw or .hdr file beside it, give the coordinates of a netCDF file their CF "
            "attributes, or export it again as a GeoTIFF."
        )
    return bands


def web_bands(file: WebFile) -> list[Band]:
    """The layers in a GeoTIFF on the web. Only the blocks that are read are fetched."""
    origin, address = str(file), gdal_web_name(file.url)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(address, driver="GTiff") as dataset,
        ):
            bands = _bands(web_name(file.url), address, dataset, (), origin)
            # The packed sizes of some blocks, which are in the header, change with the values.
            last = (np.subtract(dataset.shape, 1) // dataset.block_shapes[0])[::-1]
            blocks = np.linspace(0, last, 16).astype(int).tolist()
            sizes = [dataset.get_tag_item(f"BLOCK_SIZE_{x}_{y}", "TIFF", 1) for x, y in blocks]
    except RasterioIOError as error:
        raise _request_failed(origin, error) from None
    if not bands:
        raise InputError(f"{origin} does not say where its cells lie.")
    return [replace(band, version=f"{origin} {band.number} {sizes}") for band in bands]


def _request_failed(origin: str, error: Exception | None = None) -> InputError:
    status = re.search(r"HTTP (?:response|error) code\D*(\d{3})", str(error))
    return InputError(
        f"{origin} cannot be read{f' (HTTP status {status[1]})' if status else ''}. Check the "
        "address and the connection. It must be a GeoTIFF, on a server that can send parts of a "
        "file. Otherwise download it."
    )


def _gdal_bands(path: Path) -> list[Band]:
    address = gdal_name(path)
    with _open(path, address) as dataset:
        if dataset.driver == "netCDF":
            return netcdf_bands(path)
        archive = archive_of(path)
        files = (archive.absolute(),) if archive else _needed_files(path, dataset)
        bands = _bands(path, address, dataset, files)
        if dataset.driver == "AAIGrid":
            check_text(path, dataset.shape)
        if _is_uncompressed(dataset):
            cells = path.with_suffix(".gri") if dataset.driver == "RRASTER" else path
            check_length(cells, sum(prod(b.shape) * b.stored_dtype.itemsize for b in bands))
        listing = {} if dataset.count else dataset.tags(ns="SUBDATASETS")
    # A GeoPackage or an HDF file can hold several rasters.
    for address in (name for key, name in listing.items() if key.endswith("_NAME")):
        with _open(path, address) as dataset:
            found = _bands(path, address, dataset, files)
        names = numbered(re.split("[:/]", address)[-1].strip('"'), [None] * len(found))
        for band, name in zip(found, names, strict=True):
            bands.append(replace(band, name=name, number=len(bands) + 1))
    return bands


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


def _bands(
    path: Path, address: str, dataset: DatasetReader, files: tuple[Path, ...], origin: str = ""
) -> list[Band]:
    origin = origin or str(path)
    if not dataset.count or dataset.transform.is_identity or dataset.transform.is_degenerate:
        return []
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError(f"{origin} holds complex numbers. Export the part that you need.")
    # Among the whole numbers of a text grid, GDAL would read "nan" as 0.
    as_floats = dataset.driver == "AAIGrid" and dataset.dtypes[0] != "float32"
    options = {"DATATYPE": "Float64"} if as_floats else {} if files else {"driver": "GTiff"}
    file = RasterFile(origin, address, files, options)
    crs, transform = usable_crs(dataset.crs), dataset.transform
    alpha = _alpha_band(dataset)
    class_names = file_class_names(path, dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    names = numbered(path.stem, [dataset.descriptions[index - 1] for index in indexes])
    file_tags, periods = dataset.tags(), band_periods(dataset)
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
                origin=origin,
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
                file=path if files else None,
                number=index,
                variable=path.stem if periods else "",
                period=periods[i] if periods else None,
                description=dataset.descriptions[i] or "",
                unit=(dataset.units[i] or tags[0].get("units", "")).strip(),
                is_result=is_result,
                trusted=is_result,
                vouched=is_result,
                type_given=is_result,
            ).with_true_scale()
        )
    return bands


def _palette(dataset: DatasetReader, index: int) -> dict[int, tuple[int, ...]]:
    try:
        return dataset.colormap(index)
    except ValueError:  # a band can claim a palette and have none
        return {}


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
