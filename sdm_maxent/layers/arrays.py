"""xarray objects and netCDF files as bands, by the CF conventions."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.files import archive_of, check_length, open_bytes
from sdm_maxent.layers.bands import Band, numbered
from sdm_maxent.layers.grid import LONLAT, usable_crs
from sdm_maxent.layers.tags import declared_gaps, flag_names, valid_range
from sdm_maxent.layers.timeline import Period, axis_periods

if TYPE_CHECKING:
    import xarray

# What an axis's name, standard name, `axis` or units may be.
_LONGITUDE = "lon|long|longitude|degrees?_?e(ast)?"
_X = f"x|easting|rlon|grid_longitude|projection_x_coordinate|{_LONGITUDE}"
_Y = "y|northing|rlat|grid_latitude|projection_y_coordinate|lat|latitude|degrees?_?n(orth)?"
_METRES = {"km|kilomet(er|re)s?": 1000, "ft|feet|foot": 0.3048, "us_survey_f(oo|ee)t": 1200 / 3937}
# The widest step of an uneven axis may be this many times its narrowest.
_MOST_UNEVEN = 12

_library = threading.RLock()  # netCDF's own serves one thread at a time


@dataclass(frozen=True, eq=False)
class Axis:
    """Even cells along a dimension. If the data's are not even, `nearest` has one for each."""

    dim: Any
    edge: float
    step: float
    size: int
    nearest: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class ArrayStore:
    values: "xarray.Variable"
    step: Mapping[Any, int]  # the place on each axis but the two of the grid
    axes: tuple[Axis, Axis]
    dtype: np.dtype
    files: tuple[Path, ...] = ()
    opened: "xarray.Dataset | None" = None  # if it is ours to close

    def read(self, window: Window, out: np.ndarray) -> None:
        place: dict[Any, Any] = dict(self.step)
        picks: list[Any] = []
        for axis, cells in zip(self.axes, window.toslices(), strict=True):
            if axis.nearest is None:
                place[axis.dim] = cells
                picks.append(slice(None))
            else:
                nearest = axis.nearest[cells]
                place[axis.dim] = slice(nearest[0], nearest[-1] + 1)
                picks.append(nearest - nearest[0])
        with _reading(self.files[0]) if self.files else nullcontext():
            part = self.values.isel(place).compute()
        values = part.transpose(*(axis.dim for axis in self.axes)).values
        out[:] = values[picks[0]][:, picks[1]].astype(self.dtype, copy=False)

    def close(self) -> None:
        if self.opened is not None:
            with _library:
                self.opened.close()


def as_dataset(data: "xarray.Dataset | xarray.DataArray") -> "xarray.Dataset":
    import xarray

    if isinstance(data, xarray.Dataset):
        return data
    return data.to_dataset(name="layer" if data.name is None else data.name)


def array_bands(dataset: "xarray.Dataset") -> list[Band]:
    """The layers in a Dataset. Computes nothing."""
    if not (arrays := _on_a_grid(dataset)):
        raise InputError(
            "The xarray data has no variable on a grid. Name its dimensions x and y, or lon and "
            "lat, and give them coordinates."
        )
    return [band for array in arrays for band in _bands(str(array.name), array, dataset)]


def netcdf_bands(path: Path) -> list[Band]:
    """The layers in a netCDF file, in any of its groups. Leaves no handle open."""
    from xarray.backends import CachingFileManager

    file = CachingFileManager(_open, path.absolute(), mode="r")
    bands: list[Band] = []
    with _reading(path), closing(file):
        found = [(a, d) for d in _groups(file) for a in _on_a_grid(d) if a.dtype.kind in "biuf"]
        for array, dataset in found:
            name = str(array.name) if len(found) > 1 else path.stem
            name = re.sub(r"^Band(?=\d+$)", lambda _: f"{path.stem}_", name)  # as GDAL writes
            bands += _bands(name, array, dataset, path, len(bands))
        with open_bytes(path) as start:
            if start.read(3) == b"CDF":  # the classic format, which is not compressed
                check_length(path, sum(array.nbytes for array, _ in found))
    return bands


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with _library:
            yield
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"{path} cannot be read as netCDF: {error}. It is cut short, damaged or gone; copy or "
            "export it again."
        ) from error


