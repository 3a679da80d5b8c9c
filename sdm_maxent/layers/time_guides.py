"""A series' other steps as guides to its gaps, held in runs so that each step is read once.

A run has a row for each cell and a column for each of SPAN steps, so the processor takes a cell's
steps in one go.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from rasterio.windows import Window

from sdm_maxent.compiled import kernel, summing_kernel, unsigned
from sdm_maxent.layers.grid import tile
from sdm_maxent.layers.neighbours import Blocks, Ring, distinct
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.timeline import Period
from sdm_maxent.limits import SPAN
from sdm_maxent.models.metadata import FARTHEST
from sdm_maxent.threads import thread_count

STEPS_AT_ONCE = SPAN // 2  # in a part of a pass
RUN_BYTES = 128 * 2**20  # for each thread
SUM_BYTES = 200  # in a cell, for a model's maps of twelve months while they are added up
_WINDOW_SHAPES = (512, 1024), (512, 512), (256, 512), (256, 256), (128, 128)
_INNER = slice(FARTHEST, -FARTHEST)
_kept = threading.local()

Step = TypeVar("Step")


@dataclass(frozen=True, eq=False)
class Steps:
    """A run of a series' steps, on the cells of a scene. The step itself is never looked at."""

    values: np.ndarray  # float32 (cell, SPAN)
    lags: np.ndarray  # from the step, in the usual time between two; infinite for itself and none

    def nearness(self, power: float) -> np.ndarray:
        return (np.isfinite(self.lags) * self.lags**-power).astype(np.float32)

    def mean(self, cells: np.ndarray, power: float, within: float = np.inf) -> np.ndarray:
        """Of each cell's own values, weighted by nearness in time; NaN if none is `within`."""
        found, near = np.empty((2, len(cells)), np.float32)
        _means(self.values, cells, self.nearness(power), found)
        if within < np.inf:
            _means(self.values, cells, (self.lags < within + 0.5).astype(np.float32), near)
            found[np.isnan(near)] = np.nan
        return found

    def nearest(self, cells: np.ndarray, within: float = np.inf) -> np.ndarray:
        """Each cell's value at the nearest step that has it."""
        found = np.full(len(cells), np.nan, np.float32)
        for step in np.argsort(self.lags, kind="stable")[::-1]:
            if self.lags[step] < within + 0.5:
                values = self.values[:, step].take(cells)
                np.copyto(found, values, where=values == values)
        return found


FEW_PAIRS, FEW_CELLS = 5, 10
APART = 2  # cells between the two ends of a difference
_ZERO, _ONE = np.float32(0), np.float32(1)


class Guidance:
    """The other steps as guides. Each counts by how well it matches the step around a block."""

    def __init__(
        self, steps: Steps, image: np.ndarray, cells: np.ndarray, blocks: Blocks, power: float
    ) -> None:
        self.steps, self.nearness = steps, steps.nearness(power)
        own, self.block = distinct(blocks.of(cells))
        near, around_own = blocks.around(own)
        far, around_near = blocks.around(near)
        arrays = image.astype(np.float32, copy=False).ravel(), steps.values, blocks.width
        sums = np.zeros((len(far), 3, SPAN), np.float32)
        _misfits(*arrays, blocks.starts(far), blocks.side, sums)
        count, misfit, squares = blocks.pooled(sums, around_near).swapaxes(0, 1)
        # A step with few cells in common is taken to be unrelated, and so to misfit by 2.
        share = count / (count + FEW_PAIRS)
        misfit = share * np.minimum(misfit / (squares + 1e-30), 1e3) + (1 - share) * 2 + 0.02
        likeness = (np.isfinite(steps.lags) / (misfit * misfit)).astype(np.float32)
        self.likeness = likeness[around_own[4]]  # the middle one of the nine

        # A step may show more or less of the pattern than the others. With few cells, as much.
        moments, room = (
            np.zeros((len(near), 4)),
            (np.empty((8, 1), np.uint32), np.empty((8, 1), np.float32)),
        )
        _moments(*arrays, blocks.starts(near), blocks.side, likeness, *room, moments)
        count, xx, xy, yy = blocks.pooled(moments, around_own).T
        prior = FEW_CELLS * np.maximum(xx - 2 * xy + yy, 0) / np.maximum(count, 1) + 1e-30
        self.slopes = ((xy + prior) / (xx + prior)).astype(np.float32)

    def at(self, some: slice, ring: Ring, weights: np.ndarray) -> np.ndarray:
        """For some of the cells: the correction of the plane, and the mean of their own steps."""
        where = ring.cells, ring.places, weights, self.block[some]
        found = np.empty((2, len(ring.cells)), np.float32)
        _from_steps(self.steps.values, *where, self.likeness, self.nearness, found)
        found[0] *= self.slopes.take(self.block[some])
        return found


