"""Which features a model may use: Maxent's classes, and the knots of hinges and thresholds."""

import numpy as np

from sdm_maxent.core.design import SortedLayers
from sdm_maxent.core.features import AUTOMATIC_FROM, Features, Kind, records_needed

KNOTS = 50


def automatic_classes(records: int) -> set[str]:
    """The letters that "auto" comes to in a layer that this many records have."""
    return {letter for letter, needed in AUTOMATIC_FROM.items() if records >= needed}


def choose_features(
    layers: SortedLayers, presences: np.ndarray, categorical: np.ndarray, classes: str
) -> Features:
    """The features that each layer's own records earn. Fewer than two earn none."""
    needed = {letter: max(n, 2) for letter, n in records_needed(classes).items()}
    observed = (~np.isnan(presences)).astype(float)
    together = observed @ observed.T
    records = together.diagonal()
    usable = (records >= 2) & (layers.high > layers.low)[: len(records)]
    parts = []
    for layer in np.flatnonzero(usable).tolist():
        x = layers.known(layer)
        if categorical[layer]:
            codes = x[np.append(True, x[1:] > x[:-1])]
            parts.append(Features.of(Kind.CLASS, layer, codes, codes + 1))
            continue
        if records[layer] >= needed["l"]:
            parts.append(Features.of(Kind.LINEAR, layer, x[0], x[-1]))
        if records[layer] >= min(needed["h"], needed["t"]):
            knots = _knots(x)
        if records[layer] >= needed["h"]:
            ends = x[[-1, 0]].repeat(len(knots))
            parts.append(Features.of(Kind.HINGE, layer, np.concatenate([knots, knots]), ends))
        if records[layer] >= needed["t"]:
            inside = (knots > np.nanmin(presences[layer])) & (knots < np.nanmax(presences[layer]))
            parts.append(Features.of(Kind.THRESHOLD, layer, knots[inside], knots[inside] + 1))

    continuous = usable & ~categorical
    needed_together = np.where(np.eye(len(records)), needed["q"], needed["p"])
    earned = np.triu(np.outer(continuous, continuous) & (together >= needed_together))
    return Features.join([*parts, _second_order(layers.values, *earned.nonzero())])


def _knots(x: np.ndarray) -> np.ndarray:
    """Midpoints between neighbouring values, at quantiles, so a skewed layer loses no detail."""
    quantiles = x[(2 * np.arange(KNOTS) + 1) * len(x) // (2 * KNOTS)]
    above = x.searchsorted(quantiles, "right")
    above = above[above < np.append(above[1:], len(x))]  # each once
    knots = (x[above - 1] + x[above]) / 2
    margin = 1e-6 * (x[-1] - x[0])  # a narrower hinge is lost in rounding
    return knots[(knots > x[0] + margin) & (knots < x[-1] - margin)]


def _second_order(values: np.ndarray, a: np.ndarray, b: np.ndarray) -> Features:
    """Squares and products of the unscaled values, each scaled by its own range."""
    low, high = np.empty((2, len(a)))
    for j in range(len(a)):
        product = values[a[j]] * values[b[j]]
        low[j], high[j] = np.fmin.reduce(product), np.fmax.reduce(product)
    kind = np.where(a == b, Kind.QUADRATIC, Kind.PRODUCT)
    return Features.of(kind, a, low, high, b).take(high > low)
