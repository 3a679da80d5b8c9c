"""The small quadratic programme inside each Newton step."""

import numpy as np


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