@summing_kernel
def _misfits(
    image: np.ndarray,
    steps: np.ndarray,
    width: int,
    starts: np.ndarray,
    side: int,
    sums: np.ndarray,
) -> None:
    """How unlike the image's each step's differences between cells are, in each block.

    The rows are the number of differences, their squared misfit, and the image's own squares.
    """
    for block in range(len(starts)):
        for row in range(starts[block], starts[block] + side * width, APART * width):
            for cell in range(row, row + side, APART):
                here = steps[unsigned(cell)]
                for other in (cell + APART, cell + APART * width):
                    own, there = (
                        image[unsigned(other)] - image[unsigned(cell)],
                        steps[unsigned(other)],
                    )
                    if own != own:
                        continue
                    for step in range(SPAN):
                        misfit = there[step] - here[step] - own
                        sums[block, 0, step] += _ONE if misfit == misfit else _ZERO
                        sums[block, 1, step] += misfit * misfit if misfit == misfit else _ZERO
                        sums[block, 2, step] += own * own if misfit == misfit else _ZERO


def _if_known(value: Any, weight: Any) -> Any:
    """Zeros in a gap. Sums of these need no branch, so they take all the steps at once."""
    return (value, weight) if value == value else (_ZERO, _ZERO)


def _above(steps: Any, cell: Any, step: int, places: Any, weights: Any, at: int) -> Any:
    """How far a cell lies above its weighted neighbours in a step, and the weight known."""
    above = share = _ZERO
    for neighbour in range(8):
        difference = steps[unsigned(cell), step] - steps[places[neighbour, at], step]
        difference, part = _if_known(difference, weights[neighbour, at])
        above += part * difference
        share += part
    return above, share


