"""The layers' gaps: counted for `inspect`, and moved onto measured cells for `compare`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import rasterio
from rasterio.windows import Window

from sdm_maxent.core.scoring import find_patterns
from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.method_comparison import FEWEST_CELLS, MOST_CELLS, Cut
from sdm_maxent.layers.block_cache import GLANCE_BYTES
from sdm_maxent.layers.estimates import Scene, fill_image
from sdm_maxent.layers.grid import Grid
from sdm_maxent.layers.reach import measure_reach, mosaic
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile, over_tiles
from sdm_maxent.models.metadata import FARTHEST
from sdm_maxent.sampling.background import Census

MAX_PATTERNS = 10_000  # speckled layers can give each cell its own
SKETCH_COLUMNS, SKETCH_ROWS = 72, 24


@dataclass(frozen=True)
class GapSurvey:
    patterns: np.ndarray  # (pattern, layer), True where it is missing; the commonest first
    cells: np.ndarray  # of each pattern
    has_every_pattern: bool
    alone: np.ndarray  # for each layer, the cells that lack it and no other
    sketch: np.ndarray  # the share of cells with gaps in each block; NaN outside the study area


def survey_gaps(layers: Layers, census: Census) -> GapSurvey:
    """The patterns of the census's sample, and so the common ones, are sure to be counted.

    Of series, the counts are those of an average step, and are estimated from that sample.
    """
    grid, shape, sampled = layers.grid, _sketch_shape(layers.grid), census.in_time.background_values
    size = shape[0] * shape[1]

    def count(values: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, ...]:
        patterns, pattern = find_patterns(np.isnan(values))
        blocks = rows * shape[0] // grid.height * shape[1] + cols * shape[1] // grid.width
        gappy = blocks[patterns.sum(axis=1)[pattern] > 0]
        in_blocks = np.array([np.bincount(each, minlength=size) for each in (blocks, gappy)])
        return patterns, np.bincount(pattern), in_blocks

    def in_tile(tile: Tile) -> tuple[np.ndarray, ...]:
        rows, cols = np.divmod(tile.positions, tile.shape[1])
        return count(tile.values, rows + int(tile.window.row_off), cols + int(tile.window.col_off))

    counted: Iterable[tuple[np.ndarray, ...]]
    if layers.series:
        counted = [count(sampled, *np.divmod(census.background, grid.width))]
    else:
        counted = (each for _, each in over_tiles(layers, in_tile, "Counting gaps"))
    tally = Counter({lacks.tobytes(): 0 for lacks in find_patterns(np.isnan(sampled))[0]})
    alone, blocks = np.zeros(len(layers.names), np.int64), np.zeros((2, size), np.int64)
    for patterns, cells, in_blocks in counted:
        single = patterns.sum(axis=1) == 1
        alone += cells[single] @ patterns[single]
        blocks += in_blocks
        for lacks, number in zip(map(np.ndarray.tobytes, patterns), cells.tolist(), strict=True):
            if lacks in tally or len(tally) < MAX_PATTERNS:
                tally[lacks] += number
    keys, counts = zip(*tally.most_common(), strict=True)
    scale = census.cells / blocks[0].sum()
    return GapSurvey(
        np.array([np.frombuffer(key, bool) for key in keys]),
        np.rint(np.array(counts) * scale).astype(int),
        bool(sum(counts) == blocks[0].sum()),
        np.rint(alone * scale).astype(int),
        (blocks[1] / np.where(blocks[0], blocks[0], np.nan)).reshape(shape),
    )


def _sketch_shape(grid: Grid) -> tuple[int, int]:
    """Blocks twice as tall as they are wide, like a terminal's characters."""
    step = max(1, grid.width / SKETCH_COLUMNS, grid.height / SKETCH_ROWS / 2)
    return max(1, round(grid.height / step / 2)), max(1, round(grid.width / step))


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
            places, holed = _windows(layers, gappy, rng)
            size = holed.shape[3], holed.shape[2]
            inside = [layers.extent(Window(left, top, *size)) for top, left in places.tolist()]
        window, row, col = np.nonzero(~np.isnan(values).any(axis=1))
        cells = (corners[window, 0] + row) * layers.grid.width + corners[window, 1] + col
        _, once = np.unique(cells, return_index=True)  # windows may overlap
        if len(once) < FEWEST_CELLS:
            raise InputError(f"It needs {FEWEST_CELLS} cells with every layer, not {len(once)}.")
        kept = np.sort(rng.permutation(once)[:MOST_CELLS])
        stencils = np.isnan(holed) & np.array(inside)[:, None]  # the outside is no gap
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
