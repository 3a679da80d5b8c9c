"""What the solver needs of F and O, from dense matrices or from the layers alone."""

from functools import cached_property
from typing import Protocol

import numpy as np

from sdm_maxent.core.features import Features, Kind


class Design(Protocol):
    """Features on a scale of about 0 to 1, over the background."""

    precision: type[np.floating]  # of the solver's working columns

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sums of O * F and of O, for every feature."""

    def column(self, j: int, scale: float, shift: float, out: np.ndarray) -> None:
        """Write O * (scale * F + shift) for feature j."""


class DenseDesign:
    """Any F and O, one row a feature."""

    precision: type[np.floating] = np.float64

    def __init__(self, F: np.ndarray, O: np.ndarray) -> None:
        self.F, self.O = np.where(O, F, 0.0), O.astype(float)

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.F @ weights, self.O @ weights

    def column(self, j: int, scale: float, shift: float, out: np.ndarray) -> None:
        out[:] = scale * self.F[j] + shift * self.O[j]


class SortedLayers:
    """The background's values, each layer also in ascending order with its gaps last."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.observed = ~np.isnan(values)
        self.counts = self.observed.sum(axis=1)
        self.complete = self.counts == values.shape[1]
        self.order = np.empty(values.shape, np.intp)
        self.ascending = np.empty(values.shape)
        for layer, x in enumerate(values):
            # NumPy's vectorised sort falls back to a slow one when it meets NaN.
            keys = x if self.complete[layer] else np.where(self.observed[layer], x, np.inf)
            self.order[layer] = keys.argsort()
            x.take(self.order[layer], out=self.ascending[layer], mode="clip")
        self.low = self.ascending[:, 0].copy()
        self.high = self.ascending[np.arange(len(values)), self.counts - 1]

    def known(self, layer: int) -> np.ndarray:
        return self.ascending[layer, : self.counts[layer]]

    @cached_property
    def zero_filled(self) -> np.ndarray:
        return self.values if self.complete.all() else np.where(self.observed, self.values, 0.0)

    @cached_property
    def mask(self) -> np.ndarray:
        return self.observed.astype(float)


class LayerDesign:
    """Maxent's features, without their matrix.

    In a layer's sorted order, each of its linear, hinge, threshold and class features is a straight
    line over one span of cells and 0 elsewhere. Two running sums a layer therefore give the sums of
    them all, and one small matrix product gives those of the squares and products.
    """

    precision: type[np.floating] = np.float32

    def __init__(self, layers: SortedLayers, features: Features) -> None:
        self.layers, self.features = layers, features
        self.width = features.one - features.zero
        self.pairs = np.flatnonzero(features.second_order)
        self.products = np.flatnonzero(features.kind == Kind.PRODUCT)
        ramp = features.kind < Kind.THRESHOLD
        # Every layer runs from 0 to 1 here, so a running sum over them all loses no digits.
        extent = np.where(layers.high > layers.low, layers.high - layers.low, 1)
        self.unit = layers.ascending - layers.low[:, None]
        self.unit *= 1 / extent[:, None]
        for layer in np.flatnonzero(~layers.complete):
            self.unit[layer, layers.counts[layer] :] = 0
        self.slope = np.where(ramp, extent[features.layer] / self.width, 0.0)
        self.offset = np.where(ramp, (layers.low[features.layer] - features.zero) / self.width, 1.0)
        self.cuts, self.spans = self._spans()
        self._scratch = np.empty(layers.values.size)

    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the sorted cells are cut, and the cuts that bound each feature and its layer."""
        features, size = self.features, self.layers.values.shape[1]
        below, through = np.zeros((2, len(features)), np.intp)
        for layer in range(len(self.layers.values)):
            own, x = features.layer == layer, self.layers.known(layer)
            below[own] = x.searchsorted(features.zero[own], "left")
            through[own] = x.searchsorted(features.zero[own], "right")
        count, reverse = self.layers.counts[features.layer], self.width < 0
        begin = np.where(reverse, 0, below)
        end = np.where(reverse | (features.kind == Kind.CLASS), through, count)
        bounds = np.stack([begin, end, np.zeros_like(count), count]) + features.layer * size
        cuts = np.unique(np.append(bounds, 0))
        return cuts[cuts < self.layers.values.size], cuts.searchsorted(bounds)

    def _span_sums(self, weights: np.ndarray, powers: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The sums of weight * x**k over each feature's span and over its layer, for k < powers."""
        terms = weights.take(self.layers.order.ravel(), out=self._scratch, mode="clip")
        running, sums = np.zeros(len(self.cuts) + 1), []
        for power in range(powers):
            if power:
                terms *= self.unit.ravel()
            np.add.reduceat(terms, self.cuts).cumsum(out=running[1:])
            begin, end, first, last = running[self.spans]
            sums.append((end - begin, last - first))
        return sums

    def _pair_sums(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of x[a] * x[b], for each square and product."""
        a, b = self.features.layer[self.pairs], self.features.other[self.pairs]
        if not len(self.products):
            return (np.multiply(x, x, out=self._scratch.reshape(x.shape)) @ weights)[a]
        rooted = np.multiply(x, np.sqrt(weights), out=self._scratch.reshape(x.shape))
        return (rooted @ rooted.T)[a, b]

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (mass, known), (moment, _) = self._span_sums(weights, 2)
        total = self.slope * moment + self.offset * mass
        if len(pairs := self.pairs):
            if len(self.products) and not self.layers.complete.all():
                known[pairs] = self._pair_sums(self.layers.mask, weights)
            raw = self._pair_sums(self.layers.zero_filled, weights)
            total[pairs] = (raw - self.features.zero[pairs] * known[pairs]) / self.width[pairs]
        return total, known

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's count, mean and standard deviation over the cells that have it."""
        ones = np.ones(self.layers.values.shape[1])
        total, n = self.sums(ones)
        (mass, _), (first, _), (second, _) = self._span_sums(ones, 3)
        squares = self.slope**2 * second + 2 * self.slope * self.offset * first
        squares += self.offset**2 * mass
        if len(pairs := self.pairs):
            zero, width = self.features.zero[pairs], self.width[pairs]
            raw = self._pair_sums(self.layers.zero_filled**2, ones)
            squares[pairs] = (raw - 2 * zero * width * total[pairs] - zero**2 * n[pairs]) / width**2
        return n, total / n, np.sqrt(np.maximum(squares - total**2 / n, 0) / (n - 1))

    def column(self, j: int, scale: float, shift: float, out: np.ndarray) -> None:
        layers, features = self.layers, self.features
        x = features.unscaled(j, layers.zero_filled)
        x -= features.zero[j] - shift * self.width[j] / scale
        np.multiply(x, scale / self.width[j], out=out, casting="same_kind")
        for layer in {features.layer[j], features.other[j]}:
            if not layers.complete[layer]:
                out *= layers.observed[layer]
