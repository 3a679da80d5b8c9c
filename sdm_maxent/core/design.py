"""A table's layers in ascending order, which is what makes hinges and thresholds cheap."""

from functools import cached_property
from typing import Protocol

import numpy as np

from sdm_maxent.compiled import kernel, summing_kernel, unsigned
from sdm_maxent.core.algebra import weighted_products
from sdm_maxent.core.features import Features, Kind

_LINEAR, _HINGE, _THRESHOLD, _CLASS = map(
    int, (Kind.LINEAR, Kind.HINGE, Kind.THRESHOLD, Kind.CLASS)
)


class SortedLayers:
    """The values, and each layer in ascending order with its gaps last."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values = np.ascontiguousarray(values, float)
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

    def known(self, layer: int) -> np.ndarray:
        return self.ascending[layer, : self.counts[layer]]

    @cached_property
    def masks(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows of `observed`, as numbers, and which of them each layer has."""
        keys = [row.tobytes() for row in self.observed]
        layers, own = np.unique([keys.index(key) for key in keys], return_inverse=True)
        return self.observed[layers].astype(float), own


class Design(Protocol):
    """Features on a scale of about 0 to 1, over the background."""

    precision: type[np.floating]  # of the solver's working columns

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sums of O * F and of O, for every feature."""

    def columns(
        self, index: np.ndarray, scale: np.ndarray, shift: np.ndarray, out: np.ndarray
    ) -> None:
        """Write O * (scale * F + shift) for these features, a row each."""


class DenseDesign:
    """Any F and O, one row a feature."""

    precision: type[np.floating] = np.float64

    def __init__(self, F: np.ndarray, O: np.ndarray) -> None:
        self.F, self.O = np.where(O, F, 0.0), O.astype(float)

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.F @ weights, self.O @ weights

    def columns(
        self, index: np.ndarray, scale: np.ndarray, shift: np.ndarray, out: np.ndarray
    ) -> None:
        out[:] = scale[:, None] * self.F[index] + shift[:, None] * self.O[index]


class LayerDesign:
    """Maxent's features, without their matrix.

    In a layer's sorted order, each of its features is a line or a parabola over one span of cells,
    and 0 elsewhere. Three running sums a layer therefore give the sums of them all, and one small
    matrix product gives those of the products.
    """

    precision: type[np.floating] = np.float32

    def __init__(self, layers: SortedLayers, features: Features) -> None:
        self.layers, self.features = layers, features
        kind, zero = features.kind, features.zero
        self.width = width = features.one - zero
        self.origin = features.origin if features.origin.size else np.zeros(len(layers.values))
        self.products = np.flatnonzero(kind == Kind.PRODUCT)
        self.cuts, self.spans = self._spans()
        # Each feature over its span, as a polynomial of its layer scaled from 0 to 1.
        low, extent = layers.low[features.layer], layers.extent[features.layer]
        least, none = low - self.origin[features.layer], np.zeros(len(kind))
        line, square = (low - zero, extent, none), (least**2 - zero, 2 * least * extent, extent**2)
        self.powers = np.where(kind == Kind.QUADRATIC, square, line) / width
        self.powers[:, kind >= Kind.THRESHOLD] = [[1], [0], [0]]

    @cached_property
    def _centred(self) -> np.ndarray:
        """The layers as products take them, and 0 in gaps."""
        centred = self.layers.values - self.origin[:, None]
        centred[~self.layers.observed] = 0
        return centred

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
        begin[features.second_order] = 0
        spans = np.where(reverse, 0, begin), np.where(reverse, begin, end)
        bounds = np.stack([*spans, np.zeros_like(end), layers.counts[features.layer]])
        bounds += features.layer * layers.values.shape[1]
        cuts, at = np.unique(bounds, return_inverse=True)
        return cuts, at.reshape(bounds.shape)

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total, known = self._span_sums(weights, self.powers)
        if len(pairs := self.products):
            features, (masks, own) = self.features, self.layers.masks
            a, b = features.layer[pairs], features.other[pairs]
            if len(masks) > 1:
                known[pairs] = weighted_products(masks, weights)[own[a], own[b]]
            raw = weighted_products(self._centred, weights)[a, b]
            total[pairs] = (raw - features.zero[pairs] * known[pairs]) / self.width[pairs]
        return total, known

    def _span_sums(self, weights: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """Each feature's weighted sum of a polynomial over its span, and its layer's weight."""
        layers, sums = self.layers, np.empty((2, len(self.features)))
        sorted_ = layers.order.ravel(), layers.unit.ravel()
        running = np.zeros((len(self.cuts), 3))
        _sum_spans(weights, *sorted_, self.cuts, self.spans, powers, running, sums)
        return sums

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's count, mean and standard deviation over the cells that have it."""
        features, ones = self.features, np.ones(self.layers.values.shape[1])
        (total, n), (offset, slope, _) = self.sums(ones), self.powers
        squares = self._span_sums(ones, np.array([offset**2, 2 * offset * slope, slope**2]))[0]
        if len(pairs := np.flatnonzero(features.second_order)):
            zero, width = features.zero[pairs], self.width[pairs]
            raw = weighted_products(self._centred**2, ones)
            raw = raw[features.layer[pairs], features.other[pairs]]
            squares[pairs] = (raw - 2 * zero * width * total[pairs] - zero**2 * n[pairs]) / width**2
        return n, total / n, np.sqrt(np.maximum(squares - total**2 / n, 0) / (n - 1))

    def columns(
        self, index: np.ndarray, scale: np.ndarray, shift: np.ndarray, out: np.ndarray
    ) -> None:
        write_columns(self.features, self.layers.values, index, scale, shift, out)


