"""The methods that work through the mask: the default, and the paper's single model.

1. The problem is solved with all layers, and again without the layers that each common pattern
   lacks. Every solution uses all records and background, and has a gap term for each gap mask. An
   averaged fit adds a solution with each missing measurement at its mean given the other layers.
2. A cell's coefficients are an average of the solutions that have all of its layers, in which the
   ones about as informative as those layers count most.
3. Terms on layers that the cell lacks pass to the layers that it has, by one Newton step.

No mapped value is ever filled in. docs/method.md gives the reasons and the measurements.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sdm_maxent.core.algebra import FLOATS_AT_ONCE, weighted_products
from sdm_maxent.core.design import write_columns
from sdm_maxent.core.features import Features, Kind
from sdm_maxent.core.problem import Problem, Recipe
from sdm_maxent.core.scoring import Basis, LogLinear, find_patterns
from sdm_maxent.core.solver import Solution
from sdm_maxent.models.sample import Sample
from sdm_maxent.progress import track_if_slow

RIDGE = 0.02
FLOOR = 3e-5
SMALLEST_CLASS = 0.01  # share of the records in a class that may stand in


@dataclass(frozen=True)
class StandIns:
    """One Newton step from a solution, with the missing features' coefficients forced to 0.

    The dual's Hessian is the features' covariance under p, so the step is a regression of the lost
    terms on the linear, quadratic and class features that remain. It costs microseconds where a new
    solution costs milliseconds, and works for patterns that training never met.
    """

    hessian: np.ndarray
    m: np.ndarray
    index: np.ndarray  # the features that may stand in
    inverse: np.ndarray  # of their part of the Hessian, with a ridge
    gain: float

    @staticmethod
    def may_use(features: Features) -> np.ndarray:
        return np.isin(features.kind, (Kind.LINEAR, Kind.QUADRATIC, Kind.CLASS))

    @classmethod
    def of(
        cls, features: Features, m: np.ndarray, background: np.ndarray, p: np.ndarray, gain: float
    ) -> Self:
        hessian, step = np.zeros((len(m), len(m))), FLOATS_AT_ONCE // len(m)
        every = np.arange(len(m))
        for first in range(0, len(p), step):
            cells = np.ascontiguousarray(background[:, first : first + step])
            centred = np.empty((len(m), cells.shape[1]))
            write_columns(features, cells, every, np.ones(len(m)), -m, centred)
            hessian += weighted_products(centred, p[first : first + step])
        rare = (features.kind == Kind.CLASS) & (m < SMALLEST_CLASS)
        index = np.flatnonzero(cls.may_use(features) & ~rare)
        return cls.with_hessian(hessian, features, m, index, gain)

    @classmethod
    def with_hessian(
        cls, hessian: np.ndarray, features: Features, m: np.ndarray, index: np.ndarray, gain: float
    ) -> Self:
        # By layer: a ridge on each feature alone would flatten a square that is nearly linear.
        same_layer = features.layer[index, None] == features.layer[index]
        normal = hessian[np.ix_(index, index)] * (1 + RIDGE * same_layer) + FLOOR * np.eye(
            len(index)
        )
        return cls(hessian, m, index, np.linalg.inv(normal), gain)

    def replace(self, coefficients: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's coefficients on its known features only, and the change of its intercept."""
        # Products are taken a row at a time, so that a row's rounding ignores the other rows.
        lost = np.ascontiguousarray(np.where(known, 0, coefficients))
        step = np.zeros_like(lost)
        pull = lost[:, None] @ self.hessian[:, self.index]
        step[:, self.index] = self._regress(pull, ~known[:, self.index])
        # What no layer stands in for is set to its mean over presences, less half its variance:
        # the average cell is poorer than the average presence, though by no more than the gain.
        unexplained = lost - step
        variance = ((unexplained[:, None] @ self.hessian)[:, 0] * unexplained).sum(axis=1)
        shift = (unexplained * self.m).sum(axis=1) - np.minimum(variance / 2, self.gain)
        return coefficients - unexplained, shift

    def _regress(self, pull: np.ndarray, lacking: np.ndarray) -> np.ndarray:
        """Regress on all the stand-ins, then hold the lacking ones at 0: a far smaller system."""
        free, counts = (pull @ self.inverse)[:, 0], lacking.sum(axis=1)
        holding = np.zeros_like(free)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // FLOATS_AT_ONCE):
                held = lacking[rows].nonzero()[1].reshape(len(rows), count)
                system, at = self.inverse[held[:, :, None], held[:, None]], (rows[:, None], held)
                holding[at] = np.linalg.solve(system, free[at][..., None])[..., 0]
        return np.where(lacking, 0, free - (holding[:, None] @ self.inverse)[:, 0])


