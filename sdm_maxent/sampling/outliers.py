"""Catching a member of a set of climate models whose file is on another scale than the rest."""

from collections.abc import Sequence

import numpy as np

from sdm_maxent.errors import InputError

ENOUGH = 5  # cells
# Of seven published models of the last ice age, one has 1.5 times the others' temperature range,
# and lies 6.5 times as far from them as they do from each other.
MOST_RATIO, FAR, VERY_FAR = 1.75, 3, 10


def check_members(layer: str, samples: dict[str, np.ndarray], present: np.ndarray | None) -> None:
    """Refuse the member that is farthest out of line, given one layer's values in the same cells.

    Two members cannot outvote each other, so the present sides with the nearer.
    """
    names, rows = list(samples), np.array([*samples.values()], float)
    if len(names) == 2 and present is not None:
        rows = np.vstack([rows, present])
    rows = rows[:, ~np.isnan(rows).any(axis=0)]
    if len(names) < 2 or rows.shape[1] < ENOUGH:
        return
    misfits = [_misfit(rows[at], np.delete(rows, at, axis=0)) for at in range(len(names))]
    if any(misfits):
        at = int(np.argmax(misfits))
        rest = np.median(np.delete(rows, at, axis=0), axis=0)
        others = names[1 - at] if len(rows) == 2 else "the others"
        raise InputError(
            f"The member {names[at]} is far out of line with {others}: its {layer} averages "
            f"{rows[at].mean():.4g}, against {rest.mean():.4g} in the same cells. Check the scale "
            "of its file, and convert or remove it. If the values are right, add --trust-units."
        )


def _misfit(own: np.ndarray, others: Sequence[np.ndarray] | np.ndarray) -> float:
    """Its distance from the others if it is a multiple of them, or is nothing like them; else 0."""
    middle = np.median(others, axis=0)
    distance = float(np.abs(own - middle).mean())
    usual = np.median(np.abs(others - middle).mean(axis=1))
    if distance > max(VERY_FAR * usual, FAR * middle.std(), np.abs(middle).mean() / 2):
        return distance
    if distance <= FAR * usual or not (own.any() and middle.any()):
        return 0
    ratio = np.abs(own).mean() / np.abs(middle).mean()
    is_multiple = np.abs(own / ratio - middle).mean() < distance / 2
    return distance if is_multiple and not 1 / MOST_RATIO < ratio < MOST_RATIO else 0