def _open(path: Path, mode: Any) -> Any:
    import netCDF4

    if archive_of(path):
        with open_bytes(path) as member:
            return netCDF4.Dataset("unpacked", mode, memory=member.read())
    if str(path).isascii():
        return netCDF4.Dataset(path, mode)
    with path.open("rb") as file:  # on Windows the library cannot open such a path itself
        return netCDF4.Dataset("mapped", mode, memory=mmap(file.fileno(), 0, access=ACCESS_READ))


def _groups(file: Any, group: str = "/", inherited: Any = None) -> Iterator["xarray.Dataset"]:
    """A file's groups, with their numbers as they are stored."""
    import xarray

    store = xarray.backends.NetCDF4DataStore(file, group, mode="r")
    inner = [each.path for each in store.ds.groups.values()]
    raw = "mask_and_scale", "decode_times", "decode_timedelta", "cache"
    dataset = xarray.open_dataset(store, **dict.fromkeys(raw, cast(Any, False)))
    for dim in {*dataset.dims} - {*dataset.coords} & {*(inherited or ())}:
        dataset.coords[dim] = inherited[dim].variable
    yield dataset
    for each in inner:
        yield from _groups(file, each, {**(inherited or {}), **dataset.coords})


def _on_a_grid(dataset: "xarray.Dataset") -> list["xarray.DataArray"]:
    arrays = dataset.data_vars.values()
    return [array for array in arrays if _dimension(array, _X) and _dimension(array, _Y)]


def _dimension(array: "xarray.DataArray", words: str) -> Any:
    return next((dim for dim in array.dims if dim in array.coords and _is(array[dim], words)), None)


def _is(axis: "xarray.DataArray", words: str) -> bool:
    labels = axis.name, *map(axis.attrs.get, ("standard_name", "axis", "units"))
    return any(re.fullmatch(words, str(label).strip().lower()) for label in labels)


def _bands(
    name: str,
    array: "xarray.DataArray",
    dataset: "xarray.Dataset",
    path: Path | None = None,
    earlier: int = 0,
) -> list[Band]:
    origin = str(path or f"the xarray variable {name}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin} holds {array.dtype}, not numbers. Convert it or drop it.")
    crs, (y, x) = _georeference(array, dataset, origin)
    if path and crs and crs.is_geographic and min(x.edge, x.edge + x.step * x.size) >= 180:
        x = replace(x, edge=x.edge - 360)  # where a GIS looks for the western hemisphere
    others = {dim: size for dim, size in array.sizes.items() if dim not in (y.dim, x.dim)}
    count = prod(others.values())
    # xarray moves these out of attrs once it has applied them.
    attrs = array.attrs
    scales = _of_bands(array, attrs.get("scales", attrs.get("scale_factor", 1)), count)
    offsets = _of_bands(array, attrs.get("offsets", attrs.get("add_offset", 0)), count)
    if any(scale != 1 for scale in scales) or any(offsets):
        _check_packed(array, origin, scales)
    units = _of_bands(array, attrs.get("units"), count)
    dtype, nodata, valid = _storage(array, in_file=path is not None)
    blocks = array.encoding.get("preferred_chunks", {}) if path else {}
    blocks = {dim: sizes[0] for dim, sizes in array.chunksizes.items()} or blocks
    notes = tuple(
        f"The {axis.dim} steps of {name} are uneven, so it is read on even steps of "
        f"{abs(axis.step):g}, each with the value of the nearest one."
        for axis in (y, x)
        if axis.nearest is not None
    )
    names = numbered(name, [None] * count if path else _labels(array, others))
    files, opened = (((archive_of(path) or path).absolute(),), dataset) if path else ((), None)
    steps = [dict(zip(others, step, strict=True)) for step in np.ndindex(*others.values())]
    transform, class_names = Affine(x.step, 0, x.edge, 0, y.step, y.edge), flag_names(attrs)
    variable, is_lazy = array.variable, array.chunks is not None
    times = _times(name, array, dataset, others, steps)
    return [
        Band(
            names[i],
            origin,
            ArrayStore(variable, step, (y, x), dtype, files, opened),
            crs,
            transform,
            shape=(y.size, x.size),
            block_shape=(blocks.get(y.dim, 1), blocks.get(x.dim, x.size)),
            stored_dtype=dtype,
            nodata=nodata,
            valid_range=valid,
            scale=float(scales[i]) or 1.0,
            offset=float(offsets[i]),
            class_names=class_names,
            lazy=is_lazy,
            file=path,
            number=earlier + i + 1,
            description=str(array.name) if path else "",
            unit=str(units[i] or "").strip(),
            variable=times[i][0],
            period=times[i][1],
            notes=notes,
        ).with_true_scale(float(array.encoding.get("scale_factor") or 1))
        for i, step in enumerate(steps)
    ]


