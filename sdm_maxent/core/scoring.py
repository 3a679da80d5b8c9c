"""Scoring cells under the coefficients of their gap patterns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sdm_maxent.compiled import kernel, unsigned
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
    order, ends = _sorted_cells(pattern, count)
    return np.split(order, ends)[:-1]


def _sorted_cells(pattern: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    order, ends = np.empty(len(pattern), np.int64), np.zeros(count, np.int64)
    _counting_sort(np.ascontiguousarray(pattern, np.int32), ends, order)
    return order, ends


CHUNK = 256  # cells, whose values stay in the processor's nearest cache
_PAIR, _HINGE, _THRESHOLD, _CLASS = map(
    int, (Kind.QUADRATIC, Kind.HINGE, Kind.THRESHOLD, Kind.CLASS)
)


@kernel
def _counting_sort(pattern: np.ndarray, ends: np.ndarray, order: np.ndarray) -> None:
    """`ends` comes as zeros, and leaves with the end of each pattern's cells."""
    for is_counted in (False, True):
        start = 0
        while start < len(pattern):  # gaps come in patches, so it goes by runs
            own, stop = pattern[start], start + 1
            while stop < len(pattern) and pattern[unsigned(stop)] == own:
                stop += 1
            for at in range(stop - start if is_counted else 0):
                order[unsigned(ends[own] + at)] = start + at
            ends[own] += stop - start
            start = stop
        first = 0
        for row in range(0 if is_counted else len(ends)):
            ends[row], first = first, first + ends[row]


def _in_cache_lines(rows: int, length: int) -> np.ndarray:
    """An empty array that starts where a line of the cache does, which halves the loads."""
    room = np.empty(rows * length + 8)
    return room[-room.ctypes.data % 64 // 8 :][: rows * length].reshape(rows, length)


def _clipped(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


def _add_term(total: Any, count: int, weight: float, x: Any, y: Any, kind: int, own: Any) -> None:
    """`own` is the feature's lowest and highest value, its `zero`, and the origins of x and y."""
    low, high, zero, x_origin, y_origin = own[0], own[1], own[2], own[3], own[4]
    if kind == _CLASS:
        for at in range(count):
            total[at] += weight if x[at] == zero else 0.0
    elif kind == _THRESHOLD:
        for at in range(count):
            total[at] += weight if x[at] >= zero else 0.0
    elif _PAIR <= kind < _HINGE:
        for at in range(count):
            total[at] += weight * _clipped((x[at] - x_origin) * (y[at] - y_origin), low, high)
    else:
        for at in range(count):
            total[at] += weight * _clipped(x[at], low, high)


@kernel
def _add_terms(
    values: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    layers: np.ndarray,
    ranges: np.ndarray,
    terms: np.ndarray,
    constants: np.ndarray,
    room: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each pattern's cells, a chunk at a time. Terms add up in one order, in any company."""
    first, total = 0, room[len(layers)]
    for row in range(len(ends)):
        while first < ends[row]:
            count = min(CHUNK, ends[row] - first)
            cells = order[first : first + count]
            is_run = cells[count - 1] - cells[0] == count - 1
            for number in range(len(layers)):
                x, source = room[number], values[layers[number]]
                low, high = ranges[0, number], ranges[1, number]
                if is_run:
                    for at in range(count):
                        x[at] = _clipped(source[unsigned(cells[0] + at)], low, high)
                else:
                    for at in range(count):
                        x[at] = _clipped(source[unsigned(cells[at])], low, high)
            for at in range(count):
                total[at] = intercepts[row]
            for j in range(len(terms)):
                if weights[row, j] != 0:
                    x, y = room[terms[j, 1]], room[terms[j, 2]]
                    _add_term(total, count, weights[row, j], x, y, terms[j, 0], constants[j])
            for at in range(count):
                scores[unsigned(cells[at])] = total[at]
            first += count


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
        clamp: bool,
    ) -> np.ndarray:
        """intercepts[pattern] + coefficients[pattern] . F, for each cell.

        A pattern's coefficients must be 0 for the features that it lacks.
        """
        features, is_step = self.features, self.features.kind >= Kind.THRESHOLD
        weights = coefficients / np.where(is_step, 1, features.one - features.zero)
        levels = np.ascontiguousarray(weights * np.where(is_step, 0, features.zero))
        acting = np.flatnonzero(weights.any(axis=0))
        features = features.take(acting)
        layers, rows = np.unique([features.layer, features.other], return_inverse=True)
        layers = np.arange(len(values))[layers]  # a kernel checks no index
        ranges = np.array([self.low, self.high], float).take(layers, axis=1)
        ends = np.array([features.zero, features.one])
        if not clamp:  # but a hinge still starts at its knot
            ranges[0], ranges[1] = -np.inf, np.inf
            ends[1] = np.copysign(np.inf, ends[1] - ends[0])
            ends[0] = np.where(features.kind == Kind.HINGE, ends[0], -ends[1])
        origin = features.origin if features.origin.size else np.zeros(len(values))
        constants = *np.sort(ends, axis=0), features.zero, *origin[[features.layer, features.other]]

        _add_terms(
            np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else float),
            *_sorted_cells(pattern, len(weights)),
            np.ascontiguousarray(weights[:, acting]),
            intercepts - levels.sum(axis=1),
            layers,
            ranges,
            np.array([features.kind, *rows.reshape(2, -1)], np.int64).T.copy(),
            np.array(constants, float).T.copy(),
            _in_cache_lines(len(layers) + 1, CHUNK + 8),
            scores := np.empty(len(pattern)),
        )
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
        return self.basis.score(values, pattern, known * self.coefficients, intercepts, clamp)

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
