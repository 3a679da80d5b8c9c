"""Maps as functions of a tile, and the one pass over the layers that writes any number of them."""

import shutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import rasterio

from sdm_maxent.maps.geotiff import CogWriter, RasterFormat
from sdm_maxent.models.neighbours import Fill
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.progress import watching
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.tiles import GDAL_CACHE_BYTES, Spread, Tile, fill_of, over_tiles
from sdm_maxent.threads import in_order, thread_count, using_threads

Totals = dict[str, float]

COMPRESSING_CACHE_BYTES = 16 * 2**20  # a larger one is no faster, since drafts are not compressed


@dataclass(frozen=True)
class Map(ABC):
    """One GeoTIFF. It must be picklable, since a cluster's workers may paint its tiles."""

    path: Path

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
        """Equal for maps that would be the same file, of which one is painted and copied."""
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
        if self.output == "cloglog":
            return tile.suitability(self.model)
        return self.model.predict_values(tile.values_for(self.model), self.output)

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
    def of(cls, path: Path, model: Scorer) -> Self:
        return cls(path, len(model.layers_), fill_of(model))

    @property
    def content(self) -> Hashable:
        return self.layer_count, self.fill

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
    layers: Layers, maps: Sequence[Map], spread: Spread = in_order
) -> dict[Path, Totals]:
    """Write the maps, reading each tile once for all of them, and return each one's totals."""
    firsts = {each.content: each for each in reversed(maps)}
    totals = _write_each(layers, [each for each in maps if firsts[each.content] is each], spread)
    for each in maps:
        if (first := firsts[each.content]) is not each:
            shutil.copyfile(first.path, each.path)
            totals[each.path] = dict(totals[first.path])
    return totals


def _write_each(layers: Layers, maps: Sequence[Map], spread: Spread) -> dict[Path, Totals]:
    totals: dict[Path, Totals] = {each.path: defaultdict(int) for each in maps}
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), ExitStack() as cleanup:
        writers = []
        for each in maps:
            writers.append(CogWriter(each.path, layers.grid, each.format))
            cleanup.callback(writers[-1].discard)
        with closing(over_tiles(layers, partial(_paint, maps), "Mapping", spread)) as tiles:
            for window, painted in tiles:
                for writer, (image, counts) in zip(writers, painted, strict=True):
                    writer.write(window, image)
                    for name, count in counts.items():
                        totals[writer.path][name] += count
        _compress(writers)
    return {path: dict(counts) for path, counts in totals.items()}


def _compress(writers: list[CogWriter]) -> None:
    """Much of the work on a file is on one core, so two are done at once."""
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


def _paint(maps: Sequence[Map], tile: Tile) -> list[tuple[np.ndarray, Totals]]:
    painted = []
    for each in maps:
        values, form = each.values(tile), each.format
        painted.append((tile.image(values, form.nodata, form.dtype), each.totals(tile, values)))
    return painted
