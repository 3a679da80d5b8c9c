"""Two solvers of the paper's equation 3 that share nothing with ours."""

import cvxpy as cp
import numpy as np


def primal(F, O, m, beta, q):
    p = cp.Variable(len(q), nonneg=True)
    excess, slack = (O * (F - m)).T @ p, (O * beta).T @ p
    entropy = cp.sum(cp.entr(p)) + np.log(q / q.sum()) @ p
    cp.Problem(cp.Maximize(entropy), [cp.sum(p) == 1, excess <= slack, -excess <= slack]).solve(
        solver=cp.SCS,
        eps=1e-7,  # Clarabel does not load under Wine
    )
    return p.value


def coordinate_newton(F, O, m, beta, q, sweeps=5000):
    """The paper's method: one Newton update of the dual for each multiplier in turn."""
    columns = np.hstack([O * (F - m + beta), O * (m - F + beta)]).T
    multipliers, p = np.zeros(len(columns)), q / q.sum()
    for _ in range(sweeps):
        before = p
        for j, column in enumerate(columns):
            slope = p @ column
            step = max(-slope / (p @ column**2 - slope**2 + 1e-12), -multipliers[j])
            while p @ np.exp(step * column) > 1 + 1e-15:
                step /= 2
            multipliers[j] += step
            p = p * np.exp(step * column)
            p /= p.sum()
        if np.abs(p - before).sum() < 1e-9:
            break
    return p
