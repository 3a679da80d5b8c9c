"""Any study area in a form that a model can keep, and that reads like a raster again."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.models.ground import Cells, Outline
from sdm_maxent.rasters.grid import Grid, indices
from sdm_maxent.rasters.reading.bands import Band


def cells_of(grid: Grid) -> Cells:
    crs = grid.crs.to_wkt() if grid.crs else None
    return Cells(crs, list(grid.transform)[:6], grid.width, grid.height)


def grid_of(cells: Cells) -> Grid:
    crs = CRS.from_wkt(cells.crs) if cells.crs else None
    return Grid(crs, Affine(*cells.transform), cells.width, cells.height)


def edges_of(inside: np.ndarray, first_cell: int) -> np.ndarray:
    """The edges of a mask over whole rows."""
    return first_cell + np.flatnonzero(np.diff(inside.ravel(), prepend=False, append=False))


def outline_band(outline: Outline) -> Band:
    """A band that has values in the area."""
    grid, name = grid_of(outline.cells), "The area of the fit"
    store = _Runs(outline.edges, grid.width)
    shape, dtype = grid.shape, np.dtype("uint8")
    return Band(name, name, store, grid.crs, grid.transform, shape, shape, dtype, settled=True)


@dataclass(frozen=True, eq=False)
class _Runs:
    edges: np.ndarray
    width: int
    files: tuple[Path, ...] = ()

    def read(self, window: Window, out: np.ndarray) -> None:
        rows, cols = indices(window)
        first, last = self.edges.searchsorted([rows[0] * self.width, (rows[-1] + 1) * self.width])
        passed = self.edges[first:last].searchsorted(rows[:, None] * self.width + cols, "right")
        out[:] = np.where((first + passed) & 1, 1, np.nan)

    def close(self) -> None:
        """It has no file."""
