"""Maps as functions of a tile, and the one pass over the layers that writes any number of them."""

import shutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path, PurePath
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.grid import Grid, overlap, same_crs, tile
from sdm_maxent.layers.series import TYPICAL_STEPS, spread_evenly
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import GDAL_CACHE_BYTES, Spread, Tile, fill_of, over_tiles
from sdm_maxent.maps.geotiff import BLOCK, CogWriter, RasterFormat, Writer, writer_for
from sdm_maxent.models.metadata import Fill
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.notes import option
from sdm_maxent.progress import watching
from sdm_maxent.threads import in_order, thread_count, using_threads

Totals = dict[str, float]
Prepare = Callable[[Tile], None]  # is called on each tile before any map is

COMPRESSING_CACHE_BYTES = 16 * 2**20  # a larger one is no faster, since drafts are not compressed


@dataclass(frozen=True)
class Map(ABC):
    """One GeoTIFF. It must be picklable, since a cluster's workers may draw its tiles."""

    path: PurePath

    @property
    @abstractmethod
    def format(self) -> RasterFormat: ...

    @abstractmethod
    def values(self, tile: Tile) -> np.ndarray:
        """A value for each of the tile's cells; one row a band if there are several."""

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        """Counts and areas, to be added up over the tiles."""
        return {}

    @property
    def content(self) -> Hashable:
        """Equal for maps that would be the same file, of which one is drawn and copied."""
        return self.path


@dataclass(frozen=True)
class SuitabilityMap(Map):
    model: Scorer
    output: str = "cloglog"

    @property
    def format(self) -> RasterFormat:
        settings = self.model.about_.settings | self.model.get_params()
        tags = {name: str(value) for name, value in settings.items() if value not in (None, [], ())}
        tags |= {"output": self.output, "layers": ", ".join(self.model.layers_)}
        tags["species"] = self.model.about_.species or ""
        return RasterFormat("suitability", ("suitability",), tags=tags)

    def values(self, tile: Tile) -> np.ndarray:
        return tile.suitability(self.model, self.output)

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        mapped = values == values
        partial = mapped & (tile.coverage < len(tile.layers.names))
        return {"mapped": int(np.count_nonzero(mapped)), "partial": int(np.count_nonzero(partial))}


@dataclass(frozen=True)
class CoverageMap(Map):
    """How many layers each cell has measured, and how many more are estimated."""

    layer_count: int
    fill: Fill = 0

    @classmethod
    def of(cls, path: PurePath, model: Scorer) -> Self:
        return cls(path, len(model.layers_), fill_of(model))

    @property
    def content(self) -> Hashable:
        return (self.layer_count, self.fill) if isinstance(self.path, Path) else self.path

    @property
    def format(self) -> RasterFormat:
        tags = {"layer_count": str(self.layer_count)}
        bands = "layers observed", "layers estimated"
        return RasterFormat("coverage", bands, "uint8", 0, tags=tags)

    def values(self, tile: Tile) -> np.ndarray:
        counts = np.array([tile.coverage, np.zeros_like(tile.coverage)])
        if self.fill and tile.has_gaps:
            for row in tile.with_estimates(self.fill, tile.layers.names):
                counts[1] += row == row
            counts[1] -= tile.coverage
        return counts

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        known = zip(tile.layers.names, tile.known_cells.tolist(), strict=True)
        counts = {"cells": len(tile.positions), "across the coast": tile.across_the_coast}
        counts["estimated"] = int(np.count_nonzero(values[1]))
        return counts | {f"with {name}": cells for name, cells in known}


def write_maps(
    layers: Layers, maps: Sequence[Map], spread: Spread = in_order, prepare: Prepare | None = None
) -> dict[PurePath, Totals]:
    """Write the maps, reading each tile once for all of them, and return each one's totals."""
    firsts = {each.content: each for each in reversed(maps)}
    totals = _write_each(
        layers, [each for each in maps if firsts[each.content] is each], spread, prepare
    )
    for each in maps:
        if (first := firsts[each.content]) is not each:
            Path(each.path.parent).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(first.path, each.path)
            totals[each.path] = dict(totals[first.path])
    return totals


def _write_each(
    layers: Layers, maps: Sequence[Map], spread: Spread, prepare: Prepare | None
) -> dict[PurePath, Totals]:
    totals: dict[PurePath, Totals] = {each.path: defaultdict(int) for each in maps}
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), ExitStack() as cleanup:
        writers = []
        for each in maps:
            writers.append(writer_for(each.path, layers.grid, each.format))
            cleanup.callback(writers[-1].close)
        with closing(over_tiles(layers, partial(_draw, maps, prepare), "Mapping", spread)) as tiles:
            for window, drawn in tiles:
                for writer, (image, counts) in zip(writers, drawn, strict=True):
                    writer.write(window, image)
                    for name, count in counts.items():
                        totals[writer.path][name] += count
        compress(writers)
    return {path: dict(counts) for path, counts in totals.items()}


