"""Exact counts of the gaps, and a coarse picture of them, from one pass over the layers."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sdm_maxent.core.patterns import find_patterns
from sdm_maxent.rasters.grid import Grid
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.rasters.tiles import Tile, over_tiles

MAX_PATTERNS = 10_000  # speckled layers can give each cell its own
SKETCH_COLUMNS, SKETCH_ROWS = 72, 24


@dataclass(frozen=True)
class GapSurvey:
    patterns: np.ndarray  # (pattern, layer), True where it is missing; the commonest first
    cells: np.ndarray  # of each pattern
    has_every_pattern: bool
    alone: np.ndarray  # for each layer, the cells that lack it and no other
    sketch: np.ndarray  # the share of cells with gaps in each block; NaN outside the study area


def survey_gaps(layers: Layers, sampled: np.ndarray) -> GapSurvey:
    """The patterns of the `sampled` values, and so the common ones, are sure to be counted."""
    grid, shape = layers.grid, _sketch_shape(layers.grid)
    size = shape[0] * shape[1]

    def count(tile: Tile) -> tuple[np.ndarray, ...]:
        patterns, pattern = find_patterns(np.isnan(tile.values))
        rows, cols = np.divmod(tile.positions, tile.shape[1])
        rows = (rows + int(tile.window.row_off)) * shape[0] // grid.height
        blocks = rows * shape[1] + (cols + int(tile.window.col_off)) * shape[1] // grid.width
        gappy = blocks[tile.coverage < len(layers.names)]
        in_blocks = np.array([np.bincount(each, minlength=size) for each in (blocks, gappy)])
        return patterns, np.bincount(pattern), in_blocks

    tally = Counter({lacks.tobytes(): 0 for lacks in find_patterns(np.isnan(sampled))[0]})
    alone, blocks = np.zeros(len(layers.names), np.int64), np.zeros((2, size), np.int64)
    for _, (patterns, cells, in_blocks) in over_tiles(layers, count, "Counting gaps"):
        single = patterns.sum(axis=1) == 1
        alone += cells[single] @ patterns[single]
        blocks += in_blocks
        for lacks, number in zip(map(np.ndarray.tobytes, patterns), cells.tolist(), strict=True):
            if lacks in tally or len(tally) < MAX_PATTERNS:
                tally[lacks] += number
    keys, counts = zip(*tally.most_common(), strict=True)
    return GapSurvey(
        np.array([np.frombuffer(key, bool) for key in keys]),
        np.array(counts),
        bool(sum(counts) == blocks[0].sum()),
        alone,
        (blocks[1] / np.where(blocks[0], blocks[0], np.nan)).reshape(shape),
    )


def _sketch_shape(grid: Grid) -> tuple[int, int]:
    """Blocks twice as tall as they are wide, like a terminal's characters."""
    step = max(1, grid.width / SKETCH_COLUMNS, grid.height / SKETCH_ROWS / 2)
    return max(1, round(grid.height / step / 2)), max(1, round(grid.width / step))