def _times(
    name: str,
    array: "xarray.DataArray",
    dataset: "xarray.Dataset",
    others: Mapping[Any, int],
    steps: list[dict[Any, int]],
) -> list[tuple[str, Period | None]]:
    """For each step, the name of its series and its period."""
    for time in others:
        if time in array.coords and (periods := axis_periods(array[time], dataset)):
            rest = {dim: size for dim, size in others.items() if dim != time}
            names = numbered(name, _labels(array, rest))
            series = dict(zip(np.ndindex(*rest.values()), names, strict=True))
            places = [tuple(step[dim] for dim in rest) for step in steps]
            return [(series[p], periods[s[time]]) for p, s in zip(places, steps, strict=True)]
    return [("", None)] * len(steps)


def _of_bands(array: "xarray.DataArray", attribute: Any, count: int) -> list[Any]:
    """An attribute's value for each band. A list keeps the file's order when bands are picked."""
    values = np.ravel(attribute).tolist()
    numbers = np.ravel(array.coords.get("band", ())).tolist()
    if len(numbers) == count and all(number in range(1, len(values) + 1) for number in numbers):
        return [values[int(number) - 1] for number in numbers]
    return values if len(values) == count else values[:1] * count


def _check_packed(array: "xarray.DataArray", origin: str, scales: list[float]) -> None:
    """Attributes outlive arithmetic, so an array that has a scale may have been scaled already."""
    is_as_read = {"dtype", "rasterio_dtype"} & array.encoding.keys()
    if array.dtype.kind != "f" or is_as_read:
        return
    if array.chunks is None and all(scale % 1 for scale in scales):
        some = array.variable[..., :: array.shape[-2] // 256 + 1, :: array.shape[-1] // 256 + 1]
        if not (some.values[np.isfinite(some.values)] % 1).any():
            return
    raise InputError(
        f"{origin} has a scale_factor or add_offset among its attributes, but has been computed "
        "with since it was read, so they may have been applied already. Open its file with "
        "mask_and_scale=True, or apply them and remove them from .attrs."
    )


def _storage(
    array: "xarray.DataArray", in_file: bool
) -> tuple[np.dtype, tuple[float, ...], tuple[float, float]]:
    """The type of the stored numbers, those that mark gaps, and the valid range."""
    attrs, dtype = array.attrs, array.dtype.newbyteorder("=")
    nodata, (low, high) = declared_gaps(attrs), valid_range(attrs)
    if in_file and "_FillValue" not in attrs and dtype.kind in "iu" and dtype.itemsize > 1:
        from netCDF4 import default_fillvals

        nodata = (*nodata, float(default_fillvals[dtype.str[1:]]))  # cells that were never written
    if dtype.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true":
        dtype, turn = np.dtype(f"u{dtype.itemsize}"), 256**dtype.itemsize
        nodata = tuple(value % turn for value in nodata)
        low, high = sorted(end % turn if np.isfinite(end) else end for end in (low, high))
    # xarray leaves the range in stored numbers when it unpacks the values. Floats are unpacked.
    scale, offset = array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)
    stated = attrs.get("valid_range", attrs.get("valid_max", 0))
    if (scale, offset) != (1, 0) and np.asarray(stated).dtype.kind != "f":
        low, high = sorted([(low - 0.5) * scale + offset, (high + 0.5) * scale + offset])
    return dtype, nodata, (float(low), float(high))


def _labels(array: "xarray.DataArray", dims: Mapping[Any, int]) -> list[str | None]:
    count = prod(dims.values())
    candidates = [array[dim].values.tolist() for dim in dims]
    for labels in (*candidates, _of_bands(array, array.attrs.get("long_name"), count)):
        if len(labels) == count and all(isinstance(label, str) for label in labels):
            return list(labels)
    return [None] * count


