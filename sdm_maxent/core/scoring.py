"""Scoring cells under the coefficients of their gap patterns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.core.features import Features, Kind, product_range


def find_patterns(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns of a (layers, cells) mask, one a row, and each cell's row among them."""
    cells = mask.shape[1]
    varying = [row for row in mask if 0 < np.count_nonzero(row) < cells]
    code: np.ndarray = np.zeros(cells, np.int32 if cells < 2**30 else np.int64)
    possible = 1
    if not varying:
        return mask[:, :1].T, code
    for row in varying:
        code += code
        code += row
        possible *= 2
        if possible > max(cells, 2**16):
            code, possible = _renumber(code, possible)
    code, count = _renumber(code, possible)
    example = np.zeros(count, np.intp)
    changes = np.append(0, (code[1:] != code[:-1]).nonzero()[0] + 1)  # few, as gaps come in patches
    example[code[changes]] = changes
    return mask[:, example].T, code


def _renumber(code: np.ndarray, possible: int) -> tuple[np.ndarray, int]:
    used = np.bincount(code, minlength=possible) > 0
    return (used.cumsum(dtype=code.dtype) - 1).take(code), int(used.sum())


def group_cells(pattern: np.ndarray, count: int) -> list[np.ndarray]:
    """The cells of each of `count` patterns."""
    order = pattern.astype(np.min_scalar_type(count)).argsort(kind="stable")  # a radix sort
    starts = pattern.searchsorted(np.arange(count, dtype=pattern.dtype), sorter=order)
    return np.split(order, starts)[1:]


# Every product is over exactly this many cells, so that a cell is rounded alike in any company.
BLOCK = 256
CHUNK = 31 * BLOCK  # small enough for the cache, and large enough that threads seldom queue


