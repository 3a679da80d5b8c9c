"""The layers' own gaps, moved and cut into cells that have values, in a few windows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.gaps.recovery import FEWEST_CELLS, MOST_CELLS, Cut
from sdm_maxent.models.neighbours import FARTHEST
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.neighbours.estimates import Scene
from sdm_maxent.rasters.neighbours.inverse_distance import fill_image
from sdm_maxent.rasters.neighbours.reach import measure_reach, mosaic
from sdm_maxent.rasters.tiles import GLANCE_BYTES

WINDOWS, SIDE = 16, 128  # a grid with no more cells than these is taken whole


@dataclass(frozen=True, eq=False)
class Plots:
    """Windows of the layers, held in memory, and as many windows of their gaps."""

    layers: Layers
    values: np.ndarray  # (window, layer, row, column)
    stencils: np.ndarray  # likewise; True in gaps
    points: tuple[np.ndarray, ...]  # the window, row and column of the complete cells under test
    cells: np.ndarray  # the same on the grid

    @classmethod
    def around(
        cls, layers: Layers, complete: np.ndarray, gappy: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """The windows lie around some of these `complete` and `gappy` cells."""
        with rasterio.Env(GDAL_CACHEMAX=GLANCE_BYTES), layers:
            corners, values = _windows(layers, complete, rng)
            missing = np.isnan(_windows(layers, gappy, rng)[1])
        window, row, col = np.nonzero(~np.isnan(values).any(axis=1))
        cells = (corners[window, 0] + row) * layers.grid.width + corners[window, 1] + col
        _, once = np.unique(cells, return_index=True)  # windows may overlap
        if len(once) < FEWEST_CELLS:
            raise InputError(f"It needs {FEWEST_CELLS} cells with every layer, not {len(once)}.")
        kept = np.sort(rng.permutation(once)[:MOST_CELLS])
        # A cell without any layer is outside the study area, which is no gap.
        stencils = missing & ~missing.all(axis=1, keepdims=True)
        return cls(layers, values, stencils, (window[kept], row[kept], col[kept]), cells[kept])

    def at_points(self, values: np.ndarray) -> np.ndarray:
        window, row, col = self.points
        return np.ascontiguousarray(values[window, :, row, col].T, float)

    def moved_gaps(self, rng: np.random.Generator) -> np.ndarray:
        """Each move, which wraps, lays a gappy cell on a complete one: none misses an island."""
        moved = np.empty_like(self.values, bool)
        stencils = rng.permutation(len(self.stencils))
        for window, stencil in enumerate(self.stencils[stencils]):
            ends = ~np.isnan(self.values[window]).any(axis=0), stencil.any(axis=0)
            target, gap = (rng.choice(np.argwhere(each)) for each in ends)
            moved[window] = np.roll(stencil, target - gap, axis=(1, 2))
        return moved

    def cut(self, gaps: np.ndarray, radius: int) -> Cut:
        """The hidden values are gone before anything is estimated, and before reach is tested."""
        names, classes = self.layers.names, self.layers.categorical
        values = np.where(gaps, np.nan, self.values)
        measured, filled = self.at_points(values), values.copy()
        for window in np.unique(self.points[0]):
            for layer in np.flatnonzero(gaps[window].any(axis=(1, 2))):
                fill_image(filled[window, layer], radius, names[layer] in classes)

        image, (window, row, col) = mosaic(values, np.nan), self.points
        places = window * (values.shape[2] + FARTHEST) + row + FARTHEST, col + FARTHEST
        neighbours = measure_reach(
            lambda part: image[:, *part.toslices()], names, classes, places, measured
        )
        scene = Scene(dict(zip(names, image, strict=True)), (0, 0), neighbours)
        estimated = scene.filled(np.ravel_multi_index(places, image.shape[1:]), names, measured)
        return Cut(measured, self.at_points(filled), estimated)


def _windows(
    layers: Layers, cells: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The first row and column of each, and their values."""
    size = shape = np.array(layers.grid.shape)
    corners = np.zeros((1, 2), int)
    if shape.prod() > WINDOWS * SIDE**2:
        size = np.minimum(shape, SIDE)
        centres = np.transpose(np.divmod(np.sort(rng.choice(cells, WINDOWS)), shape[1]))
        corners = (centres - size // 2).clip(0, shape - size)
    windows = (Window(left, top, *size[::-1].tolist()) for top, left in corners.tolist())
    return corners, np.array([layers.read(window) for window in windows])
