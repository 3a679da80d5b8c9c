"""The suitable cells of a map as polygons, and its habitat within zones.

GDAL's polygonizer takes a raster whole, and is slow for a patch with many holes. Corners can be
gathered a strip at a time.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import PurePath

import numpy as np
import rasterio
import shapely
from rasterio.transform import Affine
from rasterio.windows import Window
from scipy import ndimage, sparse

from sdm_maxent.layers.area import StudyArea
from sdm_maxent.layers.grid import Grid, apply, overlap, tile
from sdm_maxent.maps.geotiff import BLOCK, exists
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

# One side runs east or west from a corner, and one south or north. Rings keep the patch on their
# left, which settles whether they leave it along a column or along a row.
CORNER = np.dtype(
    [
        *((name, np.int32) for name in ("patch", "row", "col")),
        *((name, bool) for name in ("east", "south", "leaves_by_column")),
    ],
    align=True,
)


def corners_between(labels: np.ndarray, top: int) -> np.ndarray:
    """On the lines between these rows of patch numbers, from line `top` on. 0 is no patch."""
    labels = np.pad(labels, ((0, 0), (1, 1)))
    inside = (labels > 0).view(np.uint8)
    is_corner = inside[:-1, :-1] + inside[1:, 1:] != inside[:-1, 1:] + inside[1:, :-1]
    rows, cols = np.divmod(np.flatnonzero(is_corner), is_corner.shape[1])
    around = {(i, j): labels[rows + i, cols + j] for i, j in product((0, 1), repeat=2)}
    found = []
    for (south, east), own in around.items():
        beside, over = around[south, 1 - east] > 0, around[1 - south, east] > 0
        opposite = around[1 - south, 1 - east]
        convex = (own > 0) & ~beside & ~over
        concave = (own == 0) & beside & over & (opposite > 0)
        at = np.flatnonzero(convex | concave)
        columns = np.where(convex, own, opposite)[at], rows[at] + top, cols[at], east, south
        found.append(part := np.empty(len(at), CORNER))
        for name, column in zip(
            CORNER.names or (), (*columns, convex[at] == (east == south)), strict=True
        ):
            part[name] = column
    return np.concatenate(found)


def polygons_of(corners: np.ndarray, transform: Affine) -> np.ndarray:
    """From all the corners of some patches: a valid polygon for each, by ascending number."""
    if not len(corners):
        return np.empty(0, object)
    corners = corners.take(_sorted(corners, "row", "col", "east"))
    path, starts = _rings(_successors(corners))
    is_shell = np.diff(corners["patch"][path[starts]], prepend=-1) > 0
    path = np.insert(path, np.append(starts[1:], len(path)), path[starts])  # closes the rings
    points = np.column_stack(apply(transform, corners["col"][path], corners["row"][path]))
    rings = np.append(starts + np.arange(len(starts)), len(path))
    shells = np.append(np.flatnonzero(is_shell), len(starts))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, (rings, shells))


def _sorted(corners: np.ndarray, line: str, along: str, onwards: str) -> np.ndarray:
    """An order in which the two ends of each side on such a line follow each other."""
    place = corners[line].astype(np.int64) << 32 | corners[along].astype(np.int64) << 1
    return np.lexsort([place | corners[onwards], corners["patch"]])


def _successors(corners: np.ndarray) -> np.ndarray:
    """The next corner on each one's ring. They are sorted along rows."""
    # A ring may not touch itself. So where a patch does, the rings go round the other two cells.
    touches = np.flatnonzero(
        np.logical_and.reduce([np.diff(corners[name]) == 0 for name in ("patch", "row", "col")])
    )
    corners["south"][np.append(touches, touches + 1)] ^= True
    order, in_row = _sorted(corners, "col", "row", "south"), np.arange(len(corners)) ^ 1
    in_column = np.empty_like(order)
    in_column[order] = order[in_row]
    return np.where(corners["leaves_by_column"], in_column, in_row)