MAX_SOLUTIONS = 8  # for gap patterns
# Shares of the background that lack a solution's layers, over which its weight rises from 0 to 1.
SUPPORT = 0.005, 0.05
PATTERNS_AT_ONCE = 8192
# A solution's weight falls by e when its log likelihood is this far from that of a cell's own.
TOLERATED_LOSS = 24
PRIOR_OF_EXPECTED = 3  # the solution on expected values, against 1 for each through the mask


@dataclass(frozen=True)
class Solutions:
    """Solutions of one problem without some of its layers, one a row. The first has them all."""

    lacking: np.ndarray  # (solution, layer)
    priors: np.ndarray  # its weight before the evidence
    gains: np.ndarray
    coefficients: np.ndarray  # (solution, feature)
    intercepts: np.ndarray  # each solution is the log of a density ratio, so all share one scale
    sharpness: float  # how fast a log weight falls as the gain strays from that of a cell's own
    gain: float  # the regularized training gain of their mean for complete cells
    parts: int = 0  # in files of format 2: how many of them are on a part of the layers
    parameters: float | None = None  # of that mean; None if they are the coefficients that act
    exclusive: bool = False  # a solution serves only the cells that lack what it lacks; format 3

    @classmethod
    def of(cls, problem: Problem, expected: Problem) -> tuple[Self, np.ndarray]:
        """Those that the problem's gap patterns are worth, and the p of complete cells' model."""
        layers = len(problem.names)
        patterns, pattern = find_patterns(np.isnan(problem.background[:layers]))
        shares, nothing = np.bincount(pattern, problem.q), np.zeros(layers, bool)
        tasks = [(problem, nothing, 1.0)]
        gappy = _support(shares[patterns.any(axis=1)].sum())
        if gappy and problem.penalty and expected is not problem:
            tasks.append((expected, nothing, PRIOR_OF_EXPECTED * gappy))
        tasks += [(problem, *each) for each in _worth_solving(patterns, shares)]

        has, found, intercepts = np.ones(len(problem.background), bool), list[Solution](), []
        for posed, lacks, _ in track_if_slow(tasks, "Solving", len(tasks)):
            has[:layers], start = ~lacks, found[0].coefficients if found else None
            found.append(last := posed.solve(posed.features.known(has), start))
            intercepts.append(posed.offsets(last.coefficients).sum() - last.log_total)
        _, lacking, priors = map(np.array, zip(*tasks, strict=True))
        gains, p = np.array([each.gain for each in found]), np.array([each.p for each in found])
        solutions = cls(
            lacking,
            priors,
            np.where(lacking.any(axis=1), gains, gains[0]),  # only the mask's gains compare
            np.array([each.coefficients for each in found]),
            np.array(intercepts),
            sharpness=problem.presences.shape[1] / TOLERATED_LOSS,
            gain=0,
            exclusive=True,
        )
        weights = solutions.whole
        # A mean of log densities sums to less than 1, and gains by being scaled up.
        gain = weights @ gains - np.log(np.exp(weights @ np.log(p + 1e-300)).sum())
        # Degrees of freedom are linear in the fit, so a mean has the mean of its members'.
        parameters = weights @ [each.parameters for each in found]
        return replace(solutions, gain=float(gain), parameters=float(parameters)), weights @ p

    @property
    def records(self) -> int:
        return round(self.sharpness * TOLERATED_LOSS)

    def take(self, features: np.ndarray) -> Self:
        return replace(self, coefficients=self.coefficients[:, features])

    def weights(self, lacks: np.ndarray) -> np.ndarray:
        """For each row of lacking layers: those about as informative as its own count most."""
        covers = ~(self.lacking & ~lacks[:, None]).any(axis=2)
        own_gain = np.where(covers, self.gains, np.inf).min(axis=1, keepdims=True)
        weights = self.priors * np.exp(-self.sharpness * np.abs(self.gains - own_gain))
        weights *= covers | (not self.exclusive)
        return weights / weights.sum(axis=1, keepdims=True)

    @property
    def whole(self) -> np.ndarray:
        """The weights for a cell that lacks nothing."""
        return self.weights(self.lacking[:1])[0]

    def mean(self, basis: Basis, m: np.ndarray) -> LogLinear:
        """The model of complete cells. It keeps every class, so that unseen ones are told apart."""
        weights = self.whole
        coefficients = weights @ self.coefficients
        kept = (coefficients != 0) | (basis.features.kind == Kind.CLASS)
        return LogLinear(
            basis.take(kept),
            coefficients[kept],
            -(coefficients * m)[kept],
            self.gain,
            float(weights @ self.intercepts + coefficients @ m),
            self.parameters or float(weights @ np.count_nonzero(self.coefficients, axis=1)),
            self.parts,
        )


