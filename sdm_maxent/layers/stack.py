"""Environmental layers on one grid, read a window at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import isqrt
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio
from numpy.typing import ArrayLike
from rasterio.windows import Window

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.area import StudyArea, read_area
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.block_cache import GLANCE_BYTES, BlockCache
from sdm_maxent.layers.decisions import decisions_on, without_questions
from sdm_maxent.layers.extent import (
    check_extents,
    check_room,
    crs_name,
    infer_crs,
    joint_extent,
    parse_crs,
)
from sdm_maxent.layers.grid import LONLAT, Grid, blocks_under, indices, overlap, shifted, tile
from sdm_maxent.layers.names import composed, listed
from sdm_maxent.layers.series import as_step, averaged, mean_of, period_of, settled, time_decisions
from sdm_maxent.layers.sources import in_name_order, source_bands
from sdm_maxent.layers.timeline import Period, Timeline, describe, in_season, label, overlaps, span
from sdm_maxent.models.metadata import Outline
from sdm_maxent.notes import Answer, Decision, option
from sdm_maxent.threads import in_order

if TYPE_CHECKING:
    import xarray

    from sdm_maxent.layers.coast import Coast

TILE_SIDE = 512
# The most values in a window, over all layers.
_MAX_WINDOW_VALUES = 2**24
_FEW_TILES = 8  # not worth starting threads for


def window_shape(bands: Sequence[Band], width: int, cells: int) -> tuple[int, int]:
    """Rows and columns, of at most `cells` cells, that suit the files' blocks on a grid."""
    cells = max(1, min(cells, _MAX_WINDOW_VALUES // len(bands)))
    # Suit the layout that holds most of the data: small, coarse layers cost little anyway.
    striped = [band for band in bands if band.is_striped]
    if 2 * sum(map(_cell_count, striped)) >= sum(map(_cell_count, bands)):
        rows = max(1, cells // width)
        strip = max(striped, key=_cell_count).block_shape[0]
        return rows // strip * strip or rows, min(width, cells)
    side = min(TILE_SIDE, 1 << isqrt(cells).bit_length() - 1)
    across = min(cells // side**2, -(-width // side))
    return cells // side**2 // across * side, across * side


def _cell_count(band: Band) -> int:
    return band.shape[0] * band.shape[1]


@dataclass(frozen=True, eq=False)
class Moment:
    """The step in time that some layers are of."""

    whole: "Layers"  # with all the steps
    period: Period
    indices: dict[str, int]  # for each series, which of its own steps it is; -1 if none or several


@dataclass(frozen=True, eq=False, repr=False)
class Layers:
    """Named layers on one grid, within a study area. Made by `open_layers`.

    Any number of threads may read at once. `close`, or the end of a `with` block, lets go of the
    files; a later read opens them again.
    """

    bands: tuple[Band, ...]  # in name order
    # Layers and masks are aligned to these cells, so no value changes with the study area.
    _cells: Grid
    _extent: Window  # of _cells, and maybe beyond: all that the layers cover
    _grid_files: tuple[Path, ...] | None = None  # None unless the grid was given
    _notes: tuple[str, ...] = ()
    area: StudyArea | None = None  # None unless one was given
    side: str | None = None  # "land" or "sea": gappy cells clearly on the other are outside
    confined: tuple[str, ...] = ()  # layers that end at their own coast: a cell with one is inside
    collinearity: dict[str, Any] | None = None  # as a summary gives it, once layers are chosen
    period: Period | None = None  # of a series, the time to map, if not all
    months: frozenset[int] | None = None  # of the year: the season to map, if not all
    time: Moment | None = None  # set by `at`
    _frame: Window | None = None  # of _cells: the grid, if it is not that of the study area
    _cache: BlockCache | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)

    @property
    def categorical(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands if band.categorical)

    @property
    def class_names(self) -> dict[str, dict[int, str]]:
        """For the categorical layers whose files name their classes, the label of each code."""
        return {b.name: dict(b.class_names) for b in self.bands if b.categorical and b.class_names}

    @property
    def units(self) -> dict[str, str]:
        """The unit of each layer whose metadata gives one."""
        return {band.name: band.unit for band in self.bands if band.unit}

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """What was settled about the layers, by their values or by the user. A model keeps it."""
        own = [d for b in self.bands for d in (*decisions_on(settled(b)), *time_decisions(b))]
        if self.series and not self.steps[0].climatology:
            mapped = Answer("those steps are mapped", "period", label(span(self.steps)))
            own.append(Decision("time", "", "They are those of the records, or given.", mapped))
        return tuple(dict.fromkeys(own))

    @property
    def series(self) -> dict[str, tuple[Band, ...]]:
        """The steps of each layer that changes in time."""
        return {band.name: band.steps for band in self.bands if band.steps}

    @cached_property
    def timeline(self) -> Timeline:
        periods = {name: [*map(period_of, steps)] for name, steps in self.series.items()}
        timeline = Timeline(periods, {b.name: b.days for b in self.bands if b.steps and b.days})
        if not timeline.steps:
            spans = "; ".join(f"{name} has {describe(own)}" for name, own in periods.items())
            also = " with a whole window before it" * bool(timeline.windows)
            raise InputError(
                f"The series share no time{also}: {spans}. Leave one out, or average them with "
                f"{option('time', 'mean')}."
            )
        return timeline

    @cached_property
    def steps(self) -> tuple[Period, ...]:
        """The steps in time that are mapped, each with a `start` and an `end`; none if static."""
        every = self.timeline.steps if self.series else ()
        steps = tuple(step for step in every if not self.period or overlaps(step, self.period))
        if self.period and every and not steps:
            raise InputError(
                f"The layers have no step in {option('period', label(self.period))}. They have "
                f"{describe(every)}."
            )
        return tuple(step for step in steps if in_season(step, self.months)) or steps

    def during(self, period: Period | None) -> "Layers":
        """With only the steps of this period to map."""
        return self if period == self.period else replace(self, period=period)

    def at(self, step: int | Period) -> "Layers":
        """The static layers of one step, in which a cell that is ever measured is never outside."""
        period, bands, own_steps = self.steps[step] if isinstance(step, int) else step, [], {}
        for band in self.bands:
            if band.steps:
                parts = self.timeline.parts(band.name, period)
                own = [band.steps[index] for index in parts]
                own_steps[band.name] = next(iter(parts)) if len(parts) == 1 else -1
                if len(own) != 1:  # in a hole of the series, a weight of 0 makes it all a gap
                    own = [mean_of(own or band.steps[:1], [*parts.values()] or [0])]
                band = as_step(band, own[0])
            bands.append(band)
        return replace(self, bands=tuple(bands), period=None, time=Moment(self, period, own_steps))

    def averaged(self, period: Period | None) -> "Layers":
        """With each series replaced by the mean of its steps in a period."""
        means = [averaged(band, period) if band.steps else band for band in self.bands]
        return self.with_bands(means).during(None)

    def read_step(self, name: str, index: int, window: Window) -> np.ndarray:
        """As `read`, but only one series, and in any of its own steps."""
        whole = self.time.whole if self.time else self
        band = whole.bands[whole.names.index(name)]
        step = as_step(band, band.steps[index])
        return replace(whole, bands=(step,), side=None).read(window)[0]

    def extent(self, window: Window) -> np.ndarray:
        """Which cells of a window have a layer at any time."""
        if self.time:
            return self.time.whole.extent(window)
        inside = np.zeros((window.height, window.width), bool)
        for block, part, place in blocks_under(window, self.grid.shape, TILE_SIDE):
            if block not in self._extents:
                self._extents[block] = np.packbits(~np.isnan(self.read(block)).all(axis=0), axis=1)
            inside[place] = np.unpackbits(self._extents[block], axis=1)[part]
        return inside

    @cached_property
    def _extents(self) -> dict[Window, np.ndarray]:
        return {}

    @cached_property
    def grid(self) -> Grid:
        return self._cells.crop(self._frame or self._crop)

    @property
    def whole_grid(self) -> Grid:
        """All that the layers cover, whatever the study area."""
        return self._cells.crop(self._extent)

    @cached_property
    def outline(self) -> Outline | None:
        """The study area, if one narrows the grid."""
        with self:
            return self.area.stored(self._cells, self._crop) if self.area and self._parts else None

    @property
    def dtype(self) -> np.dtype:
        """float32 if every layer is exact in it, else float64."""
        return np.result_type(*{band.dtype for band in self.bands})

    @property
    def area_given(self) -> bool:
        return self.area is not None

    @property
    def is_narrowed(self) -> bool:
        return bool(self._parts)

    @property
    def area_layer(self) -> str | None:
        """The name of the layer whose valid cells are the study area, if one's are."""
        name = self.area.band.name if self.area and self.area.band else None
        return name if name in self.names else None

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for layers that read alike, and so can share a pass."""
        bands = tuple(band.identity for band in self.bands)
        area = (self.area_layer, *self._parts[1:]) if self.area_layer else self._parts
        return bands, self.grid, area, self._crop, self.side, self.confined, self.steps

    @property
    def is_lazy(self) -> bool:
        """Whether reading would start a Dask computation."""
        return any(band.lazy for band in self.bands)

    @property
    def share_blocks(self) -> bool:
        """Whether a block of a file may serve several layers, or several windows."""
        is_stacked = len({band.store.files for band in self.bands}) < len(self.bands)
        is_moved = self.is_narrowed or any(band.grid != self.grid for band in self.bands)
        return is_stacked or is_moved or any(band.is_striped for band in self.bands)

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the values, the grid or the study area depend on."""
        files = {file for band in self.bands for file in band.store.files}
        files.update(*(part.files for part in self._parts), self._grid_files or ())
        return tuple(sorted(files))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed, detected or resampled, in sentences for the user."""
        resampled: dict[str, list[str]] = {}
        for alignment, members in self._groups:
            for band in (self.bands[i] for i in members if alignment.resamples):
                resampled.setdefault(alignment.describe(band.categorical), []).append(band.name)
        aligned = [f"{how}: {', '.join(sorted(names))}." for how, names in resampled.items()]
        if aligned:
            t, crs = self.grid.transform, self.grid.crs
            system = f" in {crs_name(crs)}" if crs else ""
            aligned.insert(0, f"The grid has cells of {t.a:g} by {-t.e:g}{system}.")
        own = dict.fromkeys(note for band in self.bands for note in band.notes)
        return (*self._notes, *own, *aligned, *(self.area.notes if self.area else ()))

    def read(self, window: Window, halo: int = 0) -> np.ndarray:
        """The values in a window and `halo` cells around it, as (layer, row, column).

        Gaps, cells beyond the grid and cells outside the study area are NaN.
        """
        return self.read_and_count(window, halo)[0]

    def read_and_count(
        self, window: Window, halo: int = 0, rows: Sequence[int] | None = None
    ) -> tuple[np.ndarray, int]:
        """`read`, and how many of the window's own cells the coast left out.

        Given ascending `rows`, it may read only those layers. The coast needs to see them all.
        """
        left, top, width, height = map(int, window.flatten())
        padded = Window(left - halo, top - halo, width + 2 * halo, height + 2 * halo)
        confined, across = np.isin(self.names, self.confined), np.zeros((1, 1), bool)
        if self.side and not confined.all():
            across = self.coast.across(self.side, padded)
        is_everywhere = np.array([band.is_everywhere for band in self.bands])
        if rows is None or across.any() or is_everywhere[list(rows)].any():
            rows = range(len(self.bands))
        values = np.empty((len(rows), padded.height, padded.width), self.dtype)
        part, place = overlap(padded, *self.grid.shape) or (None, ())
        if part != padded:
            values.fill(np.nan)
        if part is not None:
            self._fill(part, rows, values[:, *place])
        if self.time and (across.any() or is_everywhere.any()):  # a cloud must put no cell outside
            np.copyto(values, np.nan, where=~self.extent(padded))
            return values, 0
        if is_everywhere[list(rows)].any() and not is_everywhere.all():
            gaps = (np.isnan(values[i]) for i in np.flatnonzero(~is_everywhere))
            np.copyto(values, np.nan, where=reduce(np.logical_and, gaps))
        if across.any():
            across = self.coast.leave_out(values, across, confined)
        return values, int(across[halo : halo + height, halo : halo + width].sum())

    @cached_property
    def coast(self) -> "Coast":
        """The coast on the grid, which must have a CRS."""
        from sdm_maxent.layers.coast import coast_of

        return coast_of(self.grid)

    def decoded_once(self) -> "Layers":
        """For several passes. These layers, and all that are made of them, share what they read."""
        is_large = self.grid.height * self.grid.width > TILE_SIDE**2
        return replace(self, _cache=BlockCache(self.bands)) if is_large else self

    def keeping_to(self, side: str | None, confined: Sequence[str] = ()) -> "Layers":
        same = (side, tuple(confined)) == (self.side, self.confined)
        return self if same else replace(self, side=side, confined=tuple(confined))

    def windows(self, cells: int = 2**19) -> list[Window]:
        """Windows of at most `cells` cells that cover the grid and suit the files' blocks."""
        return tile(*self.grid.shape, *self._window_shape(cells))

    def values_at(self, cells: ArrayLike) -> np.ndarray:
        """The values in cells, as float64 (layer, cell). Cell -1, off the grid, is all NaN."""
        cells = np.asarray(cells, np.int64)
        values = np.full((len(self.bands), len(cells)), np.nan)
        rows, cols = np.divmod(cells, self.grid.width)
        height, width = self._window_shape(TILE_SIDE**2)
        tiles = rows // height * self.grid.width + cols // width
        order = np.flatnonzero((rows >= 0) & (rows < self.grid.height))
        order = order[np.argsort(tiles[order])]
        groups = np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(order) else []

        def read(group: np.ndarray) -> None:
            row, col = rows[group], cols[group]
            box = Window(col.min(), row.min(), np.ptp(col) + 1, np.ptp(row) + 1)
            values[:, group] = self.read(box)[:, row - box.row_off, col - box.col_off]

        if len(groups) <= _FEW_TILES:
            list(map(read, groups))
        else:
            with rasterio.Env(GDAL_CACHEMAX=GLANCE_BYTES):
                list(in_order(read, groups))
        return values

    def to_xarray(self, estimate: bool = False) -> "xarray.Dataset":
        """The layers' values, with NaN in gaps. `estimate` fills those that are within reach.

        A series has a dimension "time", with the first day of each step.
        """
        from sdm_maxent.sampling.datasets import layers_dataset

        return layers_dataset(self, estimate)

    def select(self, names: Iterable[str]) -> "Layers":
        """Some of the layers, in name order, on the same grid and in the same study area."""
        wanted = set(map(composed, listed(names)))
        for name in sorted(wanted - set(self.names)):
            raise unknown_name("layer", name, self.names)
        bands = in_name_order(band for band in self.bands if band.name in wanted)
        return replace(self, bands=tuple(bands))

    def with_crs(self, crs: Any) -> "Layers":
        """The layers with a CRS, if they had none."""
        if self._cells.crs is not None:
            return self
        crs = parse_crs(crs)
        bands = tuple(band.with_crs(crs) for band in self.bands)
        tagged = replace(self, bands=bands, _cells=replace(self._cells, crs=crs))
        if crs.is_geographic and (self._extent.width - 2) * self._cells.transform.a > 360:
            extent = joint_extent(tagged._cells, bands)  # 0..360 and -180..180 are one world
            tagged = replace(tagged, _extent=extent)
        return tagged._placed(self.area) if self.area else tagged

    def within(self, area: Any) -> "Layers":
        """The same layers in another study area, given as to `open_layers`."""
        area = read_area(area, self.bands)
        if area and area.crs and not self._cells.crs:
            return self._located_for(area)._placed(area)
        if area and area.band and not area.band.crs and self._cells.crs:
            (band, *_), assumed = infer_crs([area.band, *self.bands])
            area = replace(area, band=band, notes=(*area.notes, *assumed))
        return self._placed(area)

    def narrowed(self, area: Any) -> "Layers":
        """The part of the study area that also lies in another."""
        return self.within(replace(read_area(area, self.bands) or StudyArea(), outer=self.area))

    def beside(self, source: Any) -> "Layers":
        """Another raster's measurements, on this grid and in this study area."""
        found, _ = source_bands(listed(source))
        bands = [replace(band, categorical=False) for band in in_name_order(found)]
        located = infer_crs([*bands, *self.bands])[0][: len(bands)]
        return replace(self, bands=tuple(without_questions(located, self.grid)))

    def with_bands(self, bands: Sequence[Band]) -> "Layers":
        """Other bands on the same cells. A study area that is one of them follows it."""
        layers = replace(self, bands=tuple(bands))
        if not self.area or self.area.band not in self.bands:
            return layers
        band = next((band for band in bands if band.name == self.area_layer), self.area.band)
        return layers._placed(replace(self.area, band=band))

    def framed(self, window: Window) -> "Layers":
        """The same values on another extent of their cells, given from the grid's corner."""
        return replace(self, _frame=shifted(window, self._frame or self._crop))

    def with_note(self, note: str) -> "Layers":
        return replace(self, _notes=(*self._notes, note))

    def close(self) -> None:
        for band in self.bands:
            band.close()
        if self.area:
            self.area.close()

    def __enter__(self) -> "Layers":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        cells = f"{self.grid.height} x {self.grid.width} cells"
        steps = f", in {describe(self.steps)}" if self.series else ""
        return f"<Layers on {cells}{steps}: {', '.join(self.names)}>"

    @property
    def _parts(self) -> tuple[StudyArea, ...]:
        return self.area.parts if self.area else ()

    @property
    def _crop(self) -> Window:
        """The part of `_extent` that the study area takes."""
        return self.area.window if self.area and self.area.window else self._extent

    @cached_property
    def _groups(self) -> list[tuple[Alignment, list[int]]]:
        """The layers that share their own cells, and so the work of aligning them."""
        groups: dict[tuple[Any, ...], list[int]] = {}
        for i, band in enumerate(self.bands):
            groups.setdefault((band.grid, band.read_transform), []).append(i)
        return [(Alignment.between(self.bands[g[0]], self._cells), g) for g in groups.values()]

    def _fill(self, window: Window, rows: Sequence[int], values: np.ndarray) -> None:
        window = shifted(window, self._frame or self._crop)
        outside = ~self.area.inside(window) if self.area else np.False_
        if self._frame:
            ends = zip(indices(window), self._crop.toranges(), strict=True)
            rows_out, cols_out = ((at < start) | (at >= stop) for at, (start, stop) in ends)
            outside = outside | rows_out[:, None] | cols_out
        images = dict(zip(rows, values, strict=True))
        with rasterio.env.env_ctx_if_needed():  # once here, and not for each file
            for alignment, members in () if outside.all() else self._groups:
                if wanted := [i for i in members if i in images]:
                    bands = [self.bands[i] for i in wanted]
                    self._read(alignment, bands, window, [images[i] for i in wanted])
        if outside.any():
            np.copyto(values, np.nan, where=outside)

    def _read(
        self, alignment: Alignment, bands: list[Band], window: Window, outs: list[np.ndarray]
    ) -> None:
        cache, crop = self._cache, self._crop
        if self._frame or not (cache and cache.bands.issuperset(bands)):
            return alignment.read(bands, window, outs)
        own = Window(window.col_off - crop.col_off, window.row_off - crop.row_off, *outs[0].T.shape)
        for block, part, place in blocks_under(own, self.grid.shape, self._block_shape):
            block = shifted(block, crop)
            where = shifted(Window.from_slices(*part), block)
            cache.read(alignment.read, bands, block, where, [out[place] for out in outs])

    @cached_property
    def _block_shape(self) -> tuple[int, int]:
        """The same for any selection of the layers."""
        bands = in_name_order(self._cache.bands) if self._cache else self.bands
        return window_shape(bands, self.grid.width, TILE_SIDE**2)

    def _window_shape(self, cells: int) -> tuple[int, int]:
        return window_shape(self.bands, self.grid.width, cells)

    def _placed(self, area: StudyArea | None) -> "Layers":
        if self._grid_files is None and area is None:
            check_extents(self.bands, self.whole_grid)
        elif self._grid_files is None and area and not area.parts:
            check_room(self.bands, self._cells)
        return replace(self, area=area and area.on(self._cells, self._extent))

    def _located_for(self, area: StudyArea) -> "Layers":
        """Untagged layers, with the CRS that it takes to lay a tagged area over them."""
        if area.band:
            bands, notes = infer_crs([*self.bands, area.band])
            crs = bands[0].crs
        elif self.whole_grid.fits_degrees:
            crs = parse_crs(LONLAT)
            notes = [f"The layers have no CRS; they fit degrees, so {LONLAT} is assumed."]
        else:
            raise InputError(
                f"{self.bands[0].origin} has no CRS, so the study area cannot be laid over it. "
                f"Give the layers' CRS with {option('layer_crs')}."
            )
        return replace(self, area=None, _notes=(*self._notes, *notes)).with_crs(crs)
