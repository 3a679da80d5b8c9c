"""The suitable cells of a map as polygons, and its habitat within zones.

GDAL's polygonizer takes a raster whole, and is slow for a patch with many holes. Corners can be
gathered a strip at a time.
"""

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

from sdm_maxent.layers.area import under
from sdm_maxent.layers.grid import Grid, apply, tile
from sdm_maxent.maps.change import GAINED, KEPT, LOST
from sdm_maxent.maps.derived import EVIDENCE, NO_CLASS, SHARES_OF_STEPS
from sdm_maxent.maps.geotiff import BLOCK, exists, read_map, tags_of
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


SIDE = 1024  # cells


def zone_areas(
    folder: PurePath, grid: Grid, threshold: float, zones: np.ndarray
) -> dict[str, np.ndarray]:
    """Each zone's areas, in which a cell counts by its share. Zones are in columns and rows."""
    names = [*_parts_of_cells(folder, Window(0, 0, 1, 1), threshold)]
    tree, areas = shapely.STRtree(zones), np.zeros((len(zones), len(names)))
    for window in tile(*grid.shape, SIDE, SIDE):
        if not len(near := under(tree, window)):
            continue
        left, top, width, height = window.flatten()
        parts = np.array([*_parts_of_cells(folder, window, threshold).values()], np.float32)
        sizes = np.broadcast_to(grid.window_areas(window), (height, width))
        pieces = shapely.intersection(
            zones[near], shapely.box(left, top, left + width, top + height)
        )
        for zone, piece in zip(near, pieces, strict=True):
            if piece.area:
                (column, row), shares = cell_shares(piece)
                own = Window(column - left, row - top, *shares.shape[::-1]).toslices()
                cells = parts.reshape(-1, height, width)[:, *own]
                areas[zone] += np.einsum("kij,ij", cells, shares * sizes[own])
    return dict(zip(names, areas.T, strict=True))


def _parts_of_cells(folder: PurePath, window: Window, threshold: float) -> dict[str, np.ndarray]:
    """How much of each cell counts in each area, as far as the folder's rasters tell."""

    def read(name: str) -> np.ndarray:
        return read_map(folder / name, window)

    (suitability,) = read("suitability.tif")
    suitable = suitability >= threshold
    parts = {"mapped_km2": suitability == suitability, "suitable_km2": suitable}
    if exists(folder / "frequency.tif"):
        parts["suitable_in_average_step_km2"] = np.nan_to_num(read("frequency.tif")[0])
    if exists(folder / SHARES_OF_STEPS):
        measured, known = np.nan_to_num(read(SHARES_OF_STEPS))
    else:
        count = int(tags_of(folder / "coverage.tif")["layer_count"])
        measured, known = np.float32(1) * (read("coverage.tif").cumsum(0, np.uint8) == count)
    for kind, part in zip(EVIDENCE, (measured, known - measured, 1 - known), strict=True):
        parts[f"suitable_{kind}_km2"] = suitable * part
    if exists(folder / "novelty.tif"):
        parts["suitable_novel_km2"] = suitable & (read("novelty.tif")[0] < 0)
    if exists(folder / "change.tif"):
        codes = read("change.tif")[0]
        changes = {"lost_km2": LOST, "kept_km2": KEPT, "gained_km2": GAINED}
        parts |= {name: codes == code for name, code in changes.items()}
        was_suitable = read("present.tif")[0] >= threshold
        parts["not_compared_suitable_km2"] = was_suitable & (codes == NO_CLASS)
    return parts


def cell_shares(shape: shapely.Geometry) -> tuple[list[int], np.ndarray]:
    """The first column and row under polygons, and the exact share of each cell that they cover.

    A piece of an edge adds its height to all that lies east of it, or takes it away again.
    """
    rings = shapely.get_rings(shapely.get_parts(shapely.normalize(shape)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    corner = np.floor(points.min(axis=0))
    width, height = (np.ceil(points.max(axis=0)) - corner).astype(int)
    is_edge = np.diff(ring) == 0
    starts, ends = _cut_at_cells(points[:-1][is_edge] - corner, points[1:][is_edge] - corner)
    (x, y), rise = (starts + ends).T / 2, (ends - starts)[:, 1]
    column, row = x.astype(int).clip(max=width - 1), y.astype(int).clip(max=height - 1)
    steps = np.zeros((height, width + 1))
    np.add.at(steps, (row, column), rise * (column + 1 - x))
    np.add.at(steps, (row, column + 1), rise * (x - column))
    return corner.astype(int).tolist(), np.abs(steps.cumsum(axis=1)[:, :-1]).round(12)


def _cut_at_cells(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges as pieces that each lie within one cell."""
    every = np.arange(len(starts))
    edges, fractions = [every, every], [np.zeros(len(every)), np.ones(len(every))]
    for start, end in zip(starts.T, ends.T, strict=True):
        first = np.floor(np.minimum(start, end)) + 1
        crossings = (np.ceil(np.maximum(start, end)) - first).clip(0).astype(int)
        edges.append(own := every.repeat(crossings))
        lines = first[own] + np.arange(len(own)) - (crossings.cumsum() - crossings)[own]
        fractions.append((lines - start[own]) / (end - start)[own])
    edge, fraction = np.concatenate(edges), np.concatenate(fractions)
    order = np.lexsort([fraction, edge])
    points = (starts[edge] + fraction[:, None] * (ends - starts)[edge])[order]
    is_piece = np.diff(edge[order]) == 0
    return points[:-1][is_piece], points[1:][is_piece]
