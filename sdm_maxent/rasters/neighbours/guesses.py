"""What a cell's other layers say of a missing one, which is all that leaving it missing can use."""

import numpy as np

MOST_CELLS, MOST_CLASSES = 2500, 16
RIDGE = 1e-3


class Guesses:
    """Linear regressions over a sample of the study area. Classes enter as indicators."""

    def __init__(self, sample: np.ndarray, is_class: np.ndarray) -> None:
        self.sample, self.is_class = sample[:, :: -(-sample.shape[1] // MOST_CELLS)], is_class
        self.classes = {at: _commonest(row) for at, row in enumerate(sample) if is_class[at]}
        counts = [len(self.classes.get(layer, [0])) for layer in range(len(sample))]
        self.layer_of = np.repeat(np.arange(len(sample)), counts)
        columns = np.ma.masked_invalid(self._columns(self.sample))
        self.mean = columns.mean(axis=1, keepdims=True).filled(0)
        self.spread = np.ma.masked_equal(columns.std(axis=1, keepdims=True), 0).filled(1)
        self.design = self._design(self.sample)

    def errors(self, values: np.ndarray, layer: int, others: np.ndarray) -> np.ndarray:
        """The squared error, in each cell of `values`, of a guess from these other layers."""
        own, used = self.layer_of == layer, others[self.layer_of]
        design = self.design.compress(~np.isnan(self.sample[layer]), axis=1)
        x, y = design[used], design[own]
        gram = x @ x.T + (RIDGE * x.shape[1] + 1) * np.eye(len(x))
        guess = np.linalg.solve(gram, x @ y.T).T @ self._design(values)[used]
        guess = guess * self.spread[own] + self.mean[own]
        if self.is_class[layer]:
            guess = self.classes[layer][guess.argmax(axis=0)] if own.any() else np.nan
        return self.errors_of(guess, values[layer], layer).ravel()

    def errors_of(self, found: np.ndarray, true: np.ndarray, layer: int) -> np.ndarray:
        """Squared errors; for classes, 1 where it is the wrong one."""
        return (found != true).astype(float) if self.is_class[layer] else (found - true) ** 2

    def _design(self, values: np.ndarray) -> np.ndarray:
        standard = (self._columns(values) - self.mean) / self.spread
        return np.where(np.isnan(standard), 0, standard)

    def _columns(self, values: np.ndarray) -> np.ndarray:
        return np.vstack(
            [
                np.where(np.isnan(row), np.nan, row == self.classes[layer][:, None])
                if self.is_class[layer]
                else row
                for layer, row in enumerate(values)
            ]
        )


def _commonest(row: np.ndarray) -> np.ndarray:
    classes, counts = np.unique(row[~np.isnan(row)], return_counts=True)
    return classes[(-counts).argsort(kind="stable")[:MOST_CLASSES]]
