"""A table's layers in ascending order, which is what makes hinges and thresholds cheap."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np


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
    def squares(self) -> np.ndarray:
        return self.zero_filled**2

    @cached_property
    def mask(self) -> np.ndarray:
        return self.observed.astype(float)
