"""The test that sets each layer's reach: hide measured cells, and try to get them back."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from rasterio.windows import Window

from sdm_maxent.layers.estimates import Ring, Scene
from sdm_maxent.models.metadata import FARTHEST, Neighbours

MOST_REGRESSED, MOST_CLASSES = 2500, 16
RIDGE = 1e-3


class Guesses:
    """Linear regressions over a sample of the study area. Classes enter as indicators."""

    def __init__(self, sample: np.ndarray, is_class: np.ndarray) -> None:
        self.sample, self.is_class = sample[:, :: -(-sample.shape[1] // MOST_REGRESSED)], is_class
        self.classes = {at: _commonest(row) for at, row in enumerate(sample) if is_class[at]}
        counts = [len(self.classes.get(layer, [0])) for layer in range(len(sample))]
        self.layer_of = np.repeat(np.arange(len(sample)), counts)
        columns = np.ma.masked_invalid(self._columns(self.sample))
        self.mean = columns.mean(axis=1, keepdims=True).filled(0)
        self.spread = np.ma.masked_equal(columns.std(axis=1, keepdims=True), 0).filled(1)
        self.design = self._design(self.sample)

    def errors(self, values: np.ndarray, layer: int, others: np.ndarray) -> np.ndarray:
        """The squared error, in each cell of `values`, of a guess from these other layers."""
        own, used = self.layer_of == layer, others[self.layer_of]
        design = self.design.compress(~np.isnan(self.sample[layer]), axis=1)
        x, y = design[used], design[own]
        gram = x @ x.T + (RIDGE * x.shape[1] + 1) * np.eye(len(x))
        guess = np.linalg.solve(gram, x @ y.T).T @ self._design(values)[used]
        guess = guess * self.spread[own] + self.mean[own]
        if self.is_class[layer]:
            guess = self.classes[layer][guess.argmax(axis=0)] if own.any() else np.nan
        return self.errors_of(guess, values[layer], layer).ravel()

    def errors_of(self, found: np.ndarray, true: np.ndarray, layer: int) -> np.ndarray:
        """Squared errors; for classes, 1 where it is the wrong one."""
        return (found != true).astype(float) if self.is_class[layer] else (found - true) ** 2

    def _design(self, values: np.ndarray) -> np.ndarray:
        standard = (self._columns(values) - self.mean) / self.spread
        return np.where(np.isnan(standard), 0, standard)

    def _columns(self, values: np.ndarray) -> np.ndarray:
        return np.vstack(
            [
                np.where(np.isnan(row), np.nan, row == self.classes[layer][:, None])
                if self.is_class[layer]
                else row
                for layer, row in enumerate(values)
            ]
        )


def _commonest(row: np.ndarray) -> np.ndarray:
    classes, counts = np.unique(row[~np.isnan(row)], return_counts=True)
    return classes[(-counts).argsort(kind="stable")[:MOST_CLASSES]]


MOST_GUIDES = 8  # so that those which a cell has fit in a byte
EVERY = 6  # of the rows and columns, one in so many is looked at


def layers_in_gaps(sample: np.ndarray) -> np.ndarray:
    """[i, j]: whether layer j is known in at least half of layer i's gaps, or i has none."""
    gaps = np.isnan(sample).astype(np.float32)
    both = gaps @ gaps.T
    return (2 * both <= both.diagonal()[:, None]) & ~np.eye(len(gaps), dtype=bool)


def choose_guides(
    names: Sequence[str],
    images: np.ndarray,
    sample: np.ndarray,
    is_class: np.ndarray,
    in_gaps: np.ndarray,
) -> Neighbours:
    """All that estimating needs, before any test of it."""
    low, high = (
        np.nan_to_num(end(end.reduce(images, axis=(1, 2)), end.reduce(sample, axis=1), dtype=float))
        for end in (np.fmin, np.fmax)
    )
    span = np.where(high > low, high - low, 1)
    both_ways = np.diff(images[:, ::EVERY], axis=2), np.diff(images[:, :, ::EVERY], axis=1)
    steps = np.hstack([each.reshape(len(names), -1) for each in both_ways]) / span[:, None]
    known = ~np.isnan(steps)
    steps[~known] = 0
    products = steps @ steps.T
    likeness = np.abs(products) / np.sqrt(products.diagonal() + 1e-30)
    chosen = Neighbours({}, {}, {}, {}, {}, {}, {}, {})
    for layer, name in enumerate(names):
        own = known[layer]
        if is_class[layer]:
            sizes = np.abs(steps)
            usual, at_borders = _mean(sizes, known & own), _mean(sizes, known & (steps[layer] != 0))
            likeness[layer] = np.maximum(at_borders / (usual + 1e-30) - 1, 0) ** 2
        merit = likeness[layer] * (in_gaps[layer] & ~is_class)
        best = (-merit).argsort(kind="stable")[: min(MOST_GUIDES, np.count_nonzero(merit))]
        chosen.guides[name] = [names[guide] for guide in best]
        if is_class[layer]:
            shares = merit[best] / merit[best].sum()
            chosen.contrasts[name] = (shares / (usual * span)[best]).tolist()
        else:
            chosen.carry[name] = 0.0  # so that the cells behind the neighbours are looked at
            rows = steps[[*best, layer]].compress(own, axis=1)
            chosen.moments[name] = (rows @ rows.T / max(own.sum(), 1)).tolist()
            chosen.limits[name] = [float(low[layer]), float(high[layer])]
    return chosen


def _mean(rows: np.ndarray, where: np.ndarray) -> np.ndarray:
    return (rows * where).sum(axis=1) / np.maximum(where.sum(axis=1), 1)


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
