"""Patches of cells as polygons, by joining up their corners.

GDAL's polygonizer takes a raster whole, and is slow for a patch with many holes. Corners can be
gathered a strip at a time.
"""

from itertools import product

import numpy as np
import shapely
from rasterio.transform import Affine
from scipy import sparse

from sdm_maxent.rasters.grid import apply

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
