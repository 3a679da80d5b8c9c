"""xarray objects as bands."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import Band, numbered
from sdm_maxent.layers.formats import usable_crs
from sdm_maxent.layers.grid import LONLAT
from sdm_maxent.layers.tags import declared_gaps, flag_names, valid_range

if TYPE_CHECKING:
    import xarray

_X_NAMES = ("x", "lon", "long", "longitude", "easting")
_Y_NAMES = ("y", "lat", "latitude", "northing")


@dataclass(frozen=True, eq=False)
class ArrayStore:
    values: "xarray.Variable"
    files: tuple[Path, ...] = ()

    def read(self, window: Window, out: np.ndarray) -> None:
        out[:] = self.values[window.toslices()].values

    def close(self) -> None:
        """The array's files, if it has any, are its owner's to close."""


def as_dataset(data: "xarray.Dataset | xarray.DataArray") -> "xarray.Dataset":
    import xarray

    if isinstance(data, xarray.Dataset):
        return data
    return data.to_dataset(name="layer" if data.name is None else data.name)


def array_bands(dataset: "xarray.Dataset") -> list[Band]:
    """The layers in a Dataset. Computes nothing."""
    import rioxarray  # noqa: F401  (adds the .rio accessor)

    bands = []
    for name, array in dataset.data_vars.items():
        y, x = _dimension(array, _Y_NAMES, "Y"), _dimension(array, _X_NAMES, "X")
        if x and y:
            bands += _bands(str(name), array.transpose(..., y, x), dataset)
    if not bands:
        raise InputError(
            "The xarray data has no variable on a grid. Name its dimensions x and y, or lon and "
            "lat, and give them coordinates."
        )
    return bands


def _dimension(array: "xarray.DataArray", names: tuple[str, ...], axis: str) -> Any:
    for dim in array.dims:
        if dim in array.coords and (
            str(dim).lower() in names or array[dim].attrs.get("axis") == axis
        ):
            return dim
    return None


def _bands(name: str, array: "xarray.DataArray", dataset: "xarray.Dataset") -> list[Band]:
    origin = f"the xarray variable {name}"
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin} holds {array.dtype}, not numbers. Convert it or drop it.")
    count = prod(array.shape[:-2])
    # xarray moves these out of attrs once it has applied them.
    attrs = array.attrs
    scales = _of_bands(array, attrs.get("scales", attrs.get("scale_factor", 1)), count)
    offsets = _of_bands(array, attrs.get("offsets", attrs.get("add_offset", 0)), count)
    if any(scale != 1 for scale in scales) or any(offsets):
        _check_packed(array, origin, scales)
    units = _of_bands(array, attrs.get("units"), count)
    height, width = array.shape[-2:]
    blocks = (array.chunks[-2][0], array.chunks[-1][0]) if array.chunks else (1, width)
    crs, transform = _crs(array, dataset), _transform(array, origin)
    names = numbered(name, _labels(array, count))
    return [
        Band(
            names[i],
            origin,
            ArrayStore(array.variable[step]),
            crs,
            transform,
            shape=(height, width),
            block_shape=blocks,
            stored_dtype=array.dtype,
            nodata=declared_gaps(attrs),
            valid_range=_valid_range(array),
            scale=float(scales[i]),
            offset=float(offsets[i]),
            class_names=flag_names(attrs),
            lazy=array.chunks is not None,
            number=i + 1,
            unit=str(units[i] or "").strip(),
        )
        for i, step in enumerate(np.ndindex(array.shape[:-2]))
    ]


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


def _valid_range(array: "xarray.DataArray") -> tuple[float, float]:
    """xarray leaves the range in stored numbers when it unpacks the values."""
    low, high = valid_range(array.attrs)
    scale, offset = array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)
    stated = array.attrs.get("valid_range", array.attrs.get("valid_max", 0))
    if (scale, offset) == (1, 0) or np.asarray(stated).dtype.kind == "f":  # floats are unpacked
        return low, high
    low, high = sorted([(low - 0.5) * scale + offset, (high + 0.5) * scale + offset])
    return float(low), float(high)


def _labels(array: "xarray.DataArray", count: int) -> list[str | None]:
    candidates = [array[dim].values.tolist() for dim in array.dims[:-2]]
    for labels in (*candidates, _of_bands(array, array.attrs.get("long_name"), count)):
        fits = isinstance(labels, list | tuple) and len(labels) == count
        if fits and all(isinstance(label, str) for label in labels):
            return list(labels)
    return [None] * count


def _crs(array: "xarray.DataArray", dataset: "xarray.Dataset") -> CRS | None:
    # A NetCDF file's grid mapping is a variable of the Dataset, which the array leaves behind.
    mapping = array.rio.grid_mapping
    if mapping in dataset.data_vars:
        array = array.assign_coords({mapping: dataset[mapping]})
    if crs := array.rio.crs or dataset.attrs.get("crs"):
        return usable_crs(CRS.from_user_input(crs))
    return CRS.from_string(LONLAT) if str(array.dims[-1]).lower().startswith("lon") else None


def _transform(array: "xarray.DataArray", origin: str) -> Affine:
    # The stored transform is exact, but goes stale when an array is sliced.
    mapping = array.coords.get(array.rio.grid_mapping)
    stored = "" if mapping is None else mapping.attrs.get("GeoTransform", "")
    left, dx, _, top, _, dy = map(float, stored.split() or ["nan"] * 6)
    top, dy = _axis(array[array.dims[-2]], top, dy, origin)
    left, dx = _axis(array[array.dims[-1]], left, dx, origin)
    return Affine(dx, 0, left, 0, dy, top)


def _axis(axis: "xarray.DataArray", edge: float, step: float, origin: str) -> tuple[float, float]:
    """The first edge and the step of the cells with these centres."""
    centres = axis.values.astype(np.float64)
    if str(axis.name).lower().startswith("lon"):
        centres = np.unwrap(centres, period=360)
    positions = np.arange(len(centres)) + 0.5
    if np.abs(edge + step * positions - centres).max() < 1e-6 * abs(step):
        return edge, step
    if len(centres) > 1:
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
    edge = centres[0] - step / 2
    rounding = 2 * np.spacing(np.abs(axis.values).max())
    if not np.abs(edge + step * positions - centres).max() < 0.05 * abs(step) + rounding:
        raise InputError(
            f"The {axis.name} coordinates of {origin} are not evenly spaced. "
            "Interpolate it to a regular grid first."
        )
    return float(edge), float(step)
