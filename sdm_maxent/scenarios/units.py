"""Catching a layer in other units than the model's, or than the other climate models'."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.layers.grid import reproject
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.sampling.background import take_census

ENOUGH = 5
LARGE_CELLS = 4_000_000

_TENS = [10.0**power for power in (-4, -3, -2, -1, 1, 2, 3, 4)]
# Each takes a new value to the model's units, as scale * value + offset.
_SCALES = [(scale, 0.0, f"{1 / scale:g} times those") for scale in _TENS]
_FAHRENHEIT = [
    (scale, offset, "in Fahrenheit against Celsius, or the reverse, beside those")
    for scale, offset in ((1.8, 32.0), (1 / 1.8, -32 / 1.8))
]
_KELVIN = 180, 345  # the air and water of the Earth
_ZERO_CELSIUS = 273.15


def check_units(model: Maxent, layers: Layers) -> None:
    """Refuse a layer that a change of units would bring far closer to the training values.

    Where the layers cover training cells, the same places are compared, so a lowland corner of the
    region is not mistaken for other units. Elsewhere, only distributions can be.
    """
    if (trained := _trained(model)) is None:
        return
    before, now = _same_places(model, layers)
    sampled = None
    for layer in np.flatnonzero(~model.categorical_):
        both = ~np.isnan(before[layer] + now[layer])
        if both.sum() >= ENOUGH:
            old, new = before[layer, both], now[layer, both]
            verdict = _paired_verdict(old, new)
        else:
            sampled = sampled or take_census(layers, 2000, 0, np.empty(0, np.int64))
            old, new = trained[layer], sampled.background_values[layer]
            old, new = old[~np.isnan(old)], new[~np.isnan(new)]
            verdict = _unpaired_verdict(old, new) if min(len(old), len(new)) >= ENOUGH else None
        if verdict:
            raise InputError(
                f"The layer {model.layers_[layer]!r} seems to be in other units: its values "
                f"({new.min():.4g} to {new.max():.4g}) look {verdict} that the model was fitted on "
                f"({old.min():.4g} to {old.max():.4g}). Convert it or, if the values are right, "
                "add --trust-units."
            )


def is_as_fitted(model: Maxent, layers: Layers) -> bool:
    """Whether every layer has the fit's own values."""
    before, now = _same_places(model, layers)
    both = ~np.isnan(before + now)
    return bool(both.sum() >= ENOUGH and np.allclose(before[both], now[both]))


def _trained(model: Maxent) -> np.ndarray | None:
    if marks := model.about_.landmarks:
        return np.array([marks.values[name] for name in model.layers_], float)
    return None if model.sample_ is None else model.sample_.background


def _conversions(old: np.ndarray, new: np.ndarray) -> list[tuple[float, float, str]]:
    """Kelvin only for numbers that could be temperatures: rainfall can fall by 273 too."""
    words = "in kelvin against Celsius, or the reverse, beside those"

    def as_kelvin(values: np.ndarray) -> list[tuple[int, float]]:
        ways = [(per_degree, zero) for per_degree in (1, 10) for zero in (0, _ZERO_CELSIUS)]
        ends = np.array([values.min(), values.max()])
        return [
            (per, zero)
            for per, zero in ways
            if (np.digitize(ends / per + zero, _KELVIN) == 1).all()
        ]

    return _SCALES + [
        (per_old / per_new, (zero_new - zero_old) * per_old, words)
        for per_old, zero_old in as_kelvin(old)
        for per_new, zero_new in as_kelvin(new)
        if zero_old != zero_new
    ]


def _same_places(model: Maxent, layers: Layers) -> tuple[np.ndarray, np.ndarray]:
    marks, grid = model.about_.landmarks, layers.grid
    if not marks or (marks.crs is None) != (grid.crs is None):
        nothing = np.empty((len(model.layers_), 0))
        return nothing, nothing
    # Each costs a block of every layer, which adds up to all of a large raster.
    some = slice(None, None, 1 if grid.width * grid.height < LARGE_CELLS else 8)
    x, y = np.array([marks.x[some], marks.y[some]])
    if marks.crs and grid.crs:
        x, y = reproject(x, y, marks.crs, grid.crs)
    before = np.array([marks.values[name][some] for name in model.layers_], float)
    with layers:
        return before, layers.values_at(grid.cells_at(x, y))


