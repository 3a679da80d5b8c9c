"""Layers that were dropped as collinear, and whose change a projection would therefore lose."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from sdm_maxent.evaluation.collinearity import collinearity
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.names import matching
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.notes import Decision, Note, ask, option
from sdm_maxent.sampling.predictors import chosen_layers
from sdm_maxent.scenarios.pairing import candidates
from sdm_maxent.scenarios.units import at_same_places, is_trusted
from sdm_maxent.settings import Settings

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
