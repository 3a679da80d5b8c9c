"""The test that sets each layer's reach: hide measured cells, and try to get them back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from sdm_maxent.layers.estimates import DEPTHS, Scene, blended
from sdm_maxent.layers.neighbours import Ring
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.time_guides import Run, Steps, run_around
from sdm_maxent.layers.timeline import Period
from sdm_maxent.limits import SPAN
from sdm_maxent.models.metadata import FARTHEST, InTime, Neighbours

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


PANEL = 128  # the side of each window on which the test is played
HOLES = 63, 7, 63, 31, 63, 15  # the side of the square holes in each window
FEWEST_CELLS, MOST_CELLS = 20, 400  # at each depth
MARGIN = 0.9  # an estimate may have this share of the error of leaving the value missing
NEAR_EXACT = 0.15  # an error, in standard deviations, that no gap method could do much better than
TRUSTS = 0.0, 0.25, 0.5, 0.75, 1.0
CARRIES = 0.0, -0.5, -0.25, 0.25, 0.5, 1.0
WORTHWHILE = 1.02  # guides, and carrying a trend, must each do this much better to be used


class Panel(NamedTuple):
    point: int  # of the sample, which the window lies around
    window: Window
    holes: np.ndarray


def measure_reach(
    read: Callable[[Window], np.ndarray],
    names: Sequence[str],
    categorical: Sequence[str],
    places: tuple[np.ndarray, np.ndarray],
    sample: np.ndarray,
) -> Neighbours:
    """Test every layer, given a `sample` of the study area's cells and their rows and columns."""
    windows = _windows(*places, np.isnan(sample))
    return _measure([read(each.window) for each in windows], windows, names, categorical, sample)


def _measure(
    images: Sequence[np.ndarray],
    windows: Sequence[Panel],
    names: Sequence[str],
    categorical: Sequence[str],
    sample: np.ndarray,
) -> Neighbours:
    panels = mosaic(np.array(images), np.nan)
    hidden = mosaic(np.array([each.holes for each in windows]), False)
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
        ring = ring.take(_some_at_each_depth(ring.depth, len(DEPTHS) - 1))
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


POWERS = 2.0, 0.0, 1.0, 4.0
LAGS = 1, 2, 4, 8  # the reaches in time that there can be
HIDDEN = 0.5, 0.25, 0.8, 0.4  # the shares of a step that the trials in each window try to hide


class Tried(NamedTuple):
    """What trials gave. The last axis of each is that of the hidden cells."""

    values: np.ndarray  # of every layer
    depth: np.ndarray
    guided: np.ndarray  # by the step alone, and then by the other steps with each of TRUSTS[1:]
    own: np.ndarray  # (lag, power): from the cell's own steps; all, and then LAGS away or more


def measure_series(
    layers: Layers, places: tuple[np.ndarray, np.ndarray], steps: np.ndarray, sample: np.ndarray
) -> Neighbours:
    """As `measure_reach`, and then how much the other steps of each series add to that.

    `steps` has the code of the step in which each cell of the sample was read.
    """
    names, panels = layers.names, _windows(*places, np.isnan(sample), 0)
    read = cache(lambda window, period: layers.at(period).read(window))
    images = [read(p.window, layers.timeline.period_of(int(steps[p.point]))) for p in panels]
    alone = _measure(images, panels, names, layers.categorical, sample)
    guesses, in_gaps = Guesses(sample, np.isin(names, layers.categorical)), layers_in_gaps(sample)
    in_time, reach, errors = {}, dict(alone.reach), dict(alone.tested_error)
    for name in layers.series:
        trials = [] if name in layers.timeline.windows else _trials(layers, name, panels, read)
        if not (rows := [_try(alone, name, *trial) for trial in trials]):
            continue
        tried = Tried(*(np.concatenate(each, axis=-1) for each in zip(*rows, strict=True)))
        chosen, reach[name], error = _choose(tried, guesses, names.index(name), in_gaps)
        if chosen.trust or any(chosen.blend) or chosen.steps:
            in_time[name] = chosen
            errors |= {} if error is None else {name: error}
    return replace(alone, reach=reach, in_time=in_time, tested_error=errors)