class Collapsed:
    """The sum of weights * `Features.unscaled`: a quadratic form, plus hinges and steps."""

    def __init__(
        self,
        features: Features,
        weights: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        clamp: bool,
    ) -> None:
        acting = np.flatnonzero(weights)
        acting = acting[features.kind[acting].argsort(kind="stable")]
        features, self.weights = features.take(acting), weights[acting]
        self.layers = np.union1d(features.layer, features.other)
        self.a, self.b = self.layers.searchsorted([features.layer, features.other])
        self.zero, self.one, self.clamp = features.zero, features.one, clamp
        self.range = low[self.layers, None], high[self.layers, None]
        self.origin = features.origin[self.layers, None] if features.origin.size else None

        kinds = [Kind.QUADRATIC, Kind.HINGE, Kind.THRESHOLD, Kind.CLASS]
        pairs, hinges, thresholds, classes = features.kind.searchsorted(kinds)
        self.slopes = np.bincount(self.a[:pairs], self.weights[:pairs], len(self.layers))
        self.pairs = np.arange(pairs, hinges)
        self.form = np.zeros((len(self.layers), len(self.layers)))
        np.add.at(self.form, (self.a[self.pairs], self.b[self.pairs]), self.weights[self.pairs])

        # Hinges, thresholds and classes each get a row of their own.
        self.rowed, self.splits = slice(hinges, None), [thresholds - hinges, classes - hinges]
        zero, one = self.zero[hinges:thresholds], self.one[hinges:thresholds]
        end = one if clamp else np.copysign(np.inf, one - zero)
        self.hinge_range = np.minimum(zero, end)[:, None], np.maximum(zero, end)[:, None]
        self.step_at = np.split(self.zero[thresholds:, None], [classes - thresholds])
        self.constant = (self.weights * self.zero)[thresholds:].sum()
        if self.origin is not None:
            self.constant += self.slopes @ self.origin[:, 0]

    def sum(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        padded = np.append(cells, cells[-1:].repeat(-len(cells) % BLOCK))
        totals = np.empty(len(padded))
        for first in range(0, len(padded), CHUNK):
            x = values.take(padded[first : first + CHUNK], axis=1, mode="clip")
            x = x if len(x) == len(self.layers) else x[self.layers]
            totals[first : first + CHUNK] = self._sum(x.astype(float, copy=False))
        return totals[: len(cells)] + self.constant

    def _sum(self, x: np.ndarray) -> np.ndarray:
        if self.clamp:
            x.clip(*self.range, out=x)
        rows = x.take(self.a[self.rowed], axis=0, mode="clip")
        if self.origin is not None:
            x -= self.origin
        slopes = np.empty_like(x)
        np.matmul(self.form, _in_blocks(x), out=_in_blocks(slopes))
        slopes += self.slopes[:, None]
        total = np.einsum("lc,lc->c", slopes, x)
        if self.clamp and self.origin is None:  # with an origin, no product can leave its range
            self._clamp_pairs(x, total)

        hinges, thresholds, classes = np.split(rows, self.splits)
        hinges.clip(*self.hinge_range, out=hinges)
        thresholds[:] = thresholds >= self.step_at[0]
        classes[:] = classes == self.step_at[1]
        return total + (self.weights[self.rowed] @ _in_blocks(rows)).ravel()

    def _clamp_pairs(self, x: np.ndarray, total: np.ndarray) -> None:
        """Take back what products add beyond their training range, which few ever leave."""
        pairs, ends = self.pairs, np.array([x.min(axis=1), x.max(axis=1)])
        corners = (ends[:, None, self.a[pairs]] * ends[:, self.b[pairs]]).reshape(4, -1)
        pairs = pairs[self._leave_range(corners.T, pairs)]
        products = x.take(self.a[pairs], axis=0, mode="clip")
        products *= x.take(self.b[pairs], axis=0, mode="clip")
        for row in np.flatnonzero(self._leave_range(products, pairs)):
            j, product = pairs[row], products[row]
            total += self.weights[j] * (product.clip(self.zero[j], self.one[j]) - product)

    def _leave_range(self, products: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return (products.min(axis=1) < self.zero[pairs]) | (products.max(axis=1) > self.one[pairs])


def _in_blocks(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), rows.shape[1] // BLOCK, BLOCK).transpose(1, 0, 2)


RARE_AT_ONCE = 2**16


@dataclass(frozen=True)
class Basis:
    """Features, with the training range of each layer for clamping."""

    features: Features
    low: np.ndarray  # minus and plus infinity for a categorical layer
    high: np.ndarray

    def take(self, which: np.ndarray) -> Self:
        return type(self)(self.features.take(which), self.low, self.high)

    def usable(self, values: np.ndarray) -> np.ndarray:
        """Where each layer can be scored: neither in a gap nor in a class unseen in training."""
        usable = values == values
        classes = self.features.take(self.features.kind == Kind.CLASS)
        for layer in np.unique(classes.layer):
            usable[layer] = np.isin(values[layer], classes.zero[classes.layer == layer])
        return usable

    def score(
        self,
        values: np.ndarray,
        pattern: np.ndarray,
        coefficients: np.ndarray,
        intercepts: np.ndarray,
        common: np.ndarray,
        clamp: bool,
    ) -> np.ndarray:
        """intercepts[pattern] + coefficients[pattern] . F, for each cell.

        A pattern's coefficients must be 0 for the features that it lacks. Each `common` pattern has
        a fast pass of its own, and the rest share one. The two round differently, so `common` must
        follow from the pattern and the model, never from how many cells have it here.
        """
        values = np.ascontiguousarray(values)
        weights = np.ascontiguousarray(coefficients / (self.features.one - self.features.zero))
        intercepts = intercepts - (weights * self.features.zero).sum(axis=1)
        passes = np.where(common, common.cumsum(), 0).astype(np.uint16)
        rare, *groups = group_cells(passes.take(pattern, mode="clip"), common.sum() + 1)
        scores = np.empty(values.shape[1])
        for row, cells in zip(np.flatnonzero(common), groups, strict=True):
            collapsed = Collapsed(self.features, weights[row], self.low, self.high, clamp)
            scores[cells] = collapsed.sum(values, cells) + intercepts[row]

        terms, by_term = np.flatnonzero(weights[~common].any(axis=0)), weights.T.copy()
        for first in range(0, len(rare), RARE_AT_ONCE):
            cells = rare[first : first + RARE_AT_ONCE]
            x, rows = values.take(cells, axis=1).astype(float), pattern[cells].astype(np.intp)
            if clamp:
                x.clip(self.low[:, None], self.high[:, None], out=x)
            x[np.isnan(x)] = 0
            total = intercepts[rows]
            for j in terms.tolist():
                term = self.features.unscaled(j, x, clamp)
                term *= by_term[j].take(rows, mode="clip")
                total += term
            scores[cells] = total
        return scores


@dataclass(frozen=True)
class LogLinear:
    """A solution of the paper's problem, or a mean of some. An unknown feature adds nothing."""

    basis: Basis
    coefficients: np.ndarray
    offsets: np.ndarray  # what a known feature adds besides: beta * |lambda| - lambda * m
    gain: float  # the regularized training gain
    intercept: float = 0.0
    parameters: float | None = None  # for AICc; None if it is the count of non-zero coefficients
    parts: int = 0  # in files of format 2: how many fits on parts of the layers it is a mean of

    def score(self, values: np.ndarray, clamp: bool = True) -> np.ndarray:
        patterns, pattern = find_patterns(self.basis.usable(values))
        known = np.ascontiguousarray(self.basis.features.known(patterns.T).T)
        intercepts = self.intercept + (known * self.offsets).sum(axis=1)
        coefficients, common = known * self.coefficients, (~patterns).sum(axis=1) <= 1
        return self.basis.score(values, pattern, coefficients, intercepts, common, clamp)

    def in_maxents_terms(self) -> Self:
        """The same scores for complete cells, from squares and products of the raw values."""
        features, low, high = self.basis.features, self.basis.low, self.basis.high
        if not features.origin.size:
            return self
        weights = self.coefficients / (features.one - features.zero)
        pairs, linear = features.second_order, features.kind == Kind.LINEAR
        a, b, origin = features.layer[pairs], features.other[pairs], features.origin
        slopes = np.bincount(features.layer[linear], weights[linear], len(low))
        slopes = slopes - np.bincount(a, weights[pairs] * origin[b], len(low))
        slopes -= np.bincount(b, weights[pairs] * origin[a], len(low))
        sloped, rest = np.flatnonzero(slopes), ~(pairs | linear)
        raw = Features.join(
            [
                Features.of(Kind.LINEAR, sloped, low[sloped], high[sloped]),
                Features.of(features.kind[pairs], a, *product_range(low, high, a, b), b),
                features.take(rest),
            ]
        )
        raw_weights = np.concatenate([slopes[sloped], weights[pairs], weights[rest]])
        constant = weights[pairs] @ (origin[a] * origin[b]) - weights @ features.zero
        return replace(
            self,
            basis=Basis(raw, low, high),
            coefficients=raw_weights * (raw.one - raw.zero),
            offsets=np.zeros(len(raw)),
            intercept=self.intercept + self.offsets.sum() + constant + raw_weights @ raw.zero,
        )
