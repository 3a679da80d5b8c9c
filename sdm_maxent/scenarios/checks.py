"""What would make a projection wrong: a layer in other units, or a change that was dropped."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sdm_maxent.evaluation.layer_statistics import collinearity
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.grid import reproject
from sdm_maxent.layers.names import fits, matching
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.notes import Answer, Decision, Note, ask, option
from sdm_maxent.sampling.background import take_census
from sdm_maxent.sampling.predictors import chosen_layers
from sdm_maxent.scenarios.pairing import candidates, variable
from sdm_maxent.settings import Settings

ENOUGH = 5  # cells
QUANTILES = 200
LARGE_CELLS = 4_000_000

_TENS = [10.0**power for power in (-4, -3, -2, -1, 1, 2, 3, 4)]
# Each takes a new value to the model's units, as scale * value + offset.
_SCALES = [(scale, 0.0, f"{1 / scale:g} times those") for scale in _TENS]
_FAHRENHEIT = [
    (scale, offset, "in Fahrenheit against Celsius, or the reverse, beside those")
    for scale, offset in ((1.8, 32.0), (1 / 1.8, -32 / 1.8))
]
_KELVIN = 180, 345  # the air and water of the Earth
_CELSIUS, _PH = (-90, 60), (0, 14)
_ZERO_CELSIUS = 273.15

# These go by `variable`. A temperature has limits, but its sums and its spread have other ones.
_TEMPERATURE = re.compile(
    r"temp|^(?:tmp|tmi?n|tma?x|tmean|tavg|tas(?!s)|sst|lst|thetao|t\(2\)m|bio\(([125-9]|1[01])\))"
)
_DERIVED = re.compile("sum|season|sd|std|cv|var|days")
_AMOUNT = re.compile(r"rain|prec|ppt|snow|elev|alt|dem|depth|dist|^pr(?![a-z])|^bio\(1[2-9]\)")


def is_trusted(name: str, settings: Settings) -> bool:
    """Whether the user vouches for a layer."""
    return settings.trust_units or any(fits(each, name) for each in settings.trust_layer)


def check_units(model: Maxent, layers: Layers, settings: Settings) -> list[Note]:
    """Ask about each layer that seems to be in other units. Lesser doubts come back as notes."""
    trained = _trained(model)
    names = [n for n in layers.names if n in trained and n not in layers.categorical]
    if not (names := [name for name in names if not is_trusted(name, settings)]):
        return []
    notes, same, sampled = [], at_same_places(model, layers), None
    for name in names:
        if name in same and (both := ~np.isnan(same[name]).any(axis=0)).sum() >= ENOUGH:
            old, new = same[name][:, both]
            verdict, is_possible = _at_same_places(name, old, new), False
        else:
            sampled = sampled or take_census(layers, 2000, 0, np.empty(0, np.int64))
            old, new = trained[name], sampled.background_values[layers.names.index(name)]
            old, new = old[~np.isnan(old)], new[~np.isnan(new)]
            if min(len(old), len(new)) < ENOUGH:
                continue
            verdict, is_possible = _elsewhere(name, old, new)
        evidence = (
            f"its values ({new.min():.4g} to {new.max():.4g}) look {verdict} that the model was "
            f"fitted on ({old.min():.4g} to {old.max():.4g})."
        )
        if verdict and is_possible:
            text = f"Check the units of {name}: {evidence} Another region may truly differ so much."
            notes.append(Note(text, "units", layer=name))
        elif verdict:
            evidence = f"The layer {name!r} seems to be in other units: {evidence} Convert it."
            ask(_question(name, evidence))
    return notes


def _question(name: str, evidence: str) -> Decision:
    trust = Answer("its values are right", "trust_layer", name)
    return Decision("units", name, evidence, others=(trust,))


def at_same_places(model: Maxent, layers: Layers) -> dict[str, np.ndarray]:
    """Two rows for each layer: its values at the fit's reference cells, then and in `layers`."""
    marks, grid = model.about_.landmarks, layers.grid
    if not marks or (marks.crs is None) != (grid.crs is None):
        return {}
    # Each costs a block of every layer, which adds up to all of a large raster.
    some = slice(None, None, 1 if grid.width * grid.height < LARGE_CELLS else 4)
    x, y = np.array([marks.x[some], marks.y[some]])
    if marks.crs and grid.crs:
        x, y = reproject(x, y, marks.crs, grid.crs)
    with layers:
        rows = zip(layers.names, layers.values_at(grid.cells_at(x, y)), strict=True)
    then = marks.values
    return {name: np.array([then[name][some], row], float) for name, row in rows if name in then}


def is_as_fitted(model: Maxent, layers: Layers) -> bool:
    """Whether every layer has the fit's own values."""
    values = np.hstack([np.empty((2, 0)), *at_same_places(model, layers).values()])
    before, now = values[:, ~np.isnan(values).any(axis=0)]
    return len(now) >= ENOUGH and np.allclose(before, now)