def write_columns(
    features: Features,
    values: np.ndarray,
    index: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    out: np.ndarray,
) -> None:
    """O * (scale * F + shift) for these features, a row each. Nothing is clamped."""
    origin = features.origin if features.origin.size else np.zeros(len(values))
    described = features.kind, features.layer, features.other, features.zero, features.one
    _write_columns(values, origin, *described, index, scale, shift, out)


@summing_kernel
def _sum_spans(
    weights: np.ndarray,
    order: np.ndarray,
    unit: np.ndarray,
    cuts: np.ndarray,
    spans: np.ndarray,
    powers: np.ndarray,
    running: np.ndarray,
    sums: np.ndarray,
) -> None:
    for cut in range(1, len(cuts)):
        mass = first = second = 0.0
        for at in range(unsigned(cuts[cut - 1]), unsigned(cuts[cut])):
            weight = weights[unsigned(order[at])]
            mass += weight
            first += weight * unit[at]
            second += weight * unit[at] * unit[at]
        for power, part in enumerate((mass, first, second)):
            running[cut, power] = running[cut - 1, power] + part
    for j in range(sums.shape[1]):
        begin, end = running[spans[0, j]], running[spans[1, j]]
        sums[0, j], sums[1, j] = 0, running[spans[3, j], 0] - running[spans[2, j], 0]
        for power in range(3):
            sums[0, j] += powers[power, j] * (end[power] - begin[power])


@kernel
def _write_columns(
    values: np.ndarray,
    origin: np.ndarray,
    kind: np.ndarray,
    layer: np.ndarray,
    other: np.ndarray,
    zeros: np.ndarray,
    ones: np.ndarray,
    index: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
) -> None:
    for row, j in enumerate(index):
        x, y, column = values[layer[j]], values[other[j]], out[row]
        zero, scale, shift, stretch = zeros[j], scales[row], shifts[row], 1 / (ones[j] - zeros[j])
        if kind[j] == _LINEAR or kind[j] == _HINGE:
            least = 0.0 if kind[j] == _HINGE else -np.inf
            for at in range(len(x)):
                feature = (x[at] - zero) * stretch
                feature = least if feature < least else feature
                column[at] = scale * feature + shift if x[at] == x[at] else 0.0
        elif kind[j] >= _THRESHOLD:
            last = zero if kind[j] == _CLASS else np.inf
            for at in range(len(x)):
                feature = 1.0 if (x[at] >= zero) & (x[at] <= last) else 0.0
                column[at] = scale * feature + shift if x[at] == x[at] else 0.0
        else:
            x_origin, y_origin = origin[layer[j]], origin[other[j]]
            for at in range(len(x)):
                feature = ((x[at] - x_origin) * (y[at] - y_origin) - zero) * stretch
                column[at] = scale * feature + shift if feature == feature else 0.0
