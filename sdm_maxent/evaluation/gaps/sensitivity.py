"""What if the hidden values are not what the other layers suggest? No data can say, so try it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdm_maxent.evaluation.gaps.comparison import table_of
from sdm_maxent.models.gaps.em import Imputer
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

DIRECTIONS = {"above": 1, "below": -1}


@dataclass(frozen=True)
class ShiftedFill:
    """The "em" model fitted and mapped again, with its fills moved by some standard deviations."""

    model: Maxent
    imputer: Imputer
    informed: np.ndarray  # the layers that the imputer knows
    shift: np.ndarray  # for each of those, in its own unit

    @classmethod
    def of(cls, em: Maxent, deviations: np.ndarray | float) -> Self:
        """`deviations` is one number, or one a layer. Classes have no above or below, and stay."""
        sample = table_of(em)
        informed, imputer = sample.in_background, em.method_.imputer  # type: ignore[attr-defined]
        steps = (deviations * ~sample.categorical)[informed]
        unfitted = cls(em, imputer, informed, steps * np.nanstd(sample.informed.background, axis=1))
        filled = replace(sample.informed, values=unfitted.fill(sample.values))
        return replace(unfitted, model=em.refit(filled, missing="mean"))

    def fill(self, values: np.ndarray) -> np.ndarray:
        values = values[self.informed]
        return self.imputer.fill(values) + np.isnan(values) * self.shift[:, None]

    def predict_values(self, values: np.ndarray) -> np.ndarray:
        return self.model.predict_values(self.fill(values))


def movable_layers(em: Maxent) -> np.ndarray:
    """The continuous layers that have gaps in the training table."""
    sample = table_of(em)
    gaps = np.isnan(sample.values).any(axis=1)
    return np.flatnonzero(gaps & sample.in_background & ~sample.categorical)


def layer_sensitivity(em: Maxent) -> dict[str, dict[str, float]]:
    """Moving one layer at a time: the mean change of suitability, up or down, in the gappy cells.

    When all layers move together, their effects may cancel.
    """
    sample = table_of(em)
    cells = sample.values[:, np.isnan(sample.values).any(axis=0)]
    before, layers = em.predict_values(cells), movable_layers(em)

    def changes(layer: int) -> tuple[str, dict[str, float]]:
        only = np.arange(len(cells)) == layer
        return sample.names[layer], {
            side: float(
                np.abs(ShiftedFill.of(em, sign * only).predict_values(cells) - before).mean()
            )
            for side, sign in DIRECTIONS.items()
        }

    return dict(track(in_order(changes, layers), "Moving the hidden values", len(layers)))
