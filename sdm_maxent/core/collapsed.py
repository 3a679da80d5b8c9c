"""One set of coefficients, collapsed into a few matrix products for scoring many cells."""

import numpy as np

from sdm_maxent.core.features import Features, Kind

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
        slopes = np.empty_like(x)
        np.matmul(self.form, _in_blocks(x), out=_in_blocks(slopes))
        slopes += self.slopes[:, None]
        total = np.einsum("lc,lc->c", slopes, x)
        if self.clamp:
            self._clamp_pairs(x, total)

        rows = x.take(self.a[self.rowed], axis=0, mode="clip")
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