def _trials(
    layers: Layers, name: str, panels: Sequence[Panel], read: Callable[[Window, Period], np.ndarray]
) -> Iterator[tuple[dict[str, np.ndarray], Steps, np.ndarray]]:
    """Every layer at one step, the series' other steps, and the cells to hide.

    Each panel has a run of its own. Its clearer steps are laid under the clouds of the others.
    """
    periods, blank = layers.timeline.series[name], partial(np.pad, constant_values=np.nan)

    def step_in(window: Window, index: int) -> np.ndarray:
        return blank(layers.read_step(name, index, window), FARTHEST)

    for number, (_, window, holes) in enumerate(panels):
        run, middle = Run(periods, window), (2 * number + 1) * len(periods) // (2 * len(panels))
        run.move_to(middle, partial(step_in, window))
        clear = ~np.isnan(run.values)
        counts = clear.sum(axis=0)
        served = [
            i for i in run.held if run_around(i, len(periods)) == run.held and counts[i % SPAN]
        ]
        served.sort(key=lambda index: -counts[index % SPAN])
        turns = np.roll(served[: max(len(HIDDEN), len(served) * 2 // 3)], -number * len(HIDDEN))
        for index, share in zip(turns.tolist(), HIDDEN, strict=False):
            shares = (clear[:, [index % SPAN]] & ~clear).sum(axis=0) / counts[index % SPAN]
            misses = np.where(counts > 0, np.abs(shares - share), 1)
            hidden = ~clear[:, misses.argmin()].reshape(run.shape)
            if misses.min() > 0.75 * share:  # no step has such clouds
                hidden = np.pad(holes, FARTHEST)
            images = (blank(image, FARTHEST) for image in read(window, periods[index]))
            named = dict(zip(layers.names, images, strict=True)) | {name: run.image(index)}
            yield named, run.seen_from(run.days[index]), hidden


def _try(
    alone: Neighbours, name: str, images: Mapping[str, np.ndarray], steps: Steps, hidden: np.ndarray
) -> Tried:
    known = ~np.isnan(images[name])
    ring = Ring.around(np.flatnonzero(known & hidden), known & ~hidden, alone.radius)
    ring = ring.take(_some_at_each_depth(ring.depth, len(DEPTHS) + 1))
    by_itself = Scene(images, (0, 0), alone).hiding(name, hidden)
    trusting = replace(alone, in_time={name: InTime(0, 1.0, [], 0.0, 0)})

    def scene(nearest: float = 0) -> Scene:
        others = replace(steps, lags=np.where(steps.lags > nearest - 0.5, steps.lags, np.inf))
        return Scene(by_itself.images, (0, 0), trusting, {name: others})

    guided = np.full((len(TRUSTS), len(ring.cells)), np.nan)
    if len(near := np.flatnonzero(ring.depth <= DEPTHS[-1])):
        part = ring.take(near)
        guided[:, near] = by_itself.estimate(name, part, by_itself.parts(part, [name])[name])
        if name in alone.limits:
            parts = (by_steps := scene()).parts(part, [name])[name]
            guided[1:, near] = [by_steps.joined(name, part, parts, t, 0) for t in TRUSTS[1:]]
    own = [
        [scene(lag).from_steps(name, ring.cells, power, lag or np.inf) for power in POWERS]
        for lag in (0, *LAGS)
    ]
    values = np.array([image.take(ring.cells) for image in images.values()], float)
    return Tried(values, ring.depth, guided, np.array(own))


def _choose(
    tried: Tried, guesses: Guesses, layer: int, in_gaps: np.ndarray
) -> tuple[InTime, int, float | None]:
    """The way with the least error; the reach of the step alone; and the tested error."""
    errors_of = partial(guesses.errors_of, true=tried.values[layer], layer=layer)
    missing = guesses.errors(tried.values, layer, in_gaps[layer])
    blind = guesses.errors(tried.values, layer, np.zeros(len(in_gaps), bool))

    def best(ways: np.ndarray, weights: Any = 1) -> int:
        """The first, unless another is worthwhile."""
        typical = np.nansum(np.sqrt(errors_of(ways)) * weights, axis=1)
        typical[1:] *= WORTHWHILE
        return int(typical.argmin())

    level = DEPTHS.searchsorted(tried.depth)
    near = level < len(DEPTHS)
    way, power = best(tried.guided, near / np.sqrt(tried.depth)), best(tried.own[0])
    shares = np.array([0.0, 1.0] if guesses.is_class[layer] else TRUSTS)
    blends = blended(tried.guided[way], tried.own[0, power], shares[:, None])
    picks = np.array([best(blends, level == each) for each in range(len(DEPTHS))])
    found = blends[np.append(picks, 0)[level], np.arange(len(level))]
    tries = errors_of(np.array([found, tried.guided[0]]))[:, near]
    reach, error = _judge(tries, missing[near], blind[near], level[near])
    reach_alone, _ = _judge(tries[[1, 1]], missing[near], blind[near], level[near])

    def stands_alone(own: np.ndarray) -> bool:
        has = own == own
        is_better = errors_of(own)[has].sum() < MARGIN**2 * missing[has].sum()
        return bool(has.sum() >= FEWEST_CELLS and is_better)

    lags = int(np.logical_and.accumulate([*map(stands_alone, tried.own[1:, power])]).sum())
    blend = np.where(reach >= DEPTHS, shares[picks], 0).tolist()
    trust = TRUSTS[way] if reach else 0.0
    chosen = InTime(reach, trust, blend, POWERS[power], (0, *LAGS)[lags])
    return chosen, min(reach_alone, int(DEPTHS[-2])), error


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


def _windows(
    rows: np.ndarray, cols: np.ndarray, gaps: np.ndarray, usual: float = 0.5
) -> list[Panel]:
    """Around some of the cells. These have the layers whose share of gaps is more than `usual`."""
    height, width = (min(PANEL, int(np.ptp(each)) + 1) for each in (rows, cols))
    lacking = gaps[gaps.mean(axis=1) > usual].sum(axis=0)
    fullest = np.flatnonzero(lacking <= np.quantile(lacking, 0.1))
    chosen = fullest[(np.arange(len(HOLES)) * 2 + 1) * len(fullest) // (2 * len(HOLES))]
    panels = []
    for point, row, col, hole in zip(chosen, rows[chosen], cols[chosen], HOLES, strict=True):
        top = int(np.clip(row - height // 2, rows.min(), rows.max() + 1 - height))
        left = int(np.clip(col - width // 2, cols.min(), cols.max() + 1 - width))
        holes = _holes((height, width), (row - top, col - left), hole)
        panels.append(Panel(point, Window(left, top, width, height), holes))
    return panels


def _holes(shape: Any, centre: Any, hole: int) -> np.ndarray:
    """Squares of this side or less, one of them around the centre."""
    side = min(hole, max(shape) // 2)
    down, across = (
        (np.arange(size) - middle + side // 2) % (side * 3 // 2 + 2) < side
        for size, middle in zip(shape, centre, strict=True)
    )
    return down[:, None] & across


def mosaic(panels: np.ndarray, blank: float) -> np.ndarray:
    """Panels one below the other, with FARTHEST blank cells around each."""
    count, *layers, height, width = panels.shape
    shape = *layers, count * (height + FARTHEST) + FARTHEST, width + 2 * FARTHEST
    image = np.full(shape, blank, panels.dtype)
    for number, panel in enumerate(panels):
        top = FARTHEST + number * (height + FARTHEST)
        image[..., top : top + height, FARTHEST:-FARTHEST] = panel
    return image


def _some_at_each_depth(depth: np.ndarray, depths: int) -> np.ndarray:
    group, rng = DEPTHS.searchsorted(depth), np.random.default_rng(0)
    each = (np.flatnonzero(group == number) for number in range(depths))
    return np.concatenate([rng.permutation(cells)[:MOST_CELLS] for cells in each])
