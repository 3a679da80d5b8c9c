"""A window's gaps, filled from the cells in and around it. Only the layers needed are read."""

from dataclasses import dataclass
from math import floor

import numpy as np
from rasterio.windows import Window

from sdm_maxent.models.neighbours import FARTHEST, Fill, Neighbours
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.neighbours.estimates import Scene
from sdm_maxent.rasters.neighbours.inverse_distance import fill_cells
from sdm_maxent.rasters.neighbours.margins import Margins


@dataclass(frozen=True)
class Surroundings:
    layers: Layers
    window: Window
    margins: Margins | None = None

    def filled(
        self, fill: Fill, names: tuple[str, ...], positions: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Some layers' `values` at flat positions in the window, with their gaps filled."""
        reach = fill.reach if isinstance(fill, Neighbours) else dict.fromkeys(names, fill)
        rows = zip(names, values, strict=True)
        gappy = {name for name, row in rows if reach[name] and np.isnan(row).any()}
        if not gappy:
            return values
        if isinstance(fill, Neighbours):
            guides = {guide for name in gappy for guide in fill.guides.get(name, ())}
            scene = Scene(self._images(gappy | guides & {*names}, FARTHEST), self._corner, fill)
            return scene.filled(self._with_halo(positions, FARTHEST), names, values)
        values, cells = values.copy(), self._with_halo(positions, fill + 1)
        for name, image in self._images(gappy, fill + 1).items():
            row = values[names.index(name)]
            gaps = np.flatnonzero(np.isnan(row))
            row[gaps] = fill_cells(image, cells[gaps], fill, name in self.layers.categorical)
        return values

    def _images(self, names: set[str], halo: int) -> dict[str, np.ndarray]:
        """Each of these layers, with `halo` cells around the window."""
        every = self.layers.names
        rows = sorted(map(every.index, names))
        if self.margins and halo <= FARTHEST:
            near = slice(FARTHEST - halo, halo - FARTHEST or None)
            images = self.margins.around(self.window, rows)[:, near, near]
        else:
            images = self.layers.read_and_count(self.window, halo, rows)[0]
            images = images if len(images) == len(rows) else images[rows]
        return {every[row]: image for row, image in zip(rows, images, strict=True)}

    def _with_halo(self, positions: np.ndarray, halo: int) -> np.ndarray:
        width = int(self.window.width)
        return positions + (positions // width * 2 + width + 2 * halo + 1) * halo

    @property
    def _corner(self) -> tuple[int, int]:
        """The row and column at which a scene starts, from the origin of the coordinates."""
        t, window = self.layers.grid.transform, self.window
        # Grids start at whole or half multiples of the cell size; the quarter keeps clear of both.
        top, left = floor(t.f / t.e + 0.25), floor(t.c / t.a + 0.25)
        return top + int(window.row_off) - FARTHEST, left + int(window.col_off) - FARTHEST
