"""The solver of the maximum-entropy problem.

With each coefficient written as a sign times a weight w >= 0, the dual of Huang and
Salleb-Aouissi's equation 3 is smooth:

    minimise  log sum_i q_i exp(sum_j w_j A_ji),    A_ji = O_ij (sign_j (F_ij - m_j) + beta_j)

Only the rows of A in the working set are ever built. docs/method.md has the derivation.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sdm_maxent.core.design import DenseDesign, Design
from sdm_maxent.errors import InputError


def minimise_quadratic(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The w >= 0 that minimises the quadratic with this Hessian, and this gradient at `start`.

    An active-set method that frees and fixes many variables at a time. Each round lowers the
    objective, so it cannot cycle.
    """
    target = hessian @ start - gradient

    def best_over(free: np.ndarray) -> np.ndarray:
        index = free.nonzero()[0]
        w = np.zeros(len(start))
        w[index] = np.linalg.solve(hessian.take(index, 0).take(index, 1), target[index])
        return w

    w, slope = start, gradient
    for _ in range(len(start) + 10):
        free = (w > 0) | (slope < 0)
        trial = best_over(free)
        while (negative := trial < 0).any():
            stuck = negative & (w == 0)
            if stuck.any():
                free &= ~stuck
            else:  # walk towards the trial until the first variable reaches zero
                shares = w[negative] / (w - trial)[negative]
                first = negative.nonzero()[0][shares.argmin()]
                w = np.maximum(w + shares.min() * (trial - w), 0)
                w[first], free[first] = 0, False
            trial = best_over(free)
        w, slope = trial, hessian @ trial - target
        # The next Newton step will see to small slopes.
        if not (slope[~free] < -0.1 * np.abs(gradient).max()).any():
            break
    return w


MAX_STEPS = 500
ENTRANTS = 16  # features that join the working set in a step, at the least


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


