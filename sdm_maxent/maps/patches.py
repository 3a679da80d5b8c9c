"""The suitable cells of a map as polygons, a strip of rows at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.features import shapes
from rasterio.transform import Affine
from rasterio.windows import Window
from scipy import ndimage, sparse

from sdm_maxent.progress import track
from sdm_maxent.rasters.grid import Grid, apply, tile

CELLS_A_STRIP = 2**22


@dataclass(frozen=True)
class Patches:
    """Cells belong to one patch if they share a side."""

    polygons: np.ndarray
    sums: np.ndarray  # a row each of area, area times suitability, and records


def find_patches(
    path: Path, grid: Grid, threshold: float, records: np.ndarray
) -> Iterator[Patches]:
    """The patches of a suitability map, each as soon as it is whole. `records` are cells."""
    edge = np.zeros(grid.width, int)  # the number, from 1, of the open patch in each column
    open_sums: np.ndarray = np.empty((3, 0))
    open_pieces: list[list[shapely.Polygon]] = []
    strips = tile(*grid.shape, max(1, CELLS_A_STRIP // grid.width), grid.width)
    for window in track(strips, "Outlining patches", len(strips)):
        labels, strip = _in_strip(path, grid, window, threshold, records)
        carried, count = len(open_pieces), len(open_pieces) + len(strip.polygons)
        meet = (edge > 0) & (labels[0] > 0)
        links = np.ones(meet.sum()), (edge[meet] - 1, labels[0, meet] - 1 + carried)
        total, patch = sparse.csgraph.connected_components(sparse.coo_array(links, (count, count)))
        sums = np.array([np.bincount(patch, row) for row in np.hstack([open_sums, strip.sums])])

        last = labels[-1] * (window.row_off + window.height < grid.height)
        going_on = np.unique(patch[last[last > 0] - 1 + carried])
        polygons = np.empty(total, object)
        polygons[patch[carried:]] = strip.polygons
        in_pieces = np.isin(patch, np.append(patch[:carried], going_on))
        pieces: dict[int, list[shapely.Polygon]] = defaultdict(list)
        for at in np.flatnonzero(in_pieces):
            pieces[patch[at]] += open_pieces[at] if at < carried else [strip.polygons[at - carried]]
        open_pieces, open_sums = [pieces.pop(each) for each in going_on], sums[:, going_on]
        edge[:] = 0
        edge[last > 0] = going_on.searchsorted(patch[last[last > 0] - 1 + carried]) + 1
        for each, parts in pieces.items():
            polygons[each] = shapely.union_all(parts)
        whole = np.setdiff1d(np.arange(total), going_on)
        yield Patches(_on_the_ground(polygons[whole], grid), sums[:, whole])


def _in_strip(
    path: Path, grid: Grid, window: Window, threshold: float, records: np.ndarray
) -> tuple[np.ndarray, Patches]:
    """Each cell's patch, from 1, and the patches in columns and rows, where unions are exact."""
    with rasterio.open(path) as raster:  # anew, so that GDAL lets go of the last strip's blocks
        suitability = raster.read(1, window=window)
    suitable = suitability >= threshold
    labels, count = ndimage.label(suitable)
    areas = np.broadcast_to(grid.window_areas(window), labels.shape)[suitable]
    own, here = labels[suitable] - 1, records - window.row_off * grid.width
    held = labels.take(here[(here >= 0) & (here < labels.size)])
    sums = [np.bincount(own, weights, count) for weights in (areas, areas * suitability[suitable])]
    sums.append(np.bincount(held, minlength=count + 1)[1:])

    found = shapes(labels, suitable, transform=Affine.translation(0, window.row_off))
    outlines = [each["coordinates"] for each, _ in sorted(found, key=lambda pair: pair[1])]
    rings = [*chain.from_iterable(outlines)]
    vertices = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    offsets = [np.cumsum([0, *map(len, parts)]) for parts in (rings, outlines)]
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, vertices, offsets)
    return labels, Patches(polygons, np.array(sums))


def _on_the_ground(polygons: np.ndarray, grid: Grid) -> np.ndarray:
    return shapely.transform(polygons, lambda xy: np.column_stack(apply(grid.transform, *xy.T)))