def _rings(successors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners ring by ring, each from its lowest, and where each ring starts among them."""
    count = len(successors)

    def graph(ends: np.ndarray) -> sparse.csr_array:
        links = np.ones(count), ends.astype(np.int32), np.arange(count + 1, dtype=np.int32)
        return sparse.csr_array(links, (count, count))

    _, ring = sparse.csgraph.connected_components(graph(successors), connection="strong")
    firsts = np.sort(np.unique(ring, return_index=True)[1])
    detour = np.arange(count)
    detour[firsts] = np.roll(firsts, -1)  # a ring that would close goes on to the next
    path = sparse.csgraph.breadth_first_order(graph(detour[successors]), 0, True, False)
    return path, np.flatnonzero(np.diff(ring[path], prepend=-1))


CELLS_A_STRIP = 2**22


@dataclass(frozen=True)
class Patches:
    """Cells belong to one patch if they share a side."""

    polygons: np.ndarray
    sums: np.ndarray  # a row each of area, area times suitability, and records


def find_patches(
    path: PurePath, grid: Grid, threshold: float, records: np.ndarray
) -> Iterator[Patches]:
    """The patches of a suitability map, each as soon as it is whole. `records` are cells."""
    edge = np.zeros(grid.width, np.int32)  # the number, from 1, of the open patch in each column
    open_sums: np.ndarray = np.empty((3, 0))
    open_corners: np.ndarray = np.empty(0, CORNER)
    rows = max(1, CELLS_A_STRIP // grid.width)
    strips = tile(*grid.shape, rows // BLOCK * BLOCK or rows, grid.width)
    labelled = in_order(partial(_in_strip, path, grid, threshold, records), strips)
    for window, (labels, own_sums) in zip(
        track(strips, "Outlining patches", len(strips)), labelled, strict=True
    ):
        np.add(labels, open_sums.shape[1], out=labels, where=labels > 0)
        beyond = np.zeros(
            (int(window.row_off + window.height == grid.height), grid.width), np.int32
        )
        labels, sums = np.vstack([edge, labels, beyond]), np.hstack([open_sums, own_sums])
        meet, count = (labels[0] > 0) & (labels[1] > 0), sums.shape[1]
        links = np.ones(meet.sum()), tuple(labels[:2, meet] - 1)
        total, patch = sparse.csgraph.connected_components(sparse.coo_array(links, (count, count)))
        sums = np.array([np.bincount(patch, row) for row in sums])

        goes_on = np.isin(np.arange(total), patch[labels[-1, labels[-1] > 0] - 1])
        number = np.append(0, (goes_on.cumsum() * goes_on)[patch])  # of each label, if it does
        corners = np.concatenate([open_corners, corners_between(labels, window.row_off)])
        is_open = number[corners["patch"]] > 0
        open_corners, corners = corners[is_open], corners[~is_open]
        open_corners["patch"] = number[open_corners["patch"]]
        corners["patch"] = patch[corners["patch"] - 1]
        edge, open_sums = number[labels[-1]].astype(np.int32), sums[:, goes_on]
        yield Patches(polygons_of(corners, grid.transform), sums[:, ~goes_on])


def _in_strip(
    path: PurePath, grid: Grid, threshold: float, records: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's patch, from 1, and the patches' sums."""
    with rasterio.open(path) as raster:  # anew, so that GDAL lets go of the last strip's blocks
        suitability = raster.read(1, window=window)
    suitable = suitability >= threshold
    labels, count = ndimage.label(suitable)
    areas = np.broadcast_to(grid.window_areas(window), labels.shape)[suitable]
    own, here = labels[suitable] - 1, records - window.row_off * grid.width
    held = labels.take(here[(here >= 0) & (here < labels.size)])
    sums = [np.bincount(own, weights, count) for weights in (areas, areas * suitability[suitable])]
    return labels, np.array([*sums, np.bincount(held, minlength=count + 1)[1:]])


SIDE = 2048  # cells
CHANGES = {"lost_km2": 1, "kept_km2": 2, "gained_km2": 3}


def zone_areas(
    folder: PurePath, grid: Grid, threshold: float, zone: StudyArea | None
) -> dict[str, float]:
    """The areas of the cells whose centres lie in a zone, which is None if it misses the grid."""
    change = folder / "change.tif"
    areas: Counter[str] = Counter()
    for window in tile(*grid.shape, SIDE, SIDE):
        if not (zone and zone.window):
            break
        left, top, width, height = zone.window.flatten()
        shared = Window(left - window.col_off, top - window.row_off, width, height)
        if not (found := overlap(shared, window.height, window.width)):
            continue
        left, top, width, height = found[0].flatten()
        part = Window(window.col_off + left, window.row_off + top, width, height)
        weights = grid.window_areas(part) * zone.inside(part)
        suitability = _read(folder / "suitability.tif", part)
        cells = {"mapped_km2": suitability == suitability, "suitable_km2": suitability >= threshold}
        if exists(change):
            codes = _read(change, part)
            cells |= {name: codes == code for name, code in CHANGES.items()}
        areas.update({name: weights[each].sum() for name, each in cells.items()})
    names = ["mapped_km2", "suitable_km2", *(CHANGES if exists(change) else ())]
    return {name: float(areas[name]) for name in names}


def _read(path: PurePath, window: Window) -> np.ndarray:
    with rasterio.open(path) as raster:
        return raster.read(1, window=window)