@summing_kernel
def _moments(
    image: np.ndarray,
    steps: np.ndarray,
    width: int,
    starts: np.ndarray,
    side: int,
    likeness: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each block, the count, xx, xy and yy of the image's detail (y) on the steps' (x)."""
    around = 1, -1, width, -width, width + 1, width - 1, 1 - width, -1 - width
    for block in range(len(starts)):
        for row in range(starts[block], starts[block] + side * width, 2 * APART * width):
            for cell in range(row, row + side, APART):
                if np.isnan(image[unsigned(cell)]):
                    continue
                y = count = x = weight = _ZERO
                for at in range(8):
                    places[at, 0] = cell + APART * around[at]
                    difference, weights[at, 0] = _if_known(
                        image[unsigned(cell)] - image[places[at, 0]], _ONE
                    )
                    y += difference
                    count += weights[at, 0]
                for step in range(SPAN):
                    above, share = _above(steps, cell, step, places, weights, 0)
                    x += likeness[block, step] * share * above
                    weight += likeness[block, step] * share * share
                x, y = x / weight, y / count
                if x == x:
                    sums[block, 0] += 1
                    sums[block, 1] += x * x
                    sums[block, 2] += x * y
                    sums[block, 3] += y * y


@summing_kernel
def _from_steps(
    steps: np.ndarray,
    cells: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    blocks: np.ndarray,
    likeness: np.ndarray,
    nearness: np.ndarray,
    found: np.ndarray,
) -> None:
    """Two means over the steps: of each cell's height above its neighbours, and of its own value.

    In the first, a step counts by its likeness, and by how many of the neighbours it has.
    """
    for at in range(len(cells)):
        height = weight = own = own_weight = _ZERO
        # With SPAN here, some compilers take cells in groups, and round those left over otherwise.
        for step in range(len(nearness)):
            above, share = _above(steps, cells[at], step, places, weights, at)
            like = likeness[unsigned(blocks[at]), step] * max(share, _ZERO)
            height += like * above
            weight += like * share
            value, near = _if_known(steps[unsigned(cells[at]), step], nearness[step])
            own += near * value
            own_weight += near
        found[0, at], found[1, at] = height / weight if weight > 0 else _ZERO, own / own_weight


@kernel
def _means(steps: np.ndarray, cells: np.ndarray, nearness: np.ndarray, found: np.ndarray) -> None:
    """The second of those alone."""
    for at in range(len(cells)):
        own = weight = _ZERO
        for step in range(SPAN):
            value, near = _if_known(steps[unsigned(cells[at]), step], nearness[step])
            own += near * value
            weight += near
        found[at] = own / weight


@kernel
def _interleave(steps: np.ndarray, images: np.ndarray, columns: np.ndarray) -> None:
    """Put some flat images into these columns."""
    for cell in range(len(steps)):
        for at in range(len(images)):
            steps[cell, unsigned(columns[at])] = images[at, cell]


def run_around(index: int, count: int) -> range:
    """It moves on by half its length, so a step has at least a quarter of it on each side."""
    start = max(0, min((index - SPAN // 4) // (SPAN // 2) * (SPAN // 2), count - SPAN))
    return range(start, min(start + SPAN, count))


def parts_in_time(
    layers: Layers, steps: Sequence[Step], maps: int = 1
) -> list[tuple[Window, Sequence[Step]]]:
    """Windows, each with a few of the steps. A window's parts come in the order of time.

    Threads that take these in turns each stay with one window, and so read its steps once.
    """
    windows, lanes = _windows(layers, maps), thread_count()
    return [
        (window, steps[first : first + STEPS_AT_ONCE])
        for lane in range(0, len(windows), lanes)
        for first in range(0, len(steps), STEPS_AT_ONCE)
        for window in windows[lane : lane + lanes]
    ]


def _windows(layers: Layers, maps: int) -> list[Window]:
    """As large as their runs and sums leave room for, since the margins are read twice."""
    room = RUN_BYTES // max(len(layers.series) * SPAN * 4, maps * SUM_BYTES)
    for height, width in _WINDOW_SHAPES:
        for windows in (layers.windows(height * width), tile(*layers.grid.shape, height, width)):
            if (windows[0].height + 2 * FARTHEST) * (windows[0].width + 2 * FARTHEST) <= room:
                return windows
    return windows


class Run:
    """Some steps of a series, in a window and its margin. Step i is in column i % SPAN."""

    def __init__(self, periods: Sequence[Period], window: Window) -> None:
        self.shape = int(window.height) + 2 * FARTHEST, int(window.width) + 2 * FARTHEST
        self.values = np.full((self.shape[0] * self.shape[1], SPAN), np.nan, np.float32)
        self.held = range(0)
        self._last: tuple[int, np.ndarray] = -1, np.empty(0)
        self.days, self.is_cyclic = np.array([*map(_middle, periods)]), periods[0].climatology
        self.usual = np.median(np.diff(self.days)) if len(periods) > 1 else 1

    def move_to(self, index: int, read: Callable[[int], np.ndarray]) -> None:
        """Hold the steps that serve this one. `read` gives a step's image with its margin."""
        wanted = run_around(index, len(self.days))
        lacking = [each for each in wanted if each not in self.held]
        self.held = range(0)  # until all are read
        for first in range(0, len(lacking), STEPS_AT_ONCE):
            some = np.array(lacking[first : first + STEPS_AT_ONCE])
            images = np.empty((len(some), len(self.values)), np.float32)
            for each, image in zip(some.tolist(), images, strict=True):
                image[:] = read(each).ravel()
            _interleave(self.values, images, some % SPAN)
        self.held = wanted

    def image(self, index: int) -> np.ndarray:
        if self._last[0] != index:
            self._last = index, self.values[:, index % SPAN].reshape(self.shape).copy()
        return self._last[1]

    def seen_from(self, day: float) -> Steps:
        apart, lags = np.abs(self.days[self.held] - day), np.full(SPAN, np.inf)
        apart = np.minimum(apart, 366 - apart) if self.is_cyclic else apart
        lags[np.mod(self.held, SPAN)] = np.where(apart > 0, apart / self.usual, np.inf)
        return Steps(self.values, lags)


def _middle(period: Period) -> float:
    return (period.start.toordinal() + period.end.toordinal()) / 2


def other_steps(layers: Layers, name: str, window: Window) -> tuple[np.ndarray, Steps] | None:
    """For the layers of one step: a series' image with its margin, and the steps around it.

    The steps hold until this thread asks again. There are none for a mean of several steps.
    """
    assert layers.time
    whole, index = layers.time.whole, layers.time.indices.get(name)
    if index is None or name in whole.timeline.windows:
        return None
    if (name, window) not in (runs := _runs_of(whole)):
        _kept.runs = WeakKeyDictionary({whole: runs})
        for other in [key for key in runs if key[1] != window]:
            del runs[other]
        runs[name, window] = Run(whole.timeline.series[name], window)
    run, is_hole = runs[name, window], index < 0
    day = _middle(layers.time.period) if is_hole else run.days[index]
    if is_hole and run.is_cyclic:
        day = run.days[0] + (day - run.days[0]) % 365.2425
    padded = Window(window.col_off - FARTHEST, window.row_off - FARTHEST, *run.shape[::-1])

    def read(step: int) -> np.ndarray:
        image = whole.read_step(name, step, padded)
        if whole.side and not (inside := whole.extent(padded)).all():
            image[~inside] = np.nan
        return image

    run.move_to(int(run.days.searchsorted(day)), read)
    image = np.full(run.shape, np.nan, np.float32) if is_hole else run.image(index)
    return image, run.seen_from(day)


def read_with_runs(layers: Layers, window: Window) -> tuple[np.ndarray, int]:
    """As `read_and_count`, but the steps that this thread's runs hold are not read again."""
    images = {}
    if layers.time and layers.dtype == np.float32:
        for (name, own), run in _runs_of(layers.time.whole).items():
            if own == window and (index := layers.time.indices[name]) in run.held:
                images[layers.names.index(name)] = run.image(index)[_INNER, _INNER]
    if not images:
        return layers.read_and_count(window)
    if rest := [row for row in range(len(layers.names)) if row not in images]:
        values, across = layers.read_and_count(window, 0, rest)
        if len(values) > len(rest):
            return values, across
        images |= zip(rest, values, strict=True)
    return np.array([images[row] for row in range(len(images))]), 0


def _runs_of(layers: Layers) -> dict[tuple[str, Window], Run]:
    return vars(_kept).get("runs", {}).get(layers, {})
