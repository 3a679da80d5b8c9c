"""Hoffman, "Some Cautions on Applying the EM Algorithm to a Quality Assessment Application".

A filter makes two checks on an email: X1 is 1 with chance 1 - p, and X2 is 1 with chance p. We see
u = X1 and v = X1 + X2, but v is missing (NaN) for about half of the emails. What is p?

    python examples/papers/hoffman.py
"""

from collections.abc import Callable, Iterator

import numpy as np

TRUE_P = 0.75
# The chance that v is missing, given u and v. Each hides half of the values on average.
GAPS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "completely at random": lambda u, v: np.full(u.shape, 0.5),
    "at random (depends on u)": lambda u, v: np.where(u == 1, 0.875, 0.375),
    "not at random (hides high v)": lambda u, v: np.where(v > u, 0.6, 0.2),
    "not at random (hides low v)": lambda u, v: np.where(v > u, 0.4, 0.8),
}


def complete_data(u: np.ndarray, v: np.ndarray) -> float:
    """The maximum likelihood estimate when nothing is missing."""
    return float(0.5 + v.mean() / 2 - u.mean())


def listwise(u: np.ndarray, v: np.ndarray) -> float:
    seen = ~np.isnan(v)
    return complete_data(u[seen], v[seen])


def mean_fill(u: np.ndarray, v: np.ndarray) -> float:
    return complete_data(u, np.where(np.isnan(v), np.nanmean(v), v))


def em_steps(u: np.ndarray, v: np.ndarray) -> Iterator[float]:
    """From the listwise estimate, fill v with E(v | u) = u + p and estimate again, until still."""
    p, previous = listwise(u, v), np.inf
    while abs(p - previous) > 1e-12:
        p, previous = complete_data(u, np.where(np.isnan(v), u + p, v)), p
        yield p


def em(u: np.ndarray, v: np.ndarray) -> float:
    *_, limit = em_steps(u, v)
    return limit


def direct_ml(u: np.ndarray, v: np.ndarray) -> float:
    """Each observed check is one trial with chance p, so the estimate is the share of successes."""
    seen = ~np.isnan(v)
    return float(np.concatenate([1 - u, (v - u)[seen]]).mean())


ESTIMATORS = {"listwise": listwise, "mean": mean_fill, "em": em, "direct-ml": direct_ml}


def case_3() -> tuple[np.ndarray, np.ndarray]:
    """Emails with the sums that her worked example gives, which are all that the estimates use."""
    emails = {(0, 0): 5, (0, 1): 10, (1, 1): 1, (0, np.nan): 9, (1, np.nan): 7}
    u, v = np.repeat(list(emails), list(emails.values()), axis=0).T
    return u, v


def simulate(kind: str, emails: int, repeats: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Each estimator's estimates, on the same samples with this kind of gap."""
    rng = np.random.default_rng(seed)
    u = (rng.random((repeats, emails)) > TRUE_P).astype(float)
    v = u + (rng.random(u.shape) < TRUE_P)
    v[rng.random(u.shape) < GAPS[kind](u, v)] = np.nan
    return {name: np.array([*map(estimate, u, v)]) for name, estimate in ESTIMATORS.items()}


def main() -> None:
    u, v = case_3()
    print(f"Case 3, where the true p is {TRUE_P}")
    for name, estimate in ESTIMATORS.items():
        print(f"  {name:14}{estimate(u, v):.5f}")
    print(f"  {'first EM step':14}{next(em_steps(u, v)):.5f}")
    for emails in (32, 1000):
        print(f"\n2,000 samples of {emails:,} emails: mean estimate (root mean square error)\n")
        print(f"| Gaps | {' | '.join(ESTIMATORS)} |\n|---|{'---|' * len(ESTIMATORS)}")
        for kind in GAPS:
            cells = [
                f"{p.mean():.3f} ({np.sqrt(np.mean((p - TRUE_P) ** 2)):.3f})"
                for p in simulate(kind, emails, 2000).values()
            ]
            print(f"| {kind} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