def _trained(model: Maxent) -> dict[str, np.ndarray]:
    if marks := model.about_.landmarks:
        return {name: np.array(marks.values[name], float) for name in model.layers_}
    return {name: seen.quantiles(QUANTILES) for name, seen in model.seen_.items()}


def _is_temperature(name: str) -> bool:
    return bool(_TEMPERATURE.search(variable(name)) and not _DERIVED.search(variable(name)))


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


def _nearest(old: np.ndarray, new: np.ndarray, conversions: list[Any]) -> tuple[Any, ...]:
    """The error that the best conversion leaves, its words, and its scale and offset."""
    return min(
        (np.abs(scale * new + offset - old).mean(), words, scale, offset)
        for scale, offset, words in conversions
    )


def _at_same_places(name: str, old: np.ndarray, new: np.ndarray) -> str | None:
    """A climate keeps its pattern as it changes, so a conversion that fits is telling."""
    is_flat = new.std() < 0.3 * old.std() and np.abs(new).mean() < 0.4 * np.abs(old).mean()
    could_be_air = max(np.abs(old).max(), np.abs(new).max()) < 150
    conversions = _conversions(old, new) + (_FAHRENHEIT if could_be_air else [])
    if old.min() * old.max() >= 0:  # depth, but not an anomaly, which may truly turn about
        conversions.append((-1.0, 0.0, "opposite in sign to those"))
    if new.any() and old.any():
        ratio = np.abs(new).mean() / np.abs(old).mean()
        if not 1 / 3 < ratio < 3 and np.abs(new / ratio - old).mean() < 0.1 * old.std():
            return f"{ratio:.3g} times those"  # feet, inches, a day against a year
    error, words, *_ = _nearest(old, new, conversions)
    # Shrinking by ten "improves" any layer that has grown a lot; it must also fit.
    fits = error < 0.5 * max(np.abs(old).mean(), old.std())
    if fits and error < 0.3 * np.abs(new - old).mean():
        return words
    return "like a change in those" if is_flat and _is_temperature(name) else None


def _elsewhere(name: str, old: np.ndarray, new: np.ndarray) -> tuple[str | None, bool]:
    """How the new values look beside the old, and whether another region could explain that."""
    old, new = (np.quantile(values, np.linspace(0.05, 0.95, 10)) for values in (old, new))
    error, words, scale, offset = _nearest(old, new, _conversions(old, new))
    as_it_is, spread = np.abs(new - old).mean(), np.ptp(old)
    plainly = error < 0.15 * as_it_is or (error < 0.3 * as_it_is and old[0] > spread / 2)
    verdict = words if plainly and error < spread else None

    def within(low: float, high: float) -> int:
        return sum(bool(low <= values[0] and values[-1] <= high) for values in (old, new))

    if _is_temperature(name) or variable(name) in ("ph", "soilph"):
        ordinary = within(*_CELSIUS if _is_temperature(name) else _PH)
        return verdict or ("on another scale than those" if ordinary == 1 else None), ordinary == 2
    factor = max(scale, 1 / scale)
    is_percent = factor > 50 and within(-1, 1) == 1
    is_odd = (offset != 0 or is_percent) and not _AMOUNT.search(variable(name))
    return verdict, factor < 500 and not is_odd


# Of seven published models of the last ice age, one has 1.5 times the others' temperature range,
# and lies 6.5 times as far from them as they do from each other.
MOST_RATIO, FAR, VERY_FAR = 1.75, 3, 10


def check_members(layer: str, samples: dict[str, np.ndarray], present: np.ndarray | None) -> None:
    """Ask about the member that is most out of line, given one layer's values in the same cells.

    Two members cannot outvote each other, so the present sides with the nearer.
    """
    names, rows = list(samples), np.array([*samples.values()], float)
    if len(names) == 2 and present is not None:
        rows = np.vstack([rows, present])
    rows = rows[:, ~np.isnan(rows).any(axis=0)]
    if len(names) < 2 or rows.shape[1] < ENOUGH:
        return
    misfits = [_misfit(rows[at], np.delete(rows, at, axis=0)) for at in range(len(names))]
    if any(misfits):
        at = int(np.argmax(misfits))
        rest = np.median(np.delete(rows, at, axis=0), axis=0)
        others = names[1 - at] if len(rows) == 2 else "the others"
        evidence = (
            f"The member {names[at]} is far out of line with {others}: its {layer} averages "
            f"{rows[at].mean():.4g}, against {rest.mean():.4g} in the same cells. Check the scale "
            "of its file, and convert or remove it."
        )
        ask(_question(layer, evidence))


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


FEWEST_CELLS, MOST_CELLS = 10, 200
CARRIED = 0.5  # the share of a dropped layer's change that the kept layers must show
# Smaller changes pass, in standard deviations of the layer. The second is for a layer that mostly
# rests on changing ones, since no two of those change just as they vary in space.
SMALL, SMALL_IF_FOLLOWED = 0.05, 0.5

