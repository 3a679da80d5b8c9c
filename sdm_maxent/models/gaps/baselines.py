"""The baselines: they drop gaps, fill them before an ordinary fit, or integrate them out."""

from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from sdm_maxent.core.design import LayerDesign, SortedLayers
from sdm_maxent.core.gaussian import Gaussian
from sdm_maxent.core.problem import Problem, Recipe
from sdm_maxent.core.scoring import LogLinear, find_patterns
from sdm_maxent.core.solver import Prior
from sdm_maxent.errors import InputError
from sdm_maxent.models.sample import Sample


@dataclass(frozen=True)
class Listwise:
    """Complete records and cells only, which leaves holes in the map."""

    in_brief = "drops whatever has a gap"
    in_a_paper = "Records and cells that lacked any layer were left out."

    complete: LogLinear

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        kept = sample.take(~np.isnan(sample.values).any(axis=0))
        records, cells = kept.presence.sum(), (~kept.presence).sum()
        if min(records, cells) < 2:
            raise InputError(
                f"Only {records} records and {cells} background cells have every layer, too few "
                "for the listwise method. The default method, 'aware', uses the others too."
            )
        return cls(kept.problem(recipe).fit())

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return np.where(np.isnan(values).any(axis=0), np.nan, self.complete.score(values, clamp))


@dataclass(frozen=True)
class MeanFill:
    """Gaps take the background's mean, or its commonest class."""

    in_brief = "fills with the layer's mean"
    in_a_paper = "Missing values were replaced by the background's mean or commonest class."

    complete: LogLinear
    typical: np.ndarray

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        typical = typical_values(sample)
        filled = replace(sample, values=fill(sample.values, typical))
        return cls(filled.problem(recipe).fit(), typical)

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(fill(values, self.typical), clamp)


def typical_values(sample: Sample) -> np.ndarray:
    typical = np.empty(len(sample.names))
    for layer, row in enumerate(sample.background):
        known = row[~np.isnan(row)]
        if sample.categorical[layer]:
            codes, counts = np.unique(known, return_counts=True)
            typical[layer] = codes[counts.argmax()]
        else:
            typical[layer] = known.mean()
    return typical


def fill(values: np.ndarray, typical: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), typical[:, None], values)


class SpatialFill(MeanFill):
    """The tiles come filled from their neighbours, and the gaps that remain take the mean."""

    in_brief = "fills from neighbouring cells"
    in_a_paper = (
        "Missing values were filled from cells up to {fill_radius} cells away, and beyond that "
        "with the background's mean or commonest class."
    )


@dataclass(frozen=True)
class Imputer:
    """Conditional means for continuous layers, and the commonest class for the others."""

    gaussian: Gaussian
    continuous: np.ndarray
    typical: np.ndarray

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        continuous = ~sample.categorical
        return cls(Gaussian.fit(sample.background[continuous]), continuous, typical_values(sample))

    def fill(self, values: np.ndarray) -> np.ndarray:
        filled = fill(values, self.typical)
        filled[self.continuous] = self.gaussian.fill(values[self.continuous])
        return filled


@dataclass(frozen=True)
class EmFill:
    """Gaps take their mean given the cell's other layers, under a Gaussian fitted by EM."""

    in_brief = "fills from the other layers"
    in_a_paper = (
        "Missing values were replaced by their conditional mean under a Gaussian fitted by "
        "expectation-maximisation, or by the commonest class."
    )

    complete: LogLinear
    imputer: Imputer

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        imputer = Imputer.fit(sample)
        filled = replace(sample, values=imputer.fill(sample.values))
        return cls(filled.problem(recipe).fit(), imputer)

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        return self.complete.score(self.imputer.fill(values), clamp)


DRAWS = 32
DRAWS_A_BACKGROUND_CELL = 4  # cells take turns at the draws; only their sum matters
MAX_ROUNDS = 30
CELLS_AT_ONCE = 4096