def _georeference(
    array: "xarray.DataArray", dataset: "xarray.Dataset", origin: str
) -> tuple[CRS | None, tuple[Axis, Axis]]:
    y, x = array[_dimension(array, _Y)], array[_dimension(array, _X)]
    name = str({**array.encoding, **array.attrs}.get("grid_mapping", "spatial_ref")).split(":")[0]
    mapping = dataset.variables.get(name, dataset.variables.get("crs"))
    about = {} if mapping is None else mapping.attrs
    metres = next((size for words, size in _METRES.items() if _is(x, words)), None)
    crs = _crs(about, metres or 1, array.attrs, dataset.attrs)
    if crs is None and _is(x, _LONGITUDE):
        crs = CRS.from_string(LONLAT)
    is_curved = any(c.ndim == 2 and _is(c, _LONGITUDE) for c in array.coords.values())
    if crs is None and is_curved and (np.diff(x.values) == 1).all():  # x only counts the cells
        raise InputError(f"{origin} has a curved grid. Interpolate it to a regular one first.")
    factor = metres / (crs.units_factor[1] if crs else 1) if metres else 1
    # The stored transform is exact, but goes stale when an array is sliced.
    left, dx, _, top, _, dy = map(float, str(about.get("GeoTransform", "nan " * 6)).split())
    return crs, (_axis(y, factor, top, dy, origin), _axis(x, factor, left, dx, origin))


def _crs(mapping: Mapping[Any, Any], metres: float, *attributes: Mapping[Any, Any]) -> CRS | None:
    """The CRS of a grid mapping, whose false origin is in units of so many metres."""
    import rasterio

    texts = [*map(mapping.get, ("spatial_ref", "crs_wkt", "proj4", "proj4_params", "epsg_code"))]
    if not any(texts[:2]) and mapping.get("grid_mapping_name") not in (None, "latitude_longitude"):
        terms = {key: np.asarray(value).tolist() for key, value in mapping.items()}
        terms |= {k: terms[k] * metres for k in ("false_easting", "false_northing") if k in terms}
        texts.insert(0, _from_cf(tuple((k, _frozen(value)) for k, value in terms.items())))
    for text in filter(None, (*texts, *(each.get("crs") for each in attributes))):
        with suppress(ValueError), rasterio.Env():
            return usable_crs(CRS.from_user_input(text))
    return None


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


@lru_cache(maxsize=16)
def _from_cf(terms: tuple[tuple[str, Any], ...]) -> str | None:
    import pyproj

    try:
        return pyproj.CRS.from_cf(dict(terms)).to_wkt()
    except (pyproj.exceptions.CRSError, KeyError):
        return None


def _axis(axis: "xarray.DataArray", factor: float, edge: float, step: float, origin: str) -> Axis:
    """The cells with these centres. `edge` and `step` are taken if they fit them."""
    centres = axis.values.astype(np.float64) * factor
    if _is(axis, _LONGITUDE) and np.abs(centres).max() <= 720:
        centres = np.unwrap(centres, period=360)
    size = len(centres)
    positions = np.arange(size) + 0.5
    if np.abs(edge + step * positions - centres).max() < 1e-6 * abs(step):
        return Axis(axis.name, edge, step, size)
    if size > 1:
        step = float(centres[-1] - centres[0]) / (size - 1)
    edge = float(centres[0]) - step / 2
    rounding = 2 * np.spacing(np.abs(axis.values).max()) * factor
    if np.abs(edge + step * positions - centres).max() < 0.05 * abs(step) + rounding:
        return Axis(axis.name, edge, step, size)

    steps = np.diff(centres) * np.sign(step)
    if not _is_gradual(steps):
        raise InputError(
            f"The {axis.name} coordinates of {origin} are not evenly spaced. "
            "Interpolate it to a regular grid first."
        )
    along = np.abs(centres - centres[0]) + steps[0] / 2
    length = along[-1] + steps[-1] / 2
    size = round(length / steps.min())
    nearest = (along[:-1] + steps / 2).searchsorted((np.arange(size) + 0.5) * length / size)
    sign = float(np.sign(step))
    return Axis(axis.name, centres[0] - sign * steps[0] / 2, sign * length / size, size, nearest)


def _is_gradual(steps: np.ndarray) -> bool:
    """A step far wider than those beside it is a hole, which the nearest cell must not fill."""
    if len(steps) < 2 or not 0 < steps.max() <= _MOST_UNEVEN * steps.min():
        return False
    beside = np.pad(steps, 1, "reflect")
    return bool((steps <= 1.5 * np.maximum(beside[:-2], beside[2:])).all())
