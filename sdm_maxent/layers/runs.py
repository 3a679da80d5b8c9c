"""The runs of steps that a series' gaps are estimated from, each step read once."""

import threading
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from rasterio.windows import Window

from sdm_maxent.layers.estimates import Steps
from sdm_maxent.layers.grid import tile
from sdm_maxent.layers.periods import Period
from sdm_maxent.layers.stack import Layers
from sdm_maxent.limits import SPAN
from sdm_maxent.models.metadata import FARTHEST

STEPS_AT_ONCE = 32  # that one thread takes. It also reads some on each side of them.
RUN_BYTES = 160 * 2**20  # for each thread
_WINDOW_SHAPES = (512, 1024), (512, 512), (256, 512), (256, 256), (128, 128)
_kept = threading.local()


def run_around(index: int, count: int) -> range:
    """It moves on by half its length, so a step has at least a quarter of it on each side."""
    start = max(0, min((index - SPAN // 4) // (SPAN // 2) * (SPAN // 2), count - SPAN))
    return range(start, min(start + SPAN, count))


def series_windows(layers: Layers) -> list[Window]:
    """As large as their runs leave room for, since the margins are read twice."""
    room = RUN_BYTES // (len(layers.series) * SPAN * 4)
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
        self.days, self.is_cyclic = np.array([*map(_middle, periods)]), periods[0].climatology
        self.usual = np.median(np.diff(self.days)) if len(periods) > 1 else 1

    def lacking(self, index: int) -> list[int]:
        """The steps that must be put in, to serve this one."""
        return [each for each in run_around(index, len(self.days)) if each not in self.held]

    def put(self, index: int, images: Sequence[np.ndarray]) -> None:
        from sdm_maxent.layers.kernels import interleave

        columns = np.array(self.lacking(index)) % SPAN
        interleave(self.values, np.array(images, np.float32).reshape(len(columns), -1), columns)
        self.held = run_around(index, len(self.days))

    def image(self, index: int) -> np.ndarray:
        return self.values[:, index % SPAN].reshape(self.shape).copy()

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
    runs = vars(_kept).get("runs", {}).get(whole, {})
    if (name, window) not in runs:
        runs = {key: run for key, run in runs.items() if key[1] == window}
        runs[name, window] = Run(whole.timeline.series[name], window)
        _kept.runs = WeakKeyDictionary({whole: runs})
    run = runs[name, window]
    is_hole = index < 0
    day = _middle(layers.time.period) if is_hole else run.days[index]
    if is_hole and run.is_cyclic:
        day = run.days[0] + (day - run.days[0]) % 365.2425
    index = int(run.days.searchsorted(day))
    if lacking := run.lacking(index):
        images = [whole.read_step(name, each, window, FARTHEST) for each in lacking]
        if whole.side:
            outside = ~whole.extent(
                Window(window.col_off - FARTHEST, window.row_off - FARTHEST, *run.shape[::-1])
            )
            images = [np.where(outside, np.nan, image) for image in images]
        run.put(index, images)
    return np.full(run.shape, np.nan, np.float32) if is_hole else run.image(index), run.seen_from(
        day
    )