@dataclass(frozen=True)
class Draws:
    """Fixed draws of a whole cell, from which those of any gap follow."""

    imputer: Imputer
    cells: np.ndarray  # a layer a row; deviations from the mean, or classes

    @classmethod
    def of(cls, sample: Sample, seed: int) -> Self:
        imputer, rng = Imputer.fit(sample), np.random.default_rng(seed)
        covariance = imputer.gaussian.covariance
        half = rng.standard_normal((len(covariance), DRAWS // 2))
        left, _, right = np.linalg.svd(half, full_matrices=False)
        half = left @ right  # evened out, so that few draws have the right covariance
        half /= np.sqrt((half**2).mean(axis=1, keepdims=True))
        cells = np.empty((len(sample.names), DRAWS))
        cells[imputer.continuous] = np.linalg.cholesky(covariance) @ np.hstack([half, -half])
        for layer in np.flatnonzero(sample.categorical):
            codes = sample.background[layer]
            shares = (np.arange(DRAWS) + 0.5) / DRAWS
            cells[layer] = rng.permutation(np.nanquantile(codes, shares, method="inverted_cdf"))
        return cls(imputer, cells)

    def complete(self, values: np.ndarray, draw: np.ndarray) -> np.ndarray:
        """Each cell, with its gaps drawn given its other layers by the draw of that number."""
        drawn, continuous = self.cells.take(draw, axis=1), self.imputer.continuous
        deviations = drawn[continuous]
        drawn[continuous] += self.imputer.gaussian.fill(values[continuous] - deviations)
        return np.where(np.isnan(values), drawn, values)

    def rows(self, values: np.ndarray, patterns: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
        """Every draw of cells, given their `own` gap patterns. A layer with gaps is (draw, cell).

        The cells of a pattern all step alike from their conditional means to a draw.
        """
        continuous, count = self.imputer.continuous, self.cells.shape[1]
        middle = np.where(patterns.T, np.nan, 0).repeat(count, axis=1)
        middle[continuous] += self.imputer.gaussian.mean[:, None]
        steps = self.complete(middle, np.arange(middle.shape[1]) % count)
        steps[continuous] -= self.imputer.gaussian.mean[:, None]
        centres = np.nan_to_num(values).astype(float)
        centres[continuous] = self.imputer.gaussian.fill(values[continuous])
        rows = [*centres]
        for layer in np.flatnonzero(patterns.any(axis=0)):
            rows[layer] = rows[layer] + steps[layer].reshape(-1, count).T.take(own, axis=1)
        return rows


@dataclass(frozen=True)
class DirectMl:
    """A cell's density is the mean of the complete-data density over draws of its gaps."""

    in_brief = "averages over possible fills"
    in_a_paper = (
        "Missing values were integrated out of the likelihood over a Gaussian fitted by "
        "expectation-maximisation."
    )

    complete: LogLinear
    draws: Draws

    @classmethod
    def fit(cls, sample: Sample, recipe: Recipe) -> Self:
        # Features and beta come from the observed values alone.
        sample = sample.comparable
        problem, draws = sample.problem(recipe), Draws.of(sample, recipe.seed)
        if not np.isnan(sample.values).any():
            return cls(problem.fit(), draws)

        def expand(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
            counts = np.where(np.isnan(values).any(axis=0), counts, 1)
            source = np.repeat(np.arange(len(counts)), counts)
            drawn = draws.complete(values.take(source, axis=1), np.arange(len(source)) % DRAWS)
            basis = problem.basis
            return drawn.clip(basis.low[:, None], basis.high[:, None]), source, counts

        presences, record, _ = expand(sample.presences, np.array(DRAWS))
        # A record's cell has all its draws in the background too, or the fit could pile up on them.
        recorded = sample.matches(sample.pool, np.flatnonzero(sample.presence))
        counts = np.where(recorded, DRAWS, DRAWS_A_BACKGROUND_CELL)
        pool, _, copies = expand(problem.background, counts)
        return cls(_iterate(problem, pool, problem.prior.copies(copies), presences, record), draws)

    def score(self, values: np.ndarray, clamp: bool) -> np.ndarray:
        """Only the terms on a cell's gaps are scored again for each draw."""
        scores, gaps = self.complete.score(values, clamp), np.isnan(values)
        patterns, pattern = find_patterns(gaps)
        gappy = np.flatnonzero(gaps.any(axis=0))
        gappy = gappy[pattern[gappy].argsort(kind="stable")]  # so that few terms serve a batch
        for first in range(0, len(gappy), CELLS_AT_ONCE):
            cells = gappy[first : first + CELLS_AT_ONCE]
            here, own = np.unique(pattern[cells], return_inverse=True)
            drawn = self.draws.rows(values.take(cells, axis=1), patterns[here], own)
            scores[cells] += self._of_gaps(drawn, patterns[here], own, clamp)
        return scores

    def _of_gaps(
        self, rows: list[np.ndarray], patterns: np.ndarray, own: np.ndarray, clamp: bool
    ) -> np.ndarray:
        """The log of the mean factor that the terms on each cell's gaps put on its density."""
        model, basis, features = self.complete, self.complete.basis, self.complete.basis.features
        for row, low, high in zip(rows, basis.low, basis.high, strict=True) if clamp else ():
            row.clip(low, high, out=row)
        touched = np.ascontiguousarray(~features.known(~patterns.T).T)
        weights = touched * (model.coefficients / (features.one - features.zero))
        constants = (touched * model.offsets - weights * features.zero).sum(axis=1)
        total = np.zeros((self.draws.cells.shape[1], len(own)))
        for j in np.flatnonzero(weights.any(axis=0)).tolist():
            term = features.unscaled(j, rows, clamp)
            term *= weights[own, j]
            total += term
        total -= (top := total.max(axis=0))
        density = reduce(np.add, np.exp(total))  # `sum` would add a lone column in another order
        return constants[own] + top + np.log(density / len(total))


def _iterate(
    problem: Problem, pool: np.ndarray, prior: Prior, presences: np.ndarray, record: np.ndarray
) -> LogLinear:
    """Weight each record's draws by their density, refit to their means, and repeat."""
    # Maxent's products have the observed range, which a drawn one may leave. They get the draws'.
    features, beta = problem.features, problem.beta.copy()
    zero, one = features.zero.copy(), features.one.copy()
    for j in np.flatnonzero(features.second_order & (not features.origin.size)):
        product = pool[features.layer[j]] * pool[features.other[j]]
        zero[j], one[j] = product.min(), product.max()
        beta[j] *= (features.one[j] - features.zero[j]) / (one[j] - zero[j])
    drawn = copy(problem)
    drawn.features = features = replace(features, zero=zero, one=one)
    drawn.basis, drawn.beta = replace(problem.basis, features=features), beta
    drawn.design, drawn.prior = LayerDesign(SortedLayers(pool), features), prior
    records = LayerDesign(SortedLayers(presences), features)

    coefficients, scores = problem.start, np.zeros(len(record))
    for _ in range(MAX_ROUNDS):
        density = np.exp(scores - scores.max())
        total, count = records.sums(density / np.bincount(record, density)[record])
        drawn.m = total / count
        coefficients, previous = (
            drawn.solve(start=coefficients, tolerance=1e-5).coefficients,
            scores,
        )
        acting = coefficients != 0
        scores = coefficients[acting] @ features.take(acting).evaluate(presences)[0]
        if np.std(scores - previous) < 0.005:
            break
    return drawn.fit(coefficients)
