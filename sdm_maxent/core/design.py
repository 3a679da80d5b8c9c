"""A table's layers in ascending order, which is what makes hinges and thresholds cheap."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from sdm_maxent.core.features import Features, Kind


class SortedLayers:
    """The values, and each layer in ascending order with its gaps last."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.observed = values == values
        self.counts = np.array([np.count_nonzero(row) for row in self.observed])
        self.complete = self.counts == values.shape[1]
        self.low, self.high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        self.extent = np.where(self.high > self.low, self.high - self.low, 1)
        self.order = np.empty(values.shape, np.int64)
        self.ascending = np.empty(values.shape)
        self.unit = np.empty(values.shape)  # ascending too, from 0 to 1, and 0 in gaps
        cells = np.arange(values.shape[1])
        for layer in range(len(values)):
            self._sort(layer, cells)

    def _sort(self, layer: int, cells: np.ndarray) -> None:
        """Sorting numbers with the cell's index in their last bits is thrice as fast as argsort."""
        x, order, ascending = self.values[layer], self.order[layer], self.ascending[layer]
        low, scale, last_bits = (
            self.low[layer],
            1 / self.extent[layer],
            (1 << len(x).bit_length()) - 1,
        )
        keys = order.view(float)
        np.add((x - low) * scale, 1, out=keys)
        if not self.complete[layer]:
            np.fmin(keys, 3, out=keys)
        order &= ~last_bits
        order |= cells
        keys.sort()
        order &= last_bits
        x.take(order, out=ascending, mode="wrap")
        if (ascending[1:] < ascending[:-1]).any():  # some values differ in those bits alone
            order[:] = order[ascending.argsort(kind="stable")]
            x.take(order, out=ascending, mode="wrap")
        np.multiply(ascending - low, scale, out=self.unit[layer])
        self.unit[layer, self.counts[layer] :] = 0

    def take(self, layers: np.ndarray) -> Self:
        """These layers, without sorting them again."""
        part = copy(self)
        vars(part).update({name: rows[layers] for name, rows in vars(self).items()})
        return part

    def known(self, layer: int) -> np.ndarray:
        return self.ascending[layer, : self.counts[layer]]

    @cached_property
    def zero_filled(self) -> np.ndarray:
        return self.values if self.complete.all() else np.where(self.observed, self.values, 0.0)

    @cached_property
    def mask(self) -> np.ndarray:
        return self.observed.astype(float)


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
        self.has_products = bool((features.kind == Kind.PRODUCT).any())
        ramp = features.kind < Kind.THRESHOLD
        self.slope = np.where(ramp, layers.extent[features.layer] / self.width, 0.0)
        self.offset = np.where(ramp, (layers.low[features.layer] - features.zero) / self.width, 1.0)
        self.cuts, self.spans = self._spans()
        self._scratch = np.empty(layers.values.size)

    def take(self, which: np.ndarray) -> "LayerDesign":
        """These features, over their own layers alone."""
        if which.all():
            return self
        features = self.features.take(which)
        used = np.union1d(features.layer, features.other)
        layer, other = used.searchsorted([features.layer, features.other])
        origin = features.origin[used] if features.origin.size else features.origin
        features = replace(features, layer=layer, other=other, origin=origin)
        return LayerDesign(self.layers.take(used), features)

    @cached_property
    def _centred(self) -> np.ndarray:
        """The layers as squares and products take them, and 0 in gaps."""
        layers, origin = self.layers, self.features.origin
        if not origin.size:
            return layers.zero_filled
        centred = layers.zero_filled - origin[:, None]
        return centred if layers.complete.all() else centred * layers.observed

    @cached_property
    def _squares(self) -> np.ndarray:
        return self._centred**2

    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the sorted cells are cut, and the cuts that bound each feature and its layer."""
        features, layers = self.features, self.layers
        is_class, reverse = features.kind == Kind.CLASS, self.width < 0
        begin, end = np.zeros(len(features), np.intp), layers.counts[features.layer]
        for layer in range(len(layers.values)):
            own = (features.layer == layer).nonzero()[0]
            begin[own] = layers.known(layer).searchsorted(features.zero[own])
            if (classes := own[is_class[own]]).size:
                end[classes] = layers.known(layer).searchsorted(features.zero[classes], "right")
        spans = np.where(reverse, 0, begin), np.where(reverse, begin, end)
        bounds = np.stack([*spans, np.zeros_like(end), layers.counts[features.layer]])
        bounds += features.layer * layers.values.shape[1]
        is_cut = np.zeros(layers.values.size + 1, bool)
        is_cut[0] = is_cut[bounds] = True
        cuts = is_cut[:-1].nonzero()[0]
        return cuts, cuts.searchsorted(bounds)

    def _span_sums(self, weights: np.ndarray, powers: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The sums of weight * x**k over each feature's span and over its layer, for k < powers."""
        terms = weights.take(self.layers.order.ravel(), out=self._scratch, mode="wrap")
        running, sums = np.zeros(len(self.cuts) + 1), []
        for power in range(powers):
            if power:
                terms *= self.layers.unit.ravel()
            np.add.reduceat(terms, self.cuts).cumsum(out=running[1:])
            begin, end, first, last = running.take(self.spans, mode="wrap")
            sums.append((end - begin, last - first))
        return sums

    def _pair_sums(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of x[a] * x[b], for each square and product."""
        rooted = np.multiply(x, np.sqrt(weights), out=self._scratch.reshape(x.shape))
        return (rooted @ rooted.T)[self.features.layer[self.pairs], self.features.other[self.pairs]]

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        layers, pairs = self.layers, self.pairs
        (mass, known), (moment, _) = self._span_sums(weights, 2)
        total = self.slope * moment + self.offset * mass
        if self.has_products:
            raw = self._pair_sums(self._centred, weights)
            if not layers.complete.all():
                known[pairs] = self._pair_sums(layers.mask, weights)
        elif len(pairs):
            raw = (self._squares @ weights)[self.features.layer[pairs]]
        else:
            return total, known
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
            raw = self._pair_sums(self._squares, ones)
            squares[pairs] = (raw - 2 * zero * width * total[pairs] - zero**2 * n[pairs]) / width**2
        return n, total / n, np.sqrt(np.maximum(squares - total**2 / n, 0) / (n - 1))

    def column(self, j: int, scale: float, shift: float, out: np.ndarray) -> None:
        layers, features = self.layers, self.features
        x = features.unscaled(j, layers.zero_filled, clamp=False)  # as in `sums`
        x -= features.zero[j] - shift * self.width[j] / scale
        np.multiply(x, scale / self.width[j], out=out, casting="same_kind")
        for layer in {features.layer[j], features.other[j]}:
            if not layers.complete[layer]:
                out *= layers.observed[layer]
