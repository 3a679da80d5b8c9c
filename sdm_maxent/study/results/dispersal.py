"""Which cells lie within a distance of present habitat, over the ground and a block at a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from rasterio.windows import Window
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

from sdm_maxent.maps.change import cells_in
from sdm_maxent.maps.geotiff import BLOCK
from sdm_maxent.maps.views import read_map
from sdm_maxent.rasters.grid import LONLAT, Grid, tile
from sdm_maxent.sampling.distances import chord, positions


@dataclass(frozen=True)
class Ball:
    centre: np.ndarray
    radius: float

    @classmethod
    def around(cls, points: np.ndarray) -> Self:
        centre = points.mean(axis=0)
        return cls(centre, float(np.linalg.norm(points - centre, axis=1).max()))

    def gap_to(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.centre, axis=-1) - self.radius


class Reach:
    """Distances run straight from centre to centre of cells, across seas and any other barrier."""

    def __init__(self, present: Path, grid: Grid, threshold: float, km: float) -> None:
        self.present, self.grid, self.threshold = present, grid, threshold
        self.limit = chord(1000 * km, LONLAT) + 1e-3  # a cell at just that distance is reached
        shores = ((window, self._shore(window)) for window in tile(*grid.shape, BLOCK, BLOCK))
        self.blocks = [(window, Ball.around(shore)) for window, shore in shores if len(shore)]

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        points, reached = self._points(cells), np.zeros(len(cells), bool)
        own = Ball.around(points)
        for window, ball in self.blocks:
            if ball.gap_to(own.centre) > own.radius + self.limit:
                continue
            if len(near := np.flatnonzero(~reached & (ball.gap_to(points) <= self.limit))):
                tree = KDTree(self._shore(window))
                distances, _ = tree.query(points[near], distance_upper_bound=self.limit)
                reached[near] = np.isfinite(distances)
        return reached

    def _shore(self, window: Window) -> np.ndarray:
        """The places of the habitat's outer cells, among which is the nearest to any other cell."""
        habitat = (read_map(self.present, window) >= self.threshold).reshape(window.height, -1)
        outer = habitat & ~binary_erosion(habitat, np.ones((3, 3)))
        return self._points(cells_in(self.grid, window)[outer.ravel()])

    def _points(self, cells: np.ndarray) -> np.ndarray:
        return np.nan_to_num(positions(*self.grid.lonlat(cells), LONLAT))