@dataclass(frozen=True)
class Aware:
    """Arrays with one row a solution start with the solution that has all layers."""

    in_brief = "uses the layers that a cell has"
    in_a_paper = (
        "Missing values were not imputed in the map. Each feature was constrained over the cells "
        "and records that have it (Huang and Salleb-Aouissi 2009), and the problem was solved "
        "again without the layers of each common gap pattern and with a term for each gap. An "
        "averaged fit added a solution with each missing measurement at its mean given the other "
        "layers. Every cell was scored from the layers that it has by a weighted average of these "
        "solutions."
    )

    names: tuple[str, ...]
    basis: Basis
    m: np.ndarray
    solutions: Solutions
    gap_layers: np.ndarray  # (gap term, layer): layers that are missing in just the same cells
    gap_coefficients: np.ndarray  # (solution, gap term)
    # Many fits never meet a gap, so these wait, with the pool's values and weights, until one does.
    stand_ins: StandIns | None
    pool: tuple[np.ndarray, np.ndarray] | None = field(default=None, metadata={"private": True})

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        gaps = np.isnan(sample.values)
        gap_layers = _alike(gaps)
        problem = sample.problem(recipe, gap_layers.argmax(axis=1))
        features, layers = problem.features, len(gaps)
        expected = problem.expected()
        solutions, p = Solutions.of(problem, expected)
        is_gap_term, used = features.layer >= layers, np.abs(solutions.coefficients).sum(axis=0) > 0
        kept = ~is_gap_term & (used | StandIns.may_use(features))
        return cls(
            sample.names,
            Basis(features.take(kept), problem.basis.low[:layers], problem.basis.high[:layers]),
            problem.m[kept],
            solutions.take(kept),
            gap_layers[used[is_gap_term]],
            solutions.coefficients[:, is_gap_term & used],
            None,
            (expected.background[:layers], broadened(p)),
        )

    def standalone(self) -> Self:
        """With its stand-ins made, so that it needs the pool no more."""
        return replace(self, stand_ins=self._stand_ins, pool=None)

    @cached_property
    def complete(self) -> LogLinear:
        return self.solutions.mean(self.basis, self.m)

    @property
    def gap_terms(self) -> dict[tuple[str, ...], float]:
        """The log of the factor by which the lack of these layers raises or lowers a cell."""
        effects = (self.solutions.weights(self.gap_layers) * self.gap_coefficients.T).sum(axis=1)
        return {
            tuple(self.names[layer] for layer in np.flatnonzero(layers)): float(effect)
            for layers, effect in zip(self.gap_layers, effects, strict=True)
        }

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        flags = np.empty((len(values) + len(self.gap_layers), values.shape[1]), bool)
        np.logical_not(self.basis.usable(values), out=flags[: len(values)])
        for flag, layers in zip(flags[len(values) :], self.gap_layers, strict=True):
            np.isnan(values[layers]).all(axis=0, out=flag)
        patterns, pattern = find_patterns(flags)
        if len(patterns) <= PATTERNS_AT_ONCE:
            return self.basis.score(values, pattern, *self._models(patterns), clamp)
        scores = np.empty(len(pattern))
        for first in range(0, len(patterns), PATTERNS_AT_ONCE):
            cells = np.flatnonzero(pattern // PATTERNS_AT_ONCE == first // PATTERNS_AT_ONCE)
            models = self._models(patterns[first : first + PATTERNS_AT_ONCE])
            scores[cells] = self.basis.score(
                values[:, cells], pattern[cells] - first, *models, clamp
            )
        return scores

    def _models(self, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows of lacking layers and gap flags: coefficients and intercept."""
        lacks, in_gap = np.split(patterns, [self.solutions.lacking.shape[1]], axis=1)
        weights = self.solutions.weights(lacks)
        coefficients, intercepts = np.zeros((len(lacks), len(self.m))), np.zeros(len(lacks))
        for row, weight in enumerate(weights.T):
            coefficients += weight[:, None] * self.solutions.coefficients[row]
            level = self.solutions.intercepts[row] + np.where(
                in_gap, self.gap_coefficients[row], 0
            ).sum(axis=1)
            intercepts += weight * level
        known = self.basis.features.known(~lacks.T).T
        if (lose := np.flatnonzero((~known & (coefficients != 0)).any(axis=1))).size:
            coefficients[lose], shift = self._stand_ins.replace(coefficients[lose], known[lose])
            intercepts[lose] += shift
        return coefficients, intercepts

    @cached_property
    def _stand_ins(self) -> StandIns:
        if self.stand_ins:
            return self.stand_ins
        assert self.pool
        return StandIns.of(self.basis.features, self.m, *self.pool, self.solutions.gains[0])


def _alike(gaps: np.ndarray) -> np.ndarray:
    """One row for each distinct gap mask, which marks the layers that have it."""
    groups: dict[bytes, np.ndarray] = {}
    for layer in np.flatnonzero(gaps.any(axis=1)):
        groups.setdefault(gaps[layer].tobytes(), np.zeros(len(gaps), bool))[layer] = True
    return np.array([*groups.values()], bool).reshape(-1, len(gaps))


def broadened(p: np.ndarray) -> np.ndarray:
    """The weights for stand-ins, which serve poor habitat too: half way to an even spread."""
    return np.sqrt(p) / np.sqrt(p).sum()


def _support(share: float) -> float:
    return float(np.interp(share, SUPPORT, (0, 1)))


def _worth_solving(patterns: np.ndarray, shares: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """The commonest gap patterns, with priors by the share of cells that lack at least as much."""
    # Patterns with equal shares come or go together, so that the layers' order has no say.
    cut = np.sort(np.append(shares, np.zeros(MAX_SOLUTIONS + 1)))[-MAX_SOLUTIONS - 1]
    for lacks in patterns[shares > cut * (1 + 1e-9)]:
        if lacks.any() and (prior := _support(shares[(patterns >= lacks).all(axis=1)].sum())):
            yield lacks, prior


@dataclass(frozen=True)
class AwareSingle:
    """Huang and Salleb-Aouissi's model, never averaged: a gap scores like the average presence."""

    in_brief = "scores a gap like a typical record"
    in_a_paper = (
        "Missing values were not imputed: each feature was constrained over the cells and records"
        " that have it (Huang and Salleb-Aouissi 2009)."
    )

    complete: LogLinear

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        return cls(sample.problem(replace(recipe, averaging=False)).fit())

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(values, clamp)
