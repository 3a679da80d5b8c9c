"""The suitable cells of a map as polygons, a strip of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window
from scipy import ndimage, sparse

from sdm_maxent.maps.corners import CORNER, corners_between, polygons_of
from sdm_maxent.maps.geotiff import BLOCK
from sdm_maxent.progress import track
from sdm_maxent.rasters.grid import Grid, tile
from sdm_maxent.threads import in_order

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
    path: Path, grid: Grid, threshold: float, records: np.ndarray, window: Window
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
