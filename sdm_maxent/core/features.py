"""Maxent's features, as a table of their definitions.

Throughout the package, `values` holds one row a layer and one column a cell, with NaN in gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np


class Kind(IntEnum):
    LINEAR = 0
    QUADRATIC = 1
    PRODUCT = 2
    HINGE = 3
    THRESHOLD = 4
    CLASS = 5


@dataclass(frozen=True)
class Features:
    """One entry a feature.

    Linear, quadratic, product and hinge features are all ramps: a layer's value, or the product of
    two, mapped so that `zero` gives 0 and `one` gives 1. A reverse hinge has `one` below `zero`.
    A threshold is 1 from `zero` up, and a class is 1 at `zero`.
    """

    kind: np.ndarray
    layer: np.ndarray
    other: np.ndarray  # a product's second layer; otherwise `layer` again
    zero: np.ndarray
    one: np.ndarray

    @classmethod
    def of(cls, kind: Any, layer: Any, zero: Any, one: Any, other: Any = None) -> Self:
        """Features from columns that broadcast together."""
        other = layer if other is None else other
        indices = np.empty((3, np.broadcast(kind, layer, other, zero, one).size), np.intp)
        indices[0], indices[1], indices[2] = kind, layer, other
        ends = np.empty((2, indices.shape[1]))
        ends[0], ends[1] = zero, one
        return cls(*indices, *ends)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        parts = [cls.of(0, 0, [], []), *parts]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, f.name)[which] for f in fields(self)))

    @property
    def second_order(self) -> np.ndarray:
        return (self.kind == Kind.QUADRATIC) | (self.kind == Kind.PRODUCT)

    def known(self, observed: np.ndarray) -> np.ndarray:
        """The mask O from a mask of layers: a feature is known where all its layers are."""
        return observed[self.layer] & observed[self.other]

    def unscaled(self, j: int, values: Any, clamp: bool = True) -> np.ndarray:
        """A new array that holds feature j as `zero + feature * (one - zero)`.

        Callers fold that scaling into a coefficient, which saves two passes over the cells.
        """
        kind, x = int(self.kind[j]), values[self.layer[j]]
        zero, one = self.zero[j], self.one[j]
        if kind >= Kind.THRESHOLD:
            step = x >= zero if kind == Kind.THRESHOLD else x == zero
            return step * (one - zero) + zero
        if kind in (Kind.QUADRATIC, Kind.PRODUCT):
            x = x * values[self.other[j]]
        if clamp:
            return x.clip(zero, one) if zero < one else x.clip(one, zero)
        if kind == Kind.HINGE:
            return np.maximum(x, zero) if zero < one else np.minimum(x, zero)
        return x.copy()

    def evaluate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The paper's F and O, one row a feature. F is 0 where O is."""
        F = np.empty((len(self), values.shape[1]))
        for j in range(len(self)):
            F[j] = (self.unscaled(j, values) - self.zero[j]) / (self.one[j] - self.zero[j])
        O = self.known(~np.isnan(values))
        F[~O] = 0
        return F, O

    def names(self, layers: Sequence[str]) -> list[str]:
        forms = (
            "{a}",
            "{a}^2",
            "{a}*{b}",
            "hinge({a}{side}{at:g})",
            "{a}>={at:g}",
            "{a}={at:.15g}",
        )
        return [
            forms[kind].format(a=layers[a], b=layers[b], at=zero, side=">" if zero < one else "<")
            for kind, a, b, zero, one in zip(
                self.kind, self.layer, self.other, self.zero, self.one, strict=True
            )
        ]