def _nearest(old: np.ndarray, new: np.ndarray, conversions: list[Any]) -> tuple[float, str]:
    return min(
        (np.abs(scale * new + offset - old).mean(), words) for scale, offset, words in conversions
    )


def _paired_verdict(old: np.ndarray, new: np.ndarray) -> str | None:
    could_be_air = max(np.abs(old).max(), np.abs(new).max()) < 150
    conversions = _conversions(old, new) + (_FAHRENHEIT if could_be_air else [])
    if old.min() * old.max() >= 0:  # depth, but not an anomaly, which may truly turn about
        conversions.append((-1.0, 0.0, "opposite in sign to those"))
    if new.any() and old.any():
        ratio = np.abs(new).mean() / np.abs(old).mean()
        if not 1 / 3 < ratio < 3 and np.abs(new / ratio - old).mean() < 0.1 * old.std():
            return f"{ratio:.3g} times those"  # feet, inches, a day against a year
    error, words = _nearest(old, new, conversions)
    # Shrinking by ten "improves" any layer that has grown a lot; it must also fit.
    fits = error < 0.5 * max(np.abs(old).mean(), old.std())
    return words if fits and error < 0.3 * np.abs(new - old).mean() else None


def _unpaired_verdict(old: np.ndarray, new: np.ndarray) -> str | None:
    old, new = (np.quantile(values, np.linspace(0.05, 0.95, 10)) for values in (old, new))
    error, words = _nearest(old, new, _conversions(old, new))
    as_it_is, spread = np.abs(new - old).mean(), np.ptp(old)
    plainly = error < 0.15 * as_it_is or (error < 0.3 * as_it_is and old[0] > spread / 2)
    return words if plainly and error < spread else None


ENOUGH_CELLS = 5  # cells
# Of seven published models of the last ice age, one has 1.5 times the others' temperature range,
# and lies 6.5 times as far from them as they do from each other.
MOST_RATIO, FAR, VERY_FAR = 1.75, 3, 10


def check_members(layer: str, samples: dict[str, np.ndarray], present: np.ndarray | None) -> None:
    """Refuse the member that is farthest out of line, given one layer's values in the same cells.

    Two members cannot outvote each other, so the present sides with the nearer.
    """
    names, rows = list(samples), np.array([*samples.values()], float)
    if len(names) == 2 and present is not None:
        rows = np.vstack([rows, present])
    rows = rows[:, ~np.isnan(rows).any(axis=0)]
    if len(names) < 2 or rows.shape[1] < ENOUGH_CELLS:
        return
    misfits = [_misfit(rows[at], np.delete(rows, at, axis=0)) for at in range(len(names))]
    if any(misfits):
        at = int(np.argmax(misfits))
        rest = np.median(np.delete(rows, at, axis=0), axis=0)
        others = names[1 - at] if len(rows) == 2 else "the others"
        raise InputError(
            f"The member {names[at]} is far out of line with {others}: its {layer} averages "
            f"{rows[at].mean():.4g}, against {rest.mean():.4g} in the same cells. Check the scale "
            "of its file, and convert or remove it. If the values are right, add --trust-units."
        )


def _misfit(own: np.ndarray, others: Sequence[np.ndarray] | np.ndarray) -> float:
    """Its distance from the others if it is a multiple of them, or is nothing like them; else 0."""
    middle = np.median(others, axis=0)
    distance = float(np.abs(own - middle).mean())
    usual = np.median(np.abs(others - middle).mean(axis=1))
    if distance > max(VERY_FAR * usual, FAR * middle.std(), np.abs(middle).mean() / 2):
        return distance
    if distance <= FAR * usual or not (own.any() and middle.any()):
        return 0
    ratio = np.abs(own).mean() / np.abs(middle).mean()
    is_multiple = np.abs(own / ratio - middle).mean() < distance / 2
    return distance if is_multiple and not 1 / MOST_RATIO < ratio < MOST_RATIO else 0
