"""Environmental layers on one grid, read a window at a time."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from rasterio.windows import Window

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.rasters.alignment import Alignment
from sdm_maxent.rasters.areas.area import (
    Area,
    PolygonMask,
    Polygons,
    RasterMask,
    place_area,
    read_area,
)
from sdm_maxent.rasters.extent import (
    check_extents,
    check_overlap,
    check_room,
    commonest_grid,
    crs_name,
    infer_crs,
    joint_extent,
    parse_crs,
)
from sdm_maxent.rasters.grid import LONLAT, Grid, overlap, tile
from sdm_maxent.rasters.reading.arrays import array_bands, as_dataset
from sdm_maxent.rasters.reading.bands import Band
from sdm_maxent.rasters.reading.classes import declare_types, detect_types
from sdm_maxent.rasters.reading.files import file_bands
from sdm_maxent.rasters.reading.sources import in_name_order, path_bands, sentinel_notes

if TYPE_CHECKING:
    import xarray

_TILE_SIDE = 512
# The most values in a window, over all layers.
_MAX_WINDOW_VALUES = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class Layers:
    """Named layers on one grid, within a study area. Made by `open_layers`.

    Any number of threads may read at once. `close`, or the end of a `with` block, lets go of the
    files; a later read opens them again.
    """

    _bands: tuple[Band, ...]
    # Layers and masks are aligned to these cells, so no value changes with the study area.
    _cells: Grid
    _extent: Window  # of _cells, and maybe beyond: all that the layers cover
    _crop: Window  # likewise: the part of that which the study area takes
    _grid_files: tuple[Path, ...] = ()
    _source_notes: tuple[str, ...] = ()
    dataset: "xarray.Dataset | None" = None
    _area: Area = None
    _area_notes: tuple[str, ...] = ()
    _mask: PolygonMask | RasterMask | None = None
    _outer_masks: tuple[PolygonMask | RasterMask, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self._bands)

    @property
    def categorical(self) -> tuple[str, ...]:
        return tuple(band.name for band in self._bands if band.categorical)

    @property
    def class_names(self) -> dict[str, dict[int, str]]:
        """For the categorical layers whose files name their classes, the label of each code."""
        return {b.name: dict(b.class_names) for b in self._bands if b.categorical and b.class_names}

    @cached_property
    def grid(self) -> Grid:
        return self._cells.crop(self._crop)

    @property
    def dtype(self) -> np.dtype:
        """float32 if every layer is exact in it, else float64."""
        return np.result_type(*{band.dtype for band in self._bands})

    @property
    def area_given(self) -> bool:
        return self._area is not None

    @property
    def area_layer(self) -> str | None:
        """The name of the layer whose valid cells are the study area, if one's are."""
        name = self._area.name if isinstance(self._area, Band) else None
        return name if name in self.names else None

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for layers that read alike, and so can share a pass."""
        bands = tuple((band.name, band.store, band.categorical) for band in self._bands)
        return bands, self.grid, self.area_layer or self._mask, self._outer_masks

    @property
    def is_lazy(self) -> bool:
        """Whether reading would start a Dask computation."""
        return any(band.lazy for band in self._bands)

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the values, the grid or the study area depend on."""
        files = [file for band in self._bands_in_use for file in band.store.files]
        area_files = self._area.files if isinstance(self._area, Polygons) else ()
        return tuple(sorted({*files, *area_files, *self._grid_files}))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed, detected or resampled, in sentences for the user."""
        resampled: dict[str, list[str]] = {}
        for alignment, members in self._groups:
            for band in (self._bands[i] for i in members if alignment.resamples):
                resampled.setdefault(alignment.describe(band.categorical), []).append(band.name)
        aligned = [f"{how}: {', '.join(sorted(names))}." for how, names in resampled.items()]
        if aligned:
            t, crs = self.grid.transform, self.grid.crs
            system = f" in {crs_name(crs)}" if crs else ""
            aligned.insert(0, f"The grid has cells of {t.a:g} by {-t.e:g}{system}.")
        return (*self._source_notes, *aligned, *self._area_notes)

    def read(self, window: Window, halo: int = 0) -> np.ndarray:
        """The values in a window and `halo` cells around it, as (layer, row, column).

        Gaps, cells beyond the grid and cells outside the study area are NaN.
        """
        left, top, width, height = map(int, window.flatten())
        padded = Window(left - halo, top - halo, width + 2 * halo, height + 2 * halo)
        values = np.empty((len(self._bands), padded.height, padded.width), self.dtype)
        part, place = overlap(padded, *self.grid.shape) or (None, ())
        if part != padded:
            values.fill(np.nan)
        if part is not None:
            self._fill(part, values[:, *place])
        return values

    def windows(self, cells: int = 2**19) -> list[Window]:
        """Windows of at most `cells` cells that cover the grid and suit the files' blocks."""
        return tile(*self.grid.shape, *self._window_shape(cells))

    def values_at(self, cells: ArrayLike) -> np.ndarray:
        """The values in cells, as float64 (layer, cell). Cell -1, off the grid, is all NaN."""
        cells = np.asarray(cells, np.int64)
        values = np.full((len(self._bands), len(cells)), np.nan)
        rows, cols = np.divmod(cells, self.grid.width)
        height, width = self._window_shape(_TILE_SIDE**2)
        tiles = rows // height * self.grid.width + cols // width
        order = np.flatnonzero((rows >= 0) & (rows < self.grid.height))
        order = order[np.argsort(tiles[order])]
        for group in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
            if len(group):
                row, col = rows[group], cols[group]
                box = Window(col.min(), row.min(), np.ptp(col) + 1, np.ptp(row) + 1)
                values[:, group] = self.read(box)[:, row - box.row_off, col - box.col_off]
        return values

    def select(self, names: Iterable[str]) -> "Layers":
        """Some of the layers, in name order, on the same grid and in the same study area."""
        wanted = set(_listed(names))
        for name in sorted(wanted - set(self.names)):
            raise unknown_name("layer", name, self.names)
        bands = in_name_order(band for band in self._bands if band.name in wanted)
        return replace(self, _bands=tuple(bands))

    def with_crs(self, crs: Any) -> "Layers":
        """The layers with a CRS, if they had none."""
        if self._cells.crs is not None:
            return self
        crs = parse_crs(crs)
        bands = tuple(band.with_crs(crs) for band in self._bands)
        tagged = replace(self, _bands=bands, _cells=replace(self._cells, crs=crs))
        if crs.is_geographic and (self._extent.width - 2) * self._cells.transform.a > 360:
            extent = joint_extent(tagged._cells, bands)  # 0..360 and -180..180 are one world
            tagged = replace(tagged, _extent=extent, _crop=extent)
        if self._area is None:
            return tagged
        area = self._area.with_crs(crs) if isinstance(self._area, Band) else self._area
        return tagged._placed(area, self._area_notes)

    def within(self, area: Any) -> "Layers":
        """The same layers in another study area, given as to `open_layers`."""
        area, notes = read_area(area, self._bands)
        layers = self
        if isinstance(area, Polygons | Band) and area.crs and not self._cells.crs:
            layers = self._located_for(area)
        elif isinstance(area, Band) and not area.crs and self._cells.crs:
            (area, *_), assumed = infer_crs([area, *self._bands])
            notes += assumed
        return layers._placed(area, notes)

    def narrowed(self, area: Any) -> "Layers":
        """The part of the study area that also lies in another."""
        inner = self.within(area)
        return replace(inner, _outer_masks=(*self._outer_masks, *filter(None, [self._mask])))

    def beside(self, source: Any) -> "Layers":
        """Another raster's measurements, on this grid and in this study area."""
        other = open_layers(source, area="all")
        bands = [replace(band, categorical=False) for band in other._bands]
        located, _ = infer_crs([*bands, *self._bands])
        return replace(self, _bands=tuple(located[: len(bands)]))

    def with_note(self, note: str) -> "Layers":
        return replace(self, _source_notes=(*self._source_notes, note))

    def close(self) -> None:
        for band in self._bands_in_use:
            band.store.close()

    def __enter__(self) -> "Layers":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Layers on {self.grid.height} x {self.grid.width} cells: {', '.join(self.names)}>"

    @property
    def _bands_in_use(self) -> tuple[Band, ...]:
        return (*self._bands, self._area) if isinstance(self._area, Band) else self._bands

    @cached_property
    def _groups(self) -> list[tuple[Alignment, list[int]]]:
        """The layers that share their own cells, and so the work of aligning them."""
        groups: dict[tuple[Any, ...], list[int]] = {}
        for i, band in enumerate(self._bands):
            groups.setdefault((band.grid, band.read_transform), []).append(i)
        return [(Alignment.between(self._bands[g[0]], self._cells), g) for g in groups.values()]

    def _fill(self, window: Window, values: np.ndarray) -> None:
        left, top, width, height = window.flatten()
        window = Window(left + self._crop.col_off, top + self._crop.row_off, width, height)
        masks = [mask.inside(window) for mask in (self._mask, *self._outer_masks) if mask]
        outside = ~np.logical_and.reduce(masks) if masks else None
        if outside is None or not outside.all():
            for alignment, members in self._groups:
                alignment.read(
                    [self._bands[i] for i in members], window, [values[i] for i in members]
                )
        if outside is not None and outside.any():
            np.copyto(values, np.nan, where=outside)

    def _window_shape(self, cells: int) -> tuple[int, int]:
        cells = max(1, min(cells, _MAX_WINDOW_VALUES // len(self._bands)))
        width = self.grid.width
        # Suit the layout that holds most of the data: small, coarse layers cost little anyway.
        striped = [band for band in self._bands if band.is_striped]
        if 2 * sum(map(_cell_count, striped)) >= sum(map(_cell_count, self._bands)):
            rows = max(1, cells // width)
            strip = max(striped, key=_cell_count).block_shape[0]
            return rows // strip * strip or rows, min(width, cells)
        side = min(_TILE_SIDE, 1 << isqrt(cells).bit_length() - 1)
        across = min(cells // side**2, -(-width // side))
        return cells // side**2 // across * side, across * side

    def _placed(self, area: Area, notes: Sequence[str]) -> "Layers":
        mask, crop = None, self._extent
        if isinstance(area, Polygons | Band):
            mask, crop = place_area(area, self._cells, self._extent)
        elif area is None and not self._grid_files:
            check_extents(self._bands, self._cells.crop(crop))
        elif not self._grid_files:
            check_room(self._bands, self._cells)
        return replace(self, _area=area, _area_notes=tuple(notes), _mask=mask, _crop=crop)

    def _located_for(self, area: Polygons | Band) -> "Layers":
        """Untagged layers, with the CRS that it takes to lay a tagged area over them."""
        if isinstance(area, Band):
            bands, notes = infer_crs([*self._bands, area])
            crs = bands[0].crs
        elif self._cells.crop(self._extent).fits_degrees:
            crs, notes = (
                LONLAT,
                [f"The layers have no CRS; they fit degrees, so {LONLAT} is assumed."],
            )
        else:
            raise InputError(
                f"{self._bands[0].origin} has no CRS, so the study area cannot be laid over it. "
                "Give the layers' CRS with --layer-crs."
            )
        layers = replace(self, _area="all", _source_notes=(*self._source_notes, *notes))
        return layers.with_crs(crs)


def open_layers(
    sources: Any,
    *more_sources: Any,
    categorical: Iterable[str] = (),
    continuous: Iterable[str] = (),
    layer_crs: Any = None,
    grid: str | os.PathLike[str] | None = None,
    area: Any = None,
) -> Layers:
    """Open environmental layers and align them to one grid. Values are read when asked for.

    Parameters
    ----------
    sources, *more_sources
        Raster files and folders, xarray Datasets or DataArrays, `Layers`, or lists of these.
    categorical, continuous
        Names of layers, where the type that their files suggest is not the right one.
    layer_crs
        The CRS of the layers that carry none.
    grid
        A raster whose grid to use. By default the grid has the cells that most layers have, and
        reaches as far as any layer does.
    area
        The study area: a polygon file, a GeoDataFrame or GeoSeries, a raster file or a layer's
        name (its valid cells), or "all". The grid is cropped to its bounds.
    """
    given = [source for group in (sources, *more_sources) for source in _listed(group)]
    categorical, continuous = _listed(categorical), _listed(continuous)
    crs = None if layer_crs is None else parse_crs(layer_crs)
    if len(given) == 1 and isinstance(given[0], Layers) and grid is None:
        layers = _retyped(given[0], categorical, continuous)
        layers = layers.with_crs(crs) if crs else layers
        return layers if area is None else layers.within(area)

    bands, notes, dataset = _gather(given, categorical, continuous)
    template = [] if grid is None else file_bands(Path(grid).expanduser())[:1]
    located, assumed = infer_crs([band.with_crs(crs) for band in (*bands, *template)])
    bands, template = located[: len(bands)], located[len(bands) :]
    if template:
        check_overlap(bands, template[0])
    cells = commonest_grid(template or bands)
    extent = Window(0, 0, cells.width, cells.height) if template else joint_extent(cells, bands)
    layers = Layers(
        tuple(bands),
        cells,
        _extent=extent,
        _crop=extent,
        _grid_files=template[0].store.files if template else (),
        _source_notes=(*notes, *assumed),
        dataset=dataset,
    )
    if area is None:  # layers that were opened before keep their study area
        area = next((s._area for s in given if isinstance(s, Layers) and s.area_given), None)
    return layers.within(area)


def _gather(
    sources: list[Any], categorical: list[str], continuous: list[str]
) -> tuple[list[Band], list[str], "xarray.Dataset | None"]:
    """The bands of all sources with their types settled, notes, and a lone source's Dataset."""
    bands, notes = path_bands(s for s in sources if isinstance(s, str | os.PathLike))
    opened: list[Band] = []
    dataset = None
    for source in sources:
        if isinstance(source, Layers):
            opened += source._bands
            notes += source._source_notes
            dataset = source.dataset
        elif hasattr(source, "coords"):
            dataset = as_dataset(source)
            bands += array_bands(dataset)
        elif not isinstance(source, str | os.PathLike):
            raise InputError(
                f"Layers cannot be a {type(source).__name__}. Give raster files, folders, or an "
                "xarray Dataset."
            )
    everything = in_name_order([*bands, *opened])
    new = in_name_order(bands) if bands else []
    try:
        typed = declare_types(everything, categorical, continuous)
        undeclared = {band.name for band in new} - {*categorical, *continuous}
        typed, detected = detect_types(typed, undeclared)
        notes += detected + sentinel_notes(new)
    finally:
        for band in new:
            band.store.close()
    return typed, notes, dataset if len(sources) == 1 else None


def _retyped(layers: Layers, categorical: list[str], continuous: list[str]) -> Layers:
    if not categorical and not continuous:
        return layers
    return replace(layers, _bands=tuple(declare_types(layers._bands, categorical, continuous)))


def _listed(items: Any) -> list[Any]:
    """One thing or many, as a list."""
    is_one = isinstance(items, str) or hasattr(items, "coords") or not isinstance(items, Iterable)
    return [items] if is_one else list(items)


def _cell_count(band: Band) -> int:
    return band.shape[0] * band.shape[1]
