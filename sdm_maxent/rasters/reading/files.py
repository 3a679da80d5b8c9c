"""Raster files as bands."""

import mmap
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.grid import LONLAT, nearest_turn
from sdm_maxent.rasters.reading.bands import Band, numbered
from sdm_maxent.rasters.reading.classes import file_class_names, value_table

# Times MAX_LAYERS, this stays under the usual limit of 1024 open files.
_IDLE_HANDLES = 4


class RasterFile:
    """A raster that threads can read side by side, each through a handle of its own."""

    def __init__(self, address: str, files: tuple[Path, ...], options: dict[str, str]) -> None:
        self.address = address
        self.files = files
        self.options = options
        self._idle: dict[int, DatasetReader] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RasterFile, (self.address, self.files, self.options)

    @contextmanager
    def handle(self) -> Iterator[DatasetReader]:
        """Borrow a handle: the one this thread last had, for its cached blocks, or any idle one."""
        thread = threading.get_ident()
        with self._lock:
            dataset = self._idle.pop(thread, None)
            if dataset is None and self._idle:
                _, dataset = self._idle.popitem()
        try:
            with rasterio.env.env_ctx_if_needed():  # sends GDAL's messages to the log
                if dataset is None:
                    dataset = rasterio.open(self.address, **self.options)
                yield dataset
        except RasterioIOError as error:
            raise InputError(
                f"{self.files[0]} cannot be read to its end: {error.__cause__ or error} "
                "It, or a file that it needs, is cut short, damaged or gone; copy or export it "
                "again."
            ) from error
        finally:
            if dataset is not None:
                self._give_back(thread, dataset)

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.popitem()[1].close()

    def _give_back(self, thread: int, dataset: DatasetReader) -> None:
        with self._lock:
            self._idle[thread] = dataset
            if len(self._idle) > _IDLE_HANDLES:
                self._idle.pop(next(iter(self._idle))).close()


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


def file_bands(path: Path) -> list[Band]:
    """The layers in a raster file. Leaves no handle open."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    with _open(path, str(path.absolute())) as dataset:
        files = _needed_files(path, dataset)
        variables = [] if dataset.count else dataset.subdatasets
        bands = _bands(path, dataset, files)
        if dataset.driver == "AAIGrid":
            _check_text(path)
        is_uncompressed = _is_uncompressed(path, dataset)
    found = {}
    for address in variables:
        with _open(path, address) as dataset:
            if variable_bands := _bands(path, dataset, files):  # not so for bounds variables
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
    if is_uncompressed:
        _check_length(path, files, bands)
    return bands


def usable_crs(crs: CRS | None) -> CRS | None:
    """The CRS, unless it is a placeholder that ties nothing to the Earth."""
    return crs if crs and (crs.is_geographic or crs.is_projected) else None


@contextmanager
def _open(path: Path, address: str) -> Iterator[DatasetReader]:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(address)
        with dataset:
            yield dataset
    except RasterioIOError as error:
        raise InputError(
            f"{path} cannot be read as a raster: {error.__cause__ or error} Give a GeoTIFF, .asc, "
            ".bil, .grd, VRT or NetCDF file, with the files that belong to it beside it."
        ) from error


def _bands(path: Path, dataset: DatasetReader, files: tuple[Path, ...]) -> list[Band]:
    if not dataset.count or dataset.transform.is_identity or dataset.transform.is_degenerate:
        return []
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError(f"{path} holds complex numbers. Export the part that you need.")
    # Among the whole numbers of a text grid, GDAL would read "nan" as 0.
    as_floats = dataset.driver == "AAIGrid" and dataset.dtypes[0] != "float32"
    file = RasterFile(dataset.name, files, {"DATATYPE": "Float64"} if as_floats else {})
    crs, transform = _georeference(path, dataset)
    alpha = _alpha_band(dataset)
    class_names = file_class_names(path, dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    names = numbered(path.stem, [dataset.descriptions[index - 1] for index in indexes])
    bands = []
    for name, index in zip(names, indexes, strict=True):
        i = index - 1
        flags = set(dataset.mask_flag_enums[i])
        has_mask = not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)
        tags = [dataset.nodatavals[i], *_numbers(dataset.tags(index).get("missing_value", ""))]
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
                nodata=tuple(tag for tag in tags if tag is not None),
                scale=dataset.scales[i] or 1.0,
                offset=dataset.offsets[i],
                class_names=class_names[i],
                palette=_palette(dataset, index) if has_palette else {},
                file=path,
                number=index,
                description=dataset.descriptions[i] or "",
                unit=(dataset.units[i] or dataset.tags(index).get("units", "")).strip(),
            )
        )
    return bands


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?", text)]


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
    for source in map(Path, dataset.files[1:] if dataset.driver == "VRT" else ()):
        # A mosaic can have thousands of GeoTIFF tiles, which hold all their values themselves.
        if source.suffix.lower() in (".vrt", ".grd", ".bil", ".asc") and source.is_file():
            with _open(source, str(source)) as inner:
                files += _needed_files(source, inner)
    needed = [file for file in files if file.is_file() and file.suffix.lower() != ".ovr"]
    return tuple(dict.fromkeys(needed))


def _is_uncompressed(path: Path, dataset: DatasetReader) -> bool:
    if dataset.driver == "netCDF":
        with path.open("rb") as file:
            return file.read(3) == b"CDF"
    packed_bits = dataset.count and "NBITS" in dataset.tags(1, ns="IMAGE_STRUCTURE")
    zipped = dataset.tags(ns="ENVI").get("file_compression") == "1"
    return dataset.driver in ("EHdr", "ENVI", "RRASTER") and not packed_bits and not zipped


def _check_length(path: Path, files: tuple[Path, ...], bands: list[Band]) -> None:
    """GDAL reads the missing end of an uncompressed file as zeros."""
    needed = sum(band.shape[0] * band.shape[1] * band.stored_dtype.itemsize for band in bands)
    data = [file for file in files if file.suffix.lower() == ".gri"] or [path]
    if (size := data[0].stat().st_size) < needed:
        raise InputError(
            f"{data[0]} is cut short: it has {size:,} bytes, and its cells need {needed:,}. "
            "Copy or export it again."
        )


def _check_text(path: Path) -> None:
    """GDAL reads R's NA as 0."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        has_na = re.search(rb"NA\b", text) is not None
    if has_na:
        raise InputError(
            f"{path} marks gaps with NA, which an ASCII grid does not allow. Replace every NA, "
            "in the header too, with -9999."
        )