def compress(drafts: Sequence[Writer]) -> None:
    """Much of the work on a file is on one core, so two are done at once."""
    writers = [each for each in drafts if isinstance(each, CogWriter)]
    finish = partial(CogWriter.finish, threads=thread_count())
    with (
        rasterio.Env(GDAL_CACHEMAX=COMPRESSING_CACHE_BYTES),
        watching(
            "Compressing",
            lambda: sum(each.progress for each in writers),
            sum(each.draft_bytes for each in writers),
        ),
        using_threads(min(thread_count(), 2)),
    ):
        list(in_order(finish, writers))


def _draw(
    maps: Sequence[Map], prepare: Prepare | None, tile: Tile
) -> list[tuple[np.ndarray, Totals]]:
    if prepare:
        prepare(tile)
    drawn = []
    for each in maps:
        values, form = each.values(tile), each.format
        drawn.append((tile.image(values, form.nodata, form.dtype), each.totals(tile, values)))
    return drawn


SLACK = 0.01  # of a cell

Result = TypeVar("Result")
Reader = Callable[[Window, int, Sequence[int]], np.ndarray]  # a window, a halo and some layers

_worked_out: WeakKeyDictionary[Tile, dict[Hashable, Any]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class View(Layers):
    """The names of some layers, with the values that a `reader` gives on the grid `frame`."""

    frame: Grid
    reader: Reader

    @classmethod
    def of(cls, layers: Layers, frame: Grid, reader: Reader) -> Self:
        parts = {each.name: getattr(layers, each.name) for each in fields(Layers)}
        return cls(**parts, frame=frame, reader=reader)

    @property
    def grid(self) -> Grid:
        return self.frame

    @property
    def identity(self) -> tuple[Any, ...]:
        return (self,)

    def read_and_count(
        self, window: Window, halo: int = 0, rows: Sequence[int] | None = None
    ) -> tuple[np.ndarray, int]:
        return self.reader(window, halo, rows or range(len(self.bands))), 0


class Canvas(View):
    """Every cell of a grid and no values, for maps that are made from other maps."""

    @classmethod
    def over(cls, layers: Layers, frame: Grid | None = None) -> Self:
        return cls.of(layers.select(layers.names[:1]), frame or layers.grid, _zeros)

    def windows(self, cells: int = BLOCK**2) -> list[Window]:
        return tile(*self.grid.shape, BLOCK, BLOCK)


def reframed(layers: Layers, frame: Grid, label: str) -> Layers:
    """The layers over another extent of their own cells."""
    if layers.grid == frame:
        return layers
    return layers.framed(
        Window(*offset_within(layers.grid, frame, label), frame.width, frame.height)
    )


def offset_within(own: Grid, other: Grid, label: str) -> tuple[int, int]:
    """The column and row at which another grid starts. They must share some of their cells."""
    t, (left, bottom, right, top) = own.transform, other.bounds
    corners = np.array([[left - t.c, top - t.f], [right - t.c, bottom - t.f]]) / [t.a, t.e]
    column, row = map(int, corners[0].round())
    expected = [[column, row], [column + other.width, row + other.height]]
    span = max(right, own.bounds.right) - min(left, own.bounds.left)
    wraps = other.is_geographic and span > 360 + 2 * t.a  # as 0..360 against -180..180 does
    if not same_crs(own.crs, other.crs) or wraps or np.abs(corners - expected).max() > SLACK:
        raise InputError(
            f"{label} is on another grid than the layers, so they cannot be compared cell by cell. "
            f"Put the layers on its grid with {option('grid')}, which takes any raster on it."
        )
    if overlap(Window(column, row, other.width, other.height), *own.shape) is None:
        raise InputError(f"{label} and the layers do not overlap, so they cannot be compared.")
    return column, row


def once(tile: Tile, key: Hashable, work: Callable[[Tile], Result]) -> Result:
    """Work on a tile that several maps share, kept for as long as the tile is."""
    done = _worked_out.setdefault(tile, {})
    if key not in done:
        done[key] = work(tile)
    return done[key]


def _zeros(window: Window, halo: int, rows: Sequence[int]) -> np.ndarray:
    return np.zeros((1, window.height + 2 * halo, window.width + 2 * halo), np.float32)


def in_some_steps(tile: Tile, work: Callable[[Tile], np.ndarray]) -> Iterator[np.ndarray]:
    """Work on a tile; or of series, on a few well-spread steps, which stand for the rest."""
    layers = tile.layers
    steps = spread_evenly(layers.steps)[:TYPICAL_STEPS]
    return map(work, (Tile(layers.at(step), tile.window) for step in steps) if steps else [tile])


def mean_of_some_steps(tile: Tile, work: Callable[[Tile], np.ndarray]) -> np.ndarray:
    each = np.array([*in_some_steps(tile, work)])
    count = (each == each).sum(axis=0)
    return each[0] if len(each) == 1 else np.nansum(each, axis=0) / np.where(count, count, np.nan)
