"""The solver of the maximum-entropy problem.

With each coefficient written as a sign times a weight w >= 0, the dual of Huang and
Salleb-Aouissi's equation 3 is smooth:

    minimise  log sum_i q_i exp(sum_j w_j A_ji),    A_ji = O_ij (sign_j (F_ij - m_j) + beta_j)

Averaging adds a quadratic penalty, and layers that change in time make it a mean of such logs, one
for each step. Only the rows of A in the working set are ever built.

docs/method.md has the derivation.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sdm_maxent.core.algebra import is_positive_definite, minimise_quadratic, weighted_products
from sdm_maxent.core.averaging import VariancePenalty
from sdm_maxent.core.design import DenseDesign, Design
from sdm_maxent.errors import InputError

MAX_STEPS = 500
ENTRANTS = 16  # features that join the working set in a step, at the least
TOLERANCE = 1e-6  # of every optimality condition, as a share of the feature's range
ROUGH = 1e-4  # enough to compare scores: it moves an AUC by about as much
SPARING_FROM = 30  # times the tolerance, at which it is clear which layers carry the model


@dataclass(frozen=True)
class Solution:
    """The distribution, and how close to optimal it is."""

    p: np.ndarray
    coefficients: np.ndarray
    gain: float  # minus the dual objective: Maxent's regularized training gain
    violation: float  # the worst miss of an optimality condition, as a share of a feature's range
    duality_gap: float
    steps: int
    converged: bool
    log_total: float  # the log of the normaliser
    parameters: float  # the degrees of freedom: without averaging, the coefficients that act


class Prior:
    """The weights q of the background, whose points may lie in runs that are steps in time.

    Each step is normalised apart and carries its `share`, that of the records, whatever its scores.
    """

    def __init__(self, q: np.ndarray, sizes: ArrayLike = (), shares: ArrayLike = 1) -> None:
        self.sizes = np.asarray(sizes if np.size(sizes) else [len(q)])
        self.starts, self.shares = self.sizes.cumsum() - self.sizes, np.atleast_1d(shares)
        within = q / self._each(np.add.reduceat(q, self.starts))
        self.log_q, self.q = np.log(within), within * self._each(self.shares)

    def _each(self, of_steps: np.ndarray) -> np.ndarray:
        return of_steps.repeat(self.sizes) if len(self.sizes) > 1 else of_steps

    def copies(self, counts: np.ndarray) -> "Prior":
        """With each point split into so many."""
        weights = (np.exp(self.log_q) / counts).repeat(counts)
        return Prior(weights, np.add.reduceat(counts, self.starts), self.shares)

    def normalise(self, eta: np.ndarray) -> tuple[np.ndarray, float]:
        """exp(eta) as a distribution, and the mean log of the steps' sums."""
        top = np.maximum.reduceat(eta, self.starts)
        p = np.exp(np.maximum(eta - self._each(top), -600))
        totals = np.add.reduceat(p, self.starts)
        p *= self._each(self.shares / totals)
        return p, float(self.shares @ (top + np.log(totals)))

    def between_steps(self, rows: np.ndarray, p: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The products of the rows' means in each step, averaged over the steps."""
        if len(self.sizes) == 1:
            return np.outer(mean, mean)
        sums = np.array([np.add.reduceat(row * p, self.starts) for row in rows])
        return sums / np.where(self.shares > 0, self.shares, 1) @ sums.T

    def share_within_steps(self, values: np.ndarray) -> np.ndarray:
        """For each layer, the share of its variance that is not between steps."""
        shares = np.ones(len(values))
        for layer, x in enumerate(values if len(self.sizes) > 1 else ()):
            weights = self.q * (x == x)
            if (mass := np.add.reduceat(weights, self.starts)).any():
                x = np.nan_to_num(x - np.nanmean(x))
                sums = np.add.reduceat(weights * x, self.starts)
                total = weights @ x**2 - sums.sum() ** 2 / mass.sum()
                within = weights @ x**2 - sums**2 @ (1 / np.where(mass > 0, mass, 1))
                shares[layer] = np.clip(within / total, 0, 1) if total > 0 else 1
        return shares


def solve(
    F: ArrayLike, O: ArrayLike, m: ArrayLike, beta: ArrayLike, q: ArrayLike | None = None
) -> Solution:
    """Maximise the entropy of p, relative to q, with every masked feature mean within beta of m.

    Parameters
    ----------
    F, O
        The features, and 1 where each is known: one row a background cell, one column a feature.
        F is ignored where O is 0.
    m, beta
        Each feature's mean over the presences, and how far from it the mean under p may be. A
        feature whose m is NaN or whose beta is infinite constrains nothing.
    q
        Each cell's prior weight. By default they are equal.

    Examples
    --------
    >>> # The third cell lacks the feature, so only the first two must meet its mean.
    >>> found = sdm.solve(F=[[0], [1], [0]], O=[[1], [1], [0]], m=[0.75], beta=[0])
    >>> round(float(found.p[1] / found.p[:2].sum()), 6)
    0.75
    """
    values, known = np.asarray(F, float).T, np.asarray(O).T != 0
    if values.ndim != 2 or values.shape != known.shape or not values.shape[1]:
        raise InputError("F and O must be matrices of one shape, with a row for each cell.")
    if not np.isfinite(values[known]).all():
        raise InputError("F holds NaN or infinity where O says that it is known.")
    means, widths = np.asarray(m, float), np.asarray(beta, float)
    if means.shape != values.shape[:1] or widths.shape not in ((), means.shape):
        raise InputError(f"m and beta need one value for each of F's {len(values)} columns.")
    prior = np.ones(values.shape[1]) if q is None else np.asarray(q, float)
    if prior.shape != values.shape[1:] or not (prior.min() >= 0 and 0 < prior.sum() < np.inf):
        raise InputError("q needs a finite weight for each row of F, none negative, not all 0.")
    free = np.isnan(means) | np.isinf(widths)
    if not (free | (np.isfinite(means) & (widths >= 0))).all():
        raise InputError("m must be finite and beta must not be negative.")

    centred = np.where(known & ~free[:, None], values - np.where(free, 0, means)[:, None], 0)
    spread = np.abs(centred).max(axis=1)
    spread[spread == 0] = 1
    cells = prior > 0
    design = DenseDesign(centred[:, cells] / spread[:, None], known[:, cells])
    widths = np.where(free, np.inf, widths / spread)
    found = minimise(design, np.zeros(len(values)), widths, Prior(prior[cells]), tolerance=1e-9)
    p = np.zeros(len(prior))
    p[cells] = found.p
    return replace(found, p=p, coefficients=found.coefficients / spread)


def minimise(
    design: Design,
    m: np.ndarray,
    beta: np.ndarray,
    prior: Prior,
    start: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
    penalty: VariancePenalty | None = None,
    sparing: bool = False,
) -> Solution:
    """Solve the dual, from the coefficients `start`. An infinite beta leaves its feature out.

    With `sparing`, the penalty is eased once the solution is roughly known, and the search goes on.
    """
    live = np.isfinite(beta)
    beta = np.where(live, beta, 0)
    working = _WorkingSet(design, m, beta, prior)
    if start is not None:
        kept = np.flatnonzero(live & (start != 0))
        working.renew(kept, np.sign(start[kept]), np.abs(start[kept]))
    eta = prior.log_q + working.exponent(working.w)
    p, log_total = prior.normalise(eta)
    # The objective bounds minus the relative entropy of any feasible p, which is at least this.
    floor = prior.log_q.min() - 1e-6
    covariance = None

    for steps in range(MAX_STEPS + 1):
        total, known = design.sums(p)
        excess, slack = total - m * known, beta * known
        pull = penalty.gradient(working.coefficients) if penalty else np.zeros(len(m))
        violations, violation = working.violations(excess + pull, slack, live)
        if penalty and sparing and violation <= max(ROUGH, SPARING_FROM * tolerance):
            penalty, sparing = penalty.spared(working.coefficients), False
            pull = penalty.gradient(working.coefficients)
            violations, violation = working.violations(excess + pull, slack, live)
        if violation <= tolerance or steps == MAX_STEPS:
            break
        most = max(ENTRANTS, int(np.count_nonzero(working.w)) // 2)
        entrants = _worst(violations, beta, tolerance, most)
        working.renew(entrants, -np.sign((excess + pull)[entrants]), np.zeros(len(entrants)))
        gradient = working.gradient(excess + pull, slack)

        covariance = working.hessian(p, working.gradient(excess, slack))
        ridge = working.ridge(penalty)
        direction = minimise_quadratic(covariance + ridge, gradient, working.w) - working.w
        length, eta, p, log_total = _search(
            prior,
            (eta, p, log_total),
            working.exponent(direction),
            gradient @ direction,
            (direction @ ridge @ working.w, direction @ ridge @ direction / 2),
        )
        working.w = np.maximum(working.w + length * direction, 0)
        if log_total < floor:
            raise InputError(
                "No distribution over the background comes within beta of these means. "
                "Add the presences to the background, or widen beta."
            )
        if not length:
            break

    coefficients, parameters = working.coefficients, float(np.count_nonzero(working.w))
    if penalty and parameters:
        if covariance is None:
            covariance = working.hessian(p, working.gradient(excess, slack))
        acting = np.ix_(working.w > 0, working.w > 0)
        stiffness = covariance + working.ridge(penalty)
        parameters = float(np.linalg.solve(stiffness[acting], covariance[acting]).trace())
    gradient = working.gradient(excess + pull, slack)
    gain, gap = -log_total - float(coefficients @ pull) / 2, abs(float(working.w @ gradient))
    converged = violation <= 10 * tolerance
    return Solution(p, coefficients, gain, violation, gap, steps, converged, log_total, parameters)


class _WorkingSet:
    """The signed features that a step may move, with their rows of A."""

    def __init__(self, design: Design, m: np.ndarray, beta: np.ndarray, prior: Prior) -> None:
        self.design, self.m, self.beta, self.prior = design, m, beta, prior
        self.index, self.sign, self.w = np.empty(0, np.intp), np.empty(0), np.empty(0)
        self._rows = np.empty((min(len(m), 256), len(prior.q)), design.precision)

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: len(self.index)]

    @property
    def coefficients(self) -> np.ndarray:
        coefficients = np.zeros(len(self.m))
        coefficients[self.index] = self.sign * self.w
        return coefficients

    def renew(self, index: np.ndarray, sign: np.ndarray, w: np.ndarray) -> None:
        """Drop the features that are at zero and add these, moving as few rows as possible."""
        kept = np.flatnonzero(self.w > 0)
        slots = np.arange(len(kept))
        holes = np.flatnonzero(self.w[: len(kept)] == 0)
        slots[holes] = kept[len(kept) - len(holes) :]
        for hole in holes:
            self._rows[hole] = self._rows[slots[hole]]
        if len(kept) + len(index) > len(self._rows):
            grown = np.empty((2 * (len(kept) + len(index)), self._rows.shape[1]), self._rows.dtype)
            grown[: len(kept)] = self._rows[: len(kept)]
            self._rows = grown
        added = self._rows[len(kept) : len(kept) + len(index)]
        self.design.columns(index, sign, self.beta[index] - sign * self.m[index], added)
        self.index = np.concatenate([self.index[slots], index])
        self.sign = np.concatenate([self.sign[slots], sign])
        self.w = np.concatenate([self.w[slots], w])

    def exponent(self, w: np.ndarray) -> np.ndarray:
        return (w.astype(self._rows.dtype) @ self.rows).astype(float)

    def gradient(self, excess: np.ndarray, slack: np.ndarray) -> np.ndarray:
        return self.sign * excess[self.index] + slack[self.index]

    def violations(
        self, excess: np.ndarray, slack: np.ndarray, live: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """How far each idle feature breaks its constraint, and the worst miss of any condition."""
        violations, acting = np.where(live, np.abs(excess) - slack, 0), self.w > 0
        worst = np.abs(self.gradient(excess, slack)[acting]).max(initial=violations.max(initial=0))
        violations[self.index[acting]] = 0
        return violations, float(worst)

    def ridge(self, penalty: VariancePenalty | None) -> np.ndarray:
        signs = np.outer(self.sign, self.sign)
        return signs * (penalty.hessian(self.index) if penalty else 0)

    def hessian(self, p: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The covariance of A's rows under p, with a ridge just above its rounding error."""
        rows = self.rows
        second = weighted_products(rows, p + 1e-20)  # clear of slow subnormal numbers
        covariance = second - self.prior.between_steps(rows, p, gradient)
        ridge = np.diag(15 * np.finfo(rows.dtype).eps * second.diagonal() + 1e-14)
        while not is_positive_definite(covariance + ridge):
            if not np.isfinite(covariance + ridge).all():
                raise InputError("The layers' values are too large to fit on. Check for nodata.")
            ridge *= 10
        return covariance + 2 * ridge


def _worst(violations: np.ndarray, beta: np.ndarray, tolerance: float, count: int) -> np.ndarray:
    """The worst violators. Of a run of neighbours, such as hinges, the peak speaks for the rest."""
    score = np.zeros(len(beta) + 2)
    np.divide(violations, beta + 1e-3, out=score[1:-1], where=violations > tolerance)
    peaks = ((score[1:-1] > score[:-2]) & (score[1:-1] >= score[2:])).nonzero()[0]
    return peaks[np.argsort(-score[peaks + 1])[:count]]


def _search(
    prior: Prior,
    here: tuple[np.ndarray, np.ndarray, float],
    change: np.ndarray,
    slope: float,
    penalty: tuple[float, float],
) -> tuple[float, np.ndarray, np.ndarray, float]:
    """Backtrack along a step until the objective falls enough. The length is 0 if it never does.

    `here` is eta, p and the log normaliser. The `penalty` grows as a line and a square do.
    """
    eta, _, log_total = here
    rounding = 1e-12 if np.abs(change).max() < 0.01 else 0
    length = 1.0
    while length > 1e-14:
        trial = eta + length * change
        p, trial_total = prior.normalise(trial)
        objective = trial_total + length * penalty[0] + length**2 * penalty[1]
        if objective <= log_total + 0.1 * length * slope + rounding:
            return length, trial, p, trial_total
        length /= 2
    return 0.0, *here
