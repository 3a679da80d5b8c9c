"""The test that sets each layer's reach: hide measured cells, and try to get them back."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from rasterio.windows import Window

from sdm_maxent.models.neighbours import FARTHEST, Neighbours
from sdm_maxent.rasters.neighbours.estimates import Scene
from sdm_maxent.rasters.neighbours.guesses import Guesses
from sdm_maxent.rasters.neighbours.guides import choose_guides, layers_in_gaps
from sdm_maxent.rasters.neighbours.search import Ring

DEPTHS = np.array([1, 2, 4, 6, 8, 12, 16, 24, 32])  # the reaches that there can be
PANEL = 128  # the side of each window on which the test is played
HOLES = 63, 7, 63, 31, 63, 15  # the side of the square holes in each window
FEWEST_CELLS, MOST_CELLS = 20, 400  # at each depth
MARGIN = 0.9  # an estimate may have this share of the error of leaving the value missing
NEAR_EXACT = 0.15  # an error, in standard deviations, that no gap method could do much better than
TRUSTS = 0.0, 0.25, 0.5, 0.75, 1.0
CARRIES = 0.0, -0.5, -0.25, 0.25, 0.5, 1.0
WORTHWHILE = 1.02  # guides, and carrying a trend, must each do this much better to be used


def measure_reach(
    read: Callable[[Window], np.ndarray],
    names: Sequence[str],
    categorical: Sequence[str],
    places: tuple[np.ndarray, np.ndarray],
    sample: np.ndarray,
) -> Neighbours:
    """Test every layer, given a `sample` of the study area's cells and their rows and columns."""
    panels, hidden = _panels(read, *places, np.isnan(sample))
    is_class, in_gaps = np.isin(names, categorical), layers_in_gaps(sample)
    inner = panels[:, FARTHEST:-FARTHEST, FARTHEST:-FARTHEST]
    untested = choose_guides(names, inner, sample, is_class, in_gaps)
    scene = Scene(dict(zip(names, panels, strict=True)), (0, 0), untested)
    guesses = Guesses(sample, is_class)
    reach, errors = dict.fromkeys(names, 0), {}
    trust: dict[str, float] = {}
    carry: dict[str, float] = {}
    for known, group in scene.alike(names):
        ring = Ring.around(np.flatnonzero(known & hidden), known & ~hidden, untested.radius)
        ring = ring.take(_some_at_each_depth(ring.depth))
        values = panels.reshape(len(names), -1)[:, ring.cells].astype(float)
        for name in group if len(ring.cells) else ():
            layer, cut = names.index(name), scene.hiding(name, hidden)
            parts = cut.parts(ring, [name])[name]
            ways = [(0.0, 0.0), (1.0, 0.0)] if is_class[layer] else [*product(TRUSTS, CARRIES)]
            found = np.array([cut.joined(name, ring, parts, *way) for way in ways])
            tries = guesses.errors_of(found, values[layer], layer)
            # Errors grow with depth, and most real gaps are shallow.
            typical = (np.sqrt(tries) / ring.depth).mean(axis=1)
            best = (typical * WORTHWHILE ** np.count_nonzero(ways, axis=1)).argmin()
            reach[name], error = _judge(
                tries[[best, 0]],
                guesses.errors(values, layer, in_gaps[layer]),
                guesses.errors(values, layer, np.zeros(len(names), bool)),
                DEPTHS.searchsorted(ring.depth),
            )
            if error is not None:
                errors[name] = error
            for chosen, share in zip((trust, carry), ways[best], strict=True):
                if share and reach[name]:
                    chosen[name] = share

    def guided(by_layer: dict[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in by_layer.items() if name in trust}

    guides, moments = guided(untested.guides), guided(untested.moments)
    contrasts = guided(untested.contrasts)
    return Neighbours(reach, errors, untested.limits, guides, trust, carry, moments, contrasts)


def _judge(
    tries: np.ndarray, guess: np.ndarray, blind: np.ndarray, depth: np.ndarray
) -> tuple[int, float | None]:
    """The reach and the tested error, from squared errors in each hidden cell.

    `tries` are the estimate's and that of neighbours alone. `guess` is that of leaving the value
    missing, and `blind` that of knowing no layer at all.
    """
    error, unguided, missing, spread = (
        np.bincount(depth, each, len(DEPTHS)) for each in (*tries, guess, blind)
    )
    # Other layers may give this one exactly. Its neighbours must then still know something.
    wins = (error < MARGIN**2 * missing) | ((error < NEAR_EXACT**2 * spread) & (unguided < spread))
    wins &= np.bincount(depth, minlength=len(DEPTHS)) >= FEWEST_CELLS
    won = int(np.logical_and.accumulate(wins).sum())
    error, missing = error[: won or 1].sum(), missing[: won or 1].sum()
    share = round(float(np.sqrt(error / missing)), 3) if missing else None
    return int(DEPTHS[won - 1]) if won else 0, share


def _panels(
    read: Callable[[Window], np.ndarray], rows: np.ndarray, cols: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Windows around some of the cells, out of each other's sight in one image; and the holes."""
    height, width = (min(PANEL, int(np.ptp(each)) + 1) for each in (rows, cols))
    lacking = gaps[gaps.mean(axis=1) > 0.5].sum(axis=0)  # every window might miss these layers
    fullest = np.flatnonzero(lacking <= np.quantile(lacking, 0.1))
    chosen = fullest[(np.arange(len(HOLES)) * 2 + 1) * len(fullest) // (2 * len(HOLES))]
    panels, holes = [], []
    for row, col, hole in zip(rows[chosen], cols[chosen], HOLES, strict=True):
        top = int(np.clip(row - height // 2, rows.min(), rows.max() + 1 - height))
        left = int(np.clip(col - width // 2, cols.min(), cols.max() + 1 - width))
        panels.append(read(Window(left, top, width, height)))
        side = min(hole, max(height, width) // 2)
        down, across = (
            (np.arange(size) - centre + side // 2) % (side * 3 // 2 + 2) < side
            for size, centre in ((height, row - top), (width, col - left))
        )
        holes.append(down[:, None] & across)
    return mosaic(np.array(panels), np.nan), mosaic(np.array(holes), False)


def mosaic(panels: np.ndarray, blank: float) -> np.ndarray:
    """Panels one below the other, with FARTHEST blank cells around each."""
    count, *layers, height, width = panels.shape
    shape = *layers, count * (height + FARTHEST) + FARTHEST, width + 2 * FARTHEST
    image = np.full(shape, blank, panels.dtype)
    for number, panel in enumerate(panels):
        top = FARTHEST + number * (height + FARTHEST)
        image[..., top : top + height, FARTHEST:-FARTHEST] = panel
    return image


def _some_at_each_depth(depth: np.ndarray) -> np.ndarray:
    group, rng = DEPTHS.searchsorted(depth), np.random.default_rng(0)
    each = (np.flatnonzero(group == number) for number in range(len(DEPTHS)))
    return np.concatenate([rng.permutation(cells)[:MOST_CELLS] for cells in each])
