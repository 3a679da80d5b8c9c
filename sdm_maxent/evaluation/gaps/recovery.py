"""The recovery test: cut gaps into complete cells, and see which method restores a known map.

Any one known map might suit some method, so the methods take equal turns at supplying it. Each
round draws new records from it: fitted to the very records that made the map, a method would be
rewarded for copying their noise.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sdm_maxent.evaluation.gaps.comparison import Standing, log_density, refitted_density
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.sample import Sample
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

TURNS = 3
FEWEST_CELLS, MOST_CELLS = 100, 3000


class Cut(NamedTuple):
    """The cells' values once gaps are cut into them."""

    measured: np.ndarray
    filled: np.ndarray  # by the `spatial` baseline
    estimated: np.ndarray  # from neighbours, within their reach

    def values_for(self, model: Maxent) -> np.ndarray:
        if model.about_.neighbours:
            return self.estimated
        return self.filled if model.missing == "spatial" else self.measured


@dataclass(frozen=True)
class Recovery:
    """An error is the share of the distribution that lies in the wrong cells (total variation)."""

    standing: Standing
    error_without_gaps: float  # what the records' own noise leaves
    share_cut: float


def recover(
    models: Mapping[str, Maxent],
    cells: Sample,
    records: int,
    cuts: Iterable[Cut],
    rng: np.random.Generator,
) -> Recovery:
    """Play one round for each cut of the complete `cells`: TURNS of them for each model."""
    count, any_model = len(cells.area), next(iter(models.values()))
    truths = [_shares(log_density(m, cells.values), cells.area) for m in models.values()] * TURNS
    draws = [rng.choice(count, records, p=_shares(0, truth * cells.effort)) for truth in truths]

    def play(task: tuple[np.ndarray, np.ndarray, Cut]) -> list[float]:
        truth, drawn, cut = task
        points = np.append(np.arange(count), drawn)
        sample = replace(cells.take(points), presence=np.arange(len(points)) >= count)

        def error(model: Maxent, values: np.ndarray) -> float:
            training = replace(sample, values=values.take(points, axis=1))
            found = _shares(refitted_density(model, training, values), cells.area)
            return float(np.abs(found - truth).sum() / 2)

        return [
            np.isnan(cut.measured).any(axis=0).mean(),
            error(any_model, cells.values),
            *(error(m, cut.values_for(m)) for m in models.values()),
        ]

    rounds = in_order(play, zip(truths, draws, cuts, strict=True))
    share_cut, uncut, *errors = np.transpose([*track(rounds, "Restoring cut gaps", len(truths))])
    by_method = dict(zip(models, errors, strict=True))
    standing = Standing.of(by_method, np.arange(len(truths)), lower_is_better=True)
    return Recovery(standing, float(uncut.mean()), float(share_cut.mean()))


def _shares(log_density: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
    mass = np.exp(log_density - np.max(log_density)) * weights
    return mass / mass.sum()
