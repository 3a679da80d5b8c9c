"""Maxent's features, and the regularization of each.

Throughout the package, `values` holds one row a layer and one column a cell, with NaN in gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from sdm_maxent.errors import InputError


class Kind(IntEnum):
    LINEAR = 0
    QUADRATIC = 1
    PRODUCT = 2
    HINGE = 3
    THRESHOLD = 4
    CLASS = 5


_COLUMNS = "kind", "layer", "other", "zero", "one"


@dataclass(frozen=True)
class Features:
    """One entry a feature.

    Linear, quadratic, product and hinge features are all ramps: a layer's value, or the product of
    two, mapped so that `zero` gives 0 and `one` gives 1. A reverse hinge has `one` below `zero`.
    A threshold is 1 from `zero` up, and a class is 1 at `zero`.

    Squares and products count each layer from its `origin`. Maxent's own have none.
    """

    kind: np.ndarray
    layer: np.ndarray
    other: np.ndarray  # a product's second layer; otherwise `layer` again
    zero: np.ndarray
    one: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.empty(0))  # one entry a layer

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
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in _COLUMNS))

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, which: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[which] for name in _COLUMNS})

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
            x = self._centred(values, self.layer[j]) * self._centred(values, self.other[j])
        if clamp:
            return x.clip(zero, one) if zero < one else x.clip(one, zero)
        if kind == Kind.HINGE:
            return np.maximum(x, zero) if zero < one else np.minimum(x, zero)
        return x.copy()

    def _centred(self, values: Any, layer: int) -> np.ndarray:
        return values[layer] - self.origin[layer] if self.origin.size else values[layer]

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


AUTOMATIC_FROM = {"l": 0, "q": 10, "h": 15, "p": 80, "t": np.inf}  # records, as in Maxent
# The tables of Maxent 3.4.4 (Phillips and Dudik 2008): records, and the factor r at each.
LINEAR = (10, 30, 100), (1.0, 0.2, 0.05)
WITH_QUADRATIC = (0, 10, 17, 30, 100), (1.3, 0.8, 0.5, 0.25, 0.05)
WITH_PRODUCT = (0, 10, 17, 30, 100), (2.6, 1.6, 0.9, 0.55, 0.05)
CLASS = (0, 10, 17), (0.65, 0.5, 0.25)
THRESHOLD = (0, 100), (2.0, 1.0)
HINGE = 0.5
FLOOR = 0.001


def records_needed(classes: str) -> dict[str, float]:
    """How many records earn each feature class, for "auto" or for Maxent's letters."""
    letters = str(classes).lower()
    if letters == "auto":
        return AUTOMATIC_FROM
    if not letters or set(letters) - set(AUTOMATIC_FROM):
        raise InputError(
            f"features must be 'auto' or letters out of 'lqpht' (linear, quadratic, product, "
            f"hinge, threshold), not {classes!r}."
        )
    return {letter: 0 if letter in letters else np.inf for letter in AUTOMATIC_FROM}


def automatic_classes(records: int) -> set[str]:
    """The letters that "auto" comes to in a layer that this many records have."""
    return {letter for letter, needed in AUTOMATIC_FROM.items() if records >= needed}


def product_range(
    low: np.ndarray, high: np.ndarray, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest that layer a times layer b can be, within the layers' own ranges."""
    corners = np.array([low[a] * low[b], low[a] * high[b], high[a] * low[b], high[a] * high[b]])
    least = corners.min(axis=0)
    return np.where(a == b, np.where(least > 0, least, 0), least), corners.max(axis=0)


def default_beta(
    features: Features,
    n: np.ndarray,
    m: np.ndarray,
    deviation: np.ndarray,
    classes: str,
    multiplier: float,
) -> np.ndarray:
    """Each feature's beta, from the count, mean and deviation of the presences that have it.

    As in Maxent, the table goes by the `classes` that so many records earn, used or not.
    """
    kind, needed, r = features.kind, records_needed(classes), np.interp(n, *LINEAR)
    for which, table in (
        (n.round() >= needed["q"], WITH_QUADRATIC),
        (n.round() >= needed["p"], WITH_PRODUCT),
        (kind == Kind.CLASS, CLASS),
        (kind == Kind.THRESHOLD, THRESHOLD),
    ):
        r[which] = np.interp(n[which], *table)
    hinge = kind == Kind.HINGE
    r[hinge] = HINGE
    deviation = np.maximum(np.minimum(deviation, 0.5), hinge / np.sqrt(n))
    beta = multiplier * np.maximum(r * deviation / np.sqrt(n), FLOOR)
    return np.where((kind == Kind.CLASS) & (m > 1 - 1e-9), 0.5 / n, beta)


def gap_beta(n: np.ndarray, m: np.ndarray, multiplier: float) -> np.ndarray:
    """Wide enough that a gap is raised or lowered only when the records clearly say so."""
    return multiplier * np.maximum(1.5 * np.sqrt(np.abs(m * (1 - m)) / n), 3 / n)