def solve(
    F: ArrayLike, O: ArrayLike, m: ArrayLike, beta: ArrayLike, q: ArrayLike | None = None
) -> Solution:
    """Maximise the entropy of p, relative to q, with every masked feature mean within beta of m.

    F and O have one row a background cell and one column a feature. F is ignored where O is 0.
    A feature whose m is NaN or whose beta is infinite constrains nothing.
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
    found = minimise(design, np.zeros(len(values)), widths, prior[cells], tolerance=1e-9)
    p = np.zeros(len(prior))
    p[cells] = found.p
    return replace(found, p=p, coefficients=found.coefficients / spread)


def minimise(
    design: Design,
    m: np.ndarray,
    beta: np.ndarray,
    q: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = 1e-6,
) -> Solution:
    """Solve the dual, from the coefficients `start`. An infinite beta leaves its feature out."""
    live = np.isfinite(beta)
    beta = np.where(live, beta, 0)
    log_q = np.log(q / q.sum())
    working = _WorkingSet(design, m, beta, len(q))
    if start is not None:
        kept = np.flatnonzero(live & (start != 0))
        working.renew(kept, np.sign(start[kept]), np.abs(start[kept]))
    eta = log_q + working.exponent(working.w)
    p, objective = _normalise(eta)
    # The objective bounds minus the relative entropy of any feasible p, which is at least this.
    floor = log_q.min() - 1e-6

    for steps in range(MAX_STEPS + 1):
        total, known = design.sums(p)
        excess, slack = total - m * known, beta * known
        violations = np.where(live, np.abs(excess) - slack, 0)
        active = working.w > 0
        gradient = working.gradient(excess, slack)
        violation = max(violations.max(initial=0), np.abs(gradient[active]).max(initial=0))
        if violation <= tolerance or steps == MAX_STEPS:
            break
        violations[working.index[active]] = 0
        entrants = _worst(violations, beta, tolerance, max(ENTRANTS, active.sum() // 2))
        working.renew(entrants, -np.sign(excess[entrants]), np.zeros(len(entrants)))
        gradient = working.gradient(excess, slack)

        hessian = working.hessian(p, gradient)
        direction = minimise_quadratic(hessian, gradient, working.w) - working.w
        length, eta, p, objective = _search(
            eta, p, objective, working.exponent(direction), gradient @ direction
        )
        working.w = np.maximum(working.w + length * direction, 0)
        if objective < floor:
            raise InputError(
                "No distribution over the background comes within beta of these means. "
                "Add the presences to the background, or widen beta."
            )
        if not length:
            break

    coefficients = np.zeros(len(m))
    coefficients[working.index] = working.sign * working.w
    gap = abs(float(working.w @ gradient))
    converged = bool(violation <= 10 * tolerance)
    return Solution(p, coefficients, -objective, float(violation), gap, steps, converged)


class _WorkingSet:
    """The signed features that a step may move, with their rows of A."""

    def __init__(self, design: Design, m: np.ndarray, beta: np.ndarray, cells: int) -> None:
        self.design, self.m, self.beta = design, m, beta
        self.index, self.sign, self.w = np.empty(0, np.intp), np.empty(0), np.empty(0)
        self._rows = np.empty((min(len(m), 256), cells), design.precision)

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: len(self.index)]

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
        for slot, (j, s) in enumerate(zip(index.tolist(), sign.tolist(), strict=True), len(kept)):
            self.design.column(j, s, self.beta[j] - s * self.m[j], self._rows[slot])
        self.index = np.concatenate([self.index[slots], index])
        self.sign = np.concatenate([self.sign[slots], sign])
        self.w = np.concatenate([self.w[slots], w])

    def exponent(self, w: np.ndarray) -> np.ndarray:
        return (w.astype(self._rows.dtype) @ self.rows).astype(float)

    def gradient(self, excess: np.ndarray, slack: np.ndarray) -> np.ndarray:
        return self.sign * excess[self.index] + slack[self.index]

    def hessian(self, p: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The covariance of A's rows under p, with a ridge just above its rounding error."""
        rows = self.rows
        block = max(512, 2**20 // len(rows))
        roots = np.sqrt(p + 1e-20).astype(rows.dtype)  # clear of slow subnormal numbers
        second = np.zeros((len(rows), len(rows)))
        for first in range(0, len(p), block):
            weighted = rows[:, first : first + block] * roots[first : first + block]
            second += weighted @ weighted.T
        covariance = second - np.outer(gradient, gradient)
        ridge = np.diag(15 * np.finfo(rows.dtype).eps * second.diagonal() + 1e-14)
        while True:
            try:
                np.linalg.cholesky(covariance + ridge)
            except np.linalg.LinAlgError:
                ridge *= 10
            else:
                return covariance + 2 * ridge


def _worst(violations: np.ndarray, beta: np.ndarray, tolerance: float, count: int) -> np.ndarray:
    """The worst violators. Of a run of neighbours, such as hinges, the peak speaks for the rest."""
    score = np.zeros(len(beta) + 2)
    np.divide(violations, beta + 1e-3, out=score[1:-1], where=violations > tolerance)
    peaks = ((score[1:-1] > score[:-2]) & (score[1:-1] >= score[2:])).nonzero()[0]
    return peaks[np.argsort(-score[peaks + 1])[:count]]


def _normalise(eta: np.ndarray) -> tuple[np.ndarray, float]:
    """exp(eta) as a distribution, and the log of its sum."""
    top = eta.max()
    p = np.exp(np.maximum(eta - top, -600))
    total = p.sum()
    p /= total
    return p, float(top + np.log(total))


def _search(
    eta: np.ndarray, p: np.ndarray, objective: float, change: np.ndarray, slope: float
) -> tuple[float, np.ndarray, np.ndarray, float]:
    """Backtrack along a step until the objective falls enough. The length is 0 if it never does."""
    rounding = 1e-12 if np.abs(change).max() < 0.01 else 0
    length = 1.0
    while length > 1e-14:
        trial = eta + length * change
        trial_p, trial_objective = _normalise(trial)
        if trial_objective <= objective + 0.1 * length * slope + rounding:
            return length, trial, trial_p, trial_objective
        length /= 2
    return 0.0, eta, p, objective