Values = Mapping[str, np.ndarray]  # two rows for each layer: the present, and the other time


def check_redundant(
    model: Maxent, layers: Layers, unused: Sequence[Band], settings: Settings
) -> list[Note]:
    """Ask about each dropped layer whose change the model's own layers do not carry."""
    dropped = [name for name in model.about_.ground.redundant if name not in settings.unchanged]
    if not (supplied := candidates(dropped, unused)):
        return []
    values = {}
    if not layers.is_lazy:
        others = layers.beside([each[0].named(name) for name, each in supplied.items()])
        values = at_same_places(model, others)
        kept = at_same_places(model, layers)
        kept = {name: kept[name] for name in kept if name not in layers.categorical}
    for name in values:
        if _lost_change(values[name], kept) and not is_trusted(name, settings):
            before, after = values[name][:, ~np.isnan(values[name]).any(axis=0)].mean(axis=1)
            evidence = (
                f"{name} changes (its mean goes from {before:.4g} to {after:.4g}), but the fit "
                "dropped it as collinear, and the layers that took its place do not change with "
                f"it. Fit again with {option('keep_layer', name)}. Only if its change does not "
                f"matter to the species, give {option('trust_layer', name)}."
            )
            ask(Decision("pairing", name, evidence))
    if not (names := [n for n in supplied if n not in values or _size(values[n]) != 0]):
        return []
    text = (
        f"The fit dropped as redundant some layers that this projection supplies: "
        f"{', '.join(names)}. Their change counts only as far as the other layers change with "
        f"them. To use one, fit again with {option('keep_layer', names[0])}."
    )
    return [Note(text, "redundant", layers=names)]


def layers_to_keep(
    present: Layers, scenarios: Iterable[Mapping[str, Band]], settings: Settings
) -> tuple[str, ...]:
    """`keep_layer`, with the fewest more layers that it takes for no scenario to lose a change.

    Each scenario, or each member of one, maps the present's names to its own bands.
    """
    scenarios, keep = list(scenarios), matching(settings.keep_layer, present.names)
    if settings.max_vif is None or not scenarios:
        return settings.keep_layer
    every = settings.updated({"max_vif": None, "keep_layer": ()}, "fit")
    present, census = chosen_layers(present, every, np.empty(0, np.int64))
    rows = zip(present.names, census.background_values, strict=True)
    now = {name: row for name, row in rows if name not in present.categorical}
    some = slice(None, None, -(-len(census.background) // MOST_CELLS))
    changes = []
    for bands in scenarios:
        with present.beside([band.named(name) for name, band in bands.items()]) as other:
            then = dict(zip(other.names, other.values_at(census.background[some]), strict=True))
        changes.append({n: np.array([now[n][some], then.get(n, now[n][some])]) for n in now})
    while True:
        found = collinearity(np.array([*now.values()]), [*now], settings.max_vif, keep)
        dropped = [each.layer for each in found.dropped]
        losses = [
            (_lost_change(values[name], {n: values[n] for n in now if n not in dropped}), name)
            for values in changes
            for name in dropped
        ]
        loss, name = max(losses, default=(0, ""))
        if not loss:
            return tuple(keep)
        keep.append(name)


def _size(values: np.ndarray) -> float:
    """A layer's change, in its standard deviations. It is NaN if too few cells have both times."""
    before, after = values[:, ~np.isnan(values).any(axis=0)]
    if len(before) < FEWEST_CELLS or not before.std():
        return np.nan
    return float(np.sqrt(np.mean((after - before) ** 2)) / before.std())


def _lost_change(dropped: np.ndarray, kept: Values) -> float:
    """The size of a dropped layer's change, or 0 if it is small or the kept layers carry it.

    What they carry is the change that the layer's regression on them, across space, would give.
    """
    if not (size := _size(dropped)) > SMALL:
        return 0
    cells = ~np.isnan(dropped).any(axis=0)
    others = [row[:, cells] for row in kept.values() if not np.isnan(_size(row[:, cells]))]
    if not others:
        return size
    (own, later), (before, after) = dropped[:, cells], np.swapaxes(others, 0, 1)
    spread = np.nanstd(before, axis=1, keepdims=True)
    x = np.nan_to_num((before - np.nanmean(before, axis=1, keepdims=True)) / spread)
    moves, change = np.nan_to_num((after - before) / spread), later - own
    slopes = np.linalg.lstsq(x.T, own - own.mean(), rcond=1e-3)[0]
    if slopes @ moves @ change >= CARRIED * (change @ change):
        return 0
    is_still = np.sqrt(np.mean(moves**2, axis=1)) < SMALL
    is_followed = np.var(slopes[is_still] @ x[is_still]) < CARRIED**2 * own.var()
    return 0 if is_followed and size < SMALL_IF_FOLLOWED else size
